//! How far one workload or pod has come.

use serde_json::Value;

use super::{items, text};

#[derive(Debug, PartialEq)]
pub struct Progress {
    pub ready: bool,
    pub summary: String,
}

pub fn of(object: &Value) -> Progress {
    let number = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_i64)
            .unwrap_or_default()
    };
    let holds = |kind| {
        items(object, "/status/conditions")
            .iter()
            .any(|it| it["type"] == kind && it["status"] == "True")
    };
    let observed = number("/status/observedGeneration") >= number("/metadata/generation");
    let image = text(object, "/spec/template/spec/containers/0/image");
    let counts = |wanted: i64, present: i64, available: i64, updated: Option<i64>| {
        let behind = updated.filter(|updated| *updated < wanted && present > *updated);
        let behind = behind
            .map(|updated| format!(", {updated} updated"))
            .unwrap_or_default();
        let ready = observed && present == wanted && available == wanted && behind.is_empty();
        (
            ready,
            format!("{available}/{wanted} available{behind}  {image}"),
        )
    };
    let replicas = |updated| {
        counts(
            number("/spec/replicas"),
            number("/status/replicas"),
            number("/status/availableReplicas"),
            updated,
        )
    };
    let spec = &object["spec"];
    let (ready, summary) = match text(object, "/kind") {
        "Deployment" if spec["paused"] == true => {
            (observed, format!("paused, {}", replicas(None).1))
        }
        "Deployment" => replicas(Some(number("/status/updatedReplicas"))),
        "DaemonSet" => counts(
            number("/status/desiredNumberScheduled"),
            number("/status/currentNumberScheduled"),
            number("/status/numberAvailable"),
            Some(number("/status/updatedNumberScheduled"))
                .filter(|_| spec["updateStrategy"]["type"] != "OnDelete"),
        ),
        "Job" if holds("Complete") => (
            true,
            format!("complete, {} succeeded", number("/status/succeeded")),
        ),
        "Job" if holds("Failed") => (false, "failed".into()),
        "Job" | "CronJob" if spec["suspend"] == true => (true, "suspended".into()),
        "Job" => (
            false,
            format!(
                "{} active, {} succeeded",
                number("/status/active"),
                number("/status/succeeded")
            ),
        ),
        // Its next run may be a year away.
        "CronJob" => (true, format!("schedule {}", text(spec, "/schedule"))),
        "Pod" => {
            let (ready, state) = match text(object, "/status/phase") {
                _ if !object["metadata"]["deletionTimestamp"].is_null() => (false, "Terminating"),
                "Succeeded" => (true, "Completed"),
                "Running" if holds("Ready") => (true, "Ready"),
                "Running" => (false, "Running, not ready"),
                phase => (false, phase),
            };
            (
                ready,
                format!("{state}  {}", text(spec, "/nodeName"))
                    .trim_end()
                    .into(),
            )
        }
        _ => replicas(None),
    };
    Progress { ready, summary }
}

/// What the object's conditions say is wrong.
pub fn complaints(object: &Value) -> impl Iterator<Item = String> {
    let is_bad = |condition: &&Value| match text(condition, "/type") {
        "ReplicaFailure" | "Failed" => condition["status"] == "True",
        "PodScheduled" | "Progressing" => condition["status"] == "False",
        _ => false,
    };
    let line = |condition| {
        format!(
            "{}: {}",
            text(condition, "/reason"),
            text(condition, "/message")
        )
    };
    items(object, "/status/conditions")
        .iter()
        .filter(is_bad)
        .map(line)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_has_its_own_meaning_of_ready() {
        let two = json!({"replicas": 2});
        let up = |observed, present, updated| json!({"observedGeneration": observed, "replicas": present, "availableReplicas": 2, "updatedReplicas": updated});
        let daemons = |available| {
            json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "currentNumberScheduled": 3,
                   "updatedNumberScheduled": 3, "numberAvailable": available})
        };
        let with =
            |kind| json!({"phase": "Running", "conditions": [{"type": kind, "status": "True"}]});
        for (kind, spec, status, ready) in [
            ("Deployment", &two, up(2, 2, 2), true),
            ("Deployment", &two, up(1, 2, 2), false),
            ("Deployment", &two, up(2, 3, 2), false),
            ("Deployment", &two, up(2, 2, 1), false),
            ("Deployment", &json!({"replicas": 0}), json!({}), false),
            ("ReplicaSet", &two, up(2, 2, 0), true),
            (
                "ReplicationController",
                &two,
                json!({"observedGeneration": 2, "replicas": 2}),
                false,
            ),
            ("StatefulSet", &two, up(2, 2, 2), true),
            ("DaemonSet", &json!({}), json!({}), false),
            ("DaemonSet", &json!({}), daemons(2), false),
            ("DaemonSet", &json!({}), daemons(3), true),
            ("Job", &json!({}), json!({"active": 1}), false),
            ("Job", &json!({}), with("Failed"), false),
            ("Job", &json!({}), with("Complete"), true),
            ("CronJob", &json!({}), json!({}), true),
            ("Pod", &json!({}), with("PodScheduled"), false),
            ("Pod", &json!({}), with("Ready"), true),
            ("Pod", &json!({}), json!({"phase": "Succeeded"}), true),
        ] {
            let object = json!({"kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
            assert_eq!(of(&object).ready, ready, "{object}");
        }
    }
}
