//! What an object itself shows to be the matter. No controller of the manager's decides these things.

use serde_json::Value;
use trimtab_runtime::{Kind, api::Meta};

/// Phrases that follow the object's name.
pub fn of(kind: &Kind, meta: &Meta, object: &Value) -> Vec<String> {
    let is_pod = kind.to_string() == "pods";
    let mut facts = Vec::new();
    if meta.is_deleting() {
        let finalizers = meta.finalizers().iter();
        facts.extend(
            finalizers.map(|finalizer| {
                format!("is being deleted, and waits for the finalizer {finalizer}")
            }),
        );
        if is_pod && meta.grace_seconds() != Some(0) {
            let node = text(&object["spec"]["nodeName"]);
            facts.push(format!(
                "is being deleted, and waits for the kubelet of node {node} to stop its containers"
            ));
        }
    } else if is_pod {
        facts.extend(pod(object));
    } else if !matches!(kind.group(), "apps" | "batch") {
        let lacking = ["Ready", "Available", "Established"]
            .iter()
            .filter_map(|kind| unmet(object, kind));
        facts.extend(
            lacking.map(|condition| {
                format!("is not {}{}", text(&condition["type"]), because(condition))
            }),
        );
    }
    facts
}

fn pod(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    match text(&status["phase"]) {
        "Succeeded" => return Some("has finished".into()),
        "Failed" => {
            let cause = Some(because(status))
                .filter(|cause| !cause.is_empty())
                .or_else(|| containers(status));
            return Some(format!("has failed{}", cause.unwrap_or_default()));
        }
        _ if items(&status["conditions"])
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "True") =>
        {
            return None;
        }
        _ => {}
    }
    let node = text(&pod["spec"]["nodeName"]);
    Some(
        match (
            unmet(pod, "PodScheduled"),
            containers(status),
            unmet(pod, "Ready"),
        ) {
            (Some(unscheduled), ..) => format!("is not scheduled{}", because(unscheduled)),
            _ if node.is_empty() => "is not scheduled: no scheduler has looked at it".into(),
            (_, Some(cause), _) => format!("is not ready{cause}"),
            (_, _, Some(unready)) => format!("is not ready{}", because(unready)),
            _ => format!("is not ready: the kubelet of node {node} has not reported on it"),
        },
    )
}

/// The first container that is not as it should be.
fn containers(status: &Value) -> Option<String> {
    let all = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]));
    all.filter(|container| container["ready"] != true)
        .find_map(|container| {
            let name = text(&container["name"]);
            let state = &container["state"];
            let what = match (&state["waiting"], &state["terminated"]) {
                (waiting @ Value::Object(_), _) => format!("is waiting{}", because(waiting)),
                (_, ended @ Value::Object(_)) if ended["exitCode"] == 0 => return None,
                (_, ended @ Value::Object(_)) => {
                    format!("exited with {}{}", ended["exitCode"], because(ended))
                }
                _ if container["started"] == false => {
                    "runs, but has not passed its startup probe".into()
                }
                _ => "runs, but is not ready".into(),
            };
            Some(format!(": container {name} {what}"))
        })
}

fn unmet<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|it| it["type"] == kind && it["status"] != "True")
}

/// `: reason: message`, as far as there are any.
fn because(account: &Value) -> String {
    let parts = [text(&account["reason"]), text(&account["message"])];
    parts
        .iter()
        .filter(|part| !part.is_empty())
        .map(|part| format!(": {part}"))
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_explained_by_its_first_obstacle() {
        let condition = |kind, status| json!([{"type": kind, "status": status, "reason": "Why", "message": "text"}]);
        let app = |state| json!([{"name": "app", "state": state}]);
        let done = app(json!({"terminated": {"exitCode": 0}}));
        for (status, expected) in [
            (json!({"conditions": condition("Ready", "True")}), None),
            (
                json!({"conditions": condition("PodScheduled", "False")}),
                Some("is not scheduled: Why: text"),
            ),
            (
                json!({"conditions": condition("Ready", "False")}),
                Some("is not ready: Why: text"),
            ),
            (
                json!({}),
                Some("is not ready: the kubelet of node n has not reported on it"),
            ),
            (
                json!({"phase": "Failed", "reason": "Evicted"}),
                Some("has failed: Evicted"),
            ),
            (
                json!({"phase": "Failed", "containerStatuses": app(json!({"terminated": {"exitCode": 3}}))}),
                Some("has failed: container app exited with 3"),
            ),
            (
                json!({"initContainerStatuses": done, "containerStatuses": app(json!({"waiting": {"reason": "ErrImagePull"}}))}),
                Some("is not ready: container app is waiting: ErrImagePull"),
            ),
        ] {
            assert_eq!(
                pod(&json!({"spec": {"nodeName": "n"}, "status": status})).as_deref(),
                expected
            );
        }
    }
}
