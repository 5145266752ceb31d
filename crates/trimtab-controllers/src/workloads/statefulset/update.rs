//! Replacing the pods of old revisions, one at a time from the highest ordinal down to the
//! partition.

use trimtab_runtime::{
    plan::{Plan, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{State, history::revision_of, replicas};
use crate::{
    views::{pod::Pod, statefulset::UpdateKind},
    workloads::pods,
};

fn is_outdated(state: &State<'_>, pod: &Object<Pod>) -> bool {
    state.update.name != revision_of(pod)
}

/// The delete of the highest outdated pod, once all above it are healthy.
pub(super) fn next_delete(plan: &mut Plan, state: &State<'_>) -> Option<Write> {
    let set = state.set;
    if set.spec.strategy.kind == UpdateKind::OnDelete {
        let reason = "somebody to delete its outdated pods, since its strategy is OnDelete";
        wait_if_outdated(plan, state, reason);
        return None;
    }
    for ordinal in (set.first_updated()..set.ordinals().end).rev() {
        // A pod that is missing or has ended is replaced first.
        let pod = state.pods.get(&ordinal).filter(|pod| !pod.has_ended())?;
        if is_outdated(state, pod) && !pod.meta.is_deleting() {
            let reason = "it is the highest pod of an old revision";
            return state.may_roll.then(|| replicas::delete(set, pod, reason));
        }
        if !state.is_healthy(plan, pod) {
            replicas::wait_for(plan, pod);
            return None;
        }
    }
    wait_if_outdated(plan, state, "its partition to be lowered");
    None
}

fn wait_if_outdated(plan: &mut Plan, state: &State<'_>, reason: &str) {
    let mut outdated = state
        .pods
        .values()
        .filter(|pod| is_outdated(state, pod))
        .peekable();
    if outdated.peek().is_some() {
        plan.wait(reason, outdated.map(pods::reference));
    }
}

/// Whether the pod is unready on a revision that it is meant to leave, and that shows no sign of
/// working.
pub(super) fn is_abandoned(state: &State<'_>, ordinal: i32, pod: &Object<Pod>) -> bool {
    let revision = revision_of(pod);
    let works = || {
        state
            .pods
            .values()
            .any(|other| other.is_ready() && revision_of(other) == revision)
    };
    state.set.spec.strategy.kind == UpdateKind::RollingUpdate
        && ordinal >= state.set.first_updated()
        && !pod.is_ready()
        && !pod.meta.is_deleting()
        && state.update.name != revision
        && (state.current != revision || !works())
}

/// An abandoned pod blocks an ordered set for ever, even after its template is corrected. It is
/// replaced if a flag allows that. Otherwise the user is told how to do it.
pub(super) fn unblock(plan: &mut Plan, state: &State<'_>, pod: &Ref<Pod>) {
    if state.snapshot.replace_abandoned && state.may_roll {
        let reason = "it is unready on a revision that was given up";
        return plan.write(replicas::delete(state.set, pod, reason));
    }
    let name = pod.meta.name();
    let namespace = pod.meta.namespace();
    let revision = revision_of(pod);
    let advice = format!("if it will not recover, run `kubectl delete pod {name} -n {namespace}`");
    let message = format!(
        "The rollout waits for pod {name}, which is not ready on the old revision {revision}; \
         {advice}"
    );
    plan.notice(Notice::warning(state.set, "RolloutBlocked", message));
    let reason = format!("pod {name} of the old revision {revision} to be ready; {advice}");
    plan.wait(reason, [pods::reference(pod)]);
}
