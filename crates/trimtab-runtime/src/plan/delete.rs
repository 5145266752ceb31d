use trimtab_api::{Key, Kind, Meta, Str};

use crate::{
    Result,
    client::delete::{DeleteOptions, Propagation},
    transport::call::Call,
};

/// Deletes the object with this uid, and never a later one of the same name.
#[derive(Clone)]
#[must_use]
pub struct Delete {
    pub(super) kind: Kind,
    pub(super) key: Key,
    /// `None` for a whole collection.
    pub(super) meta: Option<Meta>,
    options: DeleteOptions,
}

impl Delete {
    /// Deletes one object.
    pub fn of(kind: Kind, meta: &Meta) -> Self {
        Self {
            kind,
            key: meta.key(),
            meta: Some(meta.clone()),
            options: DeleteOptions::default(),
        }
    }

    /// Deletes every object of a namespaced kind in a namespace. The cache learns of it only
    /// through its watch.
    pub fn collection(kind: Kind, namespace: &Str) -> Self {
        Self {
            kind,
            key: Key::new(namespace, ""),
            meta: None,
            options: DeleteOptions::default(),
        }
    }

    /// Overrides the kind's default for dependents.
    pub fn propagation(mut self, propagation: Propagation) -> Self {
        self.options.propagation = Some(propagation);
        self
    }

    /// Overrides the object's grace period. Zero removes a pod without waiting for its node.
    pub fn grace_seconds(mut self, seconds: i64) -> Self {
        self.options.grace_seconds = Some(seconds);
        self
    }

    /// Deletes only if the object has not changed at all since it was read.
    pub fn if_unchanged(mut self) -> Self {
        self.options.if_unchanged = true;
        self
    }

    pub(super) fn call(&self) -> Result<Call> {
        match &self.meta {
            Some(meta) => self.options.object_call(&self.kind, meta),
            None => self
                .options
                .collection_call(&self.kind, &self.key.namespace),
        }
    }
}
