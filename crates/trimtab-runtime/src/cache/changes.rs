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
    /// Notes both sides of a change under one lock. Otherwise another thread could take half of an
    /// update, which looks like a deletion.
    fn note(&self, key: Key, old: Option<&T>, new: Option<&T>) {
        let mut changes = self.0.lock();
        let versions = changes.entry(key.clone()).or_insert_with(|| Versions {
            old: old.cloned(),
            new: None,
        });
        versions.new = new.cloned();
        if versions.old.is_none() && versions.new.is_none() {
            changes.remove(&key);
        }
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

impl<K: Eq + std::hash::Hash, T: Clone> Followers<K, T> {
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

    /// Tells the sets that follow an object's old or new index keys of its change. Each hears only
    /// of the versions that are under its keys.
    pub fn note(
        &mut self,
        key: &Key,
        (old, old_keys): (Option<&T>, &[K]),
        (new, new_keys): (Option<&T>, &[K]),
    ) {
        let before = self.of(old_keys);
        let after = self.of(new_keys);
        for set in &before {
            set.note(key.clone(), old, new.filter(|_| is_among(set, &after)));
        }
        for set in after.iter().filter(|set| !is_among(set, &before)) {
            set.note(key.clone(), None, new);
        }
    }

    /// The sets that follow any of `keys`, each once.
    fn of(&mut self, keys: &[K]) -> Vec<Arc<ChangeSet<T>>> {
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
                if !is_among(&set, &found) {
                    found.push(set);
                }
            }
        }
        found
    }
}

fn is_among<T>(set: &Arc<T>, sets: &[Arc<T>]) -> bool {
    sets.iter().any(|other| Arc::ptr_eq(other, set))
}

/// Says whether any is left.
fn keep_living<T>(sets: &mut Vec<Weak<T>>) -> bool {
    sets.retain(|set| set.strong_count() > 0);
    !sets.is_empty()
}
