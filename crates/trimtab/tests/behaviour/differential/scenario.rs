//! A scenario: one workload, and what happens to it. Any subset of its steps is a scenario too.

#[derive(Debug, Clone)]
pub struct Scenario {
    pub workload: Workload,
    pub nodes: usize,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub kind: Kind,
    /// For a Job, its parallelism.
    pub replicas: u8,
    pub service: bool,
    pub budget: Option<Budget>,
    pub autoscaler: bool,
    pub tolerations: Tolerations,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Deployment(Strategy),
    ReplicaSet,
    ReplicationController,
    StatefulSet {
        parallel: bool,
        claims: Option<Retention>,
    },
    DaemonSet(Strategy),
    Job {
        indexed: bool,
    },
    CronJob {
        concurrency: &'static str,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strategy {
    Rolling { surge: u8, unavailable: u8 },
    Recreate,
    OnDelete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub when_scaled: &'static str,
    pub when_deleted: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Budget {
    MinAvailable(u8),
    MaxUnavailable(u8),
}

/// How many seconds pods stay on a node that has failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tolerations {
    pub unreachable: u16,
    pub not_ready: u16,
}

/// The pods of this image never turn ready.
pub const BROKEN_IMAGE: &str = "app:broken";

/// Picks a pod or a node: the nth, in a circle, of those that have a counterpart on the other side.
pub type Pick = usize;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Create,
    /// Sets the replicas, a Job's parallelism, or the load that an autoscaler sees.
    Scale(u8),
    SetImage(&'static str),
    /// Pauses a Deployment or suspends a Job, or undoes that.
    Pause(bool),
    SetPartition(u8),
    SetRetention(Retention),
    /// Deletes the workload but not its dependents, and makes it anew with this image.
    OrphanAndRecreate(&'static str),
    /// Moves a CronJob's schedule to the coming minute, and waits for that.
    NextRun,
    DeletePod(Pick),
    FailPod(Pick),
    CompletePod(Pick),
    UnreadyPod(Pick),
    UnreadyAllPods,
    /// Two evictions in quick succession, of pods that come back at once.
    EvictTwo,
    Taint(Pick, &'static str),
    Drain(Pick),
    LoseNode(Pick),
    /// The lost node is heard from again, and reports that it is not ready.
    ReturnNotReady,
    DeleteNode(Pick),
    /// Every node and pod that is left turns healthy.
    Heal,
    /// Begins a period of refusals.
    Refuse(Refusal),
    /// Lets this many seconds pass.
    Wait(u8),
    /// Ends the refusals.
    Allow,
    /// Deletes the workload with this propagation policy.
    Delete(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    /// A quota of none of this resource.
    Quota(&'static str),
    DeadWebhook(Writes),
}

/// The writes that a webhook is asked about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Writes {
    PodCreates,
    PodDeletes,
    ClaimCreates,
    /// Of ReplicaSets, ControllerRevisions and Jobs.
    ChildCreates,
    /// Of Endpoints and EndpointSlices.
    Endpoints,
}

impl Kind {
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Job { .. } | Self::CronJob { .. })
    }

    pub fn has_replicas(self) -> bool {
        !self.is_batch() && !matches!(self, Self::DaemonSet(_))
    }

    pub fn has_claims(self) -> bool {
        matches!(
            self,
            Self::StatefulSet {
                claims: Some(_),
                ..
            }
        )
    }
}

impl Step {
    pub fn picks_a_node(self) -> bool {
        matches!(
            self,
            Self::Taint(..) | Self::Drain(_) | Self::LoseNode(_) | Self::DeleteNode(_)
        )
    }
}
