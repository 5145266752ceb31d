//! Whether a run is due, and whether the concurrency policy lets it start.

use std::time::Duration;

use trimtab_api::{Key, Time};
use trimtab_runtime::{
    client::Verb,
    plan::{Outcome, Plan, Step},
    record::Notice,
    view::Object,
};

use super::{
    Memory, Snapshot,
    jobs::{self, FAILED_CREATE, job_name},
    replace::{self, Admission},
    schedule::{Due, Schedule, ScheduleError},
};
use crate::views::{
    cronjob::{Concurrency, CronJob, Status},
    job::Job,
};

/// More missed runs than this get a Warning.
const MANY_MISSED: u64 = 100;
/// The timer does not follow the wall clock when that is set, so it is never trusted for longer
/// than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Starts the latest run that is due. Earlier ones that were missed are skipped.
///
/// `status` is the one that `history::status` worked out. Its `active` lists the running Jobs,
/// whereas the stored `cron_job.status` may be behind.
pub(super) fn start_due(
    plan: &mut Plan,
    snapshot: &Snapshot,
    status: &Status,
    memory: &mut Memory,
) {
    let cron_job = &snapshot.cron_job;
    let Some(due) = find_due(plan, snapshot, status, memory) else {
        return;
    };
    let run = Time::from(due.latest);
    if has_job(plan, snapshot, run) {
        memory.started = Some(run);
        return;
    }
    if due.count > MANY_MISSED {
        let message = "too many missed start times. \
                       Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        plan.notice(Notice::warning(cron_job, "TooManyMissedTimes", message));
    }

    let policy = cron_job.spec.concurrency;
    let earlier_job_may_appear = snapshot.has_pending_create && memory.attempted != Some(run);
    if earlier_job_may_appear && policy != Concurrency::Allow {
        let reason = "the outcome of an earlier Job's create, since its Jobs must not overlap";
        plan.wake_in(Duration::from_secs(1));
        plan.wait(reason, []);
    } else if policy == Concurrency::Forbid && !status.active.is_empty() {
        wait_for_active_jobs(plan, cron_job, status, run);
    } else {
        start(plan, snapshot, status, memory, run);
    }
}

/// The runs that are due and not past their deadline, so `None` while the CronJob is suspended.
/// Also sets the timer for the next one.
fn find_due(plan: &mut Plan, snapshot: &Snapshot, status: &Status, memory: &Memory) -> Option<Due> {
    let cron_job = &snapshot.cron_job;
    let now = plan.now();
    let schedule = read_schedule(plan, snapshot)?;
    let last = status.last_schedule.unwrap_or(cron_job.meta.created());
    let latest = schedule
        .due(last.timestamp(), now.timestamp())
        .map_or(last.timestamp(), |due| due.latest);
    let Some(next) = schedule.next_after(latest).map(Time::from) else {
        let text = &cron_job.spec.schedule;
        let message = format!("invalid schedule: {text} : it names no date that exists");
        report_invalid(plan, cron_job, "InvalidSchedule", message);
        return None;
    };
    plan.wake_at(next.min(now + LONGEST_SLEEP));

    let earliest = match cron_job.spec.starting_deadline_seconds {
        Some(seconds) => last.max(now.plus_seconds(seconds.saturating_neg())),
        None => last,
    };
    let dealt_with = memory.rescheduling.changed().max(memory.started);
    match schedule.due(earliest.timestamp(), now.timestamp()) {
        Some(due) if Some(Time::from(due.latest)) > dealt_with => Some(due),
        _ => {
            plan.wait(format!("its next run, at {next}"), []);
            None
        }
    }
}

/// Whether the run's Job is in the cache, or was just created or found to exist.
fn has_job(plan: &Plan, snapshot: &Snapshot, run: Time) -> bool {
    let name = job_name(&snapshot.cron_job, run);
    let proves_it = |outcome: &Outcome| {
        let exists = match &outcome.result {
            Ok(_) => true,
            Err(error) => error.is_already_exists(),
        };
        outcome.verb == Verb::Create && outcome.key.name == name && exists
    };
    plan.outcomes().iter().any(proves_it)
        || snapshot.jobs.iter().any(|job| *job.meta.name() == name)
}

fn wait_for_active_jobs(plan: &mut Plan, cron_job: &Object<CronJob>, status: &Status, run: Time) {
    let message =
        "Not starting job because prior execution is running and concurrency policy is Forbid";
    plan.notice(Notice::normal(cron_job, "JobAlreadyActive", message));
    let reason =
        format!("its active Job to finish, since its policy is Forbid; the run of {run} is due");
    let namespace = cron_job.meta.namespace();
    let active = status
        .active
        .iter()
        .map(|job| (Job::KIND, Key::new(namespace, &job.name)));
    plan.wait(reason, active);
}

/// Creates the run's Job. Under `Replace`, the active ones are deleted first.
fn start(plan: &mut Plan, snapshot: &Snapshot, status: &Status, memory: &mut Memory, run: Time) {
    let cron_job = &snapshot.cron_job;
    let mut deletes = Vec::new();
    if cron_job.spec.concurrency == Concurrency::Replace {
        for job in &snapshot.jobs {
            if status.is_active(job.meta.uid()) {
                deletes.push(jobs::delete(cron_job, job, "the next run replaces it"));
            }
        }
    }
    let job = jobs::job_for(cron_job, run);
    match replace::admission(&job, deletes.len(), plan) {
        None => {}
        Some(Admission::NameTaken) => memory.started = Some(run),
        Some(Admission::Refused(error)) => {
            let message = format!("Error creating job: {error}");
            plan.notice(Notice::warning(cron_job, FAILED_CREATE, message));
            let reason = format!(
                "the Job of {run} to be admitted, before it replaces the running one: {error}"
            );
            plan.wait(reason, []);
        }
        Some(Admission::Expected) => {
            memory.attempted = Some(run);
            let create = jobs::create(cron_job, job, run);
            plan.write(Step::sequence([Step::all(deletes), create.into()]));
        }
    }
}

fn report_invalid(plan: &mut Plan, cron_job: &Object<CronJob>, reason: &str, message: String) {
    plan.wait(format!("its spec to be corrected: {message}"), []);
    plan.notice(Notice::warning(cron_job, reason, message));
}

/// The schedule, unless it is suspended or cannot be read.
fn read_schedule(plan: &mut Plan, snapshot: &Snapshot) -> Option<Schedule> {
    let cron_job = &snapshot.cron_job;
    let text = cron_job.spec.schedule.as_str();
    let zone = cron_job.spec.time_zone.as_deref();
    let parsed = Schedule::parse_with_local(text, zone, &snapshot.local);
    // A wrong zone is reported even while the CronJob is suspended, as upstream does.
    if let Err(error @ ScheduleError::UnknownTimeZone(_)) = &parsed {
        let message = format!("invalid timeZone: {:?}: {error}", zone.unwrap_or_default());
        report_invalid(plan, cron_job, "UnknownTimeZone", message);
        return None;
    }
    if cron_job.spec.suspend {
        plan.wait("somebody to resume it", []);
        return None;
    }
    if let Err(error) = &parsed {
        let message = format!("unparseable schedule: {text:?} : {error}");
        report_invalid(plan, cron_job, "UnparseableSchedule", message);
    } else if text.contains("TZ") {
        let message = format!(
            "CRON_TZ or TZ used in schedule {text:?} is not officially supported; \
             set .spec.timeZone"
        );
        plan.notice(Notice::warning(cron_job, "UnsupportedSchedule", message));
    }
    parsed.ok()
}
