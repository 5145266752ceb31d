//! Reads a Job's snapshot from the caches.

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, NewMeta};
use trimtab_runtime::{
    cache::{Informer, Tracker},
    plan::{Outcome, Plan, Planner},
    view::Object,
};

use super::{Census, Gates, Memory, Snapshot, decide, metrics};
use crate::{
    setup::Setup,
    views::{job::Job, pod::Pod},
    workloads::{admission::MutatingAdmission, children::Children},
};

/// With fewer pods a census is quickly taken, and not worth its memory between two plans.
const KEEP_CENSUS_FROM: usize = 32;

/// A census, and the changes that it has yet to take in.
#[derive(Debug, PartialEq)]
pub(super) struct KeptCensus {
    changes: Tracker<Pod>,
    /// A snapshot shares it for one plan, and is gone before the next update.
    census: Arc<Census>,
}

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

    fn snapshot(
        &self,
        key: &Key,
        census_of: impl FnOnce(&Object<Job>) -> Arc<Census>,
    ) -> Option<Snapshot> {
        let job = self.jobs.get(key)?;
        if self.gates.is_managed_elsewhere(&job) || job.end().is_some() {
            return None;
        }
        // In this order a pod that appears or is adopted meanwhile is seen twice, and not missed.
        let has_pending_create = self.pods.pending_creates(job.meta.uid()) > 0;
        let orphans = self.pods.orphans(&job.meta, &job.spec.selector);
        let census = census_of(&job);
        Some(Snapshot {
            job,
            census,
            orphans,
            has_pending_create,
            gates: self.gates,
        })
    }

    fn new_census(&self, job: &Object<Job>) -> Arc<Census> {
        Arc::new(Census::of(job, self.pods.controlled_by(job.meta.uid())))
    }

    fn updated_census(&self, job: &Object<Job>, kept: &mut Option<KeptCensus>) -> Arc<Census> {
        if self.pods.controlled().count(job.meta.uid()) < KEEP_CENSUS_FROM {
            *kept = None;
            return self.new_census(job);
        }
        kept.take_if(|kept| !kept.census.is_for(job));
        let kept = kept.get_or_insert_with(|| {
            let (pods, changes) = self.pods.controlled().track(job.meta.uid());
            let census = Arc::new(Census::of(job, pods));
            KeptCensus { changes, census }
        });
        for change in kept.changes.take() {
            Arc::make_mut(&mut kept.census).apply(job, &change);
        }
        kept.census.clone()
    }
}

impl Planner for Jobs {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        self.snapshot(key, |job| self.new_census(job))
    }

    fn observe_changes(&self, key: &Key, memory: &mut Memory) -> Option<Snapshot> {
        self.snapshot(key, |job| self.updated_census(job, &mut memory.census))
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
