//! Default values. The constant ones are in `defaults.json`, and those here depend on other fields.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    constants,
    json::{entries, items, remove, set_default, text},
};

/// Sets the defaults of one message. It runs for a message before it does for its fields.
pub fn set(message: &str, object: &mut Value) {
    for (key, default) in entries(constants::of(message)) {
        set_default(&mut object[key], default.clone());
    }
    match message {
        "apps/v1.DeploymentStrategy" | "apps/v1.DaemonSetUpdateStrategy"
            if object["type"] == "RollingUpdate" =>
        {
            set_default(&mut object["rollingUpdate"], json!({}));
        }
        "apps/v1.StatefulSetUpdateStrategy" if object["type"].is_null() => {
            object["type"] = "RollingUpdate".into();
            set_default(&mut object["rollingUpdate"], json!({}));
        }
        "core/v1.Container" => container(object),
        "core/v1.PodSpec" => pod_spec(object),
        "core/v1.Volume" if entries(object).all(|(key, _)| key == "name") => {
            object["emptyDir"] = json!({});
        }
        "core/v1.ServicePort" if object["targetPort"].is_null() || object["targetPort"] == 0 => {
            object["targetPort"] = object["port"].clone();
        }
        "core/v1.ServiceSpec" if object["type"] != "ExternalName" => {
            set_default(&mut object["internalTrafficPolicy"], "Cluster");
            if object["type"] != "ClusterIP" {
                set_default(&mut object["externalTrafficPolicy"], "Cluster");
            }
            if object["type"] == "LoadBalancer" {
                set_default(&mut object["allocateLoadBalancerNodePorts"], true);
            }
        }
        "networking/v1.NetworkPolicySpec" if object["policyTypes"].is_null() => {
            object["policyTypes"] = match object["egress"] {
                Value::Null => json!(["Ingress"]),
                _ => json!(["Ingress", "Egress"]),
            };
        }
        "rbac/v1.Subject" if object["kind"] != "ServiceAccount" => {
            set_default(&mut object["apiGroup"], "rbac.authorization.k8s.io");
        }
        "core/v1.NodeStatus" => {
            let capacity = object["capacity"].clone();
            set_default(&mut object["allocatable"], capacity);
        }
        _ => {}
    }
}

/// The defaults that a whole object gets, and a template of one does not. The object is normal.
pub fn set_for_kind(resource: &str, object: &mut Value) {
    match resource {
        "pods" => pod(&mut object["spec"]),
        "jobs.batch" => {
            job(&mut object["spec"]);
            take_labels_from_template(object);
        }
        "replicationcontrollers" => {
            let labels = object["spec"]["template"]["metadata"]["labels"].clone();
            set_default(&mut object["spec"]["selector"], labels);
            take_labels_from_template(object);
        }
        "namespaces" if object["metadata"]["name"].is_string() => {
            let name = object["metadata"]["name"].clone();
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = name;
        }
        "secrets" => {
            for (key, value) in entries(&object["stringData"].take()) {
                object["data"][key] = BASE64_STANDARD.encode(text(value)).into();
            }
            remove(object, "stringData");
        }
        _ => {}
    }
}

fn container(container: &mut Value) {
    let image = text(&container["image"]);
    let last_part = image.rsplit('/').next().unwrap_or_default();
    let is_pinned = last_part.contains(':') && !last_part.ends_with(":latest");
    let policy = if is_pinned { "IfNotPresent" } else { "Always" };
    set_default(&mut container["imagePullPolicy"], policy);
}

/// `serviceAccount` is an older name of `serviceAccountName`, and the two are kept equal.
fn pod_spec(spec: &mut Value) {
    let older = spec["serviceAccount"].take();
    set_default(&mut spec["serviceAccountName"], older);
    spec["serviceAccount"] = spec["serviceAccountName"].clone();
}

fn pod(spec: &mut Value) {
    set_default(&mut spec["enableServiceLinks"], true);
    let uses_host_network = spec["hostNetwork"] == true;
    for list in ["containers", "initContainers"] {
        for index in 0..items(&spec[list]).len() {
            let container = &mut spec[list][index];
            for (name, limit) in entries(&container["resources"]["limits"].clone()) {
                set_default(&mut container["resources"]["requests"][name], limit.clone());
            }
            if uses_host_network && let Some(ports) = container["ports"].as_array_mut() {
                for port in ports {
                    let own = port["containerPort"].clone();
                    set_default(&mut port["hostPort"], own);
                }
            }
        }
    }
}

fn job(spec: &mut Value) {
    if spec["parallelism"].is_null() {
        spec["parallelism"] = 1.into();
        set_default(&mut spec["completions"], 1);
    }
    let limit = if spec["backoffLimitPerIndex"].is_null() {
        6
    } else {
        i32::MAX
    };
    set_default(&mut spec["backoffLimit"], limit);
    set_default(&mut spec["completionMode"], "NonIndexed");
    set_default(&mut spec["suspend"], false);
    set_default(&mut spec["manualSelector"], false);
    let replaced = if spec["podFailurePolicy"].is_null() {
        "TerminatingOrFailed"
    } else {
        "Failed"
    };
    set_default(&mut spec["podReplacementPolicy"], replaced);
}

fn take_labels_from_template(object: &mut Value) {
    let labels = object["spec"]["template"]["metadata"]["labels"].clone();
    set_default(&mut object["metadata"]["labels"], labels);
}
