//! How the member clusters of a manager are doing.

use std::sync::LazyLock;

use crate::{
    journal::Journal,
    metrics::{Counters, Gauges},
};

static STATE: LazyLock<Gauges<2>> = LazyLock::new(|| {
    let help = "1 for the state that a member cluster has in this replica.";
    Gauges::reserved("trimtab_cluster_state", help, ["cluster", "state"])
});
static CONFIG_INVALID: LazyLock<Gauges<1>> = LazyLock::new(|| {
    let help = "1 if a member cluster's latest configuration cannot be used.";
    Gauges::reserved("trimtab_cluster_config_invalid", help, ["cluster"])
});
static RESTARTS: LazyLock<Counters<1>> = LazyLock::new(|| {
    let help = "Failures of a member cluster's manager since this replica took the cluster.";
    Counters::reserved("trimtab_cluster_restarts", help, ["cluster"])
});

/// A cluster that a [provider](crate::multicluster) has given, as this replica sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Member {
    /// Its name.
    pub name: String,
    /// What this replica does with it.
    pub state: MemberState,
    /// Why its latest configuration cannot be used. It goes on with the last one that could.
    pub config_error: Option<String>,
    /// How often its manager has failed since this replica took it.
    pub restarts: u64,
    /// Its latest writes, while this replica has it.
    pub journal: Option<Journal>,
}

/// What a replica does with a [`Member`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberState {
    /// Nothing, since it has had no configuration that could be used.
    Invalid,
    /// Nothing, since it is another replica's or is yet to be taken.
    Standby,
    /// It has the cluster, which is starting, cannot be reached or has failed. This says which.
    NotReady(String),
    /// It has the cluster, whose checks pass.
    Ready,
}

impl MemberState {
    fn label(&self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Standby => "standby",
            Self::NotReady(_) => "not_ready",
            Self::Ready => "ready",
        }
    }
}

/// What a monitor needs of a manager's member clusters.
pub(crate) trait Members: Send + Sync {
    /// Sorted by name.
    fn list(&self) -> Vec<Member>;
    /// Works out the gauges of each, and those of the provider.
    fn sample_metrics(&self);
}

pub(super) fn sample_metrics(members: &dyn Members) {
    members.sample_metrics();
    STATE.clear();
    CONFIG_INVALID.clear();
    RESTARTS.clear();
    for member in members.list() {
        STATE.set([&member.name, member.state.label()], 1.0);
        CONFIG_INVALID.set([&member.name], member.config_error.is_some().into());
        RESTARTS.add([&member.name], member.restarts);
    }
}
