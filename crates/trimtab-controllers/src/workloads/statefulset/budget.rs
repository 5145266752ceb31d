//! Which pods a rolling update may take down within `maxUnavailable`.
//!
//! Every wanted ordinal without an available pod uses up some of that budget, whatever its
//! revision, and below the partition too.

use trimtab_runtime::{plan::Plan, view::Ref};

use super::{State, census::Replica, names::revision_of, replicas};
use crate::views::pod::{Pod, is_active};

/// The highest outdated pods, available or not, as many as the budget has room for.
pub(super) fn highest_first<'a>(plan: &mut Plan, state: &'a State<'_>) -> Vec<&'a Ref<Pod>> {
    let room = room(plan, state);
    outdated(state).map(|(_, pod)| pod).take(room).collect()
}

/// The outdated pods that are unavailable, whose loss costs nothing. Then the highest available
/// ones, as many as the budget has room for.
pub(super) fn unavailable_first<'a>(plan: &mut Plan, state: &'a State<'_>) -> Vec<&'a Ref<Pod>> {
    let room = room(plan, state);
    let unhealthy = state.unhealthy(state.reached()).rev();
    let unavailable = unhealthy.filter(|(_, pod)| state.is_outdated(pod) && is_active(pod));
    let available = outdated(state).filter(|(ordinal, _)| state.is_healthy(*ordinal));
    let mut chosen = those_that_come_back_updated(state, unavailable);
    chosen.extend(available.map(|(_, pod)| pod).take(room));
    chosen
}

/// The pods that the update has yet to delete, highest first. One that has ended is replaced
/// whatever its revision.
fn outdated<'a>(state: &'a State<'_>) -> impl Iterator<Item = Replica<'a>> {
    let pods = state.outdated(state.reached()).rev();
    pods.filter(|(_, pod)| is_active(pod))
}

/// How many more pods may become unavailable. If none, the plan says which pods it waits for.
fn room(plan: &mut Plan, state: &State<'_>) -> usize {
    let wanted = state.set.ordinals();
    let present = state.census.pod_count() - state.surplus().count();
    let unavailable: Vec<_> = state.unhealthy(wanted.clone()).collect();
    let used = wanted.len() - present + unavailable.len();
    let room = state.set.max_unavailable().saturating_sub(used);
    if room == 0 || outdated(state).next().is_none() {
        for (_, pod) in unavailable {
            replicas::wait_for(plan, pod);
        }
    }
    room
}

/// A set without `rollingUpdate` has no partition. Its pod comes back on the current revision if
/// its ordinal is below the number of that revision's pods. It would then be outdated and
/// unavailable again, and be deleted without end.
fn those_that_come_back_updated<'a>(
    state: &State<'_>,
    highest_first: impl Iterator<Item = Replica<'a>>,
) -> Vec<&'a Ref<Pod>> {
    let set = state.set;
    let has_partition = set.spec.strategy.rolling.is_some();
    let is_current = |pod: &Ref<Pod>| {
        state.current == revision_of(pod) && state.is_outdated(pod) && !pod.meta.is_deleting()
    };
    let mut current_pods = state.census.tally().not_deleting(&state.current);
    let mut chosen = Vec::new();
    for (ordinal, pod) in highest_first {
        let remaining = current_pods - usize::from(is_current(pod));
        let lower_ordinals = (set.ordinals().start..ordinal).len();
        if has_partition || !is_current(pod) || lower_ordinals >= remaining {
            current_pods = remaining;
            chosen.push(pod);
        }
    }
    chosen
}
