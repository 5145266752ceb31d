//! Objects by key and by index. Indexes hold slot numbers, so a new version of an object rarely
//! touches them.

use std::{
    any::{Any, TypeId},
    hash::{BuildHasher, Hash},
    ops::Range,
    sync::Arc,
};

use hashbrown::HashTable;
use trimtab_api::collections::{HashMap, HashState};
use trimtab_api::{Key, Meta};

use super::changes::{ChangeSet, Followers};
use crate::view::{Object, Ref};

/// An object of any view. Erasing the view keeps one copy of the cache's code in the binary.
pub(crate) trait Cached: Any + Send + Sync {
    fn meta(&self) -> &Meta;
}

impl<V: Send + Sync + 'static> Cached for Object<V> {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub(crate) type Item = Arc<dyn Cached>;

pub(crate) fn typed<V: Send + Sync + 'static>(item: Item) -> Option<Ref<V>> {
    (item as Arc<dyn Any + Send + Sync>).downcast().ok()
}

#[derive(Default)]
pub(crate) struct Table {
    slots: Vec<Option<Item>>,
    free: Vec<u32>,
    by_key: HashTable<u32>,
    hasher: HashState,
    indexes: Vec<(Option<TypeId>, Box<dyn AnyIndex>)>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.slots.iter().flatten()
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    pub fn items_in(&self, slots: Range<usize>) -> impl Iterator<Item = &Item> {
        self.slots[slots].iter().flatten()
    }

    fn at(&self, slot: u32) -> Option<&Item> {
        self.slots[slot as usize].as_ref()
    }

    fn slot(&self, key: &Key) -> Option<u32> {
        let is_it = |meta: &Meta| *meta.name() == key.name && *meta.namespace() == key.namespace;
        self.by_key
            .find(self.hasher.hash_one(key), |slot| {
                self.at(*slot).is_some_and(|item| is_it(item.meta()))
            })
            .copied()
    }

    pub fn get(&self, key: &Key) -> Option<&Item> {
        self.at(self.slot(key)?)
    }

    pub fn insert(&mut self, key: &Key, item: Item) -> Option<Item> {
        let known = self.slot(key);
        let slot = known.or_else(|| self.free.pop()).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        let old = self.slots[slot as usize].replace(item.clone());
        if known.is_none() {
            let slots = &self.slots;
            let hasher = &self.hasher;
            let hash_of = |slot: &u32| {
                slots[*slot as usize]
                    .as_ref()
                    .map_or(0, |item| hasher.hash_one(item.meta().key()))
            };
            self.by_key
                .insert_unique(hasher.hash_one(key), slot, hash_of);
        }
        for (_, index) in &mut self.indexes {
            index.update(slot, old.as_ref(), Some(&item));
        }
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Item> {
        let slot = self.slot(key)?;
        self.by_key
            .find_entry(self.hasher.hash_one(key), |candidate| *candidate == slot)
            .ok()?
            .remove();
        let old = self.slots[slot as usize].take();
        self.free.push(slot);
        for (_, index) in &mut self.indexes {
            index.update(slot, old.as_ref(), None);
        }
        old
    }

    /// Adds an index, unless one with this identity exists, and returns its number.
    pub fn add_index<K: IndexKey>(&mut self, identity: Option<TypeId>, keys: KeysOf<K>) -> usize {
        if let Some(number) = self
            .indexes
            .iter()
            .position(|(known, _)| identity.is_some() && *known == identity)
        {
            return number;
        }
        let mut index = Buckets {
            keys,
            buckets: HashMap::default(),
            followers: Followers::default(),
            old_keys: Vec::new(),
            new_keys: Vec::new(),
        };
        for (slot, item) in self.slots.iter().enumerate() {
            index.update(slot as u32, None, item.as_ref());
        }
        self.indexes.push((identity, Box::new(index)));
        self.indexes.len() - 1
    }

    /// Has `set` collect what changes under `key` from now on.
    pub fn follow<K: IndexKey>(&mut self, index: usize, key: K, set: &Arc<ChangeSet<Item>>) {
        let index = self.indexes[index].1.as_mut() as &mut dyn Any;
        if let Some(index) = index.downcast_mut::<Buckets<K>>() {
            index.followers.add(key, set);
        }
    }

    pub fn lookup<K: IndexKey>(
        &self,
        index: usize,
        key: &K,
    ) -> impl ExactSizeIterator<Item = Option<&Item>> {
        let index = (self.indexes[index].1.as_ref() as &dyn Any).downcast_ref::<Buckets<K>>();
        let slots = index
            .and_then(|index| index.buckets.get(key))
            .map_or(&[][..], Vec::as_slice);
        slots.iter().map(|slot| self.at(*slot))
    }
}

/// What an index can be keyed by.
pub trait IndexKey: Eq + Hash + Send + Sync + 'static {}

impl<K: Eq + Hash + Send + Sync + 'static> IndexKey for K {}

/// Adds an object's keys to an empty list.
pub(crate) type KeysOf<K> = Arc<dyn Fn(&dyn Cached, &mut Vec<K>) + Send + Sync>;

trait AnyIndex: Any + Send + Sync {
    fn update(&mut self, slot: u32, old: Option<&Item>, new: Option<&Item>);
}

struct Buckets<K> {
    keys: KeysOf<K>,
    /// Each is sorted.
    buckets: HashMap<K, Vec<u32>>,
    followers: Followers<K, Item>,
    /// Empty between updates, and kept so that an update allocates nothing.
    old_keys: Vec<K>,
    new_keys: Vec<K>,
}

fn collect_keys<K>(keys_of: &KeysOf<K>, item: Option<&Item>, keys: &mut Vec<K>) {
    let Some(item) = item else { return };
    // An index function that panics on one object leaves that object out, and the cache whole.
    let collect = std::panic::AssertUnwindSafe(|| keys_of(item.as_ref(), keys));
    if std::panic::catch_unwind(collect).is_err() {
        keys.clear();
    }
}

impl<K: IndexKey> AnyIndex for Buckets<K> {
    fn update(&mut self, slot: u32, old: Option<&Item>, new: Option<&Item>) {
        collect_keys(&self.keys, old, &mut self.old_keys);
        collect_keys(&self.keys, new, &mut self.new_keys);
        if !self.followers.is_empty()
            && let Some(item) = new.or(old)
        {
            let before = (old, self.old_keys.as_slice());
            let after = (new, self.new_keys.as_slice());
            self.followers.note(&item.meta().key(), before, after);
        }
        if self.old_keys == self.new_keys {
            self.old_keys.clear();
            self.new_keys.clear();
            return;
        }
        for key in self.old_keys.drain(..) {
            let Some(bucket) = self.buckets.get_mut(&key) else {
                continue;
            };
            if let Ok(position) = bucket.binary_search(&slot) {
                bucket.remove(position);
            }
            if bucket.is_empty() {
                self.buckets.remove(&key);
            }
        }
        for key in self.new_keys.drain(..) {
            let bucket = self.buckets.entry(key).or_default();
            if let Err(position) = bucket.binary_search(&slot) {
                bucket.insert(position, slot);
            }
        }
    }
}
