//! Reads a Deployment's snapshot from the caches.

use trimtab_api::{Key, Uid};
use trimtab_runtime::{
    cache::Informer,
    plan::{Plan, Planner},
};

use super::{Memory, SetPods, Snapshot, decide};
use crate::{
    setup::Setup,
    views::{deployment::Deployment, pod::Pod, replicaset::ReplicaSet},
    workloads::children::Children,
};

pub(super) struct Deployments {
    deployments: Informer<Deployment>,
    sets: Children<ReplicaSet>,
    pods: Children<Pod>,
    counts_terminating: bool,
}

impl Deployments {
    pub fn new(setup: &Setup<'_>) -> Self {
        Self {
            deployments: setup.informer(),
            sets: Children::new(&setup.informer()),
            pods: Children::new(&setup.informer()),
            counts_terminating: setup.features.terminating_replicas,
        }
    }

    fn pods_of(&self, set: &Uid) -> SetPods {
        // In this order, a create that ends in between counts twice rather than not at all.
        SetPods {
            pending_creates: self.pods.pending_creates(set),
            existing: self.pods.controlled_by(set),
        }
    }
}

impl Planner for Deployments {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let deployment = self.deployments.get(key)?;
        let has_pending_create = self.sets.pending_creates(deployment.meta.uid()) > 0;
        let sets = self
            .sets
            .candidates(&deployment.meta, &deployment.spec.selector);
        let pods = sets
            .iter()
            .map(|set| (set.meta.uid().clone(), self.pods_of(set.meta.uid())))
            .collect();
        Some(Snapshot {
            deployment,
            sets,
            pods,
            has_pending_create,
            counts_terminating: self.counts_terminating,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }
}
