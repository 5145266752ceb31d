//! Reads a StatefulSet's snapshot from the caches.

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, Uid};
use trimtab_runtime::{
    cache::{Index, Informer},
    history::Summary,
    plan::{Outcome, Plan, Planner},
    view::{Object, Ref},
};

use super::{
    Census, Memory, MissingPod, Snapshot, TrackedCensus, UpdateRules, decide, names, replicas,
};
use crate::{
    features::Features,
    setup::Setup,
    views::{
        pod::Pod,
        statefulset::{Management, RetentionPolicy, StatefulSet},
        volume_claim::VolumeClaim,
    },
    workloads::{children::Children, retries::FailingKeys},
};

/// The most pods that one plan creates.
const BURST: usize = 500;
/// From this many pods on, a set's census is kept. Below, counting costs little beside the rest of
/// a reconcile, and keeping the census of each of many small sets would cost memory.
pub(super) const LARGE: usize = 32;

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

    /// Counts all of the set's pods.
    fn take_census(&self, set: &Ref<StatefulSet>) -> Arc<Census> {
        let mut census = Census::new(set, replicas::needs_repair);
        for pod in self.pods.controlled_by(set.meta.uid()) {
            if let Some(ordinal) = names::ordinal(set, pod.meta.name()) {
                self.add_claims(&mut census, set, ordinal);
            }
            census.add_pod(pod);
        }
        for ordinal in next_missing(set, &census) {
            self.add_claims(&mut census, set, ordinal);
        }
        Arc::new(census)
    }

    fn add_claims(&self, census: &mut Census, set: &Object<StatefulSet>, ordinal: i32) {
        for (_, name) in names::claims(set, ordinal) {
            if let Some(claim) = self.claims.get(&Key::new(set.meta.namespace(), name)) {
                census.add_claim(claim);
            }
        }
    }

    /// Brings the census in `memory` up to date, or begins a new one there.
    fn update_census(&self, set: &Ref<StatefulSet>, memory: &mut Memory) -> Arc<Census> {
        let start = || TrackedCensus::start(set, self.pods.controlled(), &self.claims);
        memory.census.take_if(|tracked| !tracked.holds_for(set));
        let tracked = memory.census.get_or_insert_with(|| Box::new(start()));
        tracked.catch_up()
    }

    fn snapshot(
        &self,
        key: &Key,
        census_of: impl FnOnce(&Ref<StatefulSet>) -> Arc<Census>,
    ) -> Option<Snapshot> {
        let set = self.sets.get(key)?;
        // Orphans first: one that is adopted in between is then seen twice, and not missed.
        let orphans = self.pods.orphans(&set.meta, &set.spec.selector);
        let census = census_of(&set);
        let missing = next_missing(&set, &census)
            .into_iter()
            .map(|ordinal| self.missing_pod(&set, ordinal))
            .collect();
        let wrongly_owned = match set.spec.retention.when_deleted {
            RetentionPolicy::Delete => Vec::new(),
            _ => self.claims_by_set.get(set.meta.uid()),
        };
        let revisions = self.revisions.candidates(&set.meta, &set.spec.selector);
        Some(Snapshot {
            set,
            census,
            orphans,
            revisions,
            missing,
            wrongly_owned,
            replace_abandoned: self.replace_abandoned,
            update_rules: UpdateRules::of(&self.features),
            completes_without_surplus: self.features.stateful_set_completes_without_surplus,
        })
    }
}

/// The ordinals whose pods one plan may create.
fn next_missing(set: &StatefulSet, census: &Census) -> Vec<i32> {
    let is_parallel = set.spec.management == Management::Parallel;
    let most = if is_parallel { BURST } else { 1 };
    census.vacancies(set.ordinals()).take(most).collect()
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
        self.snapshot(key, |set| self.take_census(set))
    }

    fn observe_changes(&self, key: &Key, memory: &mut Memory) -> Option<Snapshot> {
        self.snapshot(key, |set| {
            if self.pods.controlled().count(set.meta.uid()) < LARGE {
                memory.census = None;
                return self.take_census(set);
            }
            self.update_census(set, memory)
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        self.failing.record(key, failed);
    }
}
