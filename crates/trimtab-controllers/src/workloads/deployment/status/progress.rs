//! The condition Progressing. Its last update is also when `progressDeadlineSeconds` began to run.

use trimtab_runtime::plan::Plan;

use super::{StatusBuilder, create_outcome};
use crate::{
    conditions::{Conditions, FALSE, TRUE, UNKNOWN},
    views::deployment::Condition,
    workloads::deployment::{
        annotations::{REVISION, REVISION_HISTORY},
        sets::Set,
    },
};

const PROGRESSING: &str = "Progressing";

// Its reasons.
pub(super) const CREATED: &str = "NewReplicaSetCreated";
pub(super) const UPDATED: &str = "ReplicaSetUpdated";
const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

impl StatusBuilder<'_> {
    /// Without a deadline, a Deployment does not have the condition.
    fn deadline_seconds(&self) -> Option<i32> {
        let seconds = self.rollout.deployment.spec.progress_deadline_seconds;
        seconds.filter(|seconds| *seconds != i32::MAX)
    }

    fn progress(&self) -> Option<&Condition> {
        self.status.conditions.find(PROGRESSING)
    }

    fn has_reason(&self, reason: &str) -> bool {
        self.progress()
            .is_some_and(|progress| progress.reason == reason)
    }

    /// The deadline does not run during a pause, and starts anew after it.
    pub(super) fn note_pause(&mut self) {
        if self.deadline_seconds().is_none() || self.has_reason(TIMED_OUT) {
            return;
        }
        if self.rollout.deployment.spec.paused {
            self.set(PROGRESSING, UNKNOWN, PAUSED, "Deployment is paused");
        } else if self.has_reason(PAUSED) {
            let message = "Deployment is resumed";
            self.set(PROGRESSING, UNKNOWN, "DeploymentResumed", message);
        }
    }

    /// Reports that the new ReplicaSet was created, was found, or could not be created.
    pub(super) fn note_new_set(&mut self, plan: &Plan) {
        if self.deadline_seconds().is_none() {
            return;
        }
        let create = create_outcome(plan);
        let Some(new) = &self.rollout.new else {
            if let Some(create) = create
                && let Some(error) = create.failure()
            {
                let name = &create.key.name;
                let message = format!("Failed to create new replica set {name:?}: {error}");
                self.set(PROGRESSING, FALSE, "ReplicaSetCreateError", &message);
            }
            return;
        };
        let name = new.meta.name();
        if create.is_some() || self.has_missed(new) {
            let message = format!("Created new replica set {name:?}");
            self.renew(PROGRESSING, TRUE, CREATED, &message);
        } else if self.progress().is_none() {
            let message = format!("Found new replica set {name:?}");
            self.set(PROGRESSING, TRUE, "FoundNewReplicaSet", &message);
        }
    }

    /// Whether the ReplicaSet was created without the status saying so, as when a crash came
    /// between the two writes.
    ///
    /// The Deployment's revision is then behind. But a user can overwrite that too, as
    /// `kubectl replace` does, so the condition must also be older than the ReplicaSet.
    fn has_missed(&self, new: &Set<'_>) -> bool {
        let Some(progress) = self.progress() else {
            return false;
        };
        let annotations = new.meta.annotations();
        let own_revision = self.rollout.deployment.meta.annotations().get(REVISION);
        let is_rollback = annotations.get(REVISION_HISTORY).is_some();
        let is_named =
            progress.status == TRUE && progress.message.contains(&format!("{:?}", new.meta.name()));
        own_revision != annotations.get(REVISION)
            && !is_rollback
            && progress.last_update <= Some(new.meta.created())
            && !is_named
    }

    /// Reports that the rollout is complete, has advanced, or has passed its deadline.
    pub(super) fn note_progress(&mut self, plan: &mut Plan) {
        let Some(seconds) = self.deadline_seconds() else {
            self.status.conditions.unset(PROGRESSING);
            return;
        };
        // Once a rollout is over, scaling and failing pods are not its progress.
        if self.has_reason(COMPLETE) && self.status.replicas == self.status.updated_replicas {
            return;
        }
        let subject = match &self.rollout.new {
            Some(new) => format!("ReplicaSet {:?}", new.meta.name()),
            None => format!("Deployment {:?}", self.rollout.deployment.meta.name()),
        };
        if self.is_complete() {
            let message = format!("{subject} has successfully progressed.");
            return self.set(PROGRESSING, TRUE, COMPLETE, &message);
        }
        if self.has_advanced() {
            let message = format!("{subject} is progressing.");
            self.renew(PROGRESSING, TRUE, UPDATED, &message);
        }

        if self.has_reason(COMPLETE) || self.has_reason(TIMED_OUT) {
            return;
        }
        let Some(last_update) = self.progress().and_then(|progress| progress.last_update) else {
            return;
        };
        // The stored time is cut to the second, so the deadline is surely over only a second later.
        let deadline = last_update.plus_seconds(i64::from(seconds) + 1);
        if self.now < deadline {
            plan.wake_at(deadline);
        } else {
            let message = format!("{subject} has timed out progressing.");
            self.set(PROGRESSING, FALSE, TIMED_OUT, &message);
        }
    }

    /// Whether there are more new, ready or available pods than the stored status has, or fewer old
    /// ones.
    fn has_advanced(&self) -> bool {
        let before = &self.rollout.deployment.status;
        let now = &self.status;
        now.updated_replicas > before.updated_replicas
            || now.replicas - now.updated_replicas < before.replicas - before.updated_replicas
            || now.ready_replicas > before.ready_replicas
            || now.available_replicas > before.available_replicas
    }
}
