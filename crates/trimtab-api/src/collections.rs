//! Hash maps and sets whose order a simulation's seed can fix.
//!
//! The order of a map decides the order of writes, so a run replays only if it repeats. Outside a
//! simulation the hashes are as random as those of the standard library.

use std::{
    hash::{BuildHasher, Hash},
    sync::OnceLock,
};

use foldhash::{SharedSeed, fast::FoldHasher};

/// A hash map. Make one with `default()`.
pub type HashMap<K, V> = std::collections::HashMap<K, V, HashState>;

/// A hash set. Make one with `default()`.
pub type HashSet<T> = std::collections::HashSet<T, HashState>;

/// Interned values carry their hash from thread to thread, so this is of the whole process.
static PROCESS_SEED: OnceLock<&'static SharedSeed> = OnceLock::new();

fn process_seed() -> &'static SharedSeed {
    PROCESS_SEED.get_or_init(SharedSeed::global_random)
}

/// Makes hashes the same in every process. It has no effect once anything has been hashed.
pub fn fix_process_seed() {
    PROCESS_SEED.get_or_init(SharedSeed::global_fixed);
}

/// A hash that is the same throughout this process.
pub fn process_hash(value: impl Hash) -> u64 {
    foldhash::quality::SeedableRandomState::with_seed(0, process_seed()).hash_one(value)
}

/// The seed of one map, drawn from the thread's random numbers.
#[derive(Debug, Clone, Copy)]
pub struct HashState(u64);

impl Default for HashState {
    fn default() -> Self {
        Self(fastrand::u64(..))
    }
}

impl BuildHasher for HashState {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        FoldHasher::with_seed(self.0, process_seed())
    }
}
