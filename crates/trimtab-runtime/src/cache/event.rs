//! What listeners are told of the changes in a cache.

use std::sync::Arc;

use trimtab_api::Meta;

use super::{
    AnyInformer, Informer,
    index::metadata_of,
    shard::{EventCause, Listener},
    store::StoreEvent,
    table::{Item, typed},
};
use crate::view::{Metadata, Object, Ref, View};

/// Something that happened to an object.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<V> {
    /// The object appeared. At start-up every object does.
    Create(Ref<V>),
    /// The object changed. In a resync both versions are the same.
    Update {
        /// The version before.
        old: Ref<V>,
        /// The version after.
        new: Ref<V>,
    },
    /// The object went, or left the cache's selection. This is its last known version.
    Delete(Ref<V>),
    /// Something outside the cluster concerns the object.
    Generic(Ref<V>),
}

impl<V> Event<V> {
    /// The newest version of the object.
    pub fn object(&self) -> &Ref<V> {
        match self {
            Self::Create(object)
            | Self::Update { new: object, .. }
            | Self::Delete(object)
            | Self::Generic(object) => object,
        }
    }

    /// The version before an update.
    pub fn old(&self) -> Option<&Ref<V>> {
        match self {
            Self::Update { old, .. } => Some(old),
            _ => None,
        }
    }

    /// The old version, if there is one, and the newest.
    pub fn versions(&self) -> impl Iterator<Item = &Ref<V>> {
        self.old().into_iter().chain([self.object()])
    }

    pub(crate) fn to_metadata(&self) -> Event<Metadata> {
        let strip = |object: &Ref<V>| Object::new(object.meta.clone(), Metadata::default());
        match self {
            Self::Create(object) => Event::Create(strip(object)),
            Self::Update { old, new } => Event::Update {
                old: strip(old),
                new: strip(new),
            },
            Self::Delete(object) => Event::Delete(strip(object)),
            Self::Generic(object) => Event::Generic(strip(object)),
        }
    }
}

impl<V: View> Informer<V> {
    /// Calls `listen` with a `Create` for each object held, and then with each change, until the
    /// result is dropped.
    ///
    /// It runs on the task that brought the change, so it must be quick. It may read any cache.
    pub fn subscribe(&self, listen: impl Fn(&Event<V>) + Send + Sync + 'static) -> Subscription {
        Subscription::new(self, Existing::Replay, typed, move |event, _| listen(event))
    }
}

impl AnyInformer {
    /// As [`Informer::subscribe`], on metadata alone.
    pub fn subscribe_metadata(
        &self,
        listen: impl Fn(&Event<Metadata>) + Send + Sync + 'static,
    ) -> Subscription {
        Subscription::new(self, Existing::Replay, metadata_of, move |event, _| {
            listen(event)
        })
    }

    /// As [`subscribe_metadata`](Self::subscribe_metadata), with the metadata before and after each
    /// change, of which it makes no copy. For the built-in controllers alone.
    #[doc(hidden)]
    pub fn subscribe_borrowed(
        &self,
        listen: impl Fn(Option<&Meta>, Option<&Meta>) + Send + Sync + 'static,
    ) -> Subscription {
        let listener = move |change: &StoreEvent, _| match change {
            StoreEvent::Added(new) => listen(None, Some(new.meta())),
            StoreEvent::Updated(old, new) => listen(Some(old.meta()), Some(new.meta())),
            StoreEvent::Removed(old) => listen(Some(old.meta()), None),
            StoreEvent::SetAside(..) => {}
        };
        Subscription::raw(self, Arc::new(listener))
    }
}

/// What a new listener is told of the objects that are there already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Existing {
    Replay,
    Skip,
}

/// Keeps a listener subscribed to an informer.
#[must_use = "the subscription ends when this is dropped"]
pub struct Subscription {
    _listener: Arc<Listener>,
}

impl Subscription {
    pub(crate) fn raw(informer: &AnyInformer, listener: Arc<Listener>) -> Self {
        informer.listen(&listener);
        Self {
            _listener: listener,
        }
    }

    pub(crate) fn new<V: 'static>(
        informer: &AnyInformer,
        existing: Existing,
        to_view: fn(Item) -> Option<Ref<V>>,
        listen: impl Fn(&Event<V>, EventCause) + Send + Sync + 'static,
    ) -> Self {
        let listener = move |change: &StoreEvent, cause| {
            let event = match change.clone() {
                StoreEvent::Added(item) => to_view(item).map(Event::Create),
                StoreEvent::Updated(old, new) => to_view(old)
                    .zip(to_view(new))
                    .map(|(old, new)| Event::Update { old, new }),
                StoreEvent::Removed(item) => to_view(item).map(Event::Delete),
                StoreEvent::SetAside(..) => None,
            };
            if let Some(event) = event {
                listen(&event, cause);
            }
        };
        let listener: Arc<Listener> = Arc::new(listener);
        if existing == Existing::Replay {
            return Self::raw(informer, listener);
        }
        for shard in informer.shards() {
            shard.listen_from_now(&listener, || ());
        }
        Self {
            _listener: listener,
        }
    }
}
