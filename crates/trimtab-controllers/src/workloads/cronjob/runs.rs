//! Whether a run is due, and its Job.

use std::{sync::LazyLock, time::Duration};

use jiff::tz::{TimeZone, TimeZoneDatabase};
use trimtab_api::{Key, NewMeta, Owner, Time, Uid, wire};
use trimtab_runtime::{
    client::Verb,
    metrics::Histograms,
    plan::{Create, Plan, Step, Write},
    record::Notice,
    view::Object,
};

use super::{
    Snapshot, delete, job_name,
    replace::{self, Admission},
    rescheduling::Rescheduling,
    schedule::{Schedule, ScheduleError},
};
use crate::views::{
    cronjob::{Concurrency, CronJob, Status},
    job::{Job, SCHEDULED_TIME},
};

const FAILED_CREATE: &str = "FailedCreate";
const MANY_MISSED: u64 = 100;
/// The timer does not follow the wall clock when that is set, so it is never trusted for longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

static SKEW: LazyLock<Histograms<0>> = LazyLock::new(|| {
    let buckets: Vec<_> = (0..10).map(|power| f64::from(1 << power)).collect();
    let help = "The time from a CronJob's scheduled run to the creation of its Job";
    Histograms::new(
        "cronjob_controller_job_creation_skew_duration_seconds",
        help,
        [],
        &buckets,
    )
});

/// After a restart the status and the Jobs say which runs have taken place.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    of: (Uid, i64),
    pub(super) rescheduling: Rescheduling,
    /// The last run that is known to have a Job, which may be gone before the status says so.
    started: Option<Time>,
    /// The last run whose Job was asked for.
    attempted: Option<Time>,
}

impl Memory {
    pub(super) fn generation(&self) -> i64 {
        self.of.1
    }

    pub(super) fn observe(&mut self, cron_job: &Object<CronJob>, now: Time) {
        if self.of.0 != *cron_job.meta.uid() {
            *self = Self::default();
        }
        self.of = (cron_job.meta.uid().clone(), cron_job.meta.generation());
        self.rescheduling.observe(cron_job, now);
    }
}

pub(super) fn start_due(
    plan: &mut Plan,
    snapshot: &Snapshot,
    status: &Status,
    memory: &mut Memory,
) {
    let Snapshot { cron_job, jobs, .. } = snapshot;
    let now = plan.now();
    let Some(schedule) = read_schedule(plan, snapshot) else {
        return;
    };
    let last = status.last_schedule.unwrap_or(cron_job.meta.created());
    let latest = schedule
        .due(last.timestamp(), now.timestamp())
        .map_or(last.timestamp(), |due| due.latest);
    let Some(next) = schedule.next_after(latest).map(Time::from) else {
        let message = format!(
            "invalid schedule: {} : it names no date that exists",
            cron_job.spec.schedule
        );
        return refuse(plan, cron_job, "InvalidSchedule", message);
    };
    plan.wake_at(next.min(now + LONGEST_SLEEP));

    let deadline = cron_job
        .spec
        .starting_deadline_seconds
        .map(|seconds| now.plus_seconds(seconds.saturating_neg()));
    let due = schedule.due(
        last.max(deadline.unwrap_or(last)).timestamp(),
        now.timestamp(),
    );
    let due = due
        .filter(|due| Some(due.latest.into()) > memory.rescheduling.changed().max(memory.started));
    let Some(due) = due else {
        return plan.wait(format!("its next run, at {next}"), []);
    };
    let run = due.latest.into();
    let name = job_name(cron_job, due.latest.into());
    let name_is_taken = plan.outcomes().iter().any(|it| {
        it.verb == Verb::Create
            && it.key.name == name
            && it
                .result
                .as_ref()
                .err()
                .is_none_or(|it| it.is_already_exists())
    });
    if name_is_taken || jobs.iter().any(|job| *job.meta.name() == name) {
        memory.started = Some(run);
        return;
    }
    if due.count > MANY_MISSED {
        let message = "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        plan.notice(Notice::warning(cron_job, "TooManyMissedTimes", message));
    }

    if snapshot.may_have_more
        && memory.attempted != Some(run)
        && cron_job.spec.concurrency != Concurrency::Allow
    {
        plan.wake_in(Duration::from_secs(1));
        return plan.wait(
            "the outcome of an earlier Job's create, since its Jobs must not overlap",
            [],
        );
    }

    let running = jobs
        .iter()
        .filter(|job| status.active.iter().any(|it| it.uid == *job.meta.uid()));
    let replaced: Vec<_> = match cron_job.spec.concurrency {
        Concurrency::Forbid if !status.active.is_empty() => {
            let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
            plan.notice(Notice::normal(cron_job, "JobAlreadyActive", message));
            let active = status
                .active
                .iter()
                .map(|it| (Job::KIND, Key::new(cron_job.meta.namespace(), &it.name)));
            return plan.wait(
                format!(
                    "its active Job to finish, since its policy is Forbid; the run of {run} is due"
                ),
                active,
            );
        }
        Concurrency::Replace => running
            .map(|job| delete(cron_job, job, "the next run replaces it"))
            .collect(),
        _ => Vec::new(),
    };
    let job = job_for(cron_job, run);
    match replace::admission(&job, replaced.len(), plan) {
        None => {}
        Some(Admission::NameTaken) => memory.started = Some(run),
        Some(Admission::Refused(error)) => {
            plan.notice(Notice::warning(
                cron_job,
                FAILED_CREATE,
                format!("Error creating job: {error}"),
            ));
            plan.wait(
                format!(
                    "the Job of {run} to be admitted, before it replaces the running one: {error}"
                ),
                [],
            );
        }
        Some(Admission::Expected) => {
            memory.attempted = Some(run);
            plan.write(Step::sequence([
                Step::all(replaced),
                create(cron_job, job, run).into(),
            ]));
        }
    }
}

fn refuse(plan: &mut Plan, cron_job: &Object<CronJob>, reason: &str, message: String) {
    plan.wait(format!("its spec to be corrected: {message}"), []);
    plan.notice(Notice::warning(cron_job, reason, message));
}

/// The schedule, unless it is suspended or cannot be read.
fn read_schedule(
    plan: &mut Plan,
    Snapshot {
        cron_job, local, ..
    }: &Snapshot,
) -> Option<Schedule> {
    let text = cron_job.spec.schedule.as_str();
    let zone = cron_job.spec.time_zone.as_deref();
    match Schedule::parse_with_local(text, zone, local) {
        Err(error @ ScheduleError::UnknownTimeZone(_)) => {
            refuse(
                plan,
                cron_job,
                "UnknownTimeZone",
                format!("invalid timeZone: {:?}: {error}", zone.unwrap_or_default()),
            );
        }
        _ if cron_job.spec.suspend => plan.wait("somebody to resume it", []),
        Err(error) => refuse(
            plan,
            cron_job,
            "UnparseableSchedule",
            format!("unparseable schedule: {text:?} : {error}"),
        ),
        Ok(schedule) => {
            if text.contains("TZ") {
                let message = format!(
                    "CRON_TZ or TZ used in schedule {text:?} is not officially supported; set .spec.timeZone"
                );
                plan.notice(Notice::warning(cron_job, "UnsupportedSchedule", message));
            }
            return Some(schedule);
        }
    }
    None
}

pub(super) fn job_for(cron_job: &Object<CronJob>, run: Time) -> Create {
    let template = &cron_job.spec.template;
    let zone = cron_job
        .spec
        .time_zone
        .as_ref()
        .and_then(|name| TimeZoneDatabase::bundled().get(name).ok());
    let offset = zone.unwrap_or(TimeZone::UTC).to_offset(run.timestamp());
    let stamp = if offset.is_zero() {
        run.to_string()
    } else {
        run.timestamp().display_with_offset(offset).to_string()
    };
    let meta = NewMeta {
        name: job_name(cron_job, run),
        namespace: cron_job.meta.namespace().clone(),
        labels: template.meta.labels.clone(),
        annotations: template.meta.annotations.with(SCHEDULED_TIME, stamp),
        owner_references: vec![Owner::controlling(&CronJob::KIND, &cron_job.meta)],
        ..NewMeta::default()
    };
    let mut fields = Vec::new();
    wire::put_bytes(2, &template.spec, &mut fields);
    Create::protobuf(Job::KIND, meta, fields)
}

fn create(cron_job: &Object<CronJob>, job: Create, run: Time) -> Write {
    let created = format!("Created job {}", job_name(cron_job, run));
    job.because(format!("the run of {run} is due"))
        .on_success(Notice::normal(cron_job, "SuccessfulCreate", created))
        .on_failure(Notice::warning(
            cron_job,
            FAILED_CREATE,
            "Error creating job: ",
        ))
        .report(move |outcome| {
            for () in outcome.result.iter() {
                SKEW.observe([], Time::now().since(run).as_secs_f64());
            }
            None
        })
}
