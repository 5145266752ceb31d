//! Campaigns for a Lease, renews it and releases it, by the rules that client-go follows.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::Method;
use tokio::sync::Notify;
use trimtab_api::{
    NewMeta, Time,
    meta::{ANNOTATIONS, METADATA},
};

use super::{
    Election,
    lease::{LEASES, Lease, SPEC, Spec},
};
use crate::{
    Cluster, Result,
    cache::{self, Cache, Selection},
    client::RateLimit,
    clock::BootInstant,
    gate::Leadership,
    metrics::Gauges,
    rate::jittered,
    record::{Notice, Subject},
    transport::{
        Lane,
        call::{Call, collection_path, object_path},
        session::Session,
    },
    view::{Format, Object, Ref},
};

static LEADING: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::new(
        "leader_election_master_status",
        "1 on the leader, 0 on a standby.",
        ["name"],
    )
});

pub(crate) struct Elector {
    election: Election,
    cluster: Cluster,
    session: Session,
    /// The Lease as last seen, and when its spec was first seen so. Its own times are another
    /// machine's.
    observed: Option<(Ref<Lease>, BootInstant)>,
    /// Until when this process may write, while it leads.
    until: Option<BootInstant>,
    reported: Option<String>,
}

enum Attempt {
    Won,
    HeldBy(String),
}

impl Elector {
    pub fn new(election: Election, cluster: Cluster) -> Self {
        LEADING.set([&election.lease.name], 0.0);
        let session = cluster
            .session("leader-election", RateLimit::None)
            .on(Lane::Lease);
        Self {
            election,
            cluster,
            session,
            observed: None,
            until: None,
            reported: None,
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        // The watch only shortens the wait, so a role without it still works.
        let cache = Cache::new(self.session.clone(), cache::Options::default());
        let changed = Arc::new(Notify::new());
        let lease = &self.election.lease;
        let selection = Selection::all()
            .namespaces([&lease.namespace])
            .field("metadata.name", &lease.name);
        let notify = changed.clone();
        let _watch = cache
            .informer_with::<Lease>(&LEASES, selection)
            .subscribe(move |_| notify.notify_one());
        cache.start();
        while !self.try_acquire().await {
            let expiry = self
                .expiry()
                .map(BootInstant::remaining)
                .filter(|remaining| !remaining.is_zero());
            let pause = jittered(self.election.retry_period).min(expiry.unwrap_or(Duration::MAX));
            let _ = tokio::time::timeout(pause, changed.notified()).await;
        }
    }

    /// Makes one attempt, and says whether this process now leads.
    pub async fn try_acquire(&mut self) -> bool {
        match self.attempt().await {
            Ok(Attempt::Won) => {
                self.announce();
                return true;
            }
            Ok(Attempt::HeldBy(holder)) => {
                let text = format!("Standing by: {holder} holds the Lease");
                if self.is_first_report(&text) {
                    tracing::info!("{text}");
                }
            }
            // Another candidate was quicker.
            Err(error) if error.code() == Some(409) => {}
            Err(error) => {
                let lease = &self.election.lease;
                let text = format!("Cannot campaign for the Lease {lease}: {error}");
                if self.is_first_report(&text) {
                    tracing::error!("{text}");
                }
            }
        }
        false
    }

    async fn attempt(&mut self) -> Result<Attempt> {
        let current = self.fetch().await?;
        if let Some((lease, _)) = &self.observed
            && lease.spec.holder() != self.election.identity
            && self
                .expiry()
                .is_some_and(|expiry| BootInstant::now() < expiry)
        {
            return Ok(Attempt::HeldBy(lease.spec.holder().into()));
        }
        let predecessor_finished = current.as_ref().is_none_or(|it| it.spec.leaves_no_write());
        self.cluster.gate().begin_term(predecessor_finished);
        self.take_or_renew(current).await?;
        Ok(Attempt::Won)
    }

    /// Whether `text` differs from what was logged last.
    fn is_first_report(&mut self, text: &str) -> bool {
        let last = self.reported.replace(text.to_owned());
        last.as_deref() != Some(text)
    }

    fn announce(&mut self) {
        let Election {
            lease, identity, ..
        } = &self.election;
        tracing::info!(%lease, identity, "Became the leader");
        LEADING.set([&lease.name], 1.0);
        self.reported = None;
        if let Some((observed, _)) = &self.observed {
            let notice = Notice::normal(
                Subject::new(&LEASES, &observed.meta),
                "LeaderElection",
                format!("{identity} became leader"),
            );
            self.cluster.client(&lease.name).record(notice);
        }
    }

    /// Renews until that fails for too long, or another holds the Lease. Says which.
    pub async fn hold(&mut self) -> String {
        let mut cause = "it was not renewed in time".to_owned();
        let mut pause = self.election.retry_period;
        loop {
            let until = self.until.unwrap_or_else(BootInstant::now);
            tokio::time::sleep(pause.min(until.remaining())).await;
            if until.remaining().is_zero() {
                break;
            }
            pause = match tokio::time::timeout(until.remaining(), self.renew()).await {
                Ok(Ok(true)) => self.election.retry_period,
                Ok(Ok(false)) => {
                    cause = "another process holds it".into();
                    break;
                }
                Ok(Err(error)) => {
                    cause = error.to_string();
                    self.election.retry_period / 2
                }
                Err(_) => Duration::ZERO,
            };
        }
        self.step_down();
        cause
    }

    /// Says whether the Lease is still ours.
    async fn renew(&mut self) -> Result<bool> {
        let last_seen = self.observed.as_ref().map(|(lease, _)| lease.clone());
        match self.take_or_renew(last_seen).await {
            Ok(()) => return Ok(true),
            Err(error) if error.code() == Some(409) || error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        let current = self.fetch().await?;
        if let Some(lease) = &current
            && lease.spec.holder() != self.election.identity
        {
            return Ok(false);
        }
        self.take_or_renew(current).await?;
        Ok(true)
    }

    /// Closes the gate. Nothing is written from here on.
    pub fn step_down(&mut self) {
        self.cluster.gate().set_leadership(Leadership::Lacking);
        self.until = None;
        LEADING.set([&self.election.lease.name], 0.0);
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) -> Result<()> {
        // A renewal that was cut short may still land in between.
        for _ in 0..3 {
            let ours = self
                .fetch()
                .await?
                .filter(|lease| lease.spec.holder() == self.election.identity);
            let Some(lease) = ours else { break };
            let spec = Spec {
                holder: Some("".into()),
                duration_seconds: Some(1),
                renewed: Some(Time::now()),
                ..lease.spec.clone()
            };
            match self.store(Some(&lease), &spec).await {
                Err(error) if error.is_conflict() => {}
                other => return other,
            }
        }
        Ok(())
    }

    fn expiry(&self) -> Option<BootInstant> {
        let (lease, seen) = self.observed.as_ref()?;
        if lease.spec.holder().is_empty() {
            return None;
        }
        let seconds = u64::try_from(lease.spec.duration_seconds?).ok()?;
        Some(*seen + Duration::from_secs(seconds))
    }

    async fn take_or_renew(&mut self, current: Option<Ref<Lease>>) -> Result<()> {
        let began = BootInstant::now();
        let now = Some(Time::now());
        let identity = self.election.identity.as_str();
        let seconds = self.election.lease_duration.as_secs();
        let mut spec = Spec {
            holder: Some(identity.into()),
            duration_seconds: Some(seconds.try_into().unwrap_or(i32::MAX)),
            acquired: now,
            renewed: now,
            transitions: Some(0),
        };
        if let Some(lease) = &current {
            let transitions = lease.spec.transitions.unwrap_or(0);
            if lease.spec.holder() == identity {
                spec.acquired = lease.spec.acquired;
                spec.transitions = Some(transitions);
            } else {
                spec.transitions = Some(transitions.saturating_add(1));
            }
        }
        self.store(current.as_ref(), &spec).await?;
        // Counted from before the request, since a standby may have seen the renewal at any moment
        // after that.
        let lease_duration = Duration::from_secs(seconds);
        let until = began + self.election.renew_deadline.min(lease_duration);
        self.until = Some(until);
        self.cluster.gate().set_leadership(Leadership::Until(until));
        Ok(())
    }

    async fn store(&mut self, current: Option<&Ref<Lease>>, spec: &Spec) -> Result<()> {
        let key = &self.election.lease;
        let (call, mut object) = match current {
            Some(lease) => (
                Call::write(Method::PUT, object_path(&LEASES, key, "")?),
                lease.stored.to_vec()?,
            ),
            None => {
                let meta = NewMeta {
                    name: key.name.clone(),
                    namespace: key.namespace.clone(),
                    ..NewMeta::default()
                };
                (
                    Call::write(Method::POST, collection_path(&LEASES, &key.namespace)?),
                    METADATA.set(&[], &meta)?,
                )
            }
        };
        for (name, value) in &self.election.annotations {
            let annotations = ANNOTATIONS
                .get(&object)?
                .with(name.as_str(), value.as_str());
            object = ANNOTATIONS.set(&object, &annotations)?;
        }
        self.send(call.protobuf(&LEASES, &SPEC.merge(&object, spec)?))
            .await
            .map(drop)
    }

    async fn fetch(&mut self) -> Result<Option<Ref<Lease>>> {
        let call = Call::get(object_path(&LEASES, &self.election.lease, "")?);
        match self.send(call).await {
            Ok(lease) => Ok(Some(lease)),
            Err(error) if error.is_absence_of(&self.election.lease) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn send(&mut self, mut call: Call) -> Result<Ref<Lease>> {
        // Short enough for a second attempt, on a new connection, within one deadline.
        call.deadline = (self.election.renew_deadline / 2).max(Duration::from_secs(1));
        let reply = self.session.fetch(&call.accept(Format::Protobuf)).await?;
        let lease = Object::<Lease>::decode(reply.object()?)?;
        let first_seen = match &self.observed {
            Some((known, seen)) if known.spec == lease.spec => *seen,
            _ => BootInstant::now(),
        };
        self.observed = Some((lease.clone(), first_seen));
        Ok(lease)
    }
}
