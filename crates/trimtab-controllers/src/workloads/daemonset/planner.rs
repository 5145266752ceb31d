//! Reads a DaemonSet's snapshot from the caches.

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, NewMeta};
use trimtab_runtime::{
    cache::Informer,
    history::Summary,
    plan::{Outcome, Plan, Planner},
};

use super::{Memory, Snapshot, TypeChanges, decide, tracker::NodeTracker};
use crate::{
    setup::Setup,
    views::{daemonset::DaemonSet, pod::Pod},
    workloads::{admission::MutatingAdmission, children::Children, retries::FailingKeys},
};

pub(super) struct DaemonSets {
    sets: Informer<DaemonSet>,
    tracker: Arc<NodeTracker>,
    pods: Children<Pod>,
    revisions: Children<Summary>,
    failing: FailingKeys,
    admission: MutatingAdmission,
    type_changes: TypeChanges,
}

impl DaemonSets {
    pub fn new(setup: &Setup<'_>, tracker: Arc<NodeTracker>, failing: FailingKeys) -> Self {
        Self {
            sets: setup.informer(),
            tracker,
            pods: Children::new(&setup.informer()),
            revisions: Children::new(&setup.informer()),
            failing,
            admission: MutatingAdmission::new(setup),
            type_changes: TypeChanges::of(&setup.features),
        }
    }
}

impl Planner for DaemonSets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let Some(set) = self.sets.get(key) else {
            self.tracker.forget(key);
            return None;
        };
        let pending_creates = self.pods.pending_creates(set.meta.uid());
        let orphans = self.pods.orphans(&set.meta, &set.spec.selector);
        let revisions = self.revisions.candidates(&set.meta, &set.spec.selector);
        let nodes = self.tracker.nodes_of(&set);
        Some(Snapshot {
            set,
            nodes,
            orphans,
            revisions,
            pending_creates,
            type_changes: self.type_changes,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn reconciled(&self, key: &Key, outcomes: &[Outcome], failed: bool, _: Duration) {
        self.failing.record(key, failed);
        self.tracker.note_outcomes(key, outcomes);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.admission.fingerprint(pod)
    }
}
