//! CronJobs: one Job for each scheduled time, which is called a run. The Job's name is made from
//! that time, so no run can start twice.
//!
//! `decide` works out the status and trims finished Jobs (`history`), starts the run that is due
//! (`runs`), and writes the status. The creates and deletes, with their events, are in `jobs`.

mod history;
mod jobs;
mod planner;
mod replace;
mod rescheduling;
mod runs;
pub mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::tz::TimeZone;
use trimtab_api::{Time, Uid, meta::ANNOTATIONS};
use trimtab_runtime::{
    Result,
    plan::{Plan, Update, Write},
    predicate,
    queue::Backoff,
    view::{Object, Ref},
};

use self::{planner::CronJobs, rescheduling::Rescheduling};
use crate::{
    setup::{Names, Setup},
    views::{
        cronjob::{CronJob, STATUS},
        job::Job,
    },
};

const NAMES: Names = Names {
    queue: "cronjob",
    account: "cronjob-controller",
    component: "cronjob-controller",
};
/// Upstream tries a failed write again with every change of one of the CronJob's Jobs. We ignore
/// most of those changes, so the backoff has to be short.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let cron_jobs = setup.informer::<CronJob>();
    let jobs = setup.informer::<Job>();
    let workers = setup.options.cron_job.workers;
    let planner = CronJobs::new(setup);
    let ended_or_left = predicate::on_update(|old: &Object<Job>, new| {
        old.end() != new.end()
            || old.meta.owners() != new.meta.owners()
            || old.meta.deleted() != new.meta.deleted()
    });
    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .for_(&cron_jobs)
        .owns(jobs.when(ended_or_left))
        .plan(planner);
    Ok(())
}

pub struct Snapshot {
    pub cron_job: Ref<CronJob>,
    /// The Jobs that it controls, finished ones included, sorted by name.
    pub jobs: Vec<Ref<Job>>,
    /// The zone of a schedule that names none.
    pub local: TimeZone,
    /// Whether a create of unknown outcome may yet turn into a Job.
    pub has_pending_create: bool,
}

/// After a restart the status and the Jobs say which runs have taken place.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    /// Which CronJob this is about. Another of the same name starts afresh.
    uid: Uid,
    /// Kept here because a CronJob's status has no such field.
    observed_generation: i64,
    rescheduling: Rescheduling,
    /// The last run that is known to have a Job, which may be gone before the status says so.
    started: Option<Time>,
    /// The last run whose Job was asked for.
    attempted: Option<Time>,
}

impl Memory {
    fn observe(&mut self, cron_job: &Object<CronJob>, now: Time) {
        if self.uid != *cron_job.meta.uid() {
            *self = Self {
                uid: cron_job.meta.uid().clone(),
                ..Self::default()
            };
        }
        self.rescheduling.observe(cron_job, now);
    }
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let cron_job = &snapshot.cron_job;
    memory.observe(cron_job, plan.now());
    let observed = memory.observed_generation;
    super::warn_of_unknown_field(plan, cron_job, cron_job.unknown_field, observed);
    reconcile(snapshot, memory, plan);
    // The notices of a follow-up, or of a plan that asks for a read, are dropped.
    if !plan.is_follow_up() && plan.pending_reads().is_empty() {
        memory.observed_generation = cron_job.meta.generation();
    }
}

fn reconcile(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let cron_job = &snapshot.cron_job;
    let Some((status, events)) = history::status(plan, snapshot) else {
        return;
    };
    history::trim(plan, snapshot, &status);
    if !cron_job.meta.is_deleting() {
        plan.while_unchanged(cron_job);
        runs::start_due(plan, snapshot, &status, memory);
    }

    let annotations = memory.rescheduling.annotations(cron_job);
    if status == cron_job.status && annotations.is_none() {
        return;
    }
    let update = Update::of(cron_job)
        .subresource("status")
        .merge(STATUS, status);
    // A write to the status takes the annotations from the request too, and passes fewer webhooks
    // than one to the spec.
    let write = match annotations {
        Some(annotations) => update
            .set(ANNOTATIONS, annotations)
            .because("its schedule changed"),
        None => update.because("its Jobs changed"),
    };
    plan.status(events.into_iter().fold(write, Write::on_success));
}
