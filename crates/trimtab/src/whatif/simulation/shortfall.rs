//! How far an object is from what its spec asks for. At rest, any distance means that it is stuck.

use std::collections::HashMap;

use serde_json::Value;

use super::history::History;
use crate::{
    json::{has_condition, text},
    whatif::{
        kinds::{self, CLAIM, DAEMON_SET, DEPLOYMENT, JOB, POD, STATEFUL_SET},
        objects,
    },
};

/// The objects that fall short, by uid, each with the number of pods that are amiss.
pub type Shortfalls = HashMap<String, i64>;

/// What a workload makes is judged with that workload.
pub fn all(history: &History) -> Shortfalls {
    let is_own_subject = |object: &Value| {
        history.workload_of(object).is_none()
            && (!kinds::is(object, &POD) || !has_node_for_owner(object))
    };
    let shortfalls = history.existing().filter_map(|object| {
        let amount = if object.is_deleting() { 1 } else { of(object) };
        (amount > 0 && (object.is_deleting() || is_own_subject(object)))
            .then(|| (object.uid().to_owned(), amount))
    });
    shortfalls.collect()
}

/// A static pod belongs to its node, and can be nowhere else.
fn has_node_for_owner(pod: &Value) -> bool {
    objects::controller(pod).is_some_and(|it| kinds::is(it, &kinds::NODE))
}

fn of(object: &Value) -> i64 {
    let number = |pointer: &str| object.pointer(pointer).and_then(Value::as_i64).unwrap_or(0);
    let rolls = text(object, "/spec/updateStrategy/type") == "RollingUpdate";
    let wanted = number("/spec/replicas");
    let unavailable = wanted - number("/status/availableReplicas");
    let surplus = number("/status/replicas") - wanted;
    let outdated = wanted - number("/status/updatedReplicas");
    if kinds::is(object, &DEPLOYMENT) && object["spec"]["paused"] == true {
        unavailable
    } else if kinds::is(object, &DEPLOYMENT) {
        unavailable.max(surplus).max(outdated)
    } else if kinds::is(object, &STATEFUL_SET) {
        let outdated = outdated - number("/spec/updateStrategy/rollingUpdate/partition");
        unavailable
            .max(surplus)
            .max(if rolls { outdated } else { 0 })
    } else if kinds::is(object, &DAEMON_SET) {
        let wanted = number("/status/desiredNumberScheduled");
        let outdated = wanted - number("/status/updatedNumberScheduled");
        (wanted - number("/status/numberAvailable")).max(if rolls { outdated } else { 0 })
    } else if kinds::is(object, &JOB) {
        of_job(object)
    } else if kinds::is_workload(object) {
        unavailable
    } else if kinds::is(object, &POD) {
        i64::from(!has_condition(object, "Ready") && !objects::has_ended(object))
    } else {
        i64::from(kinds::is(object, &CLAIM) && object["status"]["phase"] != "Bound")
    }
}

fn of_job(job: &Value) -> i64 {
    let number = |pointer: &str| job.pointer(pointer).and_then(Value::as_i64);
    let succeeded = number("/status/succeeded").unwrap_or(0);
    let parallelism = number("/spec/parallelism").unwrap_or(1);
    let manager = job["spec"]["managedBy"].as_str();
    let is_idle =
        job["spec"]["suspend"] == true || manager.is_some_and(|it| it != kinds::JOB_CONTROLLER);
    if has_condition(job, "Failed") || has_condition(job, "FailureTarget") {
        return parallelism.saturating_add(1);
    }
    if is_idle || has_condition(job, "Complete") || has_condition(job, "SuccessCriteriaMet") {
        return 0;
    }
    let remaining = match number("/spec/completions") {
        Some(completions) => completions - succeeded,
        None if succeeded > 0 => 0,
        None => parallelism,
    };
    parallelism.min(remaining) - number("/status/ready").unwrap_or(0)
}
