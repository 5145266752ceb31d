use std::{
    any::Any,
    borrow::Borrow,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::{Arc, Weak},
};

use hashbrown::HashTable;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::collections::process_hash;

type Entry = (u64, Weak<dyn Any + Send + Sync>);

const SHARDS: usize = 16;
static TABLES: [Mutex<HashTable<Entry>>; SHARDS] = [const { Mutex::new(HashTable::new()) }; SHARDS];

fn table(hash: u64) -> &'static Mutex<HashTable<Entry>> {
    // The table itself uses the lowest and the highest bits.
    &TABLES[(hash >> 32) as usize % SHARDS]
}

/// An interned value, one word wide. Equal values share one allocation, so cloning and comparing
/// are O(1).
pub struct Shared<T>(Arc<Node<T>>);

struct Node<T> {
    hash: u64,
    value: T,
}

impl<T> Drop for Node<T> {
    fn drop(&mut self) {
        let address = std::ptr::from_ref(self);
        let mut table = table(self.hash).lock();
        if let Ok(entry) = table.find_entry(self.hash, |(_, weak)| {
            std::ptr::addr_eq(weak.as_ptr(), address)
        }) {
            entry.remove();
        }
        if table.capacity() > 256 && table.len() < table.capacity() / 8 {
            table.shrink_to_fit(|(hash, _)| *hash);
        }
    }
}

impl<T: Eq + Hash + Send + Sync + 'static> Shared<T> {
    /// Interns `value`.
    pub fn new(value: T) -> Self {
        Self::intern(
            process_hash(&value),
            value,
            |known, value| known == value,
            |value| value,
        )
    }

    /// Interns a copy of `value`, which is made only if no equal one is held.
    pub(crate) fn from_ref<Q>(value: &Q) -> Self
    where
        Q: Eq + Hash + ?Sized,
        T: Borrow<Q> + for<'a> From<&'a Q>,
    {
        Self::intern(
            process_hash(value),
            value,
            |known, value| known.borrow() == *value,
            T::from,
        )
    }

    fn intern<Q>(
        hash: u64,
        value: Q,
        equal: impl Fn(&T, &Q) -> bool,
        own: impl FnOnce(Q) -> T,
    ) -> Self {
        // Dropping a node takes a table's lock, so whatever may be a last reference outlives the
        // guard.
        let mut bystanders = Vec::new();
        let mut table = table(hash).lock();
        let found = table
            .iter_hash(hash)
            .filter(|entry| entry.0 == hash)
            .find_map(|entry| {
                match entry.1.upgrade()?.downcast::<Node<T>>() {
                    Ok(node) if equal(&node.value, &value) => return Some(node),
                    Ok(node) => bystanders.push(node as Arc<dyn Any + Send + Sync>),
                    Err(other) => bystanders.push(other),
                }
                None
            });
        if let Some(node) = found {
            drop(table);
            return Self(node);
        }
        let node = Arc::new(Node {
            hash,
            value: own(value),
        });
        table.insert_unique(
            hash,
            (hash, Arc::downgrade(&node) as Weak<_>),
            |(hash, _)| *hash,
        );
        Self(node)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl<T: Default + Eq + Hash + Send + Sync + 'static> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.value.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de> + Eq + Hash + Send + Sync + 'static> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_held_once_and_freed_with_its_last_user() {
        let witness = Arc::new("held once");
        let first = Shared::new(witness.clone());
        let second = Shared::new(witness.clone());
        let hash = first.0.hash;
        assert_eq!(first, second);
        assert_eq!(Arc::strong_count(&witness), 2);
        drop((first, second));
        assert_eq!(Arc::strong_count(&witness), 1);
        assert!(table(hash).lock().iter().all(|entry| entry.0 != hash));
    }

    #[test]
    fn threads_that_intern_and_drop_nested_values_agree() {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for number in 0..5000_u32 {
                        let make = || Shared::new(Shared::new(number % 7));
                        assert_eq!(make(), make());
                    }
                });
            }
        });
    }
}
