//! Campaigns for a Lease, renews it and releases it, by the rules that client-go follows.

mod coordinated;
mod requests;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use trimtab_api::{Str, Time};

use super::{
    Election,
    lease::{LEASES, Lease, Spec},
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
    transport::{Lane, session::Session},
    view::Ref,
};

static LEADING: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::reserved(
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
    /// When the last renewal that another process was seen to make runs out.
    rival_expiry: Option<BootInstant>,
    end_of_term: CancellationToken,
    reported: Option<String>,
    /// The label of a Lease that is one of many. Such a one gets no gauge and no event.
    group_label: Option<(Str, Str)>,
}

enum Attempt {
    Won,
    HeldBy(String),
    /// A coordinated election has no leader for now.
    Undecided,
}

impl Elector {
    pub fn new(election: Election, cluster: Cluster) -> Self {
        Self::in_group(election, cluster, None)
    }

    /// For one of many Leases, which are found by this label.
    pub fn in_group(election: Election, cluster: Cluster, group_label: Option<(Str, Str)>) -> Self {
        let session = cluster
            .session("leader-election", RateLimit::None)
            .on(Lane::Lease);
        let elector = Self {
            election,
            cluster,
            session,
            observed: None,
            until: None,
            rival_expiry: None,
            end_of_term: CancellationToken::new(),
            reported: None,
            group_label,
        };
        elector.show_leading(false);
        elector
    }

    /// Takes over what a watch has seen, so that the wait for an expiry does not begin anew.
    pub fn observe(&mut self, lease: Ref<Lease>, first_seen: BootInstant) {
        self.observed = Some((lease, first_seen));
    }

    /// Replaces the annotations that it sets.
    pub fn annotate(&mut self, annotations: Vec<(String, String)>) {
        self.election.annotations = annotations;
    }

    fn show_leading(&self, is_leading: bool) {
        if self.group_label.is_none() {
            LEADING.set([&self.election.lease.name], is_leading.into());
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
        let was_released = Arc::new(AtomicBool::new(false));
        let note_release = was_released.clone();
        let _watch = cache
            .informer_with::<Lease>(&LEASES, selection)
            .subscribe(move |event| {
                if event.object().spec.holder().is_empty() {
                    note_release.store(true, Ordering::Relaxed);
                }
                notify.notify_one();
            });
        cache.start();
        while !self.try_acquire().await {
            let expiries = self.expiry().into_iter().chain(self.rival_expiry);
            let expiry = expiries
                .map(BootInstant::remaining)
                .filter(|remaining| !remaining.is_zero())
                .min();
            let pause = jittered(self.election.retry_period).min(expiry.unwrap_or(Duration::MAX));
            let _ = tokio::time::timeout(pause, changed.notified()).await;
            // The API server may hand a released Lease on before the next attempt reads it.
            if was_released.swap(false, Ordering::Relaxed) {
                self.rival_expiry = None;
            }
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
            Ok(Attempt::Undecided) => {
                let text = "Standing by: the API server is to choose the leader";
                if self.is_first_report(text) {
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
        if self.election.coordinated.is_some() {
            return self.accept(current).await;
        }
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
        self.reported = None;
        if self.group_label.is_some() {
            return;
        }
        let Election {
            lease, identity, ..
        } = &self.election;
        tracing::info!(%lease, identity, "Became the leader");
        self.show_leading(true);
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
                Ok(Ok(None)) => {
                    self.heed_preference();
                    self.election.retry_period
                }
                Ok(Ok(Some(loss))) => {
                    cause = loss.into();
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

    /// Says why the Lease is no longer ours, if it is not.
    async fn renew(&mut self) -> Result<Option<&'static str>> {
        let last_seen = self.observed.as_ref().map(|(lease, _)| lease.clone());
        match self.take_or_renew(last_seen).await {
            Ok(()) => return Ok(None),
            Err(error) if error.code() == Some(409) || error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        let current = self.fetch().await?;
        if let Some(lease) = &current
            && lease.spec.holder() != self.election.identity
        {
            return Ok(Some("another process holds it"));
        }
        if current.is_none() && self.election.coordinated.is_some() {
            return Ok(Some("it was deleted"));
        }
        self.take_or_renew(current).await?;
        Ok(None)
    }

    /// Closes the gate. Nothing is written from here on.
    pub fn step_down(&mut self) {
        self.cluster.gate().set_leadership(Leadership::Lacking);
        self.until = None;
        self.show_leading(false);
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
            preferred: None,
        };
        if let Some(lease) = &current {
            let transitions = lease.spec.transitions.unwrap_or(0);
            spec.preferred = lease.spec.preferred.clone();
            // The API server names a new holder without a time of acquisition.
            if lease.spec.holder() == identity && lease.spec.acquired.is_some() {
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
}
