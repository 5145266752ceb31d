//! The state of the caches that a reconcile read, against which its writes are checked as they
//! leave.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Key, Kind, Meta};

use super::mutation::Mutation;
use crate::{
    Error, Result,
    cache::{AnyInformer, Cache, Shard},
    transport::Verb,
};

tokio::task_local! {
    /// Set while a reconcile writes.
    pub(crate) static CHECKPOINT: Arc<CacheCheckpoint>;
}

/// A delete or an update of unknown outcome.
#[derive(Clone)]
pub(crate) struct PendingWrite {
    pub verb: Verb,
    pub shard: Arc<Shard>,
    /// The object as it was when the request left.
    pub object: Meta,
    /// When the server has given up on the request.
    pub until: Instant,
}

pub(crate) struct CacheCheckpoint {
    cache: Cache,
    informers: Arc<[AnyInformer]>,
    /// Moves on when one of the watches breaks or a cache is invalidated.
    epoch: u64,
    /// A kind whose cache was behind already.
    pub behind: Option<Kind>,
    /// Objects that must not be written, since a pending write may use up the room for that.
    pub held_back: Vec<(Kind, Key)>,
    stopped_a_write: AtomicBool,
    pending: Mutex<Vec<PendingWrite>>,
}

fn epoch(cache: &Cache, informers: &[AnyInformer]) -> u64 {
    let shards = informers.iter().flat_map(AnyInformer::shards);
    cache.restores() + shards.map(|shard| shard.state.read().epoch()).sum::<u64>()
}

/// A cache whose first list has not ended has no watch yet, and so is behind too.
fn behind(informers: &[AnyInformer]) -> Option<Kind> {
    let mut shards = informers.iter().flat_map(AnyInformer::shards);
    shards
        .find(|shard| {
            let state = shard.state.read();
            state.is_behind() || !state.is_listed()
        })
        .map(|shard| shard.kind.clone())
}

impl CacheCheckpoint {
    /// Take it before the caches are read.
    pub fn now(cache: &Cache, informers: &Arc<[AnyInformer]>) -> Self {
        Self {
            epoch: epoch(cache, informers),
            behind: behind(informers),
            cache: cache.clone(),
            informers: informers.clone(),
            held_back: Vec::new(),
            stopped_a_write: AtomicBool::new(false),
            pending: Mutex::default(),
        }
    }

    /// Whether a write may leave. One that destroys something needs every cache behind it to be
    /// current.
    pub fn check(&self, mutation: &Mutation<'_>) -> Result<()> {
        let Some(refusal) = self.refusal(mutation) else {
            return Ok(());
        };
        self.stopped_a_write.store(true, Ordering::Relaxed);
        Err(refusal)
    }

    fn refusal(&self, mutation: &Mutation<'_>) -> Option<Error> {
        let is_target = |(kind, key): &(Kind, Key)| kind == mutation.kind && key == mutation.key;
        if mutation.subresource.is_empty() && self.held_back.iter().any(is_target) {
            return Some(Error::EarlierWritePending);
        }
        if !mutation.destructive {
            return None;
        }
        if let Some(kind) = &self.behind {
            return Some(Error::CacheBehind(Box::new(kind.clone())));
        }
        if epoch(&self.cache, &self.informers) == self.epoch {
            return None;
        }
        let kind = behind(&self.informers).unwrap_or_else(|| mutation.kind.clone());
        Some(Error::CacheBehind(Box::new(kind)))
    }

    pub fn stopped_a_write(&self) -> bool {
        self.stopped_a_write.load(Ordering::Relaxed)
    }

    pub fn add_pending(&self, write: PendingWrite) {
        self.pending.lock().push(write);
    }

    pub fn take_pending(&self) -> Vec<PendingWrite> {
        std::mem::take(&mut self.pending.lock())
    }
}
