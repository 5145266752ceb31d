use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use http::Method;
use serde_json::Value;
use trimtab_api::{
    DecodeError, Key, Kind, Meta, Raw, ResourceVersion,
    wire::{Message, Path, Wire},
};

use super::Live;
use crate::{
    Error, Result,
    cache::{
        Cache,
        table::{Cached, Item},
    },
    transport::call::{Call, object_path},
    view::{Editable, Object, Ref},
};

type StillValid = Arc<dyn Fn(&dyn Cached, &dyn Cached) -> bool + Send + Sync>;

/// Replaces fields in an object as the server sent it. All else goes back unchanged, the resource
/// version included.
///
/// An update that changes nothing is not sent. Nor is one whose object has since changed in the
/// cache, unless the change was this plan's own or [`rebase_if`](Self::rebase_if) accepts it: the
/// key is planned again instead.
#[derive(Clone)]
#[must_use]
pub struct Update {
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) subresource: &'static str,
    base: Base,
    edits: Vec<Arc<dyn Edit>>,
    still_valid: Option<StillValid>,
}

#[derive(Clone)]
enum Base {
    Cached {
        item: Item,
        view: TypeId,
        bytes: fn(&dyn Cached) -> Result<Vec<u8>, DecodeError>,
    },
    Live(Live),
    Json(Value),
}

fn stored_bytes<V: Editable>(item: &dyn Cached) -> Result<Vec<u8>, DecodeError> {
    let stored = (item as &dyn Any)
        .downcast_ref::<Object<V>>()
        .and_then(|object| object.stored());
    stored
        .ok_or_else(|| DecodeError::new("the view keeps no stored object"))?
        .to_vec()
}

impl Update {
    fn new(kind: Kind, key: Key, base: Base) -> Self {
        Self {
            kind,
            key,
            subresource: "",
            base,
            edits: Vec::new(),
            still_valid: None,
        }
    }

    /// An update of a cached object. A view that keeps only part of its object is not [`Editable`].
    pub fn of<V: Editable>(object: &Ref<V>) -> Self {
        let base = Base::Cached {
            item: object.clone(),
            view: TypeId::of::<V>(),
            bytes: stored_bytes::<V>,
        };
        Self::new(object.kind_as_served(), object.meta.key(), base)
    }

    /// An update of an object that was read live as protobuf.
    pub fn of_live(kind: Kind, object: &Live) -> Self {
        Self::new(kind, object.meta.key(), Base::Live(object.clone()))
    }

    /// Replaces an object, or a subresource such as `scale`, with this JSON. It should hold the
    /// resource version.
    pub fn replace(kind: Kind, key: Key, object: Value) -> Self {
        Self::new(kind, key, Base::Json(object))
    }

    /// Writes to a subresource, such as `status`.
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self {
            subresource,
            ..self
        }
    }

    /// Replaces a whole field.
    pub fn set<T: Wire + Send + Sync + 'static>(mut self, path: Path<T>, value: T) -> Self {
        self.edits.push(Arc::new(FieldEdit {
            path,
            value,
            apply: Path::set,
        }));
        self
    }

    /// Replaces those fields of a message that `T` names, and keeps the others.
    pub fn merge<T: Message + Send + Sync + 'static>(mut self, path: Path<T>, value: T) -> Self {
        self.edits.push(Arc::new(FieldEdit {
            path,
            value,
            apply: Path::merge,
        }));
        self
    }

    /// Applies the edits to a newer version too, if `unchanged(planned_on, newer)` says that what
    /// the plan read is.
    pub fn rebase_if<V: Editable>(self, unchanged: fn(&Object<V>, &Object<V>) -> bool) -> Self {
        let still_valid = move |old: &dyn Cached, new: &dyn Cached| {
            let old = (old as &dyn Any).downcast_ref();
            let new = (new as &dyn Any).downcast_ref();
            old.zip(new).is_some_and(|(old, new)| unchanged(old, new))
        };
        Self {
            still_valid: Some(Arc::new(still_valid)),
            ..self
        }
    }

    fn original(&self) -> Result<Vec<u8>, DecodeError> {
        match &self.base {
            Base::Cached { item, bytes, .. } => bytes(item.as_ref()),
            Base::Live(live) => live.raw().protobuf().map(Vec::from),
            Base::Json(_) => Raw::Json(&[]).protobuf().map(Vec::from),
        }
    }

    fn edited(&self, original: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
        self.edits
            .iter()
            .try_fold(original, |object, edit| edit.apply(&object))
    }

    pub(super) fn result(&self) -> Option<Vec<u8>> {
        self.edited(self.original().ok()?).ok()
    }

    pub(super) fn as_json(&self) -> Option<&Value> {
        match &self.base {
            Base::Json(object) => Some(object),
            _ => None,
        }
    }

    pub(super) fn changes_something(&self) -> bool {
        self.original().map_or(true, |original| {
            self.edits.iter().any(|edit| edit.differs(&original))
        })
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let original = self.original().unwrap_or_default();
        let mut changes = Vec::new();
        for edit in &self.edits {
            edit.describe(&original, &mut changes);
        }
        changes
    }

    pub(super) fn planned_on(&self) -> Option<&Meta> {
        match &self.base {
            Base::Cached { item, .. } => Some(item.meta()),
            Base::Live(live) => Some(&live.meta),
            Base::Json(_) => None,
        }
    }

    /// The request, on the newest version that it is valid for. `ours` is what this plan's own last
    /// write left.
    pub(super) fn call(&self, cache: &Cache, ours: Option<&ResourceVersion>) -> Result<Call> {
        let call = Call::write(
            Method::PUT,
            object_path(&self.kind, &self.key, self.subresource)?,
        );
        let original = match &self.base {
            Base::Json(object) if self.edits.is_empty() => return Ok(call.json(object)),
            Base::Cached { item, view, bytes } => {
                let newest = cache
                    .current(&self.kind, *view, &self.key)
                    .unwrap_or_else(|| Some(item.clone()));
                let newest = newest
                    .filter(|newest| self.is_valid_for(item, newest, ours))
                    .ok_or(Error::Stale)?;
                bytes(newest.as_ref())
            }
            Base::Json(_) | Base::Live(_) => self.original(),
        };
        let object = original.and_then(|original| self.edited(original));
        let object = object.map_err(|error| {
            Error::invalid_from(format!("cannot edit {} {}", self.kind, self.key), error)
        })?;
        Ok(call.protobuf(&self.kind, &object))
    }

    fn is_valid_for(
        &self,
        planned_on: &Item,
        newest: &Item,
        ours: Option<&ResourceVersion>,
    ) -> bool {
        if planned_on.meta().uid() != newest.meta().uid() {
            return false;
        }
        let version = newest.meta().resource_version();
        if version == planned_on.meta().resource_version() || Some(version) == ours {
            return true;
        }
        match &self.still_valid {
            Some(still_valid) => still_valid(planned_on.as_ref(), newest.as_ref()),
            None => false,
        }
    }
}

trait Edit: Send + Sync {
    fn apply(&self, object: &[u8]) -> Result<Vec<u8>, DecodeError>;
    fn differs(&self, object: &[u8]) -> bool;
    fn describe(&self, object: &[u8], changes: &mut Vec<String>);
}

type Apply<T> = fn(&Path<T>, &[u8], &T) -> Result<Vec<u8>, DecodeError>;

struct FieldEdit<T> {
    path: Path<T>,
    value: T,
    apply: Apply<T>,
}

impl<T: Wire + Send + Sync> Edit for FieldEdit<T> {
    fn apply(&self, object: &[u8]) -> Result<Vec<u8>, DecodeError> {
        (self.apply)(&self.path, object, &self.value)
    }

    fn differs(&self, object: &[u8]) -> bool {
        self.path
            .get(object)
            .ok()
            .is_none_or(|old| old != self.value)
    }

    fn describe(&self, object: &[u8], changes: &mut Vec<String>) {
        self.value.describe(
            &self.path.get(object).unwrap_or_default(),
            self.path.name(),
            changes,
        );
    }
}
