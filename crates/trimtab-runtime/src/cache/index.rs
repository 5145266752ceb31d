use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    sync::Arc,
};

use trimtab_api::{Meta, Str, Uid};

use super::{
    AnyInformer, Informer, Tracker,
    table::{Cached, IndexKey, Item, KeysOf, typed},
};
use crate::view::{Metadata, Object, Ref, View};

/// Finds the objects of a kind by a key that is computed from each.
pub struct Index<V, K> {
    informer: AnyInformer,
    /// The index's number in each shard.
    numbers: Arc<[usize]>,
    to_view: fn(Item) -> Option<Ref<V>>,
    key: PhantomData<fn(K)>,
}

/// A function that captures nothing always gives the same keys, so its type identifies its index.
fn identity<F: 'static>() -> Option<TypeId> {
    (size_of::<F>() == 0).then(TypeId::of::<F>)
}

impl<V: View> Informer<V> {
    /// An index under whichever keys `keys` gives for each object. It can be added at any time.
    ///
    /// `keys` must be pure and must not read the cache. Callers that pass the same `fn` share one
    /// index.
    pub fn index<K, I, F>(&self, keys: F) -> Index<V, K>
    where
        K: IndexKey,
        I: IntoIterator<Item = K>,
        F: Fn(&Object<V>) -> I + Send + Sync + 'static,
    {
        // The closure is of no size if `keys` is, and its type is as good an identity.
        self.index_into(move |object, all| all.extend(keys(object)))
    }

    /// As [`index`](Self::index), for keys that would have to be collected to be returned.
    pub(super) fn index_into<K, F>(&self, add_keys: F) -> Index<V, K>
    where
        K: IndexKey,
        F: Fn(&Object<V>, &mut Vec<K>) + Send + Sync + 'static,
    {
        let keys = move |item: &dyn Cached, all: &mut Vec<K>| {
            if let Some(object) = (item as &dyn Any).downcast_ref() {
                add_keys(object, all);
            }
        };
        Index::new(self, identity::<F>(), Arc::new(keys), typed)
    }

    /// The objects by the uid of their controlling owner.
    pub fn by_controller(&self) -> Index<V, Uid> {
        self.index(|object| object.meta.controller().map(|owner| owner.uid.clone()))
    }

    /// The objects by namespace.
    pub fn by_namespace(&self) -> Index<V, Str> {
        self.index(|object| Some(object.meta.namespace().clone()))
    }
}

impl AnyInformer {
    /// As [`Informer::index`], on metadata alone.
    pub fn index_metadata<K, I, F>(&self, keys: F) -> Index<Metadata, K>
    where
        K: IndexKey,
        I: IntoIterator<Item = K>,
        F: Fn(&Meta) -> I + Send + Sync + 'static,
    {
        let keys = move |item: &dyn Cached, all: &mut Vec<K>| all.extend(keys(item.meta()));
        Index::new(self, identity::<F>(), Arc::new(keys), metadata_of)
    }
}

pub(crate) fn metadata_of(item: Item) -> Option<Ref<Metadata>> {
    Some(Object::new(item.meta().clone(), Metadata::default()))
}

impl<V, K: IndexKey> Index<V, K> {
    fn new(
        informer: &AnyInformer,
        id: Option<TypeId>,
        keys: KeysOf<K>,
        to_view: fn(Item) -> Option<Ref<V>>,
    ) -> Self {
        let numbers = informer
            .shards()
            .iter()
            .map(|shard| shard.store.write().table.add_index(id, keys.clone()));
        Self {
            informer: informer.clone(),
            numbers: numbers.collect(),
            to_view,
            key: PhantomData,
        }
    }

    /// The objects under `key`, in no order.
    pub fn get(&self, key: &K) -> Vec<Ref<V>> {
        let mut found = Vec::new();
        for (shard, number) in self.informer.shards().iter().zip(self.numbers.iter()) {
            let store = shard.store.read();
            let items = store.table.lookup(*number, key).flatten().cloned();
            found.extend(items.filter_map(self.to_view));
        }
        found
    }

    /// The objects under `key`, in no order, and a tracker of how they change from now on.
    pub fn track(&self, key: &K) -> (Vec<Ref<V>>, Tracker<V>)
    where
        K: Clone,
    {
        self.track_any(std::slice::from_ref(key))
    }

    /// As [`track`](Self::track), for keys of which no object has more than one.
    pub(super) fn track_any(&self, keys: &[K]) -> (Vec<Ref<V>>, Tracker<V>)
    where
        K: Clone,
    {
        let tracker = Tracker {
            changes: Arc::default(),
            to_view: self.to_view,
            selection: None,
        };
        let mut found = Vec::new();
        for (shard, number) in self.informer.shards().iter().zip(self.numbers.iter()) {
            let table = &mut shard.store.write().table;
            for key in keys {
                table.follow(*number, key.clone(), &tracker.changes);
                let items = table.lookup(*number, key).flatten().cloned();
                found.extend(items.filter_map(self.to_view));
            }
        }
        (found, tracker)
    }

    /// How many objects are under `key`.
    pub fn count(&self, key: &K) -> usize {
        let shards = self.informer.shards().iter().zip(self.numbers.iter());
        shards
            .map(|(shard, number)| shard.store.read().table.lookup(*number, key).len())
            .sum()
    }
}

impl<V, K> Clone for Index<V, K> {
    fn clone(&self) -> Self {
        Self {
            informer: self.informer.clone(),
            numbers: self.numbers.clone(),
            ..*self
        }
    }
}
