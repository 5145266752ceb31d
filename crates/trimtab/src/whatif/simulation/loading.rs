//! Puts real objects into the in-memory server.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use trimtab_api::{Kind, schema::Message};
use trimtab_runtime::discovery::Catalog;
use trimtab_world::Server;

use crate::{
    json::text,
    whatif::{
        change::Step,
        copy::Excerpt,
        fields,
        kinds::{self, BUDGET, JOB, NODE, POD, REVISION, VOLUME},
        objects::{self, Item},
    },
};

/// How the annotations begin that stand in for a template's unknown fields. The path follows.
pub const UNKNOWN_FIELD: &str = "unknown.trimtab.dev/";
/// Marks a volume whose real policy is `Recycle`.
pub const RECYCLED: &str = "trimtab.dev/recycled";

/// Gives the server the kinds that are not modelled.
pub fn define_kinds(server: &Server, excerpt: &Excerpt, steps: &[Step]) -> Result<()> {
    let all = excerpt.items().chain(steps.iter().map(Step::subject));
    let others = all
        .filter(|it| !kinds::is_modelled(&it.kind))
        .map(|it| kinds::in_copy(&it.kind));
    for (name, kind) in others
        .map(|it| (it.to_string(), it))
        .collect::<BTreeMap<_, _>>()
    {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "metadata": {"name": name},
            "spec": {
                "group": kind.group(),
                "names": {"kind": kind.name(), "plural": kind.plural()},
                "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        server
            .load(&kinds::DEFINITION, definition)
            .with_context(|| format!("cannot copy {name}"))?;
    }
    Ok(())
}

pub fn load(server: &Server, excerpt: &Excerpt, catalog: &Catalog) -> Result<()> {
    for item in excerpt.items() {
        let mut object = prepare(item, catalog);
        if item.kind == BUDGET && covers_custom_workload(item, excerpt) {
            // The replicas of such a workload are not in the copy, and a drain leaves them alone.
            objects::remove(&mut object, "/spec", "maxUnavailable");
            object["spec"]["minAvailable"] = item.json["status"]["desiredHealthy"].clone();
        }
        let loaded = server.load(&kinds::in_copy(&item.kind), object);
        loaded.with_context(|| format!("cannot copy {}", item.id()))?;
    }
    Ok(())
}

fn covers_custom_workload(budget: &Item, excerpt: &Excerpt) -> bool {
    let Some(selector) = objects::selector(&budget.json) else {
        return false;
    };
    let mut pods = excerpt
        .items()
        .filter(|it| it.kind == POD && it.namespace() == budget.namespace());
    pods.any(|pod| {
        let controller = objects::controller(&pod.json);
        controller.is_some_and(|it| kinds::is_custom(kinds::group_of(it)))
            && selector.matches(&objects::labels(&pod.json))
    })
}

/// An object as the simulation keeps it.
pub fn prepare(item: &Item, catalog: &Catalog) -> Value {
    let mut object = if kinds::is_modelled(&item.kind) {
        item.json.clone()
    } else {
        json!({"metadata": item.json["metadata"]})
    };
    objects::remove(&mut object, "/metadata", "resourceVersion");
    let owners = object
        .pointer_mut("/metadata/ownerReferences")
        .and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten() {
        // The garbage collector leaves alone what has an owner in a version that is not served.
        if let Some(resource) =
            catalog.by_reference(text(owner, "/apiVersion"), text(owner, "/kind"))
        {
            owner["apiVersion"] = kinds::in_copy(&resource.kind).api_version().into();
        }
    }

    if item.kind == REVISION {
        keep_unknown_fields(object.pointer_mut("/data/spec/template"));
    } else if kinds::is_workload(&item.json) {
        keep_unknown_fields(object.pointer_mut("/spec/template"));
    }
    if item.kind == JOB {
        // No pod ever finishes here, so every deadline would pass.
        objects::remove(&mut object, "/spec", "activeDeadlineSeconds");
    } else if item.kind == NODE {
        objects::remove(&mut object, "/status", "images");
    } else if item.kind == VOLUME && object["spec"]["persistentVolumeReclaimPolicy"] == "Recycle" {
        // The pod that would empty it would never finish either.
        object["spec"]["persistentVolumeReclaimPolicy"] = "Retain".into();
        object["metadata"]["annotations"][RECYCLED] = "true".into();
    }
    object
}

/// The server drops a field of a later release. A change to one must still start a rollout, and
/// a revision that has one must still match its workload. So it becomes an annotation.
fn keep_unknown_fields(template: Option<&mut Value>) {
    let Some((template, schema)) = template.zip(Message::of("v1", "PodTemplateSpec")) else {
        return;
    };
    for (path, value) in fields::take_unknown(schema, "", template) {
        template["metadata"]["annotations"][format!("{UNKNOWN_FIELD}{path}")] =
            value.to_string().into();
    }
}

/// The path of an object in the in-memory server, or without a name that of its collection.
pub fn path(api_version: &str, plural: &str, namespace: &str, name: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let scope = if namespace.is_empty() {
        ""
    } else {
        "namespaces"
    };
    let segments = [scope, namespace, plural, name]
        .into_iter()
        .filter(|it| !it.is_empty());
    let rest: String = segments
        .map(|it| format!("/{}", utf8_percent_encode(it, NON_ALPHANUMERIC)))
        .collect();
    format!("/{root}/{api_version}{rest}")
}

pub fn path_of(kind: &Kind, object: &Value) -> String {
    let kind = kinds::in_copy(kind);
    path(
        kind.api_version(),
        kind.plural(),
        objects::namespace(object),
        objects::name(object),
    )
}
