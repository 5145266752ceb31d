//! Which pods go first on a scale-down: those whose loss costs least.

use std::cmp::Reverse;

use trimtab_api::Time;
use trimtab_api::collections::HashMap;
use trimtab_runtime::view::{Object, Ref};

use crate::views::pod::{DELETION_COST, Phase, Pod, is_active};

pub fn in_order<'a>(pods: &'a [Ref<Pod>], related: &[Ref<Pod>], now: Time) -> Vec<&'a Ref<Pod>> {
    let mut crowds = HashMap::<_, usize>::default();
    for pod in related.iter().filter(|pod| is_active(pod)) {
        *crowds.entry(&pod.node).or_default() += 1;
    }
    let mut ordered: Vec<_> = pods.iter().collect();
    ordered.sort_by_cached_key(|pod| {
        let progress = match pod.phase {
            Phase::Running => 2,
            Phase::Unknown => 1,
            _ => 0,
        };
        (
            !pod.node.is_empty(),
            progress,
            pod.is_ready(),
            deletion_cost(pod),
            Reverse(crowds.get(&pod.node).copied()),
            pod.ready_changed
                .filter(|_| pod.is_ready())
                .map(|since| age_class(since, now)),
            Reverse(pod.restarts),
            age_class(pod.meta.created(), now),
            pod.meta.uid(),
        )
    });
    ordered
}

fn deletion_cost(pod: &Object<Pod>) -> i32 {
    pod.meta
        .annotations()
        .get(DELETION_COST)
        .and_then(|cost| cost.parse().ok())
        .unwrap_or(0)
}

/// Ages within a factor of two count alike, so that the newest node or zone is not always the one to be drained.
fn age_class(since: Time, now: Time) -> Option<u32> {
    now.since(since).as_nanos().checked_ilog2()
}
