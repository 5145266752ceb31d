//! Reads a CronJob's snapshot from the caches.

use jiff::tz::TimeZone;
use trimtab_api::{Key, Uid};
use trimtab_runtime::{
    cache::{Index, Informer},
    plan::{Plan, Planner},
};

use super::{Memory, Snapshot, decide};
use crate::{
    setup::Setup,
    views::{cronjob::CronJob, job::Job},
};

pub(super) struct CronJobs {
    cron_jobs: Informer<CronJob>,
    jobs: Informer<Job>,
    jobs_by_owner: Index<Job, Uid>,
    local: TimeZone,
}

impl CronJobs {
    pub fn new(setup: &Setup<'_>) -> Self {
        let jobs = setup.informer::<Job>();
        Self {
            cron_jobs: setup.informer(),
            jobs_by_owner: jobs.by_controller(),
            jobs,
            local: TimeZone::try_system().unwrap_or(TimeZone::UTC),
        }
    }
}

impl Planner for CronJobs {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let cron_job = self.cron_jobs.get(key)?;
        let has_pending_create = self.jobs.unsettled(cron_job.meta.uid()) > 0;
        let mut jobs = self.jobs_by_owner.get(cron_job.meta.uid());
        jobs.retain(|job| *job.meta.namespace() == key.namespace);
        jobs.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
        Some(Snapshot {
            cron_job,
            jobs,
            local: self.local.clone(),
            has_pending_create,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }
}
