//! Reads a Job's snapshot from the caches.

use std::time::Duration;

use trimtab_api::{Key, NewMeta};
use trimtab_runtime::{
    cache::Informer,
    plan::{Outcome, Plan, Planner},
};

use super::{Gates, Memory, Snapshot, decide, metrics};
use crate::{
    setup::Setup,
    views::{job::Job, pod::Pod},
    workloads::{admission::MutatingAdmission, children::Children},
};

pub(super) struct Jobs {
    jobs: Informer<Job>,
    pods: Children<Pod>,
    admission: MutatingAdmission,
    gates: Gates,
}

impl Jobs {
    pub fn new(setup: &Setup<'_>, gates: Gates) -> Self {
        Self {
            jobs: setup.informer(),
            pods: Children::new(&setup.informer()),
            admission: MutatingAdmission::new(setup),
            gates,
        }
    }
}

impl Planner for Jobs {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let job = self.jobs.get(key)?;
        if self.gates.is_managed_elsewhere(&job) || job.end().is_some() {
            return None;
        }
        let has_pending_create = self.pods.pending_creates(job.meta.uid()) > 0;
        let pods = self.pods.candidates(&job.meta, &job.spec.selector);
        Some(Snapshot {
            job,
            pods,
            has_pending_create,
            gates: self.gates,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.admission.fingerprint(pod)
    }

    fn reconciled(&self, key: &Key, outcomes: &[Outcome], failed: bool, took: Duration) {
        if let Some(job) = self.jobs.get(key) {
            metrics::synced(&job, outcomes, failed, took);
        }
    }
}
