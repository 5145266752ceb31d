//! What the server itself writes into an object when it is made or changed.

use serde_json::{Value, json};
use trimtab_api::Time;

use super::service;
use crate::{
    Result,
    json::{copy, entries, int, items, push, remove, set_condition, set_default, text, timestamp},
    resources::{Resource, storage_version},
    store::Store,
};

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// The object has its name and its uid.
pub fn prepare_create(resource: &Resource, object: &mut Value, store: &Store) -> Result<()> {
    // A kubelet registers its node with a status.
    if resource.has("status") && resource.rules() != "nodes" {
        remove(object, "status");
    }
    match resource.rules() {
        "pods" => prepare_pod(object),
        "jobs.batch" => generate_selector(object),
        "services" => service::allocate(object, store)?,
        "namespaces" if !items(&object["spec"]["finalizers"]).contains(&json!("kubernetes")) => {
            push(&mut object["spec"]["finalizers"], json!("kubernetes"));
        }
        "daemonsets.apps" => {
            set_default(
                &mut object["metadata"]["annotations"][TEMPLATE_GENERATION],
                "1",
            );
        }
        "persistentvolumes" => {
            object["status"]["lastPhaseTransitionTime"] = timestamp(Time::now());
        }
        "customresourcedefinitions.apiextensions.k8s.io" => {
            storage_version(object)?;
            set_condition(object, json!({"type": "Established", "status": "True"}));
        }
        _ => {}
    }
    Ok(())
}

/// Takes back the changes that a write to this subresource, or to none, may not make.
pub fn prepare_update(
    resource: &Resource,
    subresource: &str,
    old: &Value,
    new: &mut Value,
    store: &Store,
) -> Result<()> {
    match subresource {
        _ if resource.is_permissive => {}
        "status" => {
            prepare_status_update(resource, old, new);
            return Ok(());
        }
        _ if resource.has("status") => copy("status", old, new),
        _ => {}
    }
    match resource.rules() {
        "namespaces" if subresource != "finalize" => copy("spec", old, new),
        "services" => {
            service::carry_over(old, new);
            service::allocate(new, store)?;
        }
        "daemonsets.apps" => {
            let before = text(&old["metadata"]["annotations"][TEMPLATE_GENERATION]);
            let is_new = old["spec"]["template"] != new["spec"]["template"];
            let after = before.parse::<i64>().unwrap_or_default() + i64::from(is_new);
            new["metadata"]["annotations"][TEMPLATE_GENERATION] = after.to_string().into();
        }
        _ => {}
    }
    Ok(())
}

/// A built-in kind takes metadata from a write to its status, though not all of it.
fn prepare_status_update(resource: &Resource, old: &Value, new: &mut Value) {
    if resource.message.is_none() {
        let written = std::mem::replace(new, old.clone());
        return copy("status", &written, new);
    }
    copy("spec", old, new);
    match resource.rules() {
        "pods" => {
            copy("ownerReferences", &old["metadata"], &mut new["metadata"]);
            set_default(
                &mut new["status"]["qosClass"],
                old["status"]["qosClass"].clone(),
            );
        }
        "daemonsets.apps" => {
            let before = old["metadata"]["annotations"][TEMPLATE_GENERATION].clone();
            new["metadata"]["annotations"][TEMPLATE_GENERATION] = before;
        }
        "deployments.apps" => copy("labels", &old["metadata"], &mut new["metadata"]),
        "persistentvolumes" => {
            let time = "lastPhaseTransitionTime";
            let is_unstated =
                new["status"][time].is_null() || new["status"][time] == old["status"][time];
            if is_unstated && new["status"]["phase"] != old["status"]["phase"] {
                new["status"][time] = timestamp(Time::now());
            }
            set_default(&mut new["status"][time], old["status"][time].clone());
        }
        _ => {}
    }
}

/// The generation after an update. Both objects are normal.
pub fn next_generation(resource: &Resource, subresource: &str, old: &Value, new: &Value) -> i64 {
    let has_own_status = resource.has("status") || resource.custom_version().is_null();
    let is_content = |key: &&String| *key != "metadata" && !(*key == "status" && has_own_status);
    let keys = entries(old).chain(entries(new)).map(|(key, _)| key);
    let content_differs = keys.filter(is_content).any(|key| old[key] != new[key]);
    let differs = |field| old["metadata"][field] != new["metadata"][field];
    let has_changed = match resource.rules() {
        "deployments.apps" if subresource.is_empty() => content_differs || differs("annotations"),
        "endpointslices.discovery.k8s.io" => content_differs || differs("labels"),
        _ => content_differs,
    };
    int(&old["metadata"]["generation"]) + i64::from(resource.counts_generations && has_changed)
}

fn prepare_pod(pod: &mut Value) {
    pod["status"] = json!({"phase": "Pending", "qosClass": quality_of_service(&pod["spec"])});
    if !items(&pod["spec"]["schedulingGates"]).is_empty() {
        let gated = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
        });
        set_condition(pod, gated);
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let containers = items(&spec["containers"])
        .iter()
        .chain(items(&spec["initContainers"]));
    let mut is_any_stated = false;
    let mut are_all_fixed = true;
    for resources in containers.map(|container| &container["resources"]) {
        for name in ["cpu", "memory"] {
            let request = &resources["requests"][name];
            is_any_stated |= request.is_string() && request != "0";
            are_all_fixed &= request.is_string() && *request == resources["limits"][name];
        }
    }
    match (is_any_stated, are_all_fixed) {
        (false, _) => "BestEffort",
        (true, true) => "Guaranteed",
        (true, false) => "Burstable",
    }
}

fn generate_selector(job: &mut Value) {
    if job["spec"]["manualSelector"] == true {
        return;
    }
    let name = job["metadata"]["name"].clone();
    let uid = job["metadata"]["uid"].clone();
    let shares_labels = job["metadata"]["labels"] == job["spec"]["template"]["metadata"]["labels"];
    let labels = &mut job["spec"]["template"]["metadata"]["labels"];
    for prefix in ["", "batch.kubernetes.io/"] {
        set_default(&mut labels[format!("{prefix}job-name")], name.clone());
        set_default(&mut labels[format!("{prefix}controller-uid")], uid.clone());
    }
    if shares_labels {
        job["metadata"]["labels"] = labels.clone();
    }
    set_default(
        &mut job["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"],
        uid,
    );
}
