//! Which pods go first on a scale-down: those whose loss costs least.

use std::cmp::Reverse;

use trimtab_api::{Time, Uid, collections::HashMap};
use trimtab_runtime::view::{Object, Ref};

use crate::views::pod::{DELETION_COST, Phase, Pod, is_active};

/// The rules, in the order in which they apply. The pod of the lowest rank goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    is_scheduled: bool,
    /// Pending, then Unknown, then Running.
    phase: u8,
    is_ready: bool,
    deletion_cost: i32,
    /// A crowded node is thinned out first.
    related_pods_on_node: Reverse<Option<usize>>,
    ready_for: Option<Option<u32>>,
    restarts: Reverse<(i32, i32)>,
    age: Option<u32>,
    uid: &'a Uid,
}

/// What counts besides the state of the pods themselves.
#[derive(Clone, Copy, Default)]
pub struct Preferences<'a> {
    /// The pods that count towards a crowded node.
    pub related: &'a [Ref<Pod>],
    /// Whether the annotation `pod-deletion-cost` counts.
    pub heeds_cost: bool,
}

/// `pods` in the order of their deletion.
pub fn sorted<'a>(
    pods: &'a [Ref<Pod>],
    preferences: Preferences<'_>,
    now: Time,
) -> Vec<&'a Ref<Pod>> {
    let Preferences {
        related,
        heeds_cost,
    } = preferences;
    let mut pods_by_node = HashMap::<_, usize>::default();
    for pod in related.iter().filter(|pod| is_active(pod)) {
        *pods_by_node.entry(&pod.node).or_default() += 1;
    }
    let mut sorted: Vec<_> = pods.iter().collect();
    sorted.sort_by_cached_key(|&pod| Rank {
        is_scheduled: !pod.node.is_empty(),
        phase: match pod.phase {
            Phase::Running => 2,
            Phase::Unknown => 1,
            _ => 0,
        },
        is_ready: pod.is_ready(),
        deletion_cost: if heeds_cost { deletion_cost(pod) } else { 0 },
        related_pods_on_node: Reverse(pods_by_node.get(&pod.node).copied()),
        ready_for: match pod.ready_changed {
            Some(since) if pod.is_ready() => Some(age_class(since, now)),
            _ => None,
        },
        restarts: Reverse(pod.restarts),
        age: age_class(pod.meta.created(), now),
        uid: pod.meta.uid(),
    });
    sorted
}

fn deletion_cost(pod: &Object<Pod>) -> i32 {
    pod.meta
        .annotations()
        .get(DELETION_COST)
        .and_then(|cost| cost.parse().ok())
        .unwrap_or(0)
}

/// Ages within a factor of two count alike, so that the newest node or zone is not always the one
/// to be drained.
fn age_class(since: Time, now: Time) -> Option<u32> {
    now.since(since).as_nanos().checked_ilog2()
}
