//! Objects of any kind, as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Map, Meta, Selector};

use super::kinds::{self, REPLICATION_CONTROLLER, SERVICE};
use crate::json::{items, text};

/// The annotation in which kubectl remembers the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// How the answer names an object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id {
    pub kind: String,
    pub namespace: String,
    /// Empty if it stands for all objects of its kind.
    pub name: String,
}

impl Id {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(text(object, "/kind"), namespace(object), name(object))
    }

    /// `shop/web`, or `node-1`.
    pub fn key(&self) -> String {
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => "objects".into(),
            (namespace, "") => format!("objects in {namespace}"),
            ("", name) => name.into(),
            (namespace, name) => format!("{namespace}/{name}"),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// An object with the resource that serves it. Its JSON has `apiVersion` and `kind`.
#[derive(Debug, Clone)]
pub struct Item {
    pub kind: Kind,
    pub json: Value,
}

impl Item {
    pub fn new(kind: &Kind, mut json: Value) -> Self {
        json["apiVersion"] = kind.api_version().into();
        json["kind"] = kind.name().into();
        remove(&mut json, "/metadata", "managedFields");
        Self {
            kind: kind.clone(),
            json,
        }
    }

    /// An object that has only this metadata, and no annotations.
    pub fn from_meta(kind: &Kind, meta: &Meta) -> Self {
        let metadata = json!({
            "name": meta.name(),
            "namespace": meta.namespace(),
            "uid": meta.uid(),
            "labels": meta.labels(),
            "ownerReferences": meta.owners(),
            "finalizers": meta.finalizers(),
            "creationTimestamp": meta.created(),
            "deletionTimestamp": meta.deleted(),
        });
        Self::new(kind, json!({"metadata": metadata}))
    }

    pub fn id(&self) -> Id {
        Id::of(&self.json)
    }

    pub fn name(&self) -> &str {
        name(&self.json)
    }

    pub fn namespace(&self) -> &str {
        namespace(&self.json)
    }

    pub fn uid(&self) -> &str {
        uid(&self.json)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub fn owners(object: &Value) -> &[Value] {
    items(object, "/metadata/ownerReferences")
}

/// The reference to the owner that manages it.
pub fn controller(object: &Value) -> Option<&Value> {
    owners(object).iter().find(|it| it["controller"] == true)
}

/// Those of an object or of a template.
pub fn labels(object: &Value) -> Map {
    Map::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

/// Which pods a workload, a Service or a budget is about, if it says.
pub fn selector(object: &Value) -> Option<Selector> {
    let stated = &object["spec"]["selector"];
    if kinds::is(object, &SERVICE) || kinds::is(object, &REPLICATION_CONTROLLER) {
        let labels = Map::deserialize(stated).ok()?;
        return (!labels.is_empty()).then(|| labels.into());
    }
    Selector::deserialize(stated).ok()
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(pod, "/status/phase"), "Succeeded" | "Failed")
}

/// The object without its status, and without what any write changes.
pub fn content(object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "", "status");
    remove(&mut object, "/metadata/annotations", LAST_APPLIED);
    for field in ["generation", "resourceVersion", "creationTimestamp"] {
        remove(&mut object, "/metadata", field);
    }
    if object["metadata"]["annotations"] == json!({}) {
        remove(&mut object, "/metadata", "annotations");
    }
    object
}

/// Takes a field out of the object at a JSON pointer.
pub fn remove(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    object.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}
