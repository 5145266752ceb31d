//! Creating, deleting and counting a workload's pods.

use trimtab_runtime::{
    plan::{Create, Delete, Plan, Write},
    predicate::{self, Predicate},
    record::{Notice, Subject},
    view::{Object, Ref},
};

use crate::views::pod::Pod;

/// A pod's create, with Go's events on `owner`.
pub fn create(owner: &Subject, pod: Create, reason: &str) -> Write {
    let subject = owner.clone();
    (pod.because(reason).on_failure(Notice::warning(
        owner.clone(),
        "FailedCreate",
        "Error creating: ",
    )))
    .report(move |outcome| {
        let message = format!("Created pod: {}", outcome.key.name);
        outcome
            .result
            .is_ok()
            .then(|| Notice::normal(subject.clone(), "SuccessfulCreate", message))
    })
}

/// Asks whether a pod would be admitted, with Go's event on `owner` if not.
pub fn dry_run(owner: &Subject, pod: Create, reason: &str) -> Write {
    pod.dry_run().because(reason).on_failure(Notice::warning(
        owner.clone(),
        "FailedCreate",
        "Error creating: ",
    ))
}

/// A pod's delete, with Go's events on `owner`.
pub fn delete(owner: &Subject, pod: &Object<Pod>, reason: &str) -> Write {
    Delete::of(Pod::KIND, &pod.meta)
        .because(reason)
        .on_success(Notice::normal(
            owner.clone(),
            "SuccessfulDelete",
            format!("Deleted pod: {}", pod.meta.name()),
        ))
        .on_failure(Notice::warning(
            owner.clone(),
            "FailedDelete",
            "Error deleting: ",
        ))
}

/// Whether the pod is available. If it will be by time alone, the key is woken then.
pub fn is_available(plan: &mut Plan, pod: &Pod, min_ready_seconds: i32) -> bool {
    let from = pod.available_from(min_ready_seconds);
    if let Some(later) = from.filter(|from| *from > plan.now()) {
        plan.wake_at(later);
        return false;
    }
    from.is_some()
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
pub fn standing_changed() -> Predicate<Pod> {
    predicate::on_update(|old: &Object<Pod>, new| {
        let standing = |pod: &Object<Pod>| {
            (
                pod.phase,
                pod.ready,
                pod.ready_changed,
                pod.meta.is_deleting(),
            )
        };
        standing(old) != standing(new)
            || old.meta.labels() != new.meta.labels()
            || old.meta.owners() != new.meta.owners()
    })
}
