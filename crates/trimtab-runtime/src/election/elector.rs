//! Campaigns for a Lease, renews it and releases it, by the rules that client-go follows.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::Method;
use tokio::sync::Notify;
use trimtab_api::{NewMeta, Time, meta::METADATA};

use super::{
    Election,
    lease::{LEASES, Lease, SPEC, Spec},
};
use crate::{
    Cluster, Error, Result,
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
    until: Option<BootInstant>,
    reported: Option<String>,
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
        let attempt = async {
            let current = self.fetch().await?;
            let holder = self
                .observed
                .as_ref()
                .map_or("", |(lease, _)| lease.spec.holder());
            if holder != self.election.identity
                && self
                    .expiry()
                    .is_some_and(|expiry| BootInstant::now() < expiry)
            {
                return Ok(Some(format!("Standing by: {holder} holds the Lease")));
            }
            self.cluster.gate().begin_term(
                current
                    .as_ref()
                    .is_none_or(|lease| lease.spec.leaves_no_write()),
            );
            self.claim(current).await.map(|()| None)
        };
        let result: Result<_> = attempt.await;
        let news = match &result {
            Ok(None) => {
                self.announce();
                return true;
            }
            Ok(Some(standby)) => standby.clone(),
            Err(error) if error.code() == Some(409) => return false,
            Err(error) => format!(
                "Cannot campaign for the Lease {}: {error}",
                self.election.lease
            ),
        };
        match (self.reported.as_ref() == Some(&news), result) {
            (true, _) => {}
            (_, Ok(_)) => tracing::info!("{news}"),
            (_, Err(_)) => tracing::error!("{news}"),
        }
        self.reported = Some(news);
        false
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

    async fn renew(&mut self) -> Result<bool> {
        match self
            .claim(self.observed.as_ref().map(|(lease, _)| lease.clone()))
            .await
        {
            Err(error) if error.code() == Some(409) || error.is_not_found() => {}
            other => return other.map(|()| true),
        }
        match self.fetch().await? {
            Some(lease) if lease.spec.holder() != self.election.identity => Ok(false),
            current => self.claim(current).await.map(|()| true),
        }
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
        let (lease, seen) = self
            .observed
            .as_ref()
            .filter(|(lease, _)| !lease.spec.holder().is_empty())?;
        Some(*seen + Duration::from_secs(u64::try_from(lease.spec.duration_seconds?).ok()?))
    }

    async fn claim(&mut self, current: Option<Ref<Lease>>) -> Result<()> {
        let began = BootInstant::now();
        let now = Some(Time::now());
        let old = current.as_ref().map(|lease| &lease.spec);
        let ours = old.filter(|spec| spec.holder() == self.election.identity);
        let spec = Spec {
            holder: Some(self.election.identity.as_str().into()),
            duration_seconds: Some(
                self.election
                    .lease_duration
                    .as_secs()
                    .try_into()
                    .unwrap_or(i32::MAX),
            ),
            acquired: ours.map_or(now, |spec| spec.acquired),
            renewed: now,
            transitions: Some(old.map_or(0, |spec| {
                spec.transitions
                    .unwrap_or(0)
                    .saturating_add(ours.is_none().into())
            })),
        };
        self.store(current.as_ref(), &spec).await?;
        // Counted from before the request, since a standby may have seen the renewal at any moment
        // after that.
        let until = began
            + self
                .election
                .renew_deadline
                .min(Duration::from_secs(self.election.lease_duration.as_secs()));
        self.until = Some(until);
        self.cluster.gate().set_leadership(Leadership::Until(until));
        Ok(())
    }

    async fn store(&mut self, current: Option<&Ref<Lease>>, spec: &Spec) -> Result<()> {
        let key = &self.election.lease;
        let (call, object) = match current {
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
        self.send(call.protobuf(&LEASES, &SPEC.merge(&object, spec)?))
            .await
            .map(drop)
    }

    async fn fetch(&mut self) -> Result<Option<Ref<Lease>>> {
        match self
            .send(Call::get(object_path(&LEASES, &self.election.lease, "")?))
            .await
        {
            Err(error) if error.is_absence_of(&self.election.lease) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn send(&mut self, call: Call) -> Result<Ref<Lease>, Error> {
        // Short enough for a second attempt, on a new connection, within one deadline.
        let call = Call {
            deadline: (self.election.renew_deadline / 2).max(Duration::from_secs(1)),
            ..call
        };
        let lease = Object::<Lease>::decode(
            self.session
                .fetch(&call.accept(Format::Protobuf))
                .await?
                .object()?,
        )?;
        let unchanged = self
            .observed
            .take()
            .filter(|(known, _)| known.spec == lease.spec);
        self.observed = Some((
            lease.clone(),
            unchanged.map_or_else(BootInstant::now, |(_, seen)| seen),
        ));
        Ok(lease)
    }
}
