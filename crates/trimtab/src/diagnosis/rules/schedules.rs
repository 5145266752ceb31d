//! CronJobs: whether their runs start, and how the last one ended.

use std::time::Duration;

use trimtab_api::Time;
use trimtab_controllers::workloads::cronjob::schedule::Schedule;

use super::{
    BRIEF, Judge, Judged, LONG, assessment::Assessment, control_plane::manager_outage,
    jobs::has_finished, refusals::reported,
};
use crate::diagnosis::{
    code::Code,
    finding::{Cause, Verdict},
    kinds,
    object::Object,
};

const HOUR: Duration = Duration::from_secs(3600);
/// No time zone is further from UTC.
const FURTHEST_ZONE: Duration = Duration::from_secs(14 * 3600);

fn next_after(schedule: &Schedule, time: Time) -> Option<Time> {
    schedule.next_after(time.timestamp()).map(Time::from)
}

pub fn cron_job(judge: &Judge<'_>, cron_job: &Object) -> Judged {
    if cron_job.field("/spec/suspend") == true {
        return Ok(Assessment::fine("it is suspended, and starts no runs"));
    }
    let invalid = |what: &str| {
        let cause = cron_job
            .cause(Code::InvalidSchedule, what)
            .since(cron_job.edited());
        cause.next("correct its spec").kubectl("edit")
    };
    let zone = cron_job.field("/spec/timeZone").as_str();
    let schedule = match Schedule::parse(cron_job.text("/spec/schedule"), zone) {
        Ok(schedule) => schedule,
        Err(error) => {
            let cause = invalid("has a schedule that cannot be read");
            return Ok(cause.detail(&error.to_string()).into());
        }
    };
    let Some(next) = next_after(&schedule, judge.now) else {
        return Ok(invalid("has a schedule that names no date that exists").into());
    };
    if cron_job.field("/spec/startingDeadlineSeconds") == 0 {
        let what = "misses every run, since its startingDeadlineSeconds is 0";
        let cause = cron_job
            .cause(Code::RunsMissed, what)
            .since(cron_job.edited());
        return Ok(cause.next("raise it to 10 or more").kubectl("edit").into());
    }
    if let Some(outage) = manager_outage(judge) {
        return Ok(outage.into());
    }

    let mut jobs = judge.children(kinds::JOB, cron_job)?;
    jobs.sort_by_key(|job| job.meta.created());
    let (finished, active): (Vec<_>, Vec<_>) =
        jobs.iter().copied().partition(|it| has_finished(it));
    let last_run = finished.last().filter(|job| !judge.assess(job).is_routine);
    let mut causes = judge.stuck_among(active.iter().chain(last_run).copied());
    let mut is_routine = false;
    let forbids = cron_job.text("/spec/concurrencyPolicy") == "Forbid";
    // A run that fell due while the last one ran was skipped on purpose.
    let last_end = finished
        .last()
        .and_then(|job| job.reported())
        .filter(|_| forbids);
    if causes.is_empty()
        && let Some(due) = first_missed(judge, cron_job, &schedule, last_end)
    {
        let cause = match active.first() {
            Some(job) if forbids => blocked(judge, job, &finished, due),
            _ => missed(judge, cron_job, due),
        };
        is_routine = cause.verdict == Verdict::Moving;
        causes.push(cause);
    }
    if causes.is_empty() {
        causes.extend(vanished_run(cron_job, &jobs));
    }
    Ok(Assessment::new(format!("its next run is at {next}"), causes).routine_if(is_routine))
}

/// A time to live or a history limit may have removed a Job that failed.
fn vanished_run(cron_job: &Object, jobs: &[&Object]) -> Option<Cause> {
    let last = cron_job.time("/status/lastScheduleTime")?;
    if cron_job.time("/status/lastSuccessfulTime") >= Some(last)
        || !cron_job.items("/status/active").is_empty()
        || jobs.iter().any(|job| job.meta.created() >= last)
    {
        return None;
    }
    let what = "has recorded no success of its last run, whose Job is gone";
    let cause = cron_job.cause(Code::NoEvidence, what);
    let cause = cause.next("keep its failed Jobs for longer, or read its events");
    Some(cause.verdict(Verdict::Unknown).kubectl("describe"))
}

/// The first run since the last that should have started by now.
fn first_missed(
    judge: &Judge<'_>,
    cron_job: &Object,
    schedule: &Schedule,
    last_end: Option<Time>,
) -> Option<Time> {
    let last = cron_job.time("/status/lastScheduleTime");
    let start = last.max(last_end).unwrap_or_default();
    let due = next_after(schedule, start.max(cron_job.edited()))?;
    if due >= judge.now {
        return None;
    }
    // Without a time zone the schedule is in the manager's, which cannot be seen from here.
    let was_in_utc = last.is_some_and(|it| next_after(schedule, it.plus_seconds(-1)) == Some(it));
    let is_hourly = (0..24).all(|hours| {
        let time = due + HOUR * hours;
        next_after(schedule, time).is_some_and(|next| next <= time + HOUR)
    });
    let is_certain = !cron_job.text("/spec/timeZone").is_empty() || was_in_utc || is_hourly;
    let latest = if is_certain {
        due
    } else {
        next_after(schedule, due)? + FURTHEST_ZONE
    };
    (latest < judge.now).then_some(due)
}

/// A run that outlasts the period is common. One that takes far longer than the others hangs.
fn blocked(judge: &Judge<'_>, job: &Object, finished: &[&Object], due: Time) -> Cause {
    let duration = |job: &&Object| {
        Some(
            job.time("/status/completionTime")?
                .since(job.meta.created()),
        )
    };
    let usual = finished
        .iter()
        .filter_map(duration)
        .max()
        .unwrap_or_default();
    let what = "still runs, so its CronJob skips the runs that are due";
    let cause = job.cause(Code::RunsBlocked, what);
    let cause = cause.next("see whether it hangs; activeDeadlineSeconds would end it");
    judge.wait(cause.kubectl("logs"), due, LONG.max(usual * 2))
}

fn missed(judge: &Judge<'_>, cron_job: &Object, due: Time) -> Cause {
    let last = cron_job.time("/status/lastScheduleTime");
    if let Some(refusal) = reported(judge, cron_job, last.unwrap_or_default()) {
        return refusal;
    }
    let cause = cron_job.cause(
        Code::RunsMissed,
        format!("has started no run since the one due at {due}"),
    );
    let cause = match cron_job.count("/spec/startingDeadlineSeconds") {
        0 => cause.next("check that the controller manager runs, and read its log"),
        seconds => cause
            .detail(&format!(
                "A run is dropped unless it starts within {seconds}s."
            ))
            .next("raise startingDeadlineSeconds")
            .kubectl("edit"),
    };
    judge.wait(cause, due, BRIEF)
}
