//! The evictions that the API server has allowed, and whose deletion is still to come.
//!
//! The status lists them by the pod's name and the second, and a StatefulSet gives that name to the
//! replacement.

use std::{cmp::Ordering, collections::BTreeMap, time::Duration};

use trimtab_api::{Str, Time};
use trimtab_runtime::{plan::Plan, record::Notice, view::Object};

use super::Snapshot;
use crate::{live, views::pod::Pod};

/// How long after the API server allowed an eviction the pod's deletion is expected.
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);
/// A pod that was created in the second of the eviction is its replacement if it is still there
/// after this long.
const SAME_SECOND_TIMEOUT: Duration = Duration::from_secs(3);

/// The evicted pods whose deletion is still expected, and a warning for each whose deletion is
/// overdue.
pub fn pending(snapshot: &Snapshot, plan: &mut Plan) -> (BTreeMap<Str, Time>, Vec<Notice>) {
    let Snapshot { budget, pods, .. } = snapshot;
    let mut expected = BTreeMap::new();
    let mut overdue = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.meta.is_deleting()) {
        let Some(&evicted) = budget.status.disrupted_pods.get(pod.meta.name()) else {
            continue;
        };
        if plan.now() >= evicted + DELETION_TIMEOUT {
            let message = format!(
                "Pod was expected by PDB {} to be deleted but it wasn't",
                budget.meta.key()
            );
            overdue.push(Notice::warning(pod, "NotDeleted", message));
            continue;
        }
        if is_replacement(pod, evicted, plan) {
            continue;
        }
        plan.wake_at(evicted + DELETION_TIMEOUT);
        expected.insert(pod.meta.name().clone(), evicted);
    }
    (expected, overdue)
}

fn is_replacement(pod: &Object<Pod>, evicted: Time, plan: &mut Plan) -> bool {
    match pod.meta.created().cmp(&evicted) {
        Ordering::Less => false,
        Ordering::Greater => true,
        Ordering::Equal if plan.now() < evicted + SAME_SECOND_TIMEOUT => {
            plan.wake_at(evicted + SAME_SECOND_TIMEOUT);
            false
        }
        Ordering::Equal => live::has_caught_up(Pod::KIND, pod.meta.key(), plan),
    }
}
