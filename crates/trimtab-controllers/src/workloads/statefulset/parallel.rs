//! `Parallel`: pods are created and deleted without waiting for each other.

use std::collections::BTreeSet;

use trimtab_runtime::plan::{Plan, Step};

use super::{
    Memory, State, claims, names, pod_template::PodTemplates, replicas, union::Union, update,
};
use crate::workloads::refusals::RefusedSlots;

pub(super) fn step(
    plan: &mut Plan,
    state: &State<'_>,
    templates: &PodTemplates,
    memory: &mut Memory,
) {
    let leaving = leaving(state, memory.highest_start);
    replicas::repair(plan, state, |ordinal| leaving.contains(&ordinal));
    create_pods(plan, state, templates, &mut memory.refused);
    delete_pods(plan, state, &leaving, memory);
}

/// The surplus ordinals that go now.
///
/// On a scale-down that is all of them. But when `ordinals.start` has moved, each missing pod is
/// the replacement of a surplus one, which stays until that exists.
fn leaving(state: &State<'_>, highest_start: Option<i32>) -> BTreeSet<i32> {
    let wanted = state.set.ordinals();
    let mut surplus = state.surplus().peekable();
    let was_raised = surplus
        .peek()
        .is_some_and(|(lowest, _)| *lowest < wanted.start);
    let may_have_been_lowered = match highest_start {
        Some(highest) => highest > wanted.start,
        // After a restart, the only sign is that the first ordinal has no pod.
        None => !wanted.is_empty() && state.census.pod(wanted.start).is_none(),
    };
    let staying = if was_raised || may_have_been_lowered {
        state.snapshot.missing.len()
    } else {
        0
    };
    surplus.skip(staying).map(|(ordinal, _)| ordinal).collect()
}

fn create_pods(
    plan: &mut Plan,
    state: &State<'_>,
    templates: &PodTemplates,
    refused: &mut RefusedSlots,
) {
    let mut missing = state.snapshot.missing.clone();
    refused.observe(plan);
    refused.sort(&mut missing, |pod| names::pod(state.set, pod.ordinal));
    let creates: Vec<_> = missing
        .into_iter()
        .filter_map(|pod| replicas::create(plan, state, templates, pod))
        .take(templates.max_pods_per_plan())
        .collect();
    plan.write(Step::slow_start(creates));
    refused.note_planned_creates(plan);
}

/// Deletes the pods that are leaving or have ended, and the next ones of an update.
fn delete_pods(plan: &mut Plan, state: &State<'_>, leaving: &BTreeSet<i32>, memory: &mut Memory) {
    let mut update = update::next_deletes(plan, state);
    // An update takes no pod down while there is a pod or a claim that the set has failed to
    // create, or has yet to try.
    if !state.snapshot.missing.is_empty() || lacks_a_claim(state) {
        update = None;
    }
    let mut frees_an_ordinal = false;
    let leaving_or_ended = Union::new([leaving, &state.census.tally().ended], ..);
    for (ordinal, pod) in state.census.pods_at(leaving_or_ended) {
        if leaving.contains(&ordinal) {
            replicas::scale_down(plan, state, ordinal, pod);
        } else if state.set.ordinals().contains(&ordinal) {
            frees_an_ordinal |= !pod.meta.is_deleting();
            if update.is_some() {
                // One pod's backoff must not hold up the update of the others.
                replicas::delete_ended(plan, state, pod);
            } else {
                replicas::delete_ended_with_backoff(plan, state, pod, memory);
            }
        }
    }
    if let Some(update) = update
        && !frees_an_ordinal
    {
        plan.write(update);
    }
}

/// Whether a wanted pod is pending without one of its claims.
fn lacks_a_claim(state: &State<'_>) -> bool {
    let census = state.census;
    let ordinals = Union::new([&census.tally().in_disrepair], state.set.ordinals());
    census
        .pods_at(ordinals)
        .any(|(ordinal, pod)| claims::are_awaited(state.set, census, ordinal, pod))
}
