//! What a reconcile is given and what it returns, be it a reconciler's or a planner's.

use std::{sync::Arc, time::Duration};

use futures::future::{join_all, try_join_all};
use tokio_util::sync::CancellationToken;
use trimtab_api::{Kind, Str};

use crate::{
    Client, Error, Result,
    cache::{AnyInformer, Shard},
    client::checkpoint::CacheCheckpoint,
    progress::Ending,
    queue::Requeue,
};

/// How soon a key comes back whose writes were withheld because of the state of the caches.
const WITHHELD_RETRY: Duration = Duration::from_secs(1);

/// What the reconciles of one controller share during one term of leadership.
pub(crate) struct ReconcileContext {
    pub name: Str,
    pub client: Client,
    pub informers: Arc<[AnyInformer]>,
    pub stop: CancellationToken,
}

impl ReconcileContext {
    pub fn shards(&self) -> impl Iterator<Item = &Arc<Shard>> {
        self.informers.iter().flat_map(AnyInformer::shards)
    }

    /// A kind for which [`verify`](Self::verify) has something to do.
    pub fn unverified_kind(&self, namespace: Option<&Str>) -> Option<Kind> {
        let shard = self.shards().find(|shard| !shard.is_verified(namespace))?;
        Some(shard.kind.clone())
    }

    /// Makes the controller's caches fit to base writes on.
    pub async fn verify(&self, namespace: Option<&Str>) -> Result<()> {
        let each: Vec<_> = self.shards().map(|shard| shard.verify(namespace)).collect();
        match self.stop.run_until_cancelled(try_join_all(each)).await {
            Some(result) => result.map(drop),
            None => Err(Error::Stopping),
        }
    }

    /// The state of the caches, to be taken before they are read.
    pub fn checkpoint(&self) -> CacheCheckpoint {
        CacheCheckpoint::now(self.client.cache(), &self.informers)
    }

    /// As [`checkpoint`](Self::checkpoint), once broken watches have been made up for by reads
    /// where that is possible.
    pub async fn caught_up_checkpoint(&self, namespace: Option<&Str>) -> CacheCheckpoint {
        let mut checkpoint = self.checkpoint();
        if checkpoint.behind.is_some() {
            let each: Vec<_> = self
                .shards()
                .map(|shard| shard.catch_up(namespace))
                .collect();
            let caught_up = self.stop.run_until_cancelled(join_all(each)).await;
            if caught_up.is_some_and(|each| !each.contains(&false)) {
                checkpoint.behind = None;
            }
        }
        checkpoint
    }
}

/// How a reconcile ended.
#[derive(Debug, Default)]
pub(crate) struct ReconcileResult {
    pub requeue: Requeue,
    pub error: Option<String>,
    /// Whether the error is part of normal running, as a conflict is.
    pub routine: bool,
}

impl ReconcileResult {
    pub fn failed(error: &Error) -> Self {
        Self {
            routine: error.is_withheld(),
            ..Self::retry(error.to_string())
        }
    }

    pub fn retry(error: String) -> Self {
        Self {
            error: Some(error),
            ..Self::from(Requeue::WITH_BACKOFF)
        }
    }

    pub fn ending(&self) -> Ending<'_> {
        Ending {
            error: self.error.as_deref(),
            is_routine: self.routine,
            is_retried: self.requeue.retry,
            requeue_after: self.requeue.after,
        }
    }

    /// Has the key come back after `delay` at the latest.
    pub fn no_later_than(mut self, delay: Duration) -> Self {
        let earliest = self.requeue.after.map_or(delay, |known| known.min(delay));
        self.requeue.after = Some(earliest);
        self
    }

    /// Has the key come back soon if `checkpoint` withheld one of its writes. No backoff postpones
    /// that.
    pub fn soon_if_withheld(self, checkpoint: &CacheCheckpoint) -> Self {
        if checkpoint.stopped_a_write() {
            self.no_later_than(WITHHELD_RETRY)
        } else {
            self
        }
    }
}

impl From<Requeue> for ReconcileResult {
    fn from(requeue: Requeue) -> Self {
        Self {
            requeue,
            ..Self::default()
        }
    }
}
