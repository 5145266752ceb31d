//! Handlers turn events into keys in a controller's queue.

use trimtab_api::{Key, Kind};

use crate::{
    cache::event::Event,
    queue::{Queue, QueueKey},
    view::{Object, Ref},
};

/// Adds keys for events. It runs on the task that brought the event, so it must be quick. It may
/// read any cache.
///
/// Implement the methods for the events that matter; the others do nothing.
#[allow(unused_variables)]
pub trait Handler<V, K = Key>: Send + Sync + 'static {
    /// An object appeared.
    fn create(&self, object: &Ref<V>, queue: &Queue<K>) {}

    /// An object changed.
    fn update(&self, old: &Ref<V>, new: &Ref<V>, queue: &Queue<K>) {}

    /// An object went.
    fn delete(&self, object: &Ref<V>, queue: &Queue<K>) {}

    /// Something outside the cluster concerns an object.
    fn generic(&self, object: &Ref<V>, queue: &Queue<K>) {}

    /// Any event. By default this calls one of the other methods.
    fn handle(&self, event: &Event<V>, queue: &Queue<K>) {
        match event {
            Event::Create(object) => self.create(object, queue),
            Event::Update { old, new } => self.update(old, new, queue),
            Event::Delete(object) => self.delete(object, queue),
            Event::Generic(object) => self.generic(object, queue),
        }
    }
}

struct FromFn<F>(F);

impl<V, K, F: Fn(&Event<V>, &Queue<K>) + Send + Sync + 'static> Handler<V, K> for FromFn<F> {
    fn handle(&self, event: &Event<V>, queue: &Queue<K>) {
        (self.0)(event, queue);
    }
}

/// Calls `handle` for every event.
pub fn from_fn<V, K>(
    handle: impl Fn(&Event<V>, &Queue<K>) + Send + Sync + 'static,
) -> impl Handler<V, K> {
    FromFn(handle)
}

/// Enqueues the keys that `keys` gives for the object: for both its versions in an update.
pub fn map<V, K: QueueKey, I: IntoIterator<Item = K>>(
    keys: impl Fn(&Object<V>) -> I + Send + Sync + 'static,
) -> impl Handler<V, K> {
    from_fn(move |event, queue| {
        for key in event.versions().flat_map(|object| keys(object)) {
            queue.add(key);
        }
    })
}

/// Enqueues the object itself.
pub fn object<V>() -> impl Handler<V> {
    from_fn(|event: &Event<V>, queue| queue.add(event.object().meta.key()))
}

/// Enqueues the object's controlling owner, if that is of this kind.
pub fn owner<V>(kind: Kind) -> impl Handler<V> {
    map(move |object: &Object<V>| object.meta.controller()?.key(&kind, &object.meta))
}

/// Enqueues each of the object's owners of this kind, controlling or not.
pub fn every_owner<V>(kind: Kind) -> impl Handler<V> {
    map(move |object: &Object<V>| {
        object
            .meta
            .owners()
            .iter()
            .filter_map(|owner| owner.key(&kind, &object.meta))
            .collect::<Vec<_>>()
    })
}
