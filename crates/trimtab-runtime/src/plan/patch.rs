use http::Method;
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Meta, Str};

use super::{Write, write::Action};
use crate::{
    Result,
    cache::Cache,
    client::call::{Call, collection_path, object_path},
};

/// Changes part of an object. It applies only to the object with this uid, not to a later one of the same name.
#[derive(Clone)]
#[must_use]
pub struct Patch {
    kind: Kind,
    pub(super) meta: Meta,
    subresource: &'static str,
    media_type: &'static str,
    patch: Value,
    /// The field manager of a server-side apply.
    applier: &'static str,
    version: Version,
}

/// The version of the object that a patch insists on.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    Any,
    Planned,
    Latest,
}

impl Patch {
    fn new(kind: Kind, meta: &Meta, media_type: &'static str, patch: Value) -> Self {
        Self {
            kind,
            meta: meta.clone(),
            subresource: "",
            media_type,
            patch,
            applier: "",
            version: Version::Any,
        }
    }

    /// A JSON merge patch, which replaces lists whole.
    pub fn merge(kind: Kind, meta: &Meta, patch: Value) -> Self {
        Self::new(kind, meta, "application/merge-patch+json", patch)
    }

    /// A strategic merge patch, which only built-in kinds take.
    pub fn strategic(kind: Kind, meta: &Meta, patch: Value) -> Self {
        Self::new(kind, meta, "application/strategic-merge-patch+json", patch)
    }

    /// A forced server-side apply: `manager` comes to own exactly these `fields`, and those that it owned before go.
    pub fn apply(kind: Kind, meta: &Meta, manager: &'static str, mut fields: Value) -> Self {
        let metadata = json!({"name": meta.name()});
        json_patch::merge(
            &mut fields,
            &json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
        );
        Self {
            applier: manager,
            ..Self::new(kind, meta, "application/apply-patch+yaml", fields)
        }
    }

    /// Writes to a subresource, such as `status`.
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self {
            subresource,
            ..self
        }
    }

    /// Applies only if the object has not changed at all since it was read.
    pub fn if_unchanged(self) -> Self {
        Self {
            version: Version::Planned,
            ..self
        }
    }

    /// Applies only if the object does not change after the request has left. So any later write to the object makes
    /// sure that this one cannot land late.
    pub fn at_latest_version(self) -> Self {
        Self {
            version: Version::Latest,
            ..self
        }
    }

    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.meta.key(),
            self.subresource,
            Action::Patch(self),
            reason.into(),
        )
    }

    pub(super) fn body(&self) -> Value {
        self.patch.clone()
    }

    fn cached(&self, cache: &Cache) -> Option<Meta> {
        let shards = cache.shards_holding(&self.kind, self.meta.namespace());
        shards
            .iter()
            .find_map(|shard| shard.meta_of(&self.meta.key()))
            .filter(|it| it.uid() == self.meta.uid())
    }

    pub(super) fn call(&self, cache: &Cache) -> Result<Call> {
        let latest = (self.version == Version::Latest)
            .then(|| self.cached(cache))
            .flatten();
        let preconditions = preconditions(
            latest.as_ref().unwrap_or(&self.meta),
            self.version != Version::Any,
        );
        let mut patch = self.body();
        json_patch::merge(&mut patch, &json!({"metadata": preconditions}));
        let path = object_path(&self.kind, &self.meta.key(), self.subresource)?;
        let force = if self.applier.is_empty() { "" } else { "true" };
        let call = Call::write(Method::PATCH, path)
            .query("fieldManager", self.applier)
            .query("force", force);
        Ok(call.body(self.media_type, patch.to_string()))
    }
}

fn preconditions(meta: &Meta, if_unchanged: bool) -> Value {
    match if_unchanged {
        true => json!({"uid": meta.uid(), "resourceVersion": meta.resource_version()}),
        false => json!({"uid": meta.uid()}),
    }
}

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

/// Deletes the object with this uid, and never a later one of the same name.
#[derive(Clone)]
#[must_use]
pub struct Delete {
    kind: Kind,
    key: Key,
    pub(super) meta: Option<Meta>,
    propagation: Option<Propagation>,
    grace_seconds: Option<i64>,
    if_unchanged: bool,
}

impl Delete {
    /// Deletes one object.
    pub fn of(kind: Kind, meta: &Meta) -> Self {
        Self {
            key: meta.key(),
            meta: Some(meta.clone()),
            ..Self::collection(kind, meta.namespace())
        }
    }

    /// Deletes every object of a namespaced kind in a namespace. The cache learns of it only through its watch.
    pub fn collection(kind: Kind, namespace: &Str) -> Self {
        let key = Key::new(namespace, "");
        Self {
            kind,
            key,
            meta: None,
            propagation: None,
            grace_seconds: None,
            if_unchanged: false,
        }
    }

    /// Overrides the kind's default for dependents.
    pub fn propagation(self, propagation: Propagation) -> Self {
        Self {
            propagation: Some(propagation),
            ..self
        }
    }

    /// Overrides the object's grace period. Zero removes a pod without waiting for its node.
    pub fn grace_seconds(self, seconds: i64) -> Self {
        Self {
            grace_seconds: Some(seconds),
            ..self
        }
    }

    /// Deletes only if the object has not changed at all since it was read.
    pub fn if_unchanged(self) -> Self {
        Self {
            if_unchanged: true,
            ..self
        }
    }

    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.key.clone(),
            "",
            Action::Delete(self),
            reason.into(),
        )
    }

    pub(crate) fn call(&self) -> Result<Call> {
        let path = match &self.meta {
            Some(_) => object_path(&self.kind, &self.key, "")?,
            None if self.kind.is_namespaced() && !self.key.namespace.is_empty() => {
                collection_path(&self.kind, &self.key.namespace)?
            }
            None => {
                return Err(crate::Error::Invalid(format!(
                    "will not delete all {} of the cluster",
                    self.kind
                )));
            }
        };
        Ok(Call::write(Method::DELETE, path).json(&json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": self.meta.as_ref().map(|meta| preconditions(meta, self.if_unchanged)),
            "propagationPolicy": self.propagation,
            "gracePeriodSeconds": self.grace_seconds,
        })))
    }
}
