//! What a manager's monitor is told of its members.

use std::{collections::BTreeMap, sync::LazyLock};

use parking_lot::Mutex;
use trimtab_api::Str;

use super::provider::{Clusters, Entry};
use crate::{
    journal::Journal,
    manager::{Member, MemberState, Members, Monitor},
    metrics::Gauges,
};

static PROVIDER_FAILING: LazyLock<Gauges<0>> = LazyLock::new(|| {
    let help = "1 while the provider of member clusters fails.";
    Gauges::reserved("trimtab_cluster_provider_failing", help, [])
});

pub(super) struct Statuses {
    clusters: Clusters,
    /// Of the members that this replica has.
    held: Mutex<BTreeMap<Str, Status>>,
}

pub(super) struct Status {
    pub state: MemberState,
    pub restarts: u64,
    /// That of its manager, while one runs.
    pub monitor: Option<Monitor>,
    journal: Journal,
}

/// Shows a member as this replica's, until it is dropped.
pub(super) struct Held<'a> {
    statuses: &'a Statuses,
    name: Str,
}

impl Statuses {
    pub fn new(clusters: Clusters) -> Self {
        Self {
            clusters,
            held: Mutex::default(),
        }
    }

    pub fn hold(&self, name: Str, journal: Journal) -> Held<'_> {
        let status = Status {
            state: starting(),
            restarts: 0,
            monitor: None,
            journal,
        };
        self.held.lock().insert(name.clone(), status);
        Held {
            statuses: self,
            name,
        }
    }
}

impl Members for Statuses {
    fn list(&self) -> Vec<Member> {
        let known = self.clusters.known().read();
        let held = self.held.lock();
        let member = |(name, entry): (&Str, &Entry)| {
            let status = held.get(name);
            let state = match status {
                Some(status) => status.state.clone(),
                None if entry.usable.is_some() => MemberState::Standby,
                None => MemberState::Invalid,
            };
            Member {
                name: name.to_string(),
                state,
                config_error: entry.error.as_ref().map(ToString::to_string),
                restarts: status.map_or(0, |status| status.restarts),
                journal: status.map(|status| status.journal.clone()),
            }
        };
        known.entries.iter().map(member).collect()
    }

    fn sample_metrics(&self) {
        PROVIDER_FAILING.set([], self.clusters.is_provider_failing().into());
        let held = self.held.lock();
        let monitors: Vec<_> = held.values().filter_map(|it| it.monitor.clone()).collect();
        drop(held);
        for monitor in monitors {
            monitor.sample_metrics();
        }
    }
}

impl Held<'_> {
    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        if let Some(status) = self.statuses.held.lock().get_mut(&self.name) {
            change(status);
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let status = self.statuses.held.lock().remove(&self.name);
        // Its caches may be large, and are freed outside the lock.
        drop(status);
    }
}

pub(super) fn starting() -> MemberState {
    MemberState::NotReady("it is starting".into())
}
