//! What a CronJob's Jobs say about its status, and which of the finished ones are kept.

use trimtab_api::Key;
use trimtab_runtime::{
    client::Verb,
    plan::{Outcome, Plan, Read},
    record::Notice,
    view::{Format, Object, Ref},
};

use super::{
    Snapshot,
    jobs::{delete, run_of},
};
use crate::views::{
    cronjob::{Reference, Status},
    job::{COMPLETE, FAILED, Job},
};

/// The status as the Jobs have it, and the events for its changes. `None` while a live read is
/// missing.
///
/// A Job that was just made gets into the status in the same way as one that a crash left out of
/// it. One that was made by hand is not added to `active`, so the concurrency policy ignores it.
pub(super) fn status(plan: &mut Plan, snapshot: &Snapshot) -> Option<(Status, Vec<Notice>)> {
    let cron_job = &snapshot.cron_job;
    let mut status = Status {
        active: Vec::new(),
        ..cron_job.status.clone()
    };
    let mut events = Vec::new();
    for reference in &cron_job.status.active {
        let name = &reference.name;
        let key = Key::new(cron_job.meta.namespace(), name);
        let deleted_it = |outcome: &Outcome| {
            outcome.verb == Verb::Delete && outcome.key == key && outcome.result.is_ok()
        };
        if plan.outcomes().iter().any(deleted_it) {
            continue;
        }
        let Some(job) = find_job(plan, snapshot, key, reference)? else {
            let message = format!("Active job went missing: {name}");
            events.push(Notice::normal(cron_job, "MissingJob", message));
            continue;
        };
        if let Some(end) = job.end() {
            let message = format!("Saw completed job: {name}, condition: {}", end.kind);
            events.push(Notice::normal(cron_job, "SawCompletedJob", message));
        } else {
            status.active.push(reference.clone());
        }
    }
    for job in &snapshot.jobs {
        note_job(plan, snapshot, job, &mut status);
    }
    Some((status, events))
}

/// The Job that the status refers to, if it still exists. The outer `None` means that this is not
/// known yet.
fn find_job(
    plan: &mut Plan,
    snapshot: &Snapshot,
    key: Key,
    reference: &Reference,
) -> Option<Option<Ref<Job>>> {
    if let Some(job) = snapshot
        .jobs
        .iter()
        .find(|job| *job.meta.uid() == reference.uid)
    {
        return Some(Some(job.clone()));
    }
    // The cache of Jobs may be behind, and under Forbid a wrong "gone" would start a second one.
    let answer = plan.read(Read::get(Job::KIND, key).format(Format::Protobuf))?;
    match answer.object().ok()? {
        Some(live) if *live.meta.uid() == reference.uid => live.view().ok().map(Some),
        _ => Some(None),
    }
}

/// Takes a Job's times into the status, and lists it as active if that is missing.
fn note_job(plan: &mut Plan, snapshot: &Snapshot, job: &Object<Job>, status: &mut Status) {
    let cron_job = &snapshot.cron_job;
    let run = run_of(cron_job, job).filter(|run| *run <= plan.now());
    status.last_schedule = status.last_schedule.max(run);
    if job.end().is_some_and(|end| end.kind == COMPLETE) {
        status.last_success = status.last_success.max(job.status.completion_time);
    }
    if job.end().is_some() || job.meta.is_deleting() || status.is_active(job.meta.uid()) {
        return;
    }
    if run.is_some() {
        status.active.push(reference(job));
    } else {
        let name = job.meta.name();
        let message = format!("Saw a job that the controller did not create or forgot: {name}");
        plan.notice(Notice::warning(cron_job, "UnexpectedJob", message));
    }
}

fn reference(job: &Object<Job>) -> Reference {
    let meta = &job.meta;
    Reference {
        kind: Job::KIND.name().into(),
        api_version: Job::KIND.api_version().into(),
        namespace: meta.namespace().clone(),
        name: meta.name().clone(),
        uid: meta.uid().clone(),
        resource_version: meta.resource_version().clone(),
    }
}

/// Deletes the oldest finished Jobs beyond the history limits.
pub(super) fn trim(plan: &mut Plan, snapshot: &Snapshot, status: &Status) {
    let Snapshot { cron_job, jobs, .. } = snapshot;
    // Until the stored status has it, a Job is the only record that its run took place.
    if *status != cron_job.status {
        return;
    }
    for (kind, limit) in [
        (COMPLETE, cron_job.spec.successes_kept),
        (FAILED, cron_job.spec.failures_kept),
    ] {
        let Some(limit) = limit.and_then(|limit| usize::try_from(limit).ok()) else {
            continue;
        };
        let is_of_this_kind = |job: &Object<Job>| {
            job.end().is_some_and(|end| end.kind == kind) && !job.meta.is_deleting()
        };
        let mut finished: Vec<_> = jobs.iter().filter(|job| is_of_this_kind(job)).collect();
        finished.sort_by_key(|job| (job.status.start_time.is_none(), job.status.start_time));
        for job in &finished[..finished.len().saturating_sub(limit)] {
            plan.write(delete(cron_job, job, "it is beyond the history limit"));
        }
    }
}
