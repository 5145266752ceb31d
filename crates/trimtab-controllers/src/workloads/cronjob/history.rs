//! What a CronJob's Jobs say about its status, and which of the finished ones are kept.

use trimtab_api::Key;
use trimtab_runtime::{
    client::Verb,
    plan::{Plan, Read},
    record::Notice,
    view::{Format, Object},
};

use super::{Snapshot, delete, run_of};
use crate::views::{
    cronjob::{Reference, Status},
    job::{COMPLETE, FAILED, Job},
};

/// The status as the Jobs have it, and the events for its changes. `None` while a live read is missing.
///
/// A Job that was just made gets into the status in the same way as one that a crash left out of it.
pub(super) fn status(
    plan: &mut Plan,
    Snapshot { cron_job, jobs, .. }: &Snapshot,
) -> Option<(Status, Vec<Notice>)> {
    let mut status = Status {
        active: Vec::new(),
        ..cron_job.status.clone()
    };
    let mut notices = Vec::new();
    for reference in &cron_job.status.active {
        let key = Key::new(cron_job.meta.namespace(), &reference.name);
        if plan
            .outcomes()
            .iter()
            .any(|it| it.verb == Verb::Delete && it.key == key && it.result.is_ok())
        {
            continue;
        }
        let job = match jobs.iter().find(|job| *job.meta.uid() == reference.uid) {
            Some(job) => Some(job.clone()),
            // The cache of Jobs may be behind, and under Forbid a wrong "gone" would start a second one.
            None => {
                let answer = plan.read(Read::get(Job::KIND, key).format(Format::Protobuf))?;
                let live = answer
                    .object()
                    .ok()?
                    .filter(|live| *live.meta.uid() == reference.uid);
                live.map(|live| live.view::<Job>()).transpose().ok()?
            }
        };
        let name = &reference.name;
        match job.as_ref().map(|job| job.end()) {
            Some(None) => status.active.push(reference.clone()),
            Some(Some(end)) => {
                let message = format!("Saw completed job: {name}, condition: {}", end.kind);
                notices.push(Notice::normal(cron_job, "SawCompletedJob", message));
            }
            None => notices.push(Notice::normal(
                cron_job,
                "MissingJob",
                format!("Active job went missing: {name}"),
            )),
        }
    }
    for job in jobs {
        let run = run_of(cron_job, job).filter(|run| *run <= plan.now());
        status.last_schedule = status.last_schedule.max(run);
        if job.end().is_some_and(|end| end.kind == COMPLETE) {
            status.last_success = status.last_success.max(job.status.completion_time);
        }
        if job.end().is_some()
            || job.meta.is_deleting()
            || status.active.iter().any(|it| it.uid == *job.meta.uid())
        {
            continue;
        }
        if run.is_some() {
            status.active.push(reference(job));
        } else {
            let message = format!(
                "Saw a job that the controller did not create or forgot: {}",
                job.meta.name()
            );
            plan.notice(Notice::warning(cron_job, "UnexpectedJob", message));
        }
    }
    Some((status, notices))
}

fn reference(Object { meta, .. }: &Object<Job>) -> Reference {
    Reference {
        kind: Job::KIND.name().into(),
        api_version: Job::KIND.api_version().into(),
        namespace: meta.namespace().clone(),
        name: meta.name().clone(),
        uid: meta.uid().clone(),
        resource_version: meta.resource_version().clone(),
    }
}

pub(super) fn trim(plan: &mut Plan, Snapshot { cron_job, jobs, .. }: &Snapshot, status: &Status) {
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
        let ended_so = |job: &Object<Job>| {
            job.end().is_some_and(|end| end.kind == kind) && !job.meta.is_deleting()
        };
        let mut finished: Vec<_> = jobs.iter().filter(|job| ended_so(job)).collect();
        finished.sort_by_key(|job| (job.status.start_time.is_none(), job.status.start_time));
        for job in &finished[..finished.len().saturating_sub(limit)] {
            plan.write(delete(cron_job, job, "it is beyond the history limit"));
        }
    }
}
