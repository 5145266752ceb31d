//! Where a controller's events come from.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use crate::{
    cache::{
        AnyInformer, Cache, Informer,
        index::metadata_of,
        shard::{Cause, Listener},
        store::Change,
        table::{Item, typed},
    },
    predicate::Predicate,
    view::{Metadata, Object, Ref, Typed, View},
};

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

/// Events about objects of the view `V`. A reference to an informer converts into one.
pub struct Source<V> {
    pub(crate) origin: Origin<V>,
    pub(crate) predicates: Vec<Predicate<V>>,
}

pub(crate) enum Origin<V> {
    Informer(
        Box<dyn FnOnce(&Cache) -> AnyInformer + Send>,
        fn(Item) -> Option<Ref<V>>,
    ),
    Channel(Arc<Mutex<mpsc::Receiver<Ref<V>>>>),
}

/// The objects of `V`'s kind, from the manager's cache.
pub fn kind<V: Typed>() -> Source<V> {
    Source::new(Origin::Informer(
        Box::new(|cache| AnyInformer::clone(&cache.informer::<V>())),
        typed,
    ))
}

/// A [`Generic`](Event::Generic) event for each object that is sent. Only the leader receives.
pub fn channel<V>(receiver: mpsc::Receiver<Ref<V>>) -> Source<V> {
    Source::new(Origin::Channel(Arc::new(Mutex::new(receiver))))
}

impl<V> Source<V> {
    fn new(origin: Origin<V>) -> Self {
        Self {
            origin,
            predicates: Vec::new(),
        }
    }

    /// Only the events that `predicate` lets through.
    #[must_use]
    pub fn when(mut self, predicate: Predicate<V>) -> Self {
        self.predicates.push(predicate);
        self
    }
}

impl<V: View> From<&Informer<V>> for Source<V> {
    fn from(informer: &Informer<V>) -> Self {
        let informer = AnyInformer::clone(informer);
        Self::new(Origin::Informer(Box::new(|_| informer), typed))
    }
}

impl From<&AnyInformer> for Source<Metadata> {
    fn from(informer: &AnyInformer) -> Self {
        let informer = informer.clone();
        Self::new(Origin::Informer(Box::new(|_| informer), metadata_of))
    }
}

impl<V: View> Informer<V> {
    /// The informer's events that `predicate` lets through.
    pub fn when(&self, predicate: Predicate<V>) -> Source<V> {
        Source::from(self).when(predicate)
    }

    /// Calls `listen` with a `Create` for each object held, and then with each change, until the result is dropped.
    ///
    /// It runs on the task that brought the change, so it must be quick. It may read any cache.
    pub fn subscribe(&self, listen: impl Fn(&Event<V>) + Send + Sync + 'static) -> Subscription {
        Subscription::new(self, typed, move |event, _| listen(event))
    }
}

impl AnyInformer {
    /// As [`Informer::subscribe`], on metadata alone.
    pub fn subscribe_metadata(
        &self,
        listen: impl Fn(&Event<Metadata>) + Send + Sync + 'static,
    ) -> Subscription {
        Subscription::new(self, metadata_of, move |event, _| listen(event))
    }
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
        show: fn(Item) -> Option<Ref<V>>,
        listen: impl Fn(&Event<V>, Cause) + Send + Sync + 'static,
    ) -> Self {
        let listener = move |change: &Change, cause| {
            let event = match change.clone() {
                Change::Added(item) => show(item).map(Event::Create),
                Change::Updated(old, new) => show(old)
                    .zip(show(new))
                    .map(|(old, new)| Event::Update { old, new }),
                Change::Removed(item) => show(item).map(Event::Delete),
                Change::SetAside(..) => None,
            };
            for event in event.iter() {
                listen(event, cause);
            }
        };
        Self::raw(informer, Arc::new(listener))
    }
}
