//! Pods: the first obstacle on the way from created to ready.

use std::time::Duration;

use trimtab_api::Time;

use super::{
    ABSENT, Judge, Judged, LONG, USUAL, assessment::Assessment, containers,
    control_plane::awaits_controller, deletion, missing, nodes, refusals, scheduling, storage,
};
use crate::{
    diagnosis::{
        code::Code,
        facts::Term,
        finding::{Cause, Verdict},
        kinds,
        object::Object,
        pod::Pod,
    },
    text::excerpt,
};

/// The kubelet retries a mount this often at least, and repeats its event within five minutes.
const KUBELET_RETRY: Duration = Duration::from_secs(150);

pub fn pod(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Judged {
    if object.meta.is_deleting() {
        return terminating(judge, object, pod);
    }
    Ok(match pod.status.phase.as_str() {
        "Succeeded" => Assessment::fine("it has completed"),
        "Failed" => {
            // Its controller replaces it, or fails in turn.
            let is_controlled = object.meta.controller().is_some();
            Assessment::new("it has failed", [failure(object, pod)]).routine_if(is_controlled)
        }
        _ => {
            let causes = obstacles(judge, object, pod).into_iter();
            let causes: Vec<_> = causes
                .map(|cause| config_made(judge, object, &cause).unwrap_or(cause))
                .collect();
            let summary = match (causes.is_empty(), object.is_ready()) {
                (true, true) => "it is ready",
                (true, false) => "it runs",
                (false, _) => "",
            };
            Assessment::new(summary, causes)
        }
    })
}

fn obstacles(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Vec<Cause> {
    if let Some(cause) = nodes::lost(judge, object, pod) {
        return vec![cause];
    }
    if matches!(pod.status.phase.as_str(), "Pending" | "") {
        let mut causes = claims(judge, object, pod);
        causes.extend(resource_claims(judge, object, pod));
        // Where a claim cannot be judged, the pod's own status may still tell.
        causes.retain(|cause| cause.verdict != Verdict::Unknown);
        if !causes.is_empty() {
            return causes;
        }
    }
    if pod.spec.node_name.is_empty() {
        return vec![scheduling::unscheduled(judge, object, pod)];
    }
    let changed = |name| object.condition(name)?.last_transition_time;
    let since = changed("Ready").or(changed("PodScheduled"));
    let since = since.unwrap_or(object.meta.created());
    let fault = containers::outlived(judge, object, pod)
        .or_else(|| containers::fault(judge, object, pod, since));
    if let Some(cause) = fault {
        return vec![cause];
    }
    if object.is_ready() {
        return Vec::from_iter(infeasible_resize(object));
    }
    let cause = match pod.status.phase.as_str() {
        // A pod that runs to completion serves nobody, so it need not be ready.
        "Running" if matches!(pod.spec.restart_policy.as_str(), "Never" | "OnFailure") => None,
        "Running" => containers::unready(judge, object, pod, since)
            .or_else(|| Some(unready(judge, object, pod, since))),
        _ => return starting(judge, object, pod, since),
    };
    Vec::from_iter(cause)
}

/// The kubelet's complaint about a missing ConfigMap stands until its next try. Secrets are not
/// looked up, since audits take note of who reads them.
fn config_made(judge: &Judge<'_>, object: &Object, cause: &Cause) -> Option<Cause> {
    let root = &cause.object;
    if root.kind != kinds::CONFIG_MAP || cause.what != ABSENT {
        return None;
    }
    let made = judge
        .get(kinds::CONFIG_MAP, &root.namespace, &root.name)
        .ok()??;
    let what = format!(
        "waits for its kubelet to find the ConfigMap {}",
        made.name()
    );
    let cause = object.cause(Code::Starting, what);
    let cause = cause.next("wait for its next try").kubectl("describe");
    Some(judge.wait(cause, made.meta.created(), KUBELET_RETRY))
}

fn failure(object: &Object, pod: &Pod) -> Cause {
    let status = &pod.status;
    let cause = if status.reason == "Evicted" {
        let cause = object.cause(Code::Evicted, "was evicted by its kubelet");
        cause
            .next("raise its requests, or relieve its node")
            .kubectl("describe")
    } else if let Some((container, ended)) = containers::failed(pod) {
        let how = containers::exit(ended);
        let what = format!(
            "has failed: its container {} ended with {how}",
            container.name
        );
        let cause = object.cause(Code::PodFailed, what).next("read its log");
        cause.command(containers::logs(object, container))
    } else {
        let what = match status.reason.as_str() {
            "" => "has failed".to_owned(),
            reason => format!("has failed: {}", excerpt(reason)),
        };
        let cause = object.cause(Code::PodFailed, what);
        cause.next("read its events").kubectl("describe")
    };
    cause.detail(&status.message).since(object.touched())
}

fn terminating(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Judged {
    if object.meta.grace_seconds().unwrap_or_default() == 0 {
        return deletion::deleted(judge, object);
    }
    let cause = nodes::lost(judge, object, pod).unwrap_or_else(|| {
        let failure = judge.warning(object, &["FailedKillPod", "FailedPreStopHook"]);
        let node = &pod.spec.node_name;
        let cause = object
            .cause(
                Code::Terminating,
                "waits for its kubelet to stop its containers",
            )
            .detail(failure.map_or("", |it| it.message))
            .next(format!(
                "once its grace period is over, read the kubelet's log on {node}"
            ));
        let deadline = object.meta.deleted().unwrap_or_default();
        let mut cause = judge.wait(cause, deadline, USUAL);
        if judge.now < deadline {
            cause.verdict = Verdict::Moving;
        }
        cause.since(object.deletion_began())
    });
    Ok(Assessment::new("it is being deleted", [cause]))
}

fn claims(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Vec<Cause> {
    let namespace = object.namespace();
    let created = object.meta.created();
    let mut causes = Vec::new();
    for (name, is_ephemeral) in pod.claims(object.name()) {
        match judge.get(kinds::CLAIM, namespace, &name) {
            Ok(None) if is_ephemeral => {
                causes.push(refusals::held_up(judge, object, &[], "create its claim"));
            }
            Ok(None) => {
                let cause = missing(Code::ClaimMissing, kinds::CLAIM, namespace, &name);
                let cause = cause.next("create it, or correct claimName in the pod's spec");
                causes.push(judge.fault(cause, created));
            }
            Ok(Some(claim)) if claim.meta.is_deleting() && pod.spec.node_name.is_empty() => {
                let what = "is being deleted, so no new pod may use it";
                let cause = claim.cause(Code::ClaimMissing, what);
                let cause = cause.next("let its deletion end, and create it anew");
                causes.push(judge.fault(cause, created));
            }
            Ok(Some(claim)) if claim.text("/status/phase") != "Bound" => {
                causes.extend(judge.causes_of([claim]));
            }
            _ => {}
        }
    }
    causes
}

fn resource_claims(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Vec<Cause> {
    let namespace = object.namespace();
    let created = object.meta.created();
    let absent = |kind, name: &str| {
        let cause = missing(Code::ClaimMissing, kind, namespace, name);
        judge.fault(
            cause.next("create it, or correct its name in the pod's spec"),
            created,
        )
    };
    let mut causes = Vec::new();
    for entry in &pod.spec.resource_claims {
        let mut statuses = pod.status.resource_claim_statuses.iter();
        let made = statuses.find(|status| status.name == entry.name);
        let name = made.map_or(&entry.resource_claim_name, |it| &it.resource_claim_name);
        let template = &entry.resource_claim_template_name;
        if !name.is_empty() {
            match judge.get(kinds::RESOURCE_CLAIM, namespace, name) {
                Ok(None) => causes.push(absent(kinds::RESOURCE_CLAIM, name)),
                claim => causes.extend(judge.causes_of(claim.unwrap_or_default())),
            }
        } else if made.is_some() {
            // The status says that this entry needs no claim.
        } else if judge.lacks(kinds::RESOURCE_CLAIM_TEMPLATE, namespace, template) {
            causes.push(absent(kinds::RESOURCE_CLAIM_TEMPLATE, template));
        } else {
            let refusal = refusals::reported(judge, object, created);
            let wait = || awaits_controller(judge, object, "create its ResourceClaim", created);
            causes.push(refusal.unwrap_or_else(wait));
        }
    }
    causes
}

/// A pod that has a node, and whose containers have yet to run.
fn starting(judge: &Judge<'_>, object: &Object, pod: &Pod, since: Time) -> Vec<Cause> {
    let attachments = attachments(judge, object, pod);
    if !attachments.is_empty() {
        return attachments;
    }
    let runs = pod
        .container_statuses()
        .any(|it| it.state.running.is_some());
    // Once the sandbox is up, the Warnings about it and about volumes are history.
    let is_set_up = runs || object.met("PodReadyToStartContainers").is_some();
    let reasons = [
        "FailedMount",
        "FailedAttachVolume",
        "FailedCreatePodSandBox",
    ];
    let warning = judge.warning(object, &reasons);
    let warning = warning.filter(|it| !is_set_up && it.goes_on(judge.now, KUBELET_RETRY));
    if let Some(warning) = warning {
        if let Some(cause) = containers::missing_config(object, warning.message) {
            return vec![judge.fault(cause, since)];
        }
        let (code, what) = match warning.reason {
            "FailedMount" => (Code::MountFailed, "cannot mount a volume"),
            "FailedAttachVolume" => (Code::AttachFailed, "cannot get a volume attached"),
            _ => (
                Code::SandboxFailed,
                "cannot get its sandbox and network set up",
            ),
        };
        let node = &pod.spec.node_name;
        let cause = object.cause(code, what).detail(warning.message);
        let cause = cause.next(format!(
            "check the driver that the message names, on {node}"
        ));
        return vec![judge.wait(cause.kubectl("describe"), warning.first, USUAL)];
    }
    // Init containers start in order, so earlier ones that still run are sidecars.
    let mut init = pod.status.init_container_statuses.iter();
    let running = init.rfind(|it| it.state.running.is_some());
    let cause = match running.filter(|_| object.met("Initialized").is_none()) {
        Some(init) => {
            let what = format!("waits for its init container {}", init.name);
            let cause = object.cause(Code::Starting, what).next("read its log");
            cause.command(containers::logs(object, init))
        }
        None => {
            let cause = object.cause(Code::Starting, "waits for its containers to be created");
            cause.next("read its events").kubectl("describe")
        }
    };
    vec![judge.wait(cause, since, LONG)]
}

/// What holds up the attachments of the pod's volumes to its node.
fn attachments(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Vec<Cause> {
    let mut causes = Vec::new();
    for (name, _) in pod.claims(object.name()) {
        let Ok(Some(claim)) = judge.get(kinds::CLAIM, object.namespace(), &name) else {
            continue;
        };
        let volume = Term::Volume(claim.text("/spec/volumeName").into());
        let attachments = judge
            .find(kinds::ATTACHMENT, "", &volume)
            .unwrap_or_default();
        let is_here = |it: &&Object| pod.spec.node_name == it.text("/spec/nodeName");
        match attachments.iter().copied().find(is_here) {
            Some(attachment) => causes.extend(judge.causes_of([attachment])),
            // It has yet to leave another node.
            None if storage::is_exclusive(claim) => causes.extend(judge.stuck_among(attachments)),
            None => {}
        }
    }
    causes
}

/// A running pod whose containers are not to blame.
fn unready(judge: &Judge<'_>, object: &Object, pod: &Pod, since: Time) -> Cause {
    let mut gates = pod.spec.readiness_gates.iter().map(|it| &it.condition_type);
    if let Some(gate) = gates.find(|gate| object.met(gate).is_none()) {
        let what = format!("waits for its readiness gate {gate}");
        let cause = object.cause(Code::ReadinessGate, what);
        let account = object.condition(gate).map(|it| it.account());
        let cause = cause.detail(&account.unwrap_or_default());
        return judge.wait(
            cause.next("check the controller that sets the gate"),
            since,
            LONG,
        );
    }
    let account = object.condition("Ready").map(|it| it.account());
    let cause = object.cause(Code::NotReady, "is not ready");
    let cause = cause.detail(&account.unwrap_or_default());
    judge.wait(
        cause.next("read its events").kubectl("describe"),
        since,
        LONG,
    )
}

fn infeasible_resize(object: &Object) -> Option<Cause> {
    let pending = object.met("PodResizePending");
    let pending = pending.filter(|it| it.reason == "Infeasible")?;
    let cause = object.cause(Code::ResizeInfeasible, "cannot be resized on its node");
    let cause = cause
        .detail(&pending.message)
        .since(pending.last_transition_time);
    Some(cause.next("ask for less, or replace the pod"))
}
