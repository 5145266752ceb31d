//! The problems that an object's own fields show. They come from the scheduler, the kubelet or
//! another controller, so no planner of ours knows of them.

use serde_json::Value;
use trimtab_runtime::{Kind, api::Meta};

use crate::json::{has_condition, items, text};

/// Phrases that follow the object's name.
pub fn of(kind: &Kind, meta: &Meta, object: &Value) -> Vec<String> {
    let is_pod = kind.to_string() == "pods";
    let mut phrases = Vec::new();
    if meta.is_deleting() {
        for finalizer in meta.finalizers().iter() {
            phrases.push(format!(
                "is being deleted, and waits for the finalizer {finalizer}"
            ));
        }
        if is_pod && meta.grace_seconds() != Some(0) {
            let node = text(object, "/spec/nodeName");
            phrases.push(format!(
                "is being deleted, and waits for the kubelet of node {node} to stop its containers"
            ));
        }
    } else if is_pod {
        phrases.extend(pod(object));
    } else if !matches!(kind.group(), "apps" | "batch") {
        for condition_type in ["Ready", "Available", "Established"] {
            if let Some(condition) = unmet(object, condition_type) {
                phrases.push(format!("is not {condition_type}{}", because(condition)));
            }
        }
    }
    phrases
}

fn pod(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    match text(status, "/phase") {
        "Succeeded" => Some("has finished".into()),
        "Failed" => {
            let mut cause = because(status);
            if cause.is_empty() {
                cause = unready_container(status).unwrap_or_default();
            }
            Some(format!("has failed{cause}"))
        }
        _ if has_condition(pod, "Ready") => None,
        _ => Some(unready_pod(pod)),
    }
}

fn unready_pod(pod: &Value) -> String {
    let node = text(pod, "/spec/nodeName");
    if let Some(condition) = unmet(pod, "PodScheduled") {
        format!("is not scheduled{}", because(condition))
    } else if node.is_empty() {
        "is not scheduled: no scheduler has looked at it".into()
    } else if let Some(cause) = unready_container(&pod["status"]) {
        format!("is not ready{cause}")
    } else if let Some(condition) = unmet(pod, "Ready") {
        format!("is not ready{}", because(condition))
    } else {
        format!("is not ready: the kubelet of node {node} has not reported on it")
    }
}

/// Describes the first container that is neither ready nor done.
fn unready_container(status: &Value) -> Option<String> {
    let init_containers = items(status, "/initContainerStatuses");
    let containers = items(status, "/containerStatuses");
    init_containers
        .iter()
        .chain(containers)
        .find_map(|container| {
            let problem = container_problem(container)?;
            Some(format!(
                ": container {} {problem}",
                text(container, "/name")
            ))
        })
}

fn container_problem(container: &Value) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let terminated = &container["state"]["terminated"];
    let exit_code = &terminated["exitCode"];
    if container["ready"] == true {
        None
    } else if waiting.is_object() {
        Some(format!("is waiting{}", because(waiting)))
    } else if *exit_code == 0 {
        None
    } else if terminated.is_object() {
        Some(format!("exited with {exit_code}{}", because(terminated)))
    } else if container["started"] == false {
        Some("runs, but has not passed its startup probe".into())
    } else {
        Some("runs, but is not ready".into())
    }
}

/// The condition of this type, if it is there and is not true.
fn unmet<'a>(object: &'a Value, condition_type: &str) -> Option<&'a Value> {
    items(object, "/status/conditions")
        .iter()
        .find(|it| it["type"] == condition_type && it["status"] != "True")
}

/// `: reason: message` of a condition or a state, as far as there are any.
fn because(state: &Value) -> String {
    [text(state, "/reason"), text(state, "/message")]
        .iter()
        .filter(|part| !part.is_empty())
        .map(|part| format!(": {part}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_explained_by_its_first_obstacle() {
        let condition = |kind, status| {
            let it = json!({"type": kind, "status": status, "reason": "Why", "message": "text"});
            json!([it])
        };
        let app = |state| json!([{"name": "app", "state": state}]);
        let done = app(json!({"terminated": {"exitCode": 0}}));
        let crashed = app(json!({"terminated": {"exitCode": 3}}));
        let waiting = app(json!({"waiting": {"reason": "ErrImagePull"}}));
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
                json!({"phase": "Failed", "containerStatuses": crashed}),
                Some("has failed: container app exited with 3"),
            ),
            (
                json!({"initContainerStatuses": done, "containerStatuses": waiting}),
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
