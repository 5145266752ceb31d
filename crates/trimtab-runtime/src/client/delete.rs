//! The request of a delete, which typed and planned deletes share.

use http::Method;
use serde_json::{Value, json};
use trimtab_api::{Kind, Meta};

use crate::{
    Error, Result,
    transport::call::{Call, collection_path, object_path},
};

/// What becomes of a deleted object's dependents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub enum Propagation {
    /// They are collected after it is gone.
    Background,
    /// They are collected first.
    Foreground,
    /// They stay.
    Orphan,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct DeleteOptions {
    pub propagation: Option<Propagation>,
    pub grace_seconds: Option<i64>,
    pub if_unchanged: bool,
}

impl DeleteOptions {
    /// The request that deletes this very object, and not a later one of its name.
    pub fn object_call(&self, kind: &Kind, meta: &Meta) -> Result<Call> {
        let path = object_path(kind, &meta.key(), "")?;
        Ok(self.call(path, Some(preconditions(meta, self.if_unchanged))))
    }

    /// The request that deletes every object of a kind in one namespace.
    pub fn collection_call(&self, kind: &Kind, namespace: &str) -> Result<Call> {
        if !kind.is_namespaced() || namespace.is_empty() {
            return Err(Error::invalid(format!(
                "will not delete all {kind} of the cluster"
            )));
        }
        Ok(self.call(collection_path(kind, namespace)?, None))
    }

    fn call(&self, path: String, preconditions: Option<Value>) -> Call {
        Call::write(Method::DELETE, path).json(&json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": preconditions,
            "propagationPolicy": self.propagation,
            "gracePeriodSeconds": self.grace_seconds,
        }))
    }
}

/// The fields by which a delete or a patch insists on this object, and perhaps on this version of
/// it.
pub(crate) fn preconditions(meta: &Meta, if_unchanged: bool) -> Value {
    if if_unchanged {
        json!({"uid": meta.uid(), "resourceVersion": meta.resource_version()})
    } else {
        json!({"uid": meta.uid()})
    }
}
