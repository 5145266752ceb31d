//! What was last applied to each object, so that the same apply need not be sent again.
//!
//! It holds hashes alone, and so nothing of a Secret's data.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use parking_lot::Mutex;
use trimtab_api::Key;

/// How many field managers and subresources are remembered for one object.
const MAX_APPLIERS: usize = 8;

/// A hash under a random key. A collision would leave drift unhealed, so this is not the quick hash
/// of our maps, for which collisions can be made up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Digest {
    pub fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

/// An apply that succeeded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LastApply {
    /// The field manager and the subresource.
    pub applier: Digest,
    /// What was sent.
    pub request: Digest,
    /// The object that came of it.
    pub result: Digest,
}

/// The last applies to the objects of one kind. The map is ordered because that needs no random
/// seed and shrinks by itself.
#[derive(Default)]
pub(crate) struct Applied(Mutex<BTreeMap<Key, Vec<LastApply>>>);

impl Applied {
    pub fn get(&self, key: &Key, applier: Digest) -> Option<LastApply> {
        let objects = self.0.lock();
        let mut applies = objects.get(key)?.iter();
        applies.find(|apply| apply.applier == applier).copied()
    }

    /// Remembers an apply if its object is still cached. That is asked under the lock, so that a
    /// [`forget_object`](Self::forget_object) cannot come between.
    pub fn insert(&self, key: &Key, apply: LastApply, is_cached: impl FnOnce() -> bool) {
        let mut objects = self.0.lock();
        if !is_cached() {
            return;
        }
        let applies = objects.entry(key.clone()).or_default();
        applies.retain(|known| known.applier != apply.applier);
        applies.truncate(MAX_APPLIERS - 1);
        applies.reserve_exact(1);
        applies.insert(0, apply);
    }

    pub fn forget(&self, key: &Key, applier: Digest) {
        if let Some(applies) = self.0.lock().get_mut(key) {
            applies.retain(|known| known.applier != applier);
        }
    }

    pub fn forget_object(&self, key: impl FnOnce() -> Key) {
        let mut objects = self.0.lock();
        if !objects.is_empty() {
            objects.remove(&key());
        }
    }

    /// How many applies are remembered.
    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.0.lock().values().map(Vec::len).sum()
    }
}
