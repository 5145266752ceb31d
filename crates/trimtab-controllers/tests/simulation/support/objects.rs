//! Reading objects as JSON.

use serde_json::Value;
use trimtab_api::Time;
use trimtab_world::Object;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The uid of an object's first owner, or the empty text.
pub fn owner(object: &Value) -> &str {
    text(&object["metadata"]["ownerReferences"][0]["uid"])
}

/// The condition of this type, if it is true.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions
        .iter()
        .find(|it| it["type"] == kind && it["status"] == "True")
}

pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

pub fn is_finished(job: &Value) -> bool {
    condition(job, "Complete")
        .or(condition(job, "Failed"))
        .is_some()
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub fn is_active(pod: &Object) -> bool {
    !pod.is_deleting() && !has_ended(pod)
}

pub fn is_ready(pod: &Object) -> bool {
    is_active(pod) && condition(pod, "Ready").is_some()
}

pub fn is_available(pod: &Object, min_ready_seconds: i64) -> bool {
    let since = condition(pod, "Ready").map(|ready| text(&ready["lastTransitionTime"]));
    let since = since.and_then(|time| time.parse::<jiff::Timestamp>().ok());
    is_active(pod)
        && since
            .is_some_and(|since| Time::from(since).plus_seconds(min_ready_seconds) <= Time::now())
}

pub fn image(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0]["image"])
}

/// The node that a pod is bound to, or that a DaemonSet made it for.
pub fn node_of(pod: &Value) -> &str {
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let target = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
    pod["spec"]["nodeName"].as_str().unwrap_or(text(target))
}

/// The number at the end of the name of a StatefulSet's pod or claim.
pub fn ordinal(object: &Object) -> Option<i64> {
    object.name().rsplit('-').next()?.parse().ok()
}
