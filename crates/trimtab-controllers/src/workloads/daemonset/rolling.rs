//! Replacing old pods across the nodes, within `maxUnavailable` or `maxSurge`.

use std::time::Duration;

use trimtab_runtime::{plan::Plan, view::Ref};

use super::{Fit, Site, State, moves::Moves};
use crate::views::{
    daemonset::DaemonSet,
    pod::{Pod, is_active},
    statefulset::UpdateKind,
};

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub surge: i32,
    pub unavailable: i32,
}

impl Budget {
    /// `None` unless the strategy is a rolling update. Both percentages round up.
    pub fn of(set: &DaemonSet, desired: i32) -> Option<Self> {
        let rolling = &set.spec.strategy.rolling;
        let surge = rolling.max_surge.scaled_up(desired.max(1)).ok()?;
        let unavailable = rolling
            .max_unavailable
            .scaled_up(desired)
            .ok()?
            .max(i32::from(surge == 0));
        (set.spec.strategy.kind == UpdateKind::RollingUpdate).then_some(Self { surge, unavailable })
    }
}

/// The active pods that a node keeps.
pub(super) struct Pair<'a> {
    pub site: &'a Site,
    pub old: Option<&'a Ref<Pod>>,
    pub new: Option<&'a Ref<Pod>>,
}

pub(super) fn roll<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    pairs: &[Pair<'a>],
    budget: Option<Budget>,
    desired: i32,
    moves: &mut Moves<'a>,
) {
    let mut old = pairs
        .iter()
        .filter_map(|pair| pair.old)
        .map(|pod| (Pod::KIND, pod.meta.key()))
        .peekable();
    match budget {
        _ if old.peek().is_none() => {}
        None => plan.wait(
            "somebody to delete its outdated pods, since its strategy is OnDelete",
            old,
        ),
        Some(Budget {
            surge: 0,
            unavailable,
        }) => delete_first(plan, state, pairs, unavailable, moves),
        Some(Budget { surge, .. }) => create_first(plan, state, pairs, surge, desired, moves),
    }
}

fn delete_first<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    pairs: &[Pair<'a>],
    limit: i32,
    moves: &mut Moves<'a>,
) {
    let mut down = Vec::new();
    let mut candidates = Vec::new();
    for pair in pairs {
        match (pair.old, pair.new) {
            (Some(old), _) if state.is_available(plan, old) => candidates.push((pair.site, old)),
            (Some(old), _) => {
                moves
                    .outdated
                    .push((old, "it is outdated, and unavailable anyway"));
                down.push(pair.site);
            }
            (None, Some(new)) if state.is_available(plan, new) => {}
            (None, None) if pair.site.fit != Fit::Run && !has_running_pod(pair.site) => {}
            (None, _) => down.push(pair.site),
        }
    }
    down.extend(
        state
            .sites
            .iter()
            .filter(|site| site.fit == Fit::Leave && has_running_pod(site)),
    );
    let room = room(plan, "maxUnavailable", limit, &down, candidates.len());
    // A pod that will not be replaced goes last, so that it serves while the others are down.
    candidates.sort_by_key(|(site, _)| site.fit != Fit::Run);
    moves.outdated.extend(
        candidates
            .into_iter()
            .take(room)
            .map(|(_, pod)| (pod, "it is outdated")),
    );
}

/// A node that gets no new pod is no less down for that, as long as its last one has yet to end.
fn has_running_pod(site: &Site) -> bool {
    site.pods.iter().any(|pod| !pod.has_ended())
}

fn create_first<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    pairs: &[Pair<'a>],
    limit: i32,
    desired: i32,
    moves: &mut Moves<'a>,
) {
    let mut surged = Vec::new();
    let mut candidates = Vec::new();
    let mut leaving = Vec::new();
    let mut available = 0;
    let mut unready = Vec::new();
    for Pair { site, old, new } in pairs {
        let serves = old
            .or(*new)
            .is_some_and(|pod| state.is_available(plan, pod));
        available += if serves { site.weight } else { 0 };
        match (*old, site.fit == Fit::Run) {
            // Until a delete has gone through, the node runs two.
            _ if site.pods.iter().filter(|pod| is_active(pod)).count() > 1 => surged.push(*site),
            (None, _) => {}
            (Some(old), true) if old.is_ready() => candidates.push(&site.node),
            (Some(old), true) => unready.push((&site.node, old)),
            (Some(old), false) if serves => leaving.push(old),
            (Some(old), false) => moves
                .outdated
                .push((old, "it is outdated, and its node gets no new pod")),
        }
    }
    let room =
        room(plan, "maxSurge", limit, &surged, candidates.len()).saturating_sub(state.unsettled);
    if state.unsettled > 0 && room < candidates.len() {
        plan.wait(
            "the outcome of a pod's create, which may use up room in maxSurge",
            [],
        );
        plan.wake_in(Duration::from_secs(1));
    }
    // A node whose pod is unready has first call on the surge, and does not wait for more.
    moves.swaps = unready.split_off(room.min(unready.len()));
    moves.surges.extend(
        unready
            .into_iter()
            .map(|(node, _)| node)
            .chain(candidates)
            .take(room),
    );
    let spare = usize::try_from(available - desired).unwrap_or(0);
    moves.outdated.extend(
        leaving
            .into_iter()
            .take(spare)
            .map(|pod| (pod, "it is outdated, and enough others serve")),
    );
}

/// What the nodes in `used` leave of a limit. If that is nothing, the rollout waits for their pods.
fn room(plan: &mut Plan, name: &str, limit: i32, used: &[&Site], candidates: usize) -> usize {
    let room = usize::try_from(limit)
        .unwrap_or(0)
        .saturating_sub(used.len());
    if room == 0 && candidates > 0 {
        let unready = used
            .iter()
            .flat_map(|site| &site.pods)
            .filter(|pod| !pod.is_ready() || pod.meta.is_deleting());
        let reason = format!(
            "room in {name}: {} nodes use up the {limit} allowed",
            used.len()
        );
        plan.wait(reason, unready.map(|pod| (Pod::KIND, pod.meta.key())));
    }
    room
}
