//! What the rules read from an object's JSON.

use serde_json::Value;

use super::NODES;

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

pub fn int(object: &Value, pointer: &str) -> i64 {
    object
        .pointer(pointer)
        .and_then(Value::as_i64)
        .unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn owner(object: &Value) -> &str {
    text(object, "/metadata/ownerReferences/0/uid")
}

pub fn ordinal(pod: &Value) -> Option<i64> {
    name(pod).rsplit('-').next()?.parse().ok()
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn has_condition(object: &Value, kind: &str) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
}

pub fn is_active(pod: &Value) -> bool {
    !is_deleting(pod) && !matches!(text(pod, "/status/phase"), "Succeeded" | "Failed")
}

pub fn is_serving(pod: &Value) -> bool {
    is_active(pod) && has_condition(pod, "Ready")
}

pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

pub fn wanted(workload: &Value) -> i64 {
    if workload["kind"] == "DaemonSet" {
        NODES as i64
    } else {
        int(workload, "/spec/replicas")
    }
}

pub fn has_finished_updating(set: &Value) -> bool {
    is_observed(set)
        && ["/status/updatedReplicas", "/status/readyReplicas"].map(|count| int(set, count))
            == [wanted(set); 2]
}
