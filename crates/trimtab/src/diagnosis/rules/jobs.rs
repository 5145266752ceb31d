//! Jobs.

use super::{
    Judge, Judged, LONG,
    assessment::Assessment,
    containers,
    refusals::{held_up, reported},
};
use crate::{
    diagnosis::{
        code::Code,
        facts::Term,
        finding::{Cause, Verdict},
        kinds,
        object::Object,
        pod::Condition,
    },
    text::{counted, excerpt},
};

pub fn has_finished(job: &Object) -> bool {
    job.met("Complete").or(job.met("Failed")).is_some()
}

pub fn job(judge: &Judge<'_>, job: &Object) -> Judged {
    if job.met("Complete").is_some() {
        return Ok(Assessment::fine("it has completed"));
    }
    if let Some(failure) = job.met("Failed").or(job.met("FailureTarget")) {
        let assessment = Assessment::new("it has failed", [failed(judge, job, failure)]);
        return Ok(assessment.routine_if(is_superseded(judge, job, failure)));
    }
    if job.field("/spec/suspend") == true || job.field("/spec/parallelism") == 0 {
        let cause = job.cause(
            Code::JobSuspended,
            "is suspended, or has a parallelism of 0",
        );
        let cause = cause.next("resume it, unless a queue will").kubectl("edit");
        let cause = cause.verdict(Verdict::Moving).since(job.edited());
        return Ok(Assessment::new("it is suspended", [cause]).routine_if(true));
    }
    if !matches!(
        job.text("/spec/managedBy"),
        "" | "kubernetes.io/job-controller"
    ) {
        let what = format!(
            "is run by {}, and has not finished",
            job.text("/spec/managedBy")
        );
        let cause = job
            .cause(Code::NoEvidence, what)
            .next("ask that controller");
        return Ok(cause.verdict(Verdict::Unknown).into());
    }

    let pods = judge.children(kinds::POD, job)?;
    let active: Vec<_> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
    let succeeded = job.count("/status/succeeded");
    let failures = job.count("/status/failed");
    let summary = format!(
        "{} active, {succeeded} succeeded, {failures} failed",
        counted(active.len(), "pod")
    );
    let mut causes = judge.causes_of(active.iter().copied());
    let newest = pods.iter().map(|pod| pod.meta.created()).max();
    if active.len() < wanted_pods(job) {
        causes.extend(reported(judge, job, newest.unwrap_or_default()));
    }
    if active.is_empty() && causes.is_empty() {
        causes = judge.causes_of(pods.iter().copied().filter(|pod| pod.meta.is_deleting()));
    }
    if !causes.is_empty() {
        // While some pods run, those that a quota refuses get their turn.
        let runs = active.iter().any(|pod| judge.assess(pod).causes.is_empty());
        for cause in causes
            .iter_mut()
            .filter(|it| runs && it.code == Code::QuotaExceeded)
        {
            cause.verdict = Verdict::Moving;
        }
        return Ok(Assessment::new(summary, causes));
    }
    if !active.is_empty() {
        let cause = job.cause(Code::JobRunning, "is running");
        let cause = cause.next("wait, or follow its log").kubectl("logs -f");
        let cause = cause
            .verdict(Verdict::Moving)
            .since(job.time("/status/startTime"));
        return Ok(Assessment::new(summary, [cause]).routine_if(true));
    }
    // The backoff after a failure is ten minutes at most.
    let cause = match last_failure(&pods).filter(|pod| judge.now.since(pod.touched()) <= LONG) {
        Some(pod) => {
            let cause = job.cause(Code::JobRunning, "waits to try again after a failure");
            with_exit(cause, pod)
                .verdict(Verdict::Moving)
                .since(pod.touched())
        }
        None => held_up(judge, job, &pods, "go on with it"),
    };
    Ok(Assessment::new(summary, [cause]))
}

fn wanted_pods(job: &Object) -> usize {
    let parallelism = job.count("/spec/parallelism");
    let succeeded = job.count("/status/succeeded");
    match job.count("/spec/completions") {
        0 if succeeded > 0 => 0,
        0 => parallelism,
        completions => parallelism.min(completions.saturating_sub(succeeded)),
    }
}

fn last_failure<'a>(pods: &[&'a Object]) -> Option<&'a Object> {
    let has_failed = |it: &&Object| it.pod().is_some_and(|pod| pod.status.phase == "Failed");
    let failed = pods.iter().copied().filter(has_failed);
    failed.max_by_key(|pod| pod.meta.created())
}

/// Adds how the pod ended, and how to read its log.
fn with_exit(cause: Cause, object: &Object) -> Cause {
    let name = object.name();
    let Some((container, ended)) = object.pod().and_then(containers::failed) else {
        let cause = cause.next("see why its last pod failed");
        return cause.command(object.reference.kubectl("describe"));
    };
    let how = containers::exit(ended);
    cause
        .detail(&format!(
            "In its pod {name}, the container {} ended with {how}.",
            container.name
        ))
        .next("read that container's log")
        .command(containers::logs(object, container))
}

fn failed(judge: &Judge<'_>, job: &Object, failure: &Condition) -> Cause {
    let cause = job
        .cause(
            Code::JobFailed,
            format!("has failed: {}", excerpt(&failure.reason)),
        )
        .detail(&failure.message)
        .since(failure.last_transition_time)
        .next("mend the cause, and create the Job anew")
        .kubectl("describe");
    let pods = judge.children(kinds::POD, job).unwrap_or_default();
    match last_failure(&pods) {
        Some(pod) => with_exit(cause, pod),
        None => cause,
    }
}

/// Whether a later Job of the same owner has completed.
fn is_superseded(judge: &Judge<'_>, job: &Object, failure: &Condition) -> bool {
    let Some(owner) = job.meta.controller() else {
        return false;
    };
    // A CronJob may keep its failed Jobs, and none of the others.
    if owner.kind == "CronJob"
        && let Ok(Some(cron_job)) = judge.get(kinds::CRON_JOB, job.namespace(), &owner.name)
        && cron_job.time("/status/lastSuccessfulTime")
            > failure.last_transition_time.max(Some(job.meta.created()))
    {
        return true;
    }
    let owner = Term::Owner(owner.uid.clone());
    let siblings = judge
        .find(kinds::JOB, job.namespace(), &owner)
        .unwrap_or_default();
    let is_later = |it: &&&Object| it.meta.created() > job.meta.created();
    let mut later = siblings.iter().filter(is_later);
    later.any(|it| it.met("Complete").is_some())
}
