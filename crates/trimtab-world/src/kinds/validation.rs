//! The part of validation that controllers rely on: names, selectors, and what may not change.

use serde_json::Value;

use crate::{
    Error, Object, Result,
    json::{copy, int, items},
    resources::Resource,
    selection::{label_selector, labels_of},
};

const LONGEST_NAME: usize = 253;

pub fn check_create(resource: &Resource, object: &Object) -> Result<()> {
    let name = object.name();
    let invalid = |cause| Error::invalid(&resource.kind, name, "metadata.name", cause);
    if name.is_empty() {
        return Err(invalid("Required value: name or generateName is required"));
    }
    let is_legal = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    let takes_any_name = matches!(resource.rules(), "" | "events")
        || resource.kind.group() == "rbac.authorization.k8s.io";
    if !takes_any_name && (name.len() > LONGEST_NAME || !name.chars().all(is_legal)) {
        return Err(invalid(
            "Invalid value: it must be a lowercase RFC 1123 subdomain",
        ));
    }
    super::custom::check(resource, None, object)?;
    check_object(resource, object)
}

pub fn check_update(resource: &Resource, old: &Object, new: &Object) -> Result<()> {
    if resource.is_permissive {
        return Ok(());
    }
    let invalid = |field, cause| Err(Error::invalid(&resource.kind, old.name(), field, cause));
    if new.uid() != old.uid() {
        return invalid("metadata.uid", "Invalid value: field is immutable");
    }
    let known = items(&old["metadata"]["finalizers"]);
    if old.is_deleting()
        && items(&new["metadata"]["finalizers"])
            .iter()
            .any(|it| !known.contains(it))
    {
        return invalid(
            "metadata.finalizers",
            "Forbidden: no new finalizers can be added if the object is being deleted",
        );
    }
    if !old.is_deleting() && new.is_deleting() {
        return invalid(
            "metadata.deletionTimestamp",
            "Invalid value: field is immutable",
        );
    }
    super::custom::check(resource, Some(old), new)?;
    let changes = |field| old["spec"][field] != new["spec"][field];
    let changes_once_set = |field| !old["spec"][field].is_null() && changes(field);
    match resource.rules() {
        "deployments.apps" | "replicasets.apps" | "daemonsets.apps" | "statefulsets.apps"
        | "jobs.batch"
            if changes("selector") =>
        {
            invalid("spec.selector", "Invalid value: field is immutable")
        }
        "statefulsets.apps"
            if ["serviceName", "podManagementPolicy", "volumeClaimTemplates"]
                .into_iter()
                .any(changes) =>
        {
            invalid(
                "spec",
                "Forbidden: serviceName, podManagementPolicy and volumeClaimTemplates may not \
                 change",
            )
        }
        "jobs.batch" if old["spec"]["suspend"] != true && changes("template") => {
            invalid("spec.template", "Invalid value: field is immutable")
        }
        "services" if changes_once_set("clusterIP") && new["spec"]["type"] != "ExternalName" => {
            invalid("spec.clusterIP", "Invalid value: may not change once set")
        }
        "secrets" if old["type"] != new["type"] => {
            invalid("type", "Invalid value: field is immutable")
        }
        "configmaps" | "secrets"
            if old["immutable"] == true
                && ["immutable", "data", "binaryData"]
                    .iter()
                    .any(|it| old[it] != new[it]) =>
        {
            invalid(
                "data",
                "Forbidden: field is immutable when `immutable` is set",
            )
        }
        "rolebindings.rbac.authorization.k8s.io"
        | "clusterrolebindings.rbac.authorization.k8s.io"
            if old["roleRef"] != new["roleRef"] =>
        {
            invalid("roleRef", "Invalid value: cannot change roleRef")
        }
        // One that was loaded may have limits that are not modelled.
        "resourcequotas" if old["spec"] == new["spec"] => Ok(()),
        "nodes" if changes_once_set("podCIDR") => invalid(
            "spec.podCIDRs",
            "Forbidden: node updates may not change podCIDR except from \"\" to valid",
        ),
        "persistentvolumeclaims" if changes_once_set("volumeName") => {
            invalid("spec", "Forbidden: spec is immutable after creation")
        }
        "controllerrevisions.apps" if old["data"] != new["data"] => {
            invalid("data", "Invalid value: field is immutable")
        }
        "pods" if changes_fixed_part(&old["spec"], &new["spec"]) => invalid(
            "spec",
            "Forbidden: pod updates may not change fields other than the images, the deadline \
             and the tolerations",
        ),
        _ => check_object(resource, new),
    }
}

fn changes_fixed_part(old: &Value, new: &Value) -> bool {
    if old == new {
        return false;
    }
    let mut undone = new.clone();
    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        copy(field, old, &mut undone);
    }
    for list in ["containers", "initContainers"] {
        for index in 0..items(&new[list]).len() {
            copy("image", &old[list][index], &mut undone[list][index]);
        }
    }
    undone != *old
}

fn check_object(resource: &Resource, object: &Object) -> Result<()> {
    let invalid = |field, cause| Err(Error::invalid(&resource.kind, object.name(), field, cause));
    let owners = items(&object["metadata"]["ownerReferences"]);
    let controllers = owners
        .iter()
        .filter(|owner| owner["controller"] == true)
        .count();
    if !resource.is_permissive && controllers > 1 {
        return invalid(
            "metadata.ownerReferences",
            "Invalid value: Only one reference can have Controller set to true",
        );
    }
    let spec = &object["spec"];
    match resource.rules() {
        "deployments.apps" | "replicasets.apps" | "daemonsets.apps" | "statefulsets.apps" => {
            let selector = label_selector(&spec["selector"]);
            if selector.is_empty() {
                return invalid("spec.selector", "Required value");
            }
            if !selector.matches(&labels_of(&spec["template"])) {
                return invalid(
                    "spec.template.metadata.labels",
                    "Invalid value: `selector` does not match template `labels`",
                );
            }
            if int(&spec["replicas"]) < 0 {
                return invalid(
                    "spec.replicas",
                    "Invalid value: must be greater than or equal to 0",
                );
            }
            Ok(())
        }
        "pods" if spec["containers"].is_null() => invalid("spec.containers", "Required value"),
        "resourcequotas" => super::quota::check_is_modelled(spec),
        "horizontalpodautoscalers.autoscaling" if !spec["behavior"].is_null() => Err(
            Error::not_modelled("the defaults of an autoscaler's behavior"),
        ),
        _ => Ok(()),
    }
}
