//! One watch: a kind in one namespace or in all, with its store and its way to the handlers.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};
use trimtab_api::{DecodeError, Key, Kind, Meta, Raw, Selector, Str, Uid};

use super::{
    freshness::{Freshness, Refreshes, Scope},
    pending_creates::PendingCreates,
    store::{Decoded, Store, StoreEvent},
    table::Item,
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

/// Why handlers are called.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventCause {
    Change,
    /// Start-up or a resync: nothing happened.
    Replay,
}

pub(crate) type Listener = dyn Fn(&StoreEvent, EventCause) + Send + Sync;
pub(crate) type Decoder = Arc<dyn Fn(Raw<'_>) -> Result<Decoded, DecodeError> + Send + Sync>;

pub(crate) struct Shard {
    pub kind: Kind,
    pub format: Format,
    /// Empty for all.
    pub namespace: Str,
    pub labels: Selector,
    pub fields: String,
    pub decoder: Decoder,
    pub session: Session,
    pub store: RwLock<Store>,
    pub pending_creates: PendingCreates,
    pub state: Observable<Freshness>,
    /// Held from a change until its handlers return, so that they hear of changes in order. They
    /// may read any store.
    pub listeners: Mutex<Vec<Weak<Listener>>>,
    pub refreshes: Refreshes,
    /// Tells every shard of the cluster, this one included, that etcd was restored.
    pub on_restore: Box<dyn Fn() + Send + Sync>,
}

impl Shard {
    pub fn change(&self, cause: EventCause, apply: impl FnOnce(&mut Store)) {
        let mut listeners = self.listeners.lock();
        let changes = {
            let mut store = self.store.write();
            apply(&mut store);
            std::mem::take(&mut store.changes)
        };
        for change in &changes {
            match change {
                StoreEvent::Added(item) => self.pending_creates.seen(|| item.meta().key()),
                StoreEvent::SetAside(meta, error) => {
                    tracing::warn!(kind = %self.kind, object = %meta.key(), err = %error, "Setting aside an object that cannot be read");
                }
                StoreEvent::Updated(..) | StoreEvent::Removed(_) => {}
            }
            listeners.retain(|listener| {
                listener
                    .upgrade()
                    .map(|listener| tell(&*listener, change, cause))
                    .is_some()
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
        let some = |from| {
            self.store
                .read()
                .table
                .items_in(from..slots.min(from + 64))
                .cloned()
                .collect::<Vec<_>>()
        };
        let known = (0..slots).step_by(64).flat_map(some).map(StoreEvent::Added);
        for change in known.chain(
            set_aside
                .into_iter()
                .map(|(meta, error)| StoreEvent::SetAside(meta, error)),
        ) {
            tell(&**listener, &change, EventCause::Replay);
        }
        listeners.push(Arc::downgrade(listener));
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

    /// Takes an object from a response, if that is possible without asking the server. It is
    /// `complete` if it is more than metadata and of this shard's version.
    pub fn respond(&self, object: Raw<'_>, meta: &Meta, complete: bool) -> bool {
        let (key, Some(version)) = (meta.key(), meta.resource_version().number()) else {
            return true;
        };
        match self.selects(meta) {
            Some(true) if !self.store.read().lacks(&key, meta) => return true,
            Some(true) => {}
            Some(false) if self.uid_of(&key).is_none() => return true,
            Some(false) => {
                self.change(EventCause::Change, |store| store.absent(&key, version));
                return true;
            }
            None => return false,
        }
        let readable = matches!(
            (self.format, object, complete),
            (Format::Metadata, ..)
                | (Format::Protobuf, Raw::Protobuf(_), true)
                | (Format::Json, Raw::Json(_), true)
        );
        let decoded = readable.then(|| (self.decoder)(object).ok()).flatten();
        decoded
            .map(|decoded| self.change(EventCause::Change, |store| store.responded(decoded)))
            .is_some()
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
        let (namespace, name) = match scope {
            None => (&self.namespace, None),
            Some(Scope::Namespace(namespace)) => (namespace, None),
            Some(Scope::Object(key)) => {
                (&key.namespace, Some(field_term("metadata.name", &key.name)))
            }
        };
        let fields: Vec<_> = name
            .into_iter()
            .chain((!self.fields.is_empty()).then(|| self.fields.clone()))
            .collect();
        let labels = self
            .labels
            .to_query()
            .map_err(|error| Error::Invalid(error.to_string()))?;
        let call = Call::get(collection_path(&self.kind, namespace)?);
        Ok(call
            .query("labelSelector", &labels)
            .query("fieldSelector", &fields.join(",")))
    }
}

fn tell(listener: &Listener, change: &StoreEvent, cause: EventCause) {
    if std::panic::catch_unwind(AssertUnwindSafe(|| listener(change, cause))).is_err() {
        tracing::error!("An event handler panicked");
    }
}
