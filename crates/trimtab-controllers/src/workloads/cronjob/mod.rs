//! CronJobs: one Job for each scheduled time. The Job's name is made from that time, so none can start twice.

mod history;
mod replace;
mod rescheduling;
mod runs;
pub mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::tz::TimeZone;
use trimtab_api::{Key, Str, Time, Uid, meta::ANNOTATIONS};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    plan::{Delete, Plan, Planner, Propagation, Update, Write},
    predicate,
    queue::Backoff,
    record::Notice,
    view::{Object, Ref},
};

pub use self::runs::Memory;
use crate::{
    setup::{Names, Setup},
    views::{
        cronjob::{CronJob, STATUS},
        job::{Job, SCHEDULED_TIME},
    },
};

/// Go tries a failed write again with every change of one of the CronJob's Jobs.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let cron_jobs = setup.informer::<CronJob>();
    let jobs = setup.informer::<Job>();
    let workers = setup.options.cron_job.workers;
    let standing_changed = predicate::on_update(|old: &Object<Job>, new| {
        old.end() != new.end()
            || old.meta.owners() != new.meta.owners()
            || old.meta.deleted() != new.meta.deleted()
    });
    setup
        .controller(Names {
            queue: "cronjob",
            account: "cronjob-controller",
            component: "cronjob-controller",
        })?
        .workers(workers)
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .for_(&cron_jobs)
        .owns(jobs.when(standing_changed))
        .plan(CronJobs {
            cron_jobs,
            jobs: jobs.by_controller(),
            all_jobs: jobs,
            local: TimeZone::try_system().unwrap_or(TimeZone::UTC),
        });
    Ok(())
}

struct CronJobs {
    cron_jobs: Informer<CronJob>,
    jobs: Index<Job, Uid>,
    all_jobs: Informer<Job>,
    local: TimeZone,
}

pub struct Snapshot {
    pub cron_job: Ref<CronJob>,
    /// The Jobs that it controls, by name.
    pub jobs: Vec<Ref<Job>>,
    /// The zone of a schedule that names none.
    pub local: TimeZone,
    /// Whether a create of unknown outcome may yet turn into a Job.
    pub may_have_more: bool,
}

impl Planner for CronJobs {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let cron_job = self.cron_jobs.get(key)?;
        let may_have_more = self.all_jobs.unsettled(cron_job.meta.uid()) > 0;
        let mut jobs = self.jobs.get(cron_job.meta.uid());
        jobs.retain(|job| *job.meta.namespace() == key.namespace);
        jobs.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
        Some(Snapshot {
            cron_job,
            jobs,
            local: self.local.clone(),
            may_have_more,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let cron_job = &snapshot.cron_job;
    super::warn_of_unknown_field(plan, cron_job, cron_job.unknown_field, memory.generation());
    memory.observe(cron_job, plan.now());
    let Some((status, notices)) = history::status(plan, snapshot) else {
        return;
    };
    history::trim(plan, snapshot, &status);
    if !cron_job.meta.is_deleting() {
        plan.while_unchanged(cron_job);
        runs::start_due(plan, snapshot, &status, memory);
    }
    // A write to the status takes the annotations from the request too, and passes fewer webhooks than one to the spec.
    let annotations = memory.rescheduling.annotations(cron_job);
    let reason = if annotations.is_some() {
        "its schedule changed"
    } else {
        "its Jobs changed"
    };
    if status != cron_job.status || annotations.is_some() {
        let update = Update::of(cron_job)
            .subresource("status")
            .merge(STATUS, status);
        let update = annotations.into_iter().fold(update, |update, annotations| {
            update.set(ANNOTATIONS, annotations)
        });
        plan.status(
            notices
                .into_iter()
                .fold(update.because(reason), Write::on_success),
        );
    }
}

fn job_name(cron_job: &Object<CronJob>, run: Time) -> Str {
    format!("{}-{}", cron_job.meta.name(), run.unix() / 60).into()
}

/// The run that a Job was made for, unless somebody made it by hand.
fn run_of(cron_job: &Object<CronJob>, job: &Object<Job>) -> Option<Time> {
    let run = job
        .meta
        .annotations()
        .get(SCHEDULED_TIME)?
        .parse::<jiff::Timestamp>()
        .ok()?
        .into();
    (job_name(cron_job, run) == *job.meta.name()).then_some(run)
}

fn delete(cron_job: &Object<CronJob>, job: &Object<Job>, reason: &str) -> Write {
    let delete = Delete::of(Job::KIND, &job.meta).propagation(Propagation::Background);
    // After a restore of etcd, a Job that the cache has as finished may be running.
    let delete = if job.end().is_some() {
        delete.if_unchanged()
    } else {
        delete
    };
    (delete.because(reason))
        .on_success(Notice::normal(
            cron_job,
            "SuccessfulDelete",
            format!("Deleted job {}", job.meta.name()),
        ))
        .on_failure(Notice::warning(cron_job, "FailedDelete", "Deleted job: "))
}
