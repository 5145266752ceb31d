//! StatefulSets and DaemonSets.

use std::collections::BTreeSet;

use super::{
    Judge, Judged,
    assessment::Assessment,
    control_plane::unobserved,
    refusals::{held_up, reported},
    workloads::{failing_pods, readiness, unavailable},
};
use crate::diagnosis::{
    code::Code,
    finding::Cause,
    kinds,
    object::{Object, TEMPLATE_GENERATION},
};

const REVISION: &str = "controller-revision-hash";

fn is_rolling(set: &Object) -> bool {
    set.text("/spec/updateStrategy/type") != "OnDelete"
}

/// A set's controller that is refused may never write its status.
fn unseen(judge: &Judge<'_>, set: &Object) -> Option<Cause> {
    let cause = unobserved(judge, set)?;
    Some(reported(judge, set, set.edited()).unwrap_or(cause))
}

/// Whether a new pod in this one's place could be free of the cause.
fn is_of_template(cause: &Cause) -> bool {
    let is_of_cluster = matches!(
        cause.code,
        Code::NodeNotReady | Code::NodeMissing | Code::SchedulerDown | Code::ManagerDown
    );
    let is_of_claim =
        cause.object.kind == kinds::CLAIM || cause.via.iter().any(|it| it.kind == kinds::CLAIM);
    !is_of_cluster && !is_of_claim
}

fn ordinal(pod: &Object) -> Option<usize> {
    pod.name().rsplit('-').next()?.parse().ok()
}

pub fn stateful_set(judge: &Judge<'_>, set: &Object) -> Judged {
    if let Some(cause) = unseen(judge, set) {
        return Ok(cause.into());
    }
    let wanted = set.count("/spec/replicas");
    let first = set.count("/spec/ordinals/start");
    let ordinals = first..first + wanted;
    let pods = judge.children(kinds::POD, set)?;
    let is_wanted = |pod: &Object| ordinal(pod).is_some_and(|it| ordinals.contains(&it));
    let partition = first + set.count("/spec/updateStrategy/rollingUpdate/partition");
    let is_outdated = |pod: &Object| {
        let is_current = pod.label(REVISION) == Some(set.text("/status/updateRevision"));
        is_rolling(set) && !is_current && ordinal(pod) >= Some(partition)
    };
    let is_ordered = set.text("/spec/podManagementPolicy") != "Parallel";

    let mut causes = Vec::new();
    for pod in pods.iter().copied() {
        let is_running_as_wanted = pod.is_active() && is_wanted(pod);
        if !pod.meta.is_deleting() && !is_running_as_wanted {
            continue;
        }
        for cause in judge.causes_of([pod]) {
            if !(pod.is_active() && is_outdated(pod) && is_of_template(&cause)) {
                causes.push(cause);
            } else if is_ordered && cause.is_stuck() {
                causes.push(outdated_blocker(pod, &cause));
            } else if is_ordered {
                causes.push(cause);
            }
        }
    }

    let present: Vec<_> = pods
        .iter()
        .copied()
        .filter(|it| it.is_active() && is_wanted(it))
        .collect();
    // An ordered set makes no pod while it waits for another.
    if present.len() < wanted && (causes.is_empty() || !is_ordered) {
        let taken: BTreeSet<_> = pods.iter().filter_map(|pod| ordinal(pod)).collect();
        let vacant = ordinals.clone().find(|it| !taken.contains(it));
        match vacant.and_then(|it| name_taken(judge, set, it)) {
            Some(taken) => causes.extend(taken),
            None if vacant.is_none() && !causes.is_empty() => {}
            None => causes.push(held_up(judge, set, &pods, "create pods")),
        }
    }
    if causes.is_empty() {
        if pods.len() > wanted {
            causes.push(held_up(judge, set, &pods, "delete pods"));
        } else if set.count("/status/availableReplicas") < wanted
            && present.iter().all(|it| it.is_ready())
        {
            causes.push(unavailable(judge, set, &present));
        } else if present.iter().any(|pod| is_outdated(pod)) {
            causes.push(held_up(judge, set, &pods, "replace outdated pods"));
        }
    }
    let summary =
        readiness(&present, wanted) + &left_outdated(set, "/status/updatedReplicas", wanted);
    Ok(Assessment::new(summary, causes))
}

fn left_outdated(set: &Object, updated: &str, wanted: usize) -> String {
    match set.count(updated) {
        updated if updated < wanted => format!(", and {updated} are up to date"),
        _ => String::new(),
    }
}

/// An ordered set replaces no pod until all are ready, so mending the template is not enough.
fn outdated_blocker(pod: &Object, cause: &Cause) -> Cause {
    let what = "is broken and has an earlier template, and its set waits for it to be ready";
    pod.cause(Code::OutdatedPodBlocks, what)
        .detail(&cause.to_string())
        .since(cause.since)
        .next("if the new template mends it, delete the pod")
        .kubectl("delete")
}

/// What another pod that has the name of this ordinal means for the set.
fn name_taken(judge: &Judge<'_>, set: &Object, ordinal: usize) -> Option<Vec<Cause>> {
    let name = format!("{}-{ordinal}", set.name());
    let pod = judge.get(kinds::POD, set.namespace(), &name).ok()??;
    if pod.meta.is_deleting() {
        return Some(judge.causes_of([pod]));
    }
    let what = format!("has a name that the StatefulSet {} needs", set.name());
    let cause = pod.cause(Code::NameTaken, what);
    let cause = cause
        .next("delete that pod, or rename the set")
        .kubectl("describe");
    Some(vec![judge.fault(cause, set.edited())])
}

pub fn daemon_set(judge: &Judge<'_>, set: &Object) -> Judged {
    if let Some(cause) = unseen(judge, set) {
        return Ok(cause.into());
    }
    let wanted = set.count("/status/desiredNumberScheduled");
    let pods = judge.children(kinds::POD, set)?;
    let active: Vec<_> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
    let is_updating = is_rolling(set) && set.count("/status/updatedNumberScheduled") < wanted;
    let is_outdated = |pod: &Object| {
        is_updating && pod.label("pod-template-generation") != set.annotation(TEMPLATE_GENERATION)
    };

    let mut causes = Vec::new();
    for pod in pods.iter().copied() {
        if pod.is_active() || (pod.meta.is_deleting() && active.len() < wanted) {
            let mut own = judge.causes_of([pod]);
            // An outdated pod that is not ready is replaced at once.
            own.retain(|cause| !(pod.is_active() && is_outdated(pod) && is_of_template(cause)));
            causes.extend(own);
        }
    }
    let leaving = pods.iter().filter(|pod| pod.meta.is_deleting()).count();
    if active.len() + leaving < wanted {
        causes.extend(failing_pods(judge, &pods));
        causes.push(held_up(judge, set, &pods, "create pods"));
    } else if causes.is_empty() {
        let are_ready = active.iter().all(|pod| pod.is_ready());
        if are_ready && set.count("/status/numberAvailable") < wanted {
            causes.push(unavailable(judge, set, &active));
        } else if is_updating {
            causes.push(held_up(judge, set, &pods, "replace outdated pods"));
        }
    }
    let summary = match wanted {
        0 => "no node calls for its pods".to_owned(),
        _ => {
            readiness(&active, wanted)
                + &left_outdated(set, "/status/updatedNumberScheduled", wanted)
        }
    };
    Ok(Assessment::new(summary, causes))
}
