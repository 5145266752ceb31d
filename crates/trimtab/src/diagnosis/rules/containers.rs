//! What the kubelet reports of a pod's containers.

use std::time::Duration;

use trimtab_api::Time;

use super::{Judge, USUAL, between, missing};
use crate::{
    diagnosis::{
        code::Code,
        finding::{Cause, ObjectRef, Verdict},
        object::Object,
        pod::{ContainerStatus, Pod, Terminated, Waiting},
    },
    text::{excerpt, shell_word},
};

/// Many programs exit once at their start, since what they need is not up yet.
const RESTARTS_OF_A_LOOP: i32 = 2;
/// How long a container may run without being ready, beyond what its probes allow for.
const WARM_UP: Duration = Duration::from_secs(5 * 60);

/// Such as `exit code 137 (OOMKilled)`.
pub fn exit(ended: &Terminated) -> String {
    match ended.reason.as_str() {
        "" | "Error" | "Completed" => format!("exit code {}", ended.exit_code),
        reason => format!("exit code {} ({})", ended.exit_code, excerpt(reason)),
    }
}

/// The container that ended badly first. Sidecars are killed after it, maybe in the same second.
pub fn failed(pod: &Pod) -> Option<(&ContainerStatus, &Terminated)> {
    let init = pod.status.init_container_statuses.iter().rev();
    let statuses = pod.status.container_statuses.iter().chain(init);
    let failed = statuses.filter_map(|status| {
        let ended = status.state.terminated.as_ref()?;
        (ended.exit_code != 0).then_some((status, ended))
    });
    // One that never ran has no time.
    failed.min_by_key(|(_, ended)| (ended.finished_at.is_none(), ended.finished_at))
}

/// A container that has failed for good, in a pod that its other containers keep from ending.
pub fn outlived(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Option<Cause> {
    let (status, ended) = failed(pod).filter(|_| pod.spec.restart_policy == "Never")?;
    // A sidecar among the init containers is restarted even so.
    let mut containers = pod.status.container_statuses.iter();
    if !containers.any(|it| it.name == status.name) {
        return None;
    }
    let what = format!(
        "still runs, though its container {} ended with {}",
        status.name,
        exit(ended)
    );
    let cause = object.cause(Code::PodFailed, what).next("read its log");
    let since = ended.finished_at.unwrap_or(object.touched());
    Some(judge.wait(cause.command(logs(object, status)), since, USUAL))
}

pub fn logs(object: &Object, status: &ContainerStatus) -> String {
    let command = object.reference.kubectl("logs");
    format!("{command} -c {}", shell_word(&status.name))
}

/// The first container that cannot start, or cannot stay up.
pub fn fault(judge: &Judge<'_>, object: &Object, pod: &Pod, since: Time) -> Option<Cause> {
    let cause = pod.container_statuses().find_map(|status| {
        let waiting = status.state.waiting.as_ref();
        let refused = waiting.and_then(|waiting| cannot_start(object, pod, status, waiting));
        refused.or_else(|| crash(judge, object, status, since))
    })?;
    Some(cause.since(since))
}

fn cannot_start(
    object: &Object,
    pod: &Pod,
    status: &ContainerStatus,
    waiting: &Waiting,
) -> Option<Cause> {
    let name = &status.name;
    let cause = match waiting.reason.as_str() {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "InvalidImageName"
        | "ErrImageNeverPull"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => {
            let container = pod.containers().find(|it| it.name == *name);
            let image = container.map_or("", |it| it.image.as_str());
            let what = format!("cannot pull the image {}", excerpt(image));
            let cause = object.cause(Code::ImagePull, what);
            cause.next("check the image's name and tag, and the pod's imagePullSecrets")
        }
        "CreateContainerConfigError"
        | "CreateContainerError"
        | "RunContainerError"
        | "PreCreateHookError"
        | "PreStartHookError"
        | "PostStartHookError" => {
            if let Some(cause) = missing_config(object, &waiting.message) {
                return Some(cause);
            }
            let what = format!("cannot start its container {name}: {}", waiting.reason);
            let cause = object.cause(Code::ContainerError, what);
            cause.next("correct what the message names")
        }
        _ => return None,
    };
    Some(cause.detail(&waiting.message).kubectl("describe"))
}

/// The ConfigMap or Secret that a kubelet's message misses.
pub fn missing_config(pod: &Object, message: &str) -> Option<Cause> {
    let namespace = pod.namespace();
    for (kind, start) in [("ConfigMap", "configmap \""), ("Secret", "secret \"")] {
        if let Some(name) = between(message, start, '"')
            && message.contains("not found")
        {
            let cause = missing(Code::ConfigMissing, kind, namespace, name);
            return Some(cause.next("create it, or correct its name in the pod's spec"));
        }
        if let Some(key) = between(message, "couldn't find key ", ' ')
            && let Some(name) = between(message, &format!(" in {kind} {namespace}/"), ' ')
        {
            let root = ObjectRef::new(kind, namespace, name);
            let what = format!("has no key {}", excerpt(key));
            let cause = Cause::new(Code::ConfigMissing, root, what);
            return Some(cause.next("add the key, or correct it in the pod's spec"));
        }
    }
    None
}

/// `since` is when the pod was last ready.
fn crash(
    judge: &Judge<'_>,
    object: &Object,
    status: &ContainerStatus,
    since: Time,
) -> Option<Cause> {
    let state = &status.state;
    let backs_off = state
        .waiting
        .as_ref()
        .is_some_and(|it| it.reason == "CrashLoopBackOff");
    let ended = state
        .terminated
        .as_ref()
        .or(status.last_state.terminated.as_ref());
    let is_loop = if backs_off {
        true
    } else if let Some(ended) = &state.terminated {
        // An init container that has done its work.
        if ended.exit_code == 0 {
            return None;
        }
        ended.started_at.is_none_or(|started| since <= started)
    } else {
        // It is up again. That is the same loop until it outlives its last run.
        let ended = ended?;
        let last_run = ended.finished_at?.since(ended.started_at?);
        let this_run = judge.now.since(state.running.as_ref()?.started_at?);
        let is_short = last_run < USUAL && this_run <= last_run + Duration::from_secs(5);
        if !is_short || status.restart_count < RESTARTS_OF_A_LOOP {
            return None;
        }
        false
    };

    let name = &status.name;
    let how = ended.map_or(String::new(), |it| format!(" with {}", exit(it)));
    let what = format!("keeps crashing: its container {name} ends{how}");
    let cause = if ended.is_some_and(|it| it.reason == "OOMKilled") {
        let cause = object.cause(Code::OutOfMemory, what);
        cause.next("raise the container's memory limit, or see why it needs more")
    } else {
        object
            .cause(Code::CrashLoop, what)
            .next("read its last log")
    };
    // A container that has just ended is not yet the previous one.
    let flag = if state.terminated.is_some() {
        ""
    } else {
        " --previous"
    };
    let mut cause = cause.command(logs(object, status) + flag);
    let liveness = judge.warning(object, &["Unhealthy"]);
    let liveness = liveness.filter(|it| !it.message.starts_with("Readiness"));
    let last_words = ended.map_or("", |it| it.message.as_str());
    cause = cause.detail(liveness.map_or(last_words, |it| it.message));
    if !is_loop || status.restart_count < RESTARTS_OF_A_LOOP {
        cause.verdict = Verdict::Moving;
    }
    Some(cause)
}

/// The first container that runs, and does not pass its probes.
pub fn unready(judge: &Judge<'_>, object: &Object, pod: &Pod, since: Time) -> Option<Cause> {
    let is_unready = |it: &&ContainerStatus| !it.ready && it.state.running.is_some();
    let status = pod.container_statuses().find(is_unready)?;
    let container = pod.containers().find(|it| it.name == status.name)?;
    let startup = &container.startup_probe;
    let allowed = i64::from(startup.period_seconds) * i64::from(startup.failure_threshold)
        + i64::from(startup.initial_delay_seconds)
        + i64::from(container.readiness_probe.initial_delay_seconds);
    let allowed = Duration::from_secs(u64::try_from(allowed).unwrap_or_default());
    let probe = match status.started {
        Some(false) => "startup",
        _ => "readiness",
    };
    let what = format!(
        "is not ready: its container {} has not passed its {probe} probe",
        status.name
    );
    let failure = judge.warning(object, &["Unhealthy"]);
    let cause = object
        .cause(Code::NotReady, what)
        .detail(failure.map_or("", |it| it.message))
        .next("read its log, and check the probe")
        .command(logs(object, status));
    // A long pull is no fault of the probe's, but a restart starts no new wait.
    let started = status.state.running.as_ref().and_then(|it| it.started_at);
    let first_start = started.filter(|_| status.restart_count == 0);
    let since = first_start.unwrap_or_default().max(since);
    Some(judge.wait(cause, since, WARM_UP + allowed))
}
