//! Taking over the pods that another DaemonSet left behind.

use serde_json::json;
use trimtab_api::Map;
use trimtab_runtime::{
    plan::{self, Patch, Plan},
    view::{Object, Ref},
};

use super::{GENERATION_LABEL, Snapshot, history::has_hash_of};
use crate::{
    views::{
        daemonset::{DaemonSet, TEMPLATE_GENERATION},
        pod::Pod,
    },
    workloads::revisions::{LatestRevision, REVISION_LABEL},
};

/// The set's pods, or `None` while some have yet to be adopted or released.
pub(super) fn claim_pods(
    plan: &mut Plan,
    snapshot: &Snapshot,
    latest: &LatestRevision,
) -> Option<Vec<Ref<Pod>>> {
    let set = &snapshot.set;
    let (misleading, adoptable): (Vec<_>, Vec<_>) = snapshot
        .orphans
        .iter()
        .partition(|pod| has_misleading_generation(set, latest, pod));
    for pod in &misleading {
        let remove_label = json!({"metadata": {"labels": {GENERATION_LABEL: null}}});
        let patch = Patch::merge(Pod::KIND, &pod.meta, remove_label).if_unchanged();
        plan.write(patch.because("its template generation is that of another DaemonSet"));
    }
    let own = snapshot.nodes.iter().flat_map(|node| &node.pods);
    let candidates: Vec<_> = own.chain(adoptable).cloned().collect();
    let claimed = plan::claim(plan, set, &candidates, |pod| {
        set.spec.selector.matches(pod.meta.labels())
    });
    (claimed.settled && misleading.is_empty()).then_some(claimed.owned)
}

/// Whether an orphan's template generation would make it pass for up to date, now or after an edit,
/// when it is not.
///
/// Each DaemonSet counts from 1. For its own pods the number is trusted over the hash, which can
/// change with a new release's defaults, so only at adoption can the two cases be told apart.
fn has_misleading_generation(
    set: &Object<DaemonSet>,
    latest: &LatestRevision,
    pod: &Object<Pod>,
) -> bool {
    let number = |map: &Map, key: &str| map.get(key)?.parse::<i64>().ok();
    let Some(present) = number(set.meta.annotations(), TEMPLATE_GENERATION) else {
        return false;
    };
    let Some(own) = number(pod.meta.labels(), GENERATION_LABEL) else {
        return false;
    };
    !pod.meta.is_deleting()
        && pod.meta.labels().get(REVISION_LABEL).is_some()
        && (own > present || (own == present && !has_hash_of(latest, pod)))
}
