//! Where a controller's events come from.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use crate::{
    cache::{
        AnyInformer, Cache, Informer,
        index::metadata_of,
        table::{Item, typed},
    },
    predicate::Predicate,
    view::{Metadata, Ref, Typed, View},
};

pub use crate::cache::event::{Event, Subscription};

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
}
