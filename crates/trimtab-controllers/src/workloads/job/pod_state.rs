//! What one pod means to its Job.

use serde_json::json;
use trimtab_api::Time;
use trimtab_runtime::{plan::Patch, view::Object};

use super::{
    Gates, TRACKING,
    conditions::{FAILURE_TARGET, stored_interim},
};
use crate::views::{
    job::Job,
    pod::{COMPLETION_INDEX, IGNORED_INDEX_FAILURES, INDEX_FAILURES, Phase, Pod},
};

pub(super) fn is_tracked(pod: &Object<Pod>) -> bool {
    pod.meta.has_finalizer(TRACKING)
}

/// A pod that is being deleted without the finalizer may be one that the Job itself removed.
pub(super) fn may_be_dismissed(pod: &Object<Pod>) -> bool {
    pod.meta.is_deleting() && !is_tracked(pod)
}

/// Takes the tracking finalizer off.
pub(super) fn untrack(pod: &Object<Pod>) -> Patch {
    let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING]}});
    Patch::strategic(Pod::KIND, &pod.meta, patch)
}

/// The value of an annotation, if it is a number and not negative.
pub(super) fn annotated_number(pod: &Object<Pod>, annotation: &str) -> Option<i32> {
    let number = pod.meta.annotations().get(annotation)?.parse().ok()?;
    (number >= 0).then_some(number)
}

/// The pod's completion index, if it is one that the Job has.
pub(super) fn index_of(job: &Job, pod: &Object<Pod>) -> Option<i32> {
    let index = annotated_number(pod, COMPLETION_INDEX)?;
    (job.is_indexed() && index < job.spec.completions?).then_some(index)
}

/// How many pods of its index failed before this one, ignored failures included.
pub(super) fn earlier_failures(pod: &Object<Pod>) -> usize {
    let count = |annotation| {
        annotated_number(pod, annotation)
            .unwrap_or(0)
            .unsigned_abs() as usize
    };
    count(INDEX_FAILURES) + count(IGNORED_INDEX_FAILURES)
}

/// A pod that is being deleted counts as failed at once, unless its Job waits to see how it ends.
pub(super) fn has_failed(job: &Job, pod: &Object<Pod>, gates: Gates) -> bool {
    match pod.phase {
        Phase::Failed => true,
        Phase::Succeeded => false,
        _ => pod.meta.is_deleting() && (is_failing(job) || !gates.waits_for_terminating_pods(job)),
    }
}

fn is_failing(job: &Job) -> bool {
    stored_interim(job).is_some_and(|interim| interim.kind == FAILURE_TARGET)
}

/// The best evidence of when a pod stopped working.
pub(super) fn finished_at(pod: &Object<Pod>) -> Time {
    if let Some(finished) = pod
        .termination
        .as_ref()
        .and_then(|termination| termination.finished)
    {
        return finished;
    }
    if let Some(unready_since) = pod.ready_changed
        && !pod.is_ready()
    {
        return unready_since;
    }
    // The deletion timestamp is the end of the grace period.
    let grace = pod.meta.grace_seconds().unwrap_or(0);
    match pod.meta.deleted() {
        Some(deadline) => deadline.plus_seconds(grace.saturating_neg()),
        None => pod.meta.created(),
    }
}
