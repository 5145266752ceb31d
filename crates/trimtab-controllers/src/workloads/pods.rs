//! Creating, deleting and counting a workload's pods.

use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    plan::{Create, Delete, Plan, Write},
    predicate::{self, Predicate},
    record::{Notice, Subject},
    view::{Object, Ref},
};

use crate::views::pod::Pod;

/// A pod's create, with upstream's events on `owner`.
pub fn create(owner: &Subject, pod: Create, reason: &str) -> Write {
    let subject = owner.clone();
    pod.because(reason)
        .on_failure(failed_create(owner))
        // Only the outcome has the pod's generated name.
        .report(move |outcome| {
            outcome.result.as_ref().ok()?;
            let message = format!("Created pod: {}", outcome.key.name);
            Some(Notice::normal(subject.clone(), "SuccessfulCreate", message))
        })
}

/// Asks whether a pod would be admitted, with upstream's event on `owner` if not.
pub fn dry_run(owner: &Subject, pod: Create, reason: &str) -> Write {
    pod.dry_run()
        .because(reason)
        .on_failure(failed_create(owner))
}

fn failed_create(owner: &Subject) -> Notice {
    Notice::warning(owner.clone(), "FailedCreate", "Error creating: ")
}

/// A pod's delete, with upstream's events on `owner`.
pub fn delete(owner: &Subject, pod: &Object<Pod>, reason: &str) -> Write {
    let message = format!("Deleted pod: {}", pod.meta.name());
    let success = Notice::normal(owner.clone(), "SuccessfulDelete", message);
    let failure = Notice::warning(owner.clone(), "FailedDelete", "Error deleting: ");
    Delete::of(Pod::KIND, &pod.meta)
        .because(reason)
        .on_success(success)
        .on_failure(failure)
}

/// A pod, as [`Plan::wait`] names what is waited for.
pub fn reference(pod: &Ref<Pod>) -> (Kind, Key) {
    (Pod::KIND, pod.meta.key())
}

/// Whether the pod is available. If it will be by time alone, the key is woken then.
pub fn is_available(plan: &mut Plan, pod: &Pod, min_ready_seconds: i32) -> bool {
    let Some(from) = pod.available_from(min_ready_seconds) else {
        return false;
    };
    if from > plan.now() {
        plan.wake_at(from);
        return false;
    }
    true
}

/// Whether the pod is being deleted and has yet to end.
pub fn is_terminating(pod: &Object<Pod>) -> bool {
    pod.meta.is_deleting() && !pod.has_ended()
}

/// How many of `pods` pass `test`, as a status counts them.
pub fn count(pods: &[Ref<Pod>], mut test: impl FnMut(&Object<Pod>) -> bool) -> i32 {
    pods.iter()
        .filter(|pod| test(pod))
        .count()
        .try_into()
        .unwrap_or(i32::MAX)
}

/// Passes the updates that change whose a pod is, or whether it is active, ready or available.
pub fn owner_or_health_changed() -> Predicate<Pod> {
    predicate::on_update(|old: &Object<Pod>, new| {
        old.phase != new.phase
            || old.ready != new.ready
            || old.ready_changed != new.ready_changed
            || old.meta.is_deleting() != new.meta.is_deleting()
            || old.meta.labels() != new.meta.labels()
            || old.meta.owners() != new.meta.owners()
    })
}
