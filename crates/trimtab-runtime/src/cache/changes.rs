//! Collects what changes under some keys of an index, until a [`Tracker`](super::Tracker) takes it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use trimtab_api::{Key, collections::HashMap};

/// The first and the last version of each object that has changed. An object that came and went is
/// forgotten, so this never outgrows the objects that were there at first plus those there now.
pub(crate) struct ChangeSet<T>(Mutex<HashMap<Key, Versions<T>>>);

pub(crate) struct Versions<T> {
    pub old: Option<T>,
    pub new: Option<T>,
}

impl<T> Default for ChangeSet<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> ChangeSet<T> {
    pub fn left(&self, key: Key, object: &T) {
        let mut changes = self.0.lock();
        match changes.get_mut(&key) {
            Some(Versions { old: None, .. }) => drop(changes.remove(&key)),
            Some(versions) => versions.new = None,
            None => {
                let old = Some(object.clone());
                changes.insert(key, Versions { old, new: None });
            }
        }
    }

    pub fn entered(&self, key: Key, object: &T) {
        let unknown = Versions {
            old: None,
            new: None,
        };
        self.0.lock().entry(key).or_insert(unknown).new = Some(object.clone());
    }

    pub fn take(&self) -> HashMap<Key, Versions<T>> {
        std::mem::take(&mut self.0.lock())
    }
}

/// The change sets that follow the keys of one index.
pub(crate) struct Followers<K, T>(HashMap<K, Vec<Weak<ChangeSet<T>>>>);

impl<K, T> Default for Followers<K, T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + std::hash::Hash, T> Followers<K, T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Has `set` follow `key` for as long as it lives.
    pub fn add(&mut self, key: K, set: &Arc<ChangeSet<T>>) {
        // Only before the map would grow, so that adding takes constant time on average.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, sets| keep_living(sets));
        }
        let sets = self.0.entry(key).or_default();
        keep_living(sets);
        sets.push(Arc::downgrade(set));
    }

    /// The sets that follow any of `keys`, each once.
    pub fn of(&mut self, keys: &[K]) -> Vec<Arc<ChangeSet<T>>> {
        let mut found: Vec<Arc<_>> = Vec::new();
        for key in keys {
            let Some(sets) = self.0.get_mut(key) else {
                continue;
            };
            if !keep_living(sets) {
                self.0.remove(key);
                continue;
            }
            for set in sets.iter().filter_map(Weak::upgrade) {
                if !found.iter().any(|known| Arc::ptr_eq(known, &set)) {
                    found.push(set);
                }
            }
        }
        found
    }
}

/// Says whether any is left.
fn keep_living<T>(sets: &mut Vec<Weak<T>>) -> bool {
    sets.retain(|set| set.strong_count() > 0);
    !sets.is_empty()
}
