//! Reads a set's snapshot from the caches.

use std::time::Duration;

use trimtab_api::{Key, NewMeta, Uid};
use trimtab_runtime::{
    cache::{Index, Informer},
    plan::{Outcome, Plan, Planner},
    view::Editable,
};

use super::{Snapshot, decide};
use crate::{
    features::Features,
    setup::Setup,
    views::{
        pod::{Pod, is_active},
        replicaset::Replicated,
    },
    workloads::{
        admission::MutatingAdmission, children::Children, pod_backoff::ReplicaBackoffs, pods,
        retries::FailingKeys,
    },
};

pub(super) struct ReplicaSets<const RC: bool> {
    sets: Informer<Replicated<RC>>,
    sets_by_owner: Index<Replicated<RC>, Uid>,
    pods: Children<Pod>,
    failing: FailingKeys,
    admission: MutatingAdmission,
    features: Features,
}

impl<const RC: bool> ReplicaSets<RC>
where
    Replicated<RC>: Editable,
{
    pub fn new(setup: &Setup<'_>, failing: FailingKeys) -> Self {
        let sets = setup.informer::<Replicated<RC>>();
        Self {
            sets_by_owner: sets.by_controller(),
            sets,
            pods: Children::new(&setup.informer()),
            failing,
            admission: MutatingAdmission::new(setup),
            features: setup.features,
        }
    }
}

impl<const RC: bool> Planner for ReplicaSets<RC>
where
    Replicated<RC>: Editable,
{
    type Key = Key;
    type Snapshot = Snapshot<RC>;
    type Memory = ReplicaBackoffs;

    fn observe(&self, key: &Key) -> Option<Snapshot<RC>> {
        let set = self.sets.get(key)?;
        let pods = self.pods.candidates(&set.meta, &set.spec.selector);
        let mut related = Vec::new();
        if let Some(owner) = set.meta.controller()
            && pods::count(&pods, is_active) > set.replicas()
        {
            for sibling in self.sets_by_owner.get(&owner.uid) {
                related.extend(self.pods.controlled_by(sibling.meta.uid()));
            }
        }
        Some(Snapshot {
            set,
            pods,
            related,
            heeds_deletion_cost: self.features.pod_deletion_cost,
            counts_terminating: self.features.terminating_replicas,
        })
    }

    fn plan(&self, snapshot: &Snapshot<RC>, backoffs: &mut ReplicaBackoffs, plan: &mut Plan) {
        decide(snapshot, backoffs, plan);
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        self.failing.record(key, failed);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.admission.fingerprint(pod)
    }
}
