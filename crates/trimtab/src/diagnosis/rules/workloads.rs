//! Deployments, ReplicaSets and ReplicationControllers, and what all workloads share.

use trimtab_api::Time;

use super::{
    Gap, Judge, Judged, LONG,
    assessment::Assessment,
    control_plane::{awaits_controller, unobserved},
    refusals::{held_up, refusal, reported},
};
use crate::diagnosis::{
    code::Code,
    finding::{Cause, Verdict},
    kinds,
    object::{Object, REVISION},
};

pub fn readiness(pods: &[&Object], wanted: usize) -> String {
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    format!("{ready} of {wanted} pods are ready")
}

/// Why a workload whose pods are all well does not report them as available.
pub fn unavailable(judge: &Judge<'_>, set: &Object, pods: &[&Object]) -> Cause {
    let seconds = set
        .field("/spec/minReadySeconds")
        .as_i64()
        .unwrap_or_default();
    let ready = pods
        .iter()
        .filter_map(|pod| pod.met("Ready")?.last_transition_time);
    let latest = ready.max().unwrap_or_default();
    let available = latest.plus_seconds(seconds);
    if seconds > 0 && available > judge.now {
        let what = format!("waits for its pods to have been ready for {seconds}s");
        let cause = set.cause(Code::MinReadySeconds, what).since(latest);
        return cause
            .verdict(Verdict::Moving)
            .next(format!("wait until {available}"));
    }
    awaits_controller(judge, set, "report its pods", available.max(set.touched()))
}

/// Why a workload lacks pods, if those that it makes keep failing, as evicted ones do.
pub fn failing_pods(judge: &Judge<'_>, pods: &[&Object]) -> Vec<Cause> {
    let has_failed = |it: &&Object| it.pod().is_some_and(|pod| pod.status.phase == "Failed");
    let is_recent = |pod: &&Object| judge.now.since(pod.meta.created()) < LONG;
    let failed = pods.iter().copied().filter(has_failed).filter(is_recent);
    let failed: Vec<_> = failed.filter(|pod| !pod.meta.is_deleting()).collect();
    if failed.len() < 3 {
        return Vec::new();
    }
    judge.causes_of(failed)
}

pub fn replica_set(judge: &Judge<'_>, set: &Object) -> Judged {
    let wanted = set.count("/spec/replicas");
    let pods = judge.children(kinds::POD, set)?;
    let active: Vec<_> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
    let summary = readiness(&active, wanted);
    let failure = set.met("ReplicaFailure").and_then(|failure| {
        let since = failure.last_transition_time.unwrap_or(set.touched());
        refusal(judge, set, &failure.message, since)
    });

    // Of too many pods, the unready ones go first.
    let mut causes = Vec::new();
    if active.len() <= wanted {
        causes = judge.causes_of(active.iter().copied());
    }
    if active.len() != wanted {
        // The condition keeps the first refusal's words, and an event has the latest's.
        let latest = failure
            .as_ref()
            .and_then(|_| reported(judge, set, Time::default()));
        let failing = failing_pods(judge, &pods);
        if let Some(refusal) = latest.or(failure) {
            causes.push(refusal);
        } else if active.len() > wanted {
            causes.push(held_up(judge, set, &pods, "delete pods"));
        } else if failing.is_empty() {
            causes.push(held_up(judge, set, &pods, "create pods"));
        } else {
            causes.extend(failing);
        }
    } else if causes.is_empty() && set.count("/status/availableReplicas") < wanted {
        causes.push(unavailable(judge, set, &active));
    }
    Ok(Assessment::new(summary, causes))
}

pub fn deployment(judge: &Judge<'_>, deployment: &Object) -> Judged {
    if let Some(cause) = unobserved(judge, deployment) {
        let refusal = reported(judge, deployment, Time::default());
        return Ok(refusal.unwrap_or(cause).into());
    }
    let wanted = deployment.count("/spec/replicas");
    let updated = deployment.count("/status/updatedReplicas");
    let available = deployment.count("/status/availableReplicas");
    let total = deployment.count("/status/replicas");
    let mut summary = format!("{available} of {wanted} pods are available");
    if updated < total {
        summary += &format!(", and {updated} of {total} are up to date");
    }
    let mut sets = judge.children(kinds::REPLICA_SET, deployment)?;
    sets.sort_by_key(|set| {
        set.annotation(REVISION)
            .and_then(|it| it.parse::<u64>().ok())
    });
    let is_rolled_out = updated >= wanted && total <= updated;

    let mut causes = if !is_rolled_out && is_paused_midway(deployment, &sets) {
        let cause = deployment.cause(Code::Paused, "is paused before its rollout has ended");
        let cause = cause.next("resume it").kubectl("rollout resume");
        vec![cause.since(deployment.edited())]
    } else {
        rollout(judge, deployment, &sets)?
    };
    if causes.is_empty() && !(is_rolled_out && available >= wanted) {
        causes.push(held_up(judge, deployment, &sets, "go on with its rollout"));
    }

    let progress = deployment.unmet("Progressing");
    if let Some(overdue) = progress.filter(|it| it.reason == "ProgressDeadlineExceeded")
        && !causes.is_empty()
        && !causes.iter().any(Cause::is_stuck)
    {
        let first = &causes[0];
        let cause = deployment
            .cause(Code::ProgressDeadline, "is past its progress deadline")
            .detail(&first.to_string())
            .since(overdue.last_transition_time);
        let cause = cause
            .next(first.next.clone())
            .command(first.command.clone());
        causes.insert(0, cause);
    }
    Ok(Assessment::new(summary, causes))
}

/// A paused Deployment still scales, so only another template makes it wait.
fn is_paused_midway(deployment: &Object, sets: &[&Object]) -> bool {
    let has_old_pods =
        deployment.count("/status/replicas") > deployment.count("/status/updatedReplicas");
    deployment.field("/spec/paused") == true && (has_old_pods || sets.is_empty())
}

/// `sets` are in the order of their revisions.
fn rollout(judge: &Judge<'_>, deployment: &Object, sets: &[&Object]) -> Result<Vec<Cause>, Gap> {
    if let Some(failure) = deployment.unmet("Progressing")
        && failure.reason == "ReplicaSetCreateError"
    {
        let since = failure.last_transition_time.unwrap_or(deployment.touched());
        return Ok(Vec::from_iter(refusal(
            judge,
            deployment,
            &failure.message,
            since,
        )));
    }
    let Some((new, old)) = sets.split_last() else {
        return Ok(Vec::new());
    };
    // Until the old pods have gone, there may be no set for the new template.
    let has_new_set = deployment.count("/status/updatedReplicas") > 0;
    if deployment.text("/spec/strategy/type") == "Recreate" && !has_new_set {
        let mut leaving = Vec::new();
        for set in sets {
            leaving.extend(judge.children(kinds::POD, set)?);
        }
        leaving.retain(|it| it.meta.is_deleting() && it.pod().is_some_and(|it| !it.has_ended()));
        if !leaving.is_empty() {
            return Ok(judge.causes_of(leaving));
        }
    }

    // The faults of old pods do not count: the rollout may be their cure.
    let mut causes = judge.causes_of([*new]);
    let has_old_pods = old.iter().any(|set| set.count("/spec/replicas") > 0);
    let is_starting = causes
        .iter()
        .any(|it| it.object.kind == kinds::POD && !it.is_stuck());
    if has_old_pods && is_starting {
        // Each new pod that gets ready lets an old one go, which makes room in the quota.
        for cause in causes
            .iter_mut()
            .filter(|it| it.code == Code::QuotaExceeded)
        {
            cause.verdict = Verdict::Moving;
        }
    }
    if causes.is_empty() {
        let is_shrinking =
            |set: &&Object| set.count("/status/replicas") > set.count("/spec/replicas");
        causes = judge.causes_of(old.iter().copied().filter(is_shrinking));
    }
    Ok(causes)
}
