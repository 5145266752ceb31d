//! How far one workload or pod has come.

use serde_json::Value;

use crate::json::{has_condition, items, text};

#[derive(Debug, PartialEq)]
pub struct Progress {
    pub ready: bool,
    pub summary: String,
}

impl Progress {
    fn ready(summary: impl Into<String>) -> Self {
        Self {
            ready: true,
            summary: summary.into(),
        }
    }

    fn unready(summary: impl Into<String>) -> Self {
        Self {
            ready: false,
            summary: summary.into(),
        }
    }
}

pub fn of(object: &Value) -> Progress {
    match text(object, "/kind") {
        "Deployment" => deployment(object),
        "DaemonSet" => daemon_set(object),
        "Job" => job(object),
        "CronJob" => cron_job(object),
        "Pod" => pod(object),
        _ => PodCounts::of_replicas(object).progress(object),
    }
}

fn number(object: &Value, pointer: &str) -> i64 {
    let field = object.pointer(pointer);
    field.and_then(Value::as_i64).unwrap_or_default()
}

fn status_is_current(object: &Value) -> bool {
    number(object, "/status/observedGeneration") >= number(object, "/metadata/generation")
}

struct PodCounts {
    wanted: i64,
    present: i64,
    available: i64,
    /// `None` if the workload does not replace its old pods by itself.
    updated: Option<i64>,
}

impl PodCounts {
    fn of_replicas(workload: &Value) -> Self {
        Self {
            wanted: number(workload, "/spec/replicas"),
            present: number(workload, "/status/replicas"),
            available: number(workload, "/status/availableReplicas"),
            updated: None,
        }
    }

    fn progress(&self, workload: &Value) -> Progress {
        let Self {
            wanted,
            present,
            available,
            updated,
        } = *self;
        let mut ready = status_is_current(workload) && present == wanted && available == wanted;
        let mut summary = format!("{available}/{wanted} available");
        if let Some(updated) = updated
            && updated < wanted
            && updated < present
        {
            ready = false;
            summary += &format!(", {updated} updated");
        }
        summary += "  ";
        summary += text(workload, "/spec/template/spec/containers/0/image");
        Progress { ready, summary }
    }
}

fn deployment(deployment: &Value) -> Progress {
    let mut counts = PodCounts::of_replicas(deployment);
    if deployment["spec"]["paused"] == true {
        return Progress {
            ready: status_is_current(deployment),
            summary: format!("paused, {}", counts.progress(deployment).summary),
        };
    }
    counts.updated = Some(number(deployment, "/status/updatedReplicas"));
    counts.progress(deployment)
}

fn daemon_set(set: &Value) -> Progress {
    let updated = match text(set, "/spec/updateStrategy/type") {
        "OnDelete" => None,
        _ => Some(number(set, "/status/updatedNumberScheduled")),
    };
    let counts = PodCounts {
        wanted: number(set, "/status/desiredNumberScheduled"),
        present: number(set, "/status/currentNumberScheduled"),
        available: number(set, "/status/numberAvailable"),
        updated,
    };
    counts.progress(set)
}

fn job(job: &Value) -> Progress {
    let active = number(job, "/status/active");
    let succeeded = number(job, "/status/succeeded");
    if has_condition(job, "Complete") {
        Progress::ready(format!("complete, {succeeded} succeeded"))
    } else if has_condition(job, "Failed") {
        Progress::unready("failed")
    } else if job["spec"]["suspend"] == true {
        Progress::ready("suspended")
    } else {
        Progress::unready(format!("{active} active, {succeeded} succeeded"))
    }
}

/// A CronJob is always ready, since its next run may be a year away.
fn cron_job(cron_job: &Value) -> Progress {
    if cron_job["spec"]["suspend"] == true {
        Progress::ready("suspended")
    } else {
        Progress::ready(format!("schedule {}", text(cron_job, "/spec/schedule")))
    }
}

fn pod(pod: &Value) -> Progress {
    let node = text(pod, "/spec/nodeName");
    let on_node = |state: &str| format!("{state}  {node}").trim_end().to_owned();
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return Progress::unready(on_node("Terminating"));
    }
    match text(pod, "/status/phase") {
        "Succeeded" => Progress::ready(on_node("Completed")),
        "Running" if has_condition(pod, "Ready") => Progress::ready(on_node("Ready")),
        "Running" => Progress::unready(on_node("Running, not ready")),
        phase => Progress::unready(on_node(phase)),
    }
}

/// The object's conditions that say what is wrong.
pub fn failing_conditions(object: &Value) -> impl Iterator<Item = &Value> {
    let is_failing = |condition: &&Value| match text(condition, "/type") {
        "ReplicaFailure" | "Failed" => condition["status"] == "True",
        "PodScheduled" | "Progressing" => condition["status"] == "False",
        _ => false,
    };
    items(object, "/status/conditions")
        .iter()
        .filter(is_failing)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_has_its_own_meaning_of_ready() {
        let two = json!({"replicas": 2});
        let up = |observed, present, updated| {
            json!({"observedGeneration": observed, "replicas": present, "availableReplicas": 2,
                   "updatedReplicas": updated})
        };
        let daemons = |available| {
            json!({"observedGeneration": 2, "desiredNumberScheduled": 3,
                   "currentNumberScheduled": 3, "updatedNumberScheduled": 3,
                   "numberAvailable": available})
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
            let metadata = json!({"generation": 2});
            let object =
                json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status});
            assert_eq!(of(&object).ready, ready, "{object}");
        }
    }
}
