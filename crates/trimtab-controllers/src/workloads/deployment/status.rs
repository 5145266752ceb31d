//! The counts, the revision, and the conditions Available, Progressing and ReplicaFailure.

use std::collections::BTreeSet;

use trimtab_api::{Time, meta::ANNOTATIONS};
use trimtab_runtime::{
    client::Verb,
    plan::{Plan, Update},
    view::Ref,
};

use super::{
    revisions::{REVISION, REVISION_HISTORY},
    sets::{Rollout, Set},
};
use crate::{
    conditions::{Conditions, FALSE, TRUE, UNKNOWN},
    views::deployment::{Condition, Deployment, STATUS, Status},
    workloads,
};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";
const REPLICA_FAILURE: &str = "ReplicaFailure";
const COMPLETE: &str = "NewReplicaSetAvailable";
const CREATED: &str = "NewReplicaSetCreated";
const UPDATED: &str = "ReplicaSetUpdated";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

/// Says only that the spec has been seen.
pub(super) fn acknowledge(plan: &mut Plan, deployment: &Ref<Deployment>) {
    let status = Status {
        observed_generation: deployment.meta.generation(),
        ..deployment.status.clone()
    };
    plan.status(
        Update::of(deployment)
            .subresource("status")
            .merge(STATUS, status)
            .because("its spec has been seen"),
    );
}

pub(super) fn counts_only(plan: &mut Plan, rollout: &Rollout<'_>) {
    Draft::new(rollout, plan.now()).send(plan);
}

/// Returns whether the rollout is complete.
pub(super) fn report(plan: &mut Plan, rollout: &Rollout<'_>) -> bool {
    let mut draft = Draft::new(rollout, plan.now());
    draft.note_pause();
    draft.note_new_set(plan);
    if rollout.deployment.spec.paused {
        if !draft.is_complete() {
            plan.wait("`kubectl rollout resume`, since it is paused", []);
        }
    } else {
        draft.note_progress(plan);
        draft.note_replica_failure();
    }
    let complete = draft.is_complete();
    draft.send(plan);
    complete
}

struct Draft<'a> {
    rollout: &'a Rollout<'a>,
    status: Status,
    now: Time,
}

impl<'a> Draft<'a> {
    fn new(rollout: &'a Rollout<'a>, now: Time) -> Self {
        let deployment = rollout.deployment;
        let total =
            |count: fn(&Set<'_>) -> i32| i32::try_from(rollout.total(count)).unwrap_or(i32::MAX);
        let available = total(|set| set.available);
        // Counted in pods: the ReplicaSets' statuses are of different moments, and their sum of none.
        let status = Status {
            observed_generation: deployment.meta.generation(),
            replicas: total(|set| set.active),
            updated_replicas: rollout.new.as_ref().map_or(0, |new| new.active),
            ready_replicas: total(|set| set.ready),
            available_replicas: available,
            unavailable_replicas: (total(|set| set.replicas()) - available).max(0),
            ..deployment.status.clone()
        };
        let mut draft = Self {
            rollout,
            status,
            now,
        };
        // Whoever has waited for the end of a rollout finds it in the ReplicaSets too.
        if draft.is_complete() && !rollout.all().all(Set::has_reported) {
            draft.status = Status {
                observed_generation: deployment.meta.generation(),
                ..deployment.status.clone()
            };
        }
        if available >= deployment.floor() {
            draft.set(
                AVAILABLE,
                TRUE,
                "MinimumReplicasAvailable",
                "Deployment has minimum availability.",
            );
        } else {
            draft.set(
                AVAILABLE,
                FALSE,
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.",
            );
        }
        draft
    }

    fn is_complete(&self) -> bool {
        let Status {
            replicas,
            updated_replicas,
            available_replicas,
            ..
        } = self.status;
        [replicas, updated_replicas, available_replicas] == [self.rollout.deployment.replicas(); 3]
    }

    fn deadline_seconds(&self) -> Option<i32> {
        self.rollout
            .deployment
            .spec
            .progress_deadline_seconds
            .filter(|seconds| *seconds != i32::MAX)
    }

    fn progress_reason(&self) -> Option<&str> {
        self.status
            .conditions
            .find(PROGRESSING)
            .map(|condition| condition.reason.as_str())
    }

    /// Sets a condition, unless it has this status and reason already.
    fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        if !self
            .status
            .conditions
            .find(kind)
            .is_some_and(|known| known.status == status && known.reason == reason)
        {
            self.renew(kind, status, reason, message);
        }
    }

    fn renew(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let now = Some(self.now.truncated());
        let known = self
            .status
            .conditions
            .unset(kind)
            .filter(|known| known.status == status);
        self.status.conditions.push(Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_update: now,
            last_transition: known.map_or(now, |known| known.last_transition),
        });
    }

    /// The deadline does not run during a pause, and starts anew after it.
    fn note_pause(&mut self) {
        match (self.rollout.deployment.spec.paused, self.progress_reason()) {
            (_, Some(TIMED_OUT)) => {}
            _ if self.deadline_seconds().is_none() => {}
            (true, _) => self.set(PROGRESSING, UNKNOWN, PAUSED, "Deployment is paused"),
            (false, Some(PAUSED)) => self.set(
                PROGRESSING,
                UNKNOWN,
                "DeploymentResumed",
                "Deployment is resumed",
            ),
            (false, _) => {}
        }
    }

    fn note_new_set(&mut self, plan: &Plan) {
        let created = plan
            .outcomes()
            .iter()
            .find(|outcome| outcome.verb == Verb::Create);
        let refusal = created.and_then(|outcome| outcome.result.as_ref().err());
        if self.rollout.new.is_none()
            && refusal.is_some_and(trimtab_runtime::Error::is_already_exists)
        {
            // The cache now shows the holder of the name, and it does not have our template.
            self.status.collision_count =
                Some(self.status.collision_count.unwrap_or(0).saturating_add(1));
        }
        if self.deadline_seconds().is_none() || self.rollout.deployment.spec.paused {
            return;
        }
        let Some(new) = &self.rollout.new else {
            if let Some((name, error)) =
                created.and_then(|outcome| Some((&outcome.key.name, outcome.failure()?)))
            {
                let message = format!("Failed to create new replica set {name:?}: {error}");
                self.set(PROGRESSING, FALSE, "ReplicaSetCreateError", &message);
            }
            return;
        };
        if created.is_some() || self.has_missed(new) {
            self.renew(
                PROGRESSING,
                TRUE,
                CREATED,
                &format!("Created new replica set {:?}", new.meta.name()),
            );
        } else if self.progress_reason().is_none() {
            self.set(
                PROGRESSING,
                TRUE,
                "FoundNewReplicaSet",
                &format!("Found new replica set {:?}", new.meta.name()),
            );
        }
    }

    /// Whether the ReplicaSet was made without the status hearing of it, as when a crash came between the two.
    ///
    /// The Deployment's revision is then behind. But that is also the user's to overwrite, as `kubectl replace` does, so
    /// the condition must be from before the ReplicaSet too.
    fn has_missed(&self, new: &Set<'_>) -> bool {
        let Some(progress) = self.status.conditions.find(PROGRESSING) else {
            return false;
        };
        let annotations = new.meta.annotations();
        let is_named =
            progress.status == TRUE && progress.message.contains(&format!("{:?}", new.meta.name()));
        self.rollout.deployment.meta.annotations().get(REVISION) != annotations.get(REVISION)
            && annotations.get(REVISION_HISTORY).is_none()
            && progress.last_update <= Some(new.meta.created())
            && !is_named
    }

    fn note_progress(&mut self, plan: &mut Plan) {
        let Some(seconds) = self.deadline_seconds() else {
            self.status.conditions.unset(PROGRESSING);
            return;
        };
        let before = &self.rollout.deployment.status;
        let now = &self.status;
        // Once a rollout is over, scaling and failing pods are not its progress.
        if self.progress_reason() == Some(COMPLETE) && now.replicas == now.updated_replicas {
            return;
        }
        let advanced = now.updated_replicas > before.updated_replicas
            || now.replicas - now.updated_replicas < before.replicas - before.updated_replicas
            || now.ready_replicas > before.ready_replicas
            || now.available_replicas > before.available_replicas;
        let subject = match &self.rollout.new {
            Some(new) => format!("ReplicaSet {:?}", new.meta.name()),
            None => format!("Deployment {:?}", self.rollout.deployment.meta.name()),
        };
        if self.is_complete() {
            return self.set(
                PROGRESSING,
                TRUE,
                COMPLETE,
                &format!("{subject} has successfully progressed."),
            );
        }
        if advanced {
            self.renew(
                PROGRESSING,
                TRUE,
                UPDATED,
                &format!("{subject} is progressing."),
            );
        }
        let running = self
            .status
            .conditions
            .find(PROGRESSING)
            .filter(|it| it.reason != COMPLETE && it.reason != TIMED_OUT);
        // The time on record is cut to the second, so the deadline is over only a second later.
        match running
            .and_then(|condition| condition.last_update)
            .map(|time| time.plus_seconds(i64::from(seconds) + 1))
        {
            Some(deadline) if self.now < deadline => plan.wake_at(deadline),
            Some(_) => self.set(
                PROGRESSING,
                FALSE,
                TIMED_OUT,
                &format!("{subject} has timed out progressing."),
            ),
            None => {}
        }
    }

    fn note_replica_failure(&mut self) {
        let mut sets = self.rollout.new.iter().chain(&self.rollout.old);
        let Some(failure) = sets.find_map(|set| set.status.conditions.find(REPLICA_FAILURE)) else {
            self.status.conditions.unset(REPLICA_FAILURE);
            return;
        };
        let now = std::mem::replace(&mut self.now, failure.last_transition.unwrap_or_default());
        self.set(
            REPLICA_FAILURE,
            &failure.status,
            &failure.reason,
            &failure.message,
        );
        self.now = now;
    }

    fn send(self, plan: &mut Plan) {
        let deployment = self.rollout.deployment;
        let known = self.rollout.deployment.meta.annotations();
        let revision = self
            .rollout
            .new
            .as_ref()
            .and_then(|new| new.meta.annotations().get(REVISION));
        let annotations =
            revision.map_or_else(|| known.clone(), |revision| known.with(REVISION, revision));
        let reasons = |status: &Status| {
            let reasons = status.conditions.iter().map(|it| it.reason.as_str());
            reasons
                .map(|it| if it == CREATED { UPDATED } else { it }.to_owned())
                .collect::<BTreeSet<_>>()
        };
        if self.status == deployment.status && annotations == *known {
            return;
        }
        let urgent = self.is_complete()
            || annotations != *known
            || reasons(&self.status) != reasons(&deployment.status)
            || self.status.observed_generation != deployment.status.observed_generation
            || self.status.collision_count != deployment.status.collision_count;
        // A write to the status takes annotations too, and unlike an update it makes no new generation.
        let update = Update::of(deployment)
            .subresource("status")
            .set(ANNOTATIONS, annotations)
            .merge(STATUS, self.status);
        workloads::report_rollout(plan, update.because("its ReplicaSets changed"), urgent);
    }
}
