//! `OrderedReady`: one thing at a time, and only while all lower ordinals are healthy.

use trimtab_runtime::{
    plan::{Plan, Step},
    view::Ref,
};

use super::{Memory, State, pod_template::PodTemplates, replicas, update};
use crate::views::pod::Pod;

pub(super) fn step(
    plan: &mut Plan,
    state: &State<'_>,
    templates: &PodTemplates,
    memory: &mut Memory,
) {
    let missing = state.snapshot.missing.first().copied();
    let wanted = state.set.ordinals();
    let end = missing.map_or(wanted.end, |pod| pod.ordinal);
    let unhealthy = state.unhealthy(wanted.start..end).next();
    let may_scale_down = unhealthy.is_none() && missing.is_none();
    replicas::repair(plan, state, |_| may_scale_down);

    if let Some((ordinal, pod)) = unhealthy {
        if pod.has_ended() {
            replicas::delete_ended_with_backoff(plan, state, pod, memory);
        } else if update::is_abandoned(state, ordinal, pod) {
            update::unblock(plan, state, pod);
        } else {
            replicas::wait_for(plan, pod);
        }
    } else if let Some(missing) = missing {
        let create = replicas::create(plan, state, templates, missing);
        plan.write(Step::all(create));
    } else if let Some((ordinal, highest)) = state.surplus().next_back() {
        match blocker(state, ordinal, highest) {
            Some(pod) => replicas::wait_for(plan, pod),
            None => replicas::scale_down(plan, state, ordinal, highest),
        }
    } else {
        let deletes = update::next_deletes(plan, state);
        plan.write(Step::all(deletes));
    }
}

/// The lower surplus pod that the removal of the `highest` has to wait for, once all wanted pods
/// are healthy.
///
/// An unhealthy pod goes only if it is the first unhealthy one, since it may be unhealthy only for
/// lack of an earlier one. A pod that has ended will never be healthy again, so it neither waits
/// nor is waited for.
fn blocker<'a>(state: &'a State<'_>, ordinal: i32, highest: &Ref<Pod>) -> Option<&'a Ref<Pod>> {
    if highest.has_ended() || state.is_healthy(ordinal) {
        return None;
    }
    let mut lower = state.unhealthy(..ordinal).map(|(_, pod)| pod);
    lower.find(|pod| !pod.has_ended())
}
