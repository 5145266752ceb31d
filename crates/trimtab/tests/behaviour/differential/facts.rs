//! A run's objects in terms that two managers can agree on: without random names, hashes, times and
//! addresses.

use std::collections::BTreeMap;

use super::tracker::Tracker;
use crate::support::*;

/// Such as `deployments status.readyReplicas` = `3`. What is zero or empty is left out.
pub type Facts = BTreeMap<String, String>;

const WITH_STATUS: &[&str] = &[
    "deployments",
    "replicasets",
    "replicationcontrollers",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
    "poddisruptionbudgets",
];

pub fn facts(tracker: &Tracker) -> Facts {
    let mut found = BTreeMap::<String, Vec<String>>::new();
    let mut note = |key: &str, value: String| found.entry(key.to_owned()).or_default().push(value);
    for pod in tracker.all("pods") {
        note("pods", describe_pod(pod));
    }
    for node in tracker.all("nodes") {
        note("nodes", describe_node(node));
    }
    for claim in tracker.all("persistentvolumeclaims") {
        note(
            "claims",
            words([
                claim.name(),
                if claim.is_terminating() {
                    "terminating"
                } else {
                    ""
                },
            ]),
        );
        note(
            "claims' owners",
            words([claim.name()].into_iter().chain(owners(claim))),
        );
    }
    for endpoint in tracker
        .all("endpointslices")
        .flat_map(|slice| slice.items("/endpoints"))
    {
        note("endpointslices", endpoint["conditions"].to_string());
    }
    for subset in tracker
        .all("endpoints")
        .flat_map(|endpoints| endpoints.items("/subsets"))
    {
        for _ in subset.items("/addresses") {
            note("endpoints", "ready".into());
        }
        for _ in subset.items("/notReadyAddresses") {
            note("endpoints", "unready".into());
        }
    }
    for kind in WITH_STATUS {
        for object in tracker.all(kind) {
            // A Deployment's ReplicaSets differ in their image.
            let subject = if object.name() == "web" {
                kind.to_string()
            } else {
                words([kind, object.image()])
            };
            note(&subject, describe_workload(object));
            for (field, value) in status(object) {
                note(&format!("{subject} status.{field}"), value);
            }
        }
    }
    found
        .into_iter()
        .map(|(key, values)| (key, sorted(values).join(", ")))
        .collect()
}

pub fn serves(pod: &Value) -> bool {
    pod.is_ready() && !pod.is_terminating()
}

pub fn describe_pod(pod: &Value) -> String {
    let ordinal = pod.label("statefulset.kubernetes.io/pod-name");
    let index = pod.label("batch.kubernetes.io/job-completion-index");
    let phase = match pod.text("/status/phase") {
        "Running" if pod.is_ready() => "Ready",
        "Running" => "Unready",
        other => other,
    };
    let terminating = if pod.is_terminating() {
        "terminating"
    } else {
        ""
    };
    let orphan = if pod.controller().is_null() {
        "orphan"
    } else {
        ""
    };
    words([ordinal, index, pod.image(), phase, terminating, orphan])
}

pub const HEALTHY: &str = "Ready=True";

pub fn describe_node(node: &Value) -> String {
    let taints = node
        .items("/spec/taints")
        .iter()
        .map(|taint| format!(" {}:{}", taint.text("/key"), taint.text("/effect")));
    format!(
        "Ready={}{}",
        node.condition("Ready").text("/status"),
        sorted(taints.collect()).concat()
    )
}

fn describe_workload(object: &Value) -> String {
    let replicas = object["spec"]["replicas"]
        .as_i64()
        .map(|replicas| format!("replicas={replicas}"));
    let terminating = if object.is_terminating() {
        "terminating"
    } else {
        "exists"
    };
    words(
        [terminating, &replicas.unwrap_or_default()]
            .into_iter()
            .chain(owners(object)),
    )
}

fn status(object: &Value) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    for (field, value) in object["status"].as_object().into_iter().flatten() {
        let text = match (field.as_str(), value) {
            ("conditions", _) => {
                fields.extend(value.items("").iter().map(|condition| {
                    (
                        condition.text("/type").to_owned(),
                        words([condition.text("/status"), condition.text("/reason")]),
                    )
                }));
                continue;
            }
            ("observedGeneration", _) => {
                (object.int("/metadata/generation") - value.int("")).to_string()
            }
            (_, Value::String(_)) if field.ends_with("Time") => "set".into(),
            (_, Value::Array(items)) => items.len().to_string(),
            (_, Value::Object(entries)) => entries.len().to_string(),
            _ => value.to_string(),
        };
        if text != "0" {
            fields.push((field.clone(), text));
        }
    }
    fields
}

fn owners(object: &Value) -> Vec<&str> {
    sorted(
        object
            .items("/metadata/ownerReferences")
            .iter()
            .map(|owner| owner.text("/kind"))
            .collect(),
    )
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words
        .into_iter()
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
