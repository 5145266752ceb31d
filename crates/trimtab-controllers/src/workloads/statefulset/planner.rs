//! Reads a StatefulSet's snapshot from the caches.

use std::{collections::BTreeSet, time::Duration};

use trimtab_api::{Key, Str, Uid, collections::HashMap};
use trimtab_runtime::{
    cache::{Index, Informer},
    history::Summary,
    plan::{Outcome, Plan, Planner},
    view::{Object, Ref},
};

use super::{Memory, MissingPod, Snapshot, UpdateRules, decide, names};
use crate::{
    features::Features,
    setup::Setup,
    views::{
        pod::Pod,
        statefulset::{RetentionPolicy, StatefulSet},
        volume_claim::VolumeClaim,
    },
    workloads::{children::Children, retries::FailingKeys},
};

/// The most pods that one plan creates.
const BURST: usize = 500;

pub(super) struct StatefulSets {
    sets: Informer<StatefulSet>,
    all_pods: Informer<Pod>,
    pods: Children<Pod>,
    claims: Informer<VolumeClaim>,
    claims_by_set: Index<VolumeClaim, Uid>,
    revisions: Children<Summary>,
    failing: FailingKeys,
    replace_abandoned: bool,
    features: Features,
}

impl StatefulSets {
    pub fn new(setup: &Setup<'_>, failing: FailingKeys) -> Self {
        let claims = setup.informer::<VolumeClaim>();
        Self {
            sets: setup.informer(),
            all_pods: setup.informer(),
            pods: Children::new(&setup.informer()),
            claims_by_set: claims.index(owning_sets),
            claims,
            revisions: Children::new(&setup.informer()),
            failing,
            replace_abandoned: setup.options.stateful_set.replace_abandoned_pods,
            features: setup.features,
        }
    }

    fn missing_pod(&self, set: &Object<StatefulSet>, ordinal: i32) -> MissingPod {
        let key = Key::new(set.meta.namespace(), names::pod(set, ordinal));
        MissingPod {
            ordinal,
            name_is_taken: self.all_pods.meta(&key).is_some(),
        }
    }

    fn claims_of(
        &self,
        set: &Object<StatefulSet>,
        ordinals: impl Iterator<Item = i32>,
    ) -> HashMap<Str, Ref<VolumeClaim>> {
        let mut claims = HashMap::default();
        for (_, name) in ordinals.flat_map(|ordinal| names::claims(set, ordinal)) {
            if let Some(claim) = self.claims.get(&Key::new(set.meta.namespace(), &name)) {
                claims.insert(name, claim);
            }
        }
        if set.spec.retention.when_deleted != RetentionPolicy::Delete {
            for claim in self.claims_by_set.get(set.meta.uid()) {
                claims.insert(claim.meta.name().clone(), claim);
            }
        }
        claims
    }
}

fn owning_sets(claim: &Object<VolumeClaim>) -> Vec<Uid> {
    claim
        .meta
        .owners()
        .iter()
        .filter(|owner| owner.is(&StatefulSet::KIND))
        .map(|owner| owner.uid.clone())
        .collect()
}

impl Planner for StatefulSets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let set = self.sets.get(key)?;
        let pods = self.pods.candidates(&set.meta, &set.spec.selector);
        let filled: BTreeSet<i32> = pods
            .iter()
            .filter(|pod| pod.meta.is_controlled_by(&set.meta))
            .filter_map(|pod| names::ordinal(&set, pod.meta.name()))
            .collect();
        let missing: Vec<_> = set
            .ordinals()
            .filter(|ordinal| !filled.contains(ordinal))
            .take(BURST)
            .map(|ordinal| self.missing_pod(&set, ordinal))
            .collect();
        let ordinals = filled
            .into_iter()
            .chain(missing.iter().map(|pod| pod.ordinal));
        let claims = self.claims_of(&set, ordinals);
        let revisions = self.revisions.candidates(&set.meta, &set.spec.selector);
        Some(Snapshot {
            set,
            pods,
            revisions,
            missing,
            claims,
            replace_abandoned: self.replace_abandoned,
            update_rules: UpdateRules::of(&self.features),
            completes_without_surplus: self.features.stateful_set_completes_without_surplus,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        self.failing.record(key, failed);
    }
}
