use http::Method;
use serde_json::{Value, json};
use trimtab_api::{Kind, Meta};

use crate::{
    Result,
    cache::Cache,
    client::delete::preconditions,
    transport::call::{Call, object_path},
};

/// Changes part of an object. It applies only to the object with this uid, not to a later one of
/// the same name.
#[derive(Clone)]
#[must_use]
pub struct Patch {
    pub(super) kind: Kind,
    pub(super) meta: Meta,
    pub(super) subresource: &'static str,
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

    /// A forced server-side apply: `manager` comes to own exactly these `fields`, and those that it
    /// owned before go.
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

    /// Applies only if the object does not change after the request has left. So any later write to
    /// the object makes sure that this one cannot land late.
    pub fn at_latest_version(self) -> Self {
        Self {
            version: Version::Latest,
            ..self
        }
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
        let latest = match self.version {
            Version::Latest => self.cached(cache),
            Version::Any | Version::Planned => None,
        };
        let meta = latest.as_ref().unwrap_or(&self.meta);
        let preconditions = preconditions(meta, self.version != Version::Any);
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
