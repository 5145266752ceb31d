//! One watch: a kind in one namespace or in all, with its store and its way to the handlers.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};
use trimtab_api::{DecodeError, Key, Kind, Meta, Raw, Selector, Str, Uid};

use super::{
    applied::Applied,
    choice::VersionChoice,
    freshness::{Freshness, Refreshes, Scope},
    pending_creates::PendingCreates,
    store::{Decoded, Store, StoreEvent},
    table::Item,
    view_check::ViewCheck,
};
use crate::{
    Error, Result,
    observable::Observable,
    transport::{
        call::{Call, collection_path, field_term},
        session::Session,
    },
    view::Format,
};

const REPLAY_BATCH: usize = 64;

/// Why handlers are called.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventCause {
    Change,
    /// Start-up or a resync: nothing happened.
    Replay,
}

pub(crate) type Listener = dyn Fn(&StoreEvent, EventCause) + Send + Sync;

/// Reads an object whose metadata has been read already.
#[derive(Clone)]
pub(crate) struct ViewDecoder {
    pub keeps_annotation: fn(&str) -> bool,
    pub decode: Arc<DecodeView>,
}

type DecodeView = dyn Fn(Meta, Raw<'_>) -> Decoded + Send + Sync;

pub(crate) struct Shard {
    /// Where the API version matters, use [`served_kind`](Self::served_kind).
    pub kind: Kind,
    pub choice: Option<Arc<VersionChoice>>,
    pub format: Format,
    /// Empty for all.
    pub namespace: Str,
    pub labels: Selector,
    pub fields: String,
    pub decoder: ViewDecoder,
    /// For a view that names its fields. Such a view reads JSON too, whatever the `format`.
    pub view_check: Option<Arc<ViewCheck>>,
    pub session: Session,
    pub store: RwLock<Store>,
    pub pending_creates: PendingCreates,
    pub applied: Applied,
    pub state: Observable<Freshness>,
    /// Held from a change until its handlers return, so that they hear of changes in order. They
    /// may read any store.
    pub listeners: Mutex<Vec<Weak<Listener>>>,
    pub refreshes: Refreshes,
    /// Tells every shard of the cluster, this one included, that etcd was restored.
    pub on_restore: Box<dyn Fn() + Send + Sync>,
}

impl Shard {
    /// The kind in the version that is listed and watched.
    pub fn served_kind(&self) -> &Kind {
        self.choice.as_ref().map_or(&self.kind, |it| it.current())
    }

    /// Changes the store, and tells the listeners what that did.
    pub fn change(&self, cause: EventCause, apply: impl FnOnce(&mut Store)) {
        let mut listeners = self.listeners.lock();
        let mut store = self.store.write();
        apply(&mut store);
        // Most changes are one event, and then the store keeps its buffer.
        let (only, several) = match store.changes.len() {
            0 => return,
            1 => (store.changes.pop(), Vec::new()),
            _ => (None, std::mem::take(&mut store.changes)),
        };
        drop(store);
        for event in only.iter().chain(&several) {
            match event {
                StoreEvent::Added(item) => self.pending_creates.seen(|| item.meta().key()),
                StoreEvent::SetAside(meta, error) => tracing::warn!(
                    kind = %self.kind,
                    object = %meta.key(),
                    err = %error,
                    "Setting aside an object that cannot be read"
                ),
                StoreEvent::Removed(item) => self.applied.forget_object(|| item.meta().key()),
                StoreEvent::Updated(..) => {}
            }
            listeners.retain(|listener| {
                let listener = listener.upgrade();
                listener.inspect(|it| tell(&**it, event, cause)).is_some()
            });
        }
    }

    /// Tells `listener` what the store holds, and then of every change for as long as it lives.
    pub fn listen(&self, listener: &Arc<Listener>) {
        let mut listeners = self.listeners.lock();
        let set_aside: Vec<_> = self.store.read().set_aside.values().cloned().collect();
        // A few at a time, so that each is still in the CPU's cache when it is told of. No change
        // can come between.
        let slots = self.store.read().table.slots();
        for start in (0..slots).step_by(REPLAY_BATCH) {
            let batch = start..slots.min(start + REPLAY_BATCH);
            let items: Vec<_> = self.store.read().table.items_in(batch).cloned().collect();
            for item in items {
                tell(&**listener, &StoreEvent::Added(item), EventCause::Replay);
            }
        }
        for (meta, error) in set_aside {
            let event = StoreEvent::SetAside(meta, error);
            tell(&**listener, &event, EventCause::Replay);
        }
        // A quiet kind would otherwise keep a trace of each that has come and gone.
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    /// Calls `read`, and tells `listener` of every change after that for as long as it lives.
    pub fn listen_from_now<T>(&self, listener: &Arc<Listener>, read: impl FnOnce() -> T) -> T {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
        read()
    }

    /// Whether it leaves out objects by their labels or fields.
    pub fn is_filtered(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub fn resync(&self) {
        self.change(EventCause::Replay, |store| {
            store.changes = store
                .table
                .items()
                .map(|item| StoreEvent::Updated(item.clone(), item.clone()))
                .collect();
        });
    }

    pub fn items(&self) -> Vec<Item> {
        self.store.read().table.items().cloned().collect()
    }

    pub fn holds(&self, namespace: &Str) -> bool {
        self.namespace.is_empty() || self.namespace == *namespace
    }

    pub fn meta_of(&self, key: &Key) -> Option<Meta> {
        self.store.read().meta(key).cloned()
    }

    pub fn uid_of(&self, key: &Key) -> Option<Uid> {
        self.store.read().meta(key).map(|meta| meta.uid().clone())
    }

    pub fn highest(&self) -> Option<u64> {
        self.store.read().highest()
    }

    pub fn mark_deleted(&self, key: &Key, uid: &Uid) {
        self.change(EventCause::Change, |store| store.mark_deleted(key, uid));
    }

    /// Takes an object from a response. Says whether that was enough, or the server has to be
    /// asked. The object is `complete` if it is more than metadata, and of this shard's API
    /// version.
    pub fn respond(&self, object: Raw<'_>, meta: &Meta, complete: bool) -> bool {
        self.take_response(object, meta, complete, &|| self.decode(object).ok())
    }

    /// An object in the shard's view. It is an error only if not even its metadata can be read.
    pub fn decode(&self, object: Raw<'_>) -> Result<Decoded, DecodeError> {
        Ok((self.decoder.decode)(self.read_meta(object)?, object))
    }

    /// An object's metadata, with the annotations that the view keeps.
    pub fn read_meta(&self, object: Raw<'_>) -> Result<Meta, DecodeError> {
        Meta::decode(object, self.decoder.keeps_annotation)
    }

    /// As [`respond`](Self::respond), with metadata from [`read_meta`](Self::read_meta), which is
    /// not read again.
    pub fn respond_with_own_meta(&self, object: Raw<'_>, meta: &Meta, complete: bool) -> bool {
        let decode = || Some((self.decoder.decode)(meta.clone(), object));
        self.take_response(object, meta, complete, &decode)
    }

    fn take_response(
        &self,
        object: Raw<'_>,
        meta: &Meta,
        complete: bool,
        decode: &dyn Fn() -> Option<Decoded>,
    ) -> bool {
        let key = meta.key();
        // Without a numeric version it cannot be placed, and the watch has to bring it.
        let Some(version) = meta.resource_version().number() else {
            return true;
        };
        let Some(is_selected) = self.selects(meta) else {
            return false;
        };
        if !is_selected {
            if self.uid_of(&key).is_some() {
                self.change(EventCause::Change, |store| store.absent(&key, version));
            }
            return true;
        }
        if !self.store.read().lacks(&key, meta) {
            return true;
        }
        let is_readable = match (self.format, object) {
            (Format::Metadata, _) => true,
            (Format::Protobuf, Raw::Protobuf(_)) | (Format::Json, Raw::Json(_)) => complete,
            (Format::Protobuf, Raw::Json(_)) => complete && self.view_check.is_some(),
            _ => false,
        };
        if !is_readable {
            return false;
        }
        let Some(decoded) = decode() else {
            return false;
        };
        self.change(EventCause::Change, |store| store.responded(decoded));
        true
    }

    /// Whether the shard's selectors take the object, if its metadata tells.
    fn selects(&self, meta: &Meta) -> Option<bool> {
        let mut certain = true;
        for term in self.fields.split(',').filter(|term| !term.is_empty()) {
            match term.split_once('=') {
                Some(("metadata.name", name)) if !name.contains(['=', '\\']) => {
                    if meta.name() != name {
                        return Some(false);
                    }
                }
                _ => certain = false,
            }
        }
        let selected = self.labels.matches(meta.labels());
        (certain || !selected).then_some(selected)
    }

    /// The request for the shard's objects, or for some of them.
    pub fn request(&self, scope: Option<&Scope>) -> Result<Call> {
        let namespace = scope.map_or(&self.namespace, Scope::namespace);
        let mut fields = Vec::new();
        if let Some(Scope::Object(key)) = scope {
            fields.push(field_term("metadata.name", &key.name));
        }
        if !self.fields.is_empty() {
            fields.push(self.fields.clone());
        }
        let labels = self
            .labels
            .to_query()
            .map_err(|error| Error::invalid_from("cannot use the label selector", error))?;
        let call = Call::get(collection_path(self.served_kind(), namespace)?);
        Ok(call
            .query("labelSelector", &labels)
            .query("fieldSelector", &fields.join(",")))
    }

    /// A shard that selects another name may have no right to list this one.
    pub fn may_hold_name(&self, name: &str) -> bool {
        self.only_name().is_none_or(|only| only == name)
    }

    /// The one name that the field selector takes, if it asks for a name.
    pub fn only_name(&self) -> Option<&str> {
        // With an escape, a comma may not end a term.
        if self.fields.contains('\\') {
            return None;
        }
        let terms = self.fields.split(',');
        let mut names = terms.filter_map(|term| term.strip_prefix("metadata.name="));
        let name = names.next()?.trim_start_matches('=');
        (!name.is_empty() && names.next().is_none()).then_some(name)
    }
}

fn tell(listener: &Listener, change: &StoreEvent, cause: EventCause) {
    if std::panic::catch_unwind(AssertUnwindSafe(|| listener(change, cause))).is_err() {
        tracing::error!("An event handler panicked");
    }
}
