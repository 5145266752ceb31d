//! Scales, bindings and tokens.

use serde_json::{Value, json};
use trimtab_api::{Kind, Time};

use super::{
    call::Call,
    reply::success,
    state::State,
    update::{MODIFIED, patched},
};
use crate::{
    Error, Object, Result,
    json::{copy, int, set_condition, text, timestamp},
    resources::Resource,
    schema::Message,
    selection::label_selector,
};

/// A workload as a `Scale`.
pub fn scale_of(workload: &Object) -> Value {
    let selector = &workload["spec"]["selector"];
    let selector = match text(&workload["kind"]) {
        "ReplicationController" => label_selector(&json!({"matchLabels": selector})),
        _ => label_selector(selector),
    };
    let mut scale = json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {},
        "spec": {},
        "status": {
            "replicas": int(&workload["status"]["replicas"]),
            "selector": selector.to_query().ok(),
        },
    });
    for field in [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
    ] {
        copy(field, &workload["metadata"], &mut scale["metadata"]);
    }
    if workload["spec"]["replicas"] != 0 {
        copy("replicas", &workload["spec"], &mut scale["spec"]);
    }
    scale
}

/// The answer to a `TokenRequest`. Nothing checks the token: every client may do everything.
pub fn token(account: &Object, request: Value) -> Value {
    let lifetime = request["spec"]["expirationSeconds"]
        .as_i64()
        .unwrap_or(3600);
    json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "metadata": {
            "name": account.name(),
            "namespace": account.namespace(),
            "creationTimestamp": timestamp(Time::now()),
        },
        "spec": {"expirationSeconds": lifetime},
        "status": {
            "token": account.uid(),
            "expirationTimestamp": timestamp(Time::now().plus_seconds(lifetime)),
        },
    })
}

impl State {
    pub(super) fn rescale(&mut self, resource: &Resource, call: &Call<'_>) -> Result<Value> {
        let old = self.stored(resource, &call.info.namespace, &call.info.name)?;
        let scale = match call.info.verb.as_str() {
            "patch" => patched(
                resource,
                Message::of("autoscaling/v1", "Scale"),
                &scale_of(&old),
                call,
            )?,
            _ => call.body()?,
        };
        for field in ["uid", "resourceVersion"] {
            let stated = text(&scale["metadata"][field]);
            if !stated.is_empty() && old["metadata"][field] != stated {
                return Err(Error::conflict(&resource.kind, old.name(), MODIFIED));
            }
        }
        let mut new = Value::clone(&old);
        new["spec"]["replicas"] = int(&scale["spec"]["replicas"]).into();
        Ok(scale_of(&*self.update(
            resource,
            "",
            &old,
            new,
            call.writer(),
        )?))
    }

    pub(super) fn bind(&mut self, pods: &Resource, call: &Call<'_>) -> Result<Value> {
        let pod = self.stored(pods, &call.info.namespace, &call.info.name)?;
        let binding = call.body()?;
        let name = pod.name();
        let uid = text(&binding["metadata"]["uid"]);
        let obstacle = if !uid.is_empty() && uid != pod.uid() {
            Some(format!(
                "Precondition failed: UID in precondition: {uid}, UID in object meta: {}",
                pod.uid()
            ))
        } else if pod.is_deleting() {
            Some(format!(
                "pod {name} is being deleted, cannot be assigned to a host"
            ))
        } else if let Some(node) = pod["spec"]["nodeName"].as_str() {
            Some(format!("pod {name} is already assigned to node {node:?}"))
        } else if !pod["spec"]["schedulingGates"].is_null() {
            Some(format!("pod {name} has non-empty .spec.schedulingGates"))
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            let bindings = Kind::namespaced("v1", "Binding", "pods/binding");
            return Err(Error::conflict(&bindings, name, obstacle));
        }
        self.edit(pods, &pod, call.writer(), |pod| {
            pod["spec"]["nodeName"] = binding["target"]["name"].clone();
            set_condition(pod, json!({"type": "PodScheduled", "status": "True"}));
        })?;
        let mut status = success();
        status["code"] = 201.into();
        Ok(status)
    }
}
