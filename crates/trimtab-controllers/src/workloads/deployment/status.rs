//! A Deployment's status: the counts, the revision, and the conditions Available and
//! ReplicaFailure. The condition Progressing is in [`progress`].

mod progress;

use std::collections::BTreeSet;

use trimtab_api::{Time, meta::ANNOTATIONS};
use trimtab_runtime::{
    Error,
    client::Verb,
    plan::{Outcome, Plan, Update},
    view::Ref,
};

use super::{
    annotations::REVISION,
    sets::{Rollout, Set},
};
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    views::deployment::{Condition, Deployment, STATUS, Status},
    workloads::{self, replicaset::count_terminating},
};

const AVAILABLE: &str = "Available";
const REPLICA_FAILURE: &str = "ReplicaFailure";

/// Says only that the spec has been seen.
pub(super) fn acknowledge(plan: &mut Plan, deployment: &Ref<Deployment>) {
    let update = Update::of(deployment)
        .subresource("status")
        .merge(STATUS, acknowledged(deployment));
    plan.status(update.because("its spec has been seen"));
}

/// Reports the pods, but says nothing of a rollout.
pub(super) fn counts_only(plan: &mut Plan, rollout: &Rollout<'_>) {
    StatusBuilder::new(rollout, plan.now()).write(plan);
}

/// Returns whether the rollout is complete.
pub(super) fn report(plan: &mut Plan, rollout: &Rollout<'_>) -> bool {
    let mut status = StatusBuilder::new(rollout, plan.now());
    let complete = status.is_complete();
    status.note_pause();
    status.note_collision(plan);
    if !rollout.deployment.spec.paused {
        status.note_new_set(plan);
        status.note_progress(plan);
        status.note_replica_failure();
    } else if !complete {
        plan.wait("`kubectl rollout resume`, since it is paused", []);
    }
    status.write(plan);
    complete
}

/// The stored status, for the present generation.
fn acknowledged(deployment: &Ref<Deployment>) -> Status {
    Status {
        observed_generation: deployment.meta.generation(),
        ..deployment.status.clone()
    }
}

struct StatusBuilder<'a> {
    rollout: &'a Rollout<'a>,
    status: Status,
    now: Time,
}

impl<'a> StatusBuilder<'a> {
    /// Starts with the counts and the condition Available.
    fn new(rollout: &'a Rollout<'a>, now: Time) -> Self {
        let deployment = rollout.deployment;
        let total =
            |count: fn(&Set<'_>) -> i32| i32::try_from(rollout.total(count)).unwrap_or(i32::MAX);
        let available = total(|set| set.available);
        // The pods themselves are counted. The ReplicaSets' statuses are from different moments, so
        // their sum may describe a state that never was.
        let status = Status {
            replicas: total(|set| set.active),
            updated_replicas: rollout.new.as_ref().map_or(0, |new| new.active),
            ready_replicas: total(|set| set.ready),
            available_replicas: available,
            unavailable_replicas: (total(|set| set.replicas()) - available).max(0),
            terminating_replicas: rollout
                .counts_terminating
                .then(|| total(|set| count_terminating(set, set.pods))),
            ..acknowledged(deployment)
        };
        let mut builder = Self {
            rollout,
            status,
            now,
        };
        // A client that has waited for the end of a rollout may look at the ReplicaSets next. So
        // the end is not reported before they show it too.
        if builder.is_complete() && !rollout.all().all(Set::has_reported) {
            builder.status = acknowledged(deployment);
        }
        if available >= deployment.min_available() {
            let message = "Deployment has minimum availability.";
            builder.set(AVAILABLE, TRUE, "MinimumReplicasAvailable", message);
        } else {
            let message = "Deployment does not have minimum availability.";
            builder.set(AVAILABLE, FALSE, "MinimumReplicasUnavailable", message);
        }
        builder
    }

    fn is_complete(&self) -> bool {
        let wanted = self.rollout.deployment.replicas();
        self.status.replicas == wanted
            && self.status.updated_replicas == wanted
            && self.status.available_replicas == wanted
    }

    /// Whether the only news is the number of terminating pods, and more such news will follow.
    fn is_winding_down(&self) -> bool {
        let stored = &self.rollout.deployment.status;
        let but_for_that = Status {
            terminating_replicas: stored.terminating_replicas,
            ..self.status.clone()
        };
        self.status.terminating_replicas > Some(0) && but_for_that == *stored
    }

    /// Sets a condition, unless it has this status and reason already.
    fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let known = self.status.conditions.find(kind);
        if !known.is_some_and(|known| known.status == status && known.reason == reason) {
            self.renew(kind, status, reason, message);
        }
    }

    /// Sets a condition, with the present as the time of its last update.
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

    /// If the new ReplicaSet's name is taken by one with another template, a higher collision count
    /// gives the next attempt another name.
    fn note_collision(&mut self, plan: &Plan) {
        let error = create_outcome(plan).and_then(|outcome| outcome.result.as_ref().err());
        // By now the cache shows the holder of the name, and it was not found to be the new set.
        if self.rollout.new.is_none() && error.is_some_and(Error::is_already_exists) {
            let collisions = self.status.collision_count.unwrap_or(0);
            self.status.collision_count = Some(collisions.saturating_add(1));
        }
    }

    fn note_replica_failure(&mut self) {
        let mut sets = self.rollout.new.iter().chain(&self.rollout.old);
        let Some(failure) = sets.find_map(|set| set.status.conditions.find(REPLICA_FAILURE)) else {
            self.status.conditions.unset(REPLICA_FAILURE);
            return;
        };
        // The copy has the time of the ReplicaSet's condition.
        let now = std::mem::replace(&mut self.now, failure.last_transition.unwrap_or_default());
        self.set(
            REPLICA_FAILURE,
            &failure.status,
            &failure.reason,
            &failure.message,
        );
        self.now = now;
    }

    /// Adds the write, if anything has changed.
    fn write(self, plan: &mut Plan) {
        let deployment = self.rollout.deployment;
        let stored = &deployment.status;
        let mut annotations = deployment.meta.annotations().clone();
        if let Some(new) = &self.rollout.new
            && let Some(revision) = new.meta.annotations().get(REVISION)
        {
            annotations = annotations.with(REVISION, revision);
        }
        let revision_changed = annotations != *deployment.meta.annotations();
        if self.status == *stored && !revision_changed {
            return;
        }
        let urgent = (self.is_complete() && !self.is_winding_down())
            || revision_changed
            || reasons(&self.status) != reasons(stored)
            || self.status.observed_generation != stored.observed_generation
            || self.status.collision_count != stored.collision_count;
        // A write to the status takes annotations too, and unlike an update it makes no new
        // generation.
        let update = Update::of(deployment)
            .subresource("status")
            .set(ANNOTATIONS, annotations)
            .merge(STATUS, self.status);
        workloads::report_rollout(plan, update.because("its ReplicaSets changed"), urgent);
    }
}

/// How the create of the new ReplicaSet ended, if this plan follows one.
fn create_outcome(plan: &Plan) -> Option<&Outcome> {
    plan.outcomes()
        .iter()
        .find(|outcome| outcome.verb == Verb::Create)
}

/// The reasons of the conditions. The step from "created" to "updated" is only progress, so the two
/// count as one.
fn reasons(status: &Status) -> BTreeSet<&str> {
    status
        .conditions
        .iter()
        .map(|condition| match condition.reason.as_str() {
            progress::CREATED => progress::UPDATED,
            other => other,
        })
        .collect()
}
