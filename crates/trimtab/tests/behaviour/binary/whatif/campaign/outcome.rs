//! What is deleted, made and stuck. The real outcome is judged by the pods that there are, and by
//! kubectl's complaints: neither by a status, nor by any code of trimtab's.

use std::collections::BTreeMap;

use super::observer::{KINDS, Seen};
use super::*;

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Sorted, as `Kind/name`.
    deleted: Vec<String>,
    pods_made: usize,
    stuck: BTreeSet<String>,
}

/// Which of a Deployment's or a Job's pods goes is a matter of chance, so those are only counted.
/// So are all pods in a drain, since a budget lets the first that is asked for go.
fn label(kind: &str, name: &str, change: &Change) -> String {
    let app = name.split('-').next().unwrap_or_default();
    let is_counted = kind == "Pod"
        && (change.is("drain") || (change.is("scale") || change.is("apply")) && app != "db");
    format!("{kind}/{}", if is_counted { app } else { name })
}

fn target(object: &Value) -> String {
    format!("{}/{}", object.text("/kind"), object.name())
}

impl Outcome {
    pub fn foretold(answer: &Value, change: &Change) -> Self {
        let entries = |list: &str| {
            answer
                .items(list)
                .iter()
                .map(|it| (it.text("/kind"), it.text("/name")))
        };
        let deleted = entries("/deleted").filter(|(kind, _)| KINDS.contains(kind));
        let mut deleted: Vec<_> = deleted
            .map(|(kind, name)| label(kind, name, change))
            .collect();
        deleted.sort();
        // A pod that a drain leaves is covered by its node.
        let stuck = entries("/stuck")
            .filter(|(kind, name)| *kind != "Pod" || *name == "solo" || !change.is("drain"));
        Self {
            deleted,
            pods_made: entries("/created")
                .filter(|(kind, _)| *kind == "Pod")
                .count(),
            stuck: stuck.map(|(kind, name)| format!("{kind}/{name}")).collect(),
        }
    }

    /// `refusal` is kubectl's complaint, or empty.
    pub fn real(before: &Seen, after: &Seen, change: &Change, refusal: &str) -> Self {
        let is_deleted = |it: &&Value| {
            after
                .existing
                .get(it.uid())
                .is_none_or(Value::is_terminating)
        };
        let deleted = before.existing.values().filter(is_deleted);
        let mut deleted: Vec<_> = deleted
            .map(|it| label(it.text("/kind"), it.name(), change))
            .collect();
        deleted.sort();
        let is_new_pod =
            |it: &&Value| it["kind"] == "Pod" && !before.existing.contains_key(it.uid());

        let earlier = amiss(before);
        let is_edited = |name: &str| {
            name.split_once('/')
                .is_some_and(|(kind, name)| kind != "Service" && name == change.edited)
        };
        let worse = amiss(after)
            .into_iter()
            .filter(|(name, count)| is_edited(name) || Some(count) > earlier.get(name));
        let mut stuck: BTreeSet<_> = worse.map(|(name, _)| name).collect();
        if change.is("apply") && !refusal.is_empty() {
            let workloads = before
                .existing
                .values()
                .filter(|it| it["spec"]["template"].is_object());
            stuck.extend(workloads.map(target).filter(|it| is_edited(it)));
        }
        if change.is("drain") {
            let stays = |pod: &&Value| pod.controller()["kind"] != "DaemonSet";
            let occupied: Vec<_> = after
                .of("Pod")
                .filter(stays)
                .map(|it| it.text("/spec/nodeName"))
                .collect();
            let undrained = change
                .nodes
                .iter()
                .filter(|it| occupied.contains(&it.as_str()));
            stuck.extend(undrained.map(|it| format!("Node/{it}")));
            let names_solo = refusal
                .lines()
                .any(|it| it.contains("cannot delete") && it.contains("/solo"));
            stuck.extend(names_solo.then(|| "Pod/solo".into()));
        }
        Self {
            deleted,
            pods_made: after.all.values().filter(is_new_pod).count(),
            stuck,
        }
    }

    pub fn exit_status(&self) -> i32 {
        if self
            .deleted
            .iter()
            .any(|it| it.starts_with("PersistentVolume"))
        {
            6
        } else if self.stuck.is_empty() {
            0
        } else {
            3
        }
    }
}

/// The objects that are not as they should be, each with how many pods are amiss.
pub fn amiss(seen: &Seen) -> BTreeMap<String, i64> {
    let is_lost = |name: &str| {
        seen.of("Node")
            .any(|it| it.name() == name && !it.is_ready())
    };
    let mut all = BTreeMap::new();
    for object in seen.existing.values() {
        let is_owned = !object.controller().is_null();
        let count = match object.text("/kind") {
            "Pod" if is_owned && is_lost(object.text("/spec/nodeName")) => 0,
            _ if object.is_terminating() => 1,
            "Pod" if !is_owned => i64::from(!object.is_ready()),
            "Deployment" | "StatefulSet" => pods_amiss(seen, object, object.int("/spec/replicas")),
            "Job" if object.condition("Failed")["status"] == "True" => i64::MAX,
            "Job" => pods_amiss(seen, object, object.int("/spec/parallelism")),
            "DaemonSet" => {
                let labels = &object["spec"]["template"]["spec"]["nodeSelector"];
                let wanted = json!({"metadata": {"labels": labels}});
                let nodes = seen
                    .of("Node")
                    .filter(|it| it.is_ready() && it.has(&wanted));
                pods_amiss(seen, object, nodes.count() as i64)
            }
            "PersistentVolumeClaim" if object["spec"]["storageClassName"] == "missing" => 1,
            _ => 0,
        };
        if count > 0 {
            all.insert(target(object), count);
        }
    }
    all
}

/// How many of the wanted pods are not ready and up to date.
fn pods_amiss(seen: &Seen, workload: &Value, wanted: i64) -> i64 {
    let template = &workload["spec"]["template"]["spec"];
    let is_current = |pod: &&Value| {
        let fields = ["/containers/0/image", "/containers/0/env", "/nodeSelector"];
        fields
            .iter()
            .all(|it| pod["spec"].pointer(it) == template.pointer(it))
    };
    let ready = seen
        .of("Pod")
        .filter(|it| it.label("app") == workload.name() && it.is_ready() && !it.is_terminating());
    let ready: Vec<_> = ready.collect();
    let current = ready.iter().copied().filter(is_current).count() as i64;
    (wanted - current).max(ready.len() as i64 - wanted)
}
