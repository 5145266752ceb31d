//! What the feature gates change for Jobs.

use crate::{
    features::Features,
    views::job::{Job, Replacement, SCHEDULING_FIELD},
};

#[derive(Debug, Clone, Copy)]
pub struct Gates {
    /// `JobManagedBy`.
    pub(super) managed_by: bool,
    /// `JobPodReplacementPolicy`.
    pub(super) replacement_policy: bool,
    /// `MutableSchedulingDirectivesForSuspendedJobs`.
    pub(super) suspension_clears_start: bool,
    /// Whether the release has `spec.scheduling`.
    knows_scheduling: bool,
}

impl Gates {
    pub fn of(features: &Features) -> Self {
        Self {
            managed_by: features.job_managed_by,
            replacement_policy: features.job_pod_replacement_policy,
            suspension_clears_start: features.job_mutable_scheduling,
            knows_scheduling: features.job_scheduling_field,
        }
    }

    pub(super) fn is_managed_elsewhere(self, job: &Job) -> bool {
        self.managed_by && job.names_another_manager()
    }

    /// Whether a terminating pod is replaced only once it has ended.
    pub(super) fn waits_for_terminating_pods(self, job: &Job) -> bool {
        let is_asked_for = self.replacement_policy && job.spec.replacement == Replacement::Failed;
        is_asked_for || job.spec.failure_policy.is_some()
    }

    /// Whether a Job's final condition waits until its terminating pods have ended.
    pub(super) fn delays_the_end(self) -> bool {
        self.managed_by || self.replacement_policy
    }

    /// Whether the Job may have the condition SuccessCriteriaMet. The API server refuses it where
    /// there is neither a delay nor a success policy.
    pub(super) fn announces_success(self, job: &Job) -> bool {
        self.delays_the_end() || !job.spec.success_policy.rules.is_empty()
    }

    /// A field of the spec that is set, and that the release in force does not have.
    pub(super) fn unknown_field(self, job: &Job) -> Option<u32> {
        let is_too_new = !self.knows_scheduling && !job.spec.scheduling.is_empty();
        job.unknown_field.or(is_too_new.then_some(SCHEDULING_FIELD))
    }
}
