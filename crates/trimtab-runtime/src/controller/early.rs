//! Work before the first lists end.
//!
//! Listing a large cluster's pods takes many seconds, and a changed workload needs only those of
//! its own namespace. So until its caches are filled, a controller that has opted in is fed only
//! the objects that evidently have work, and has each one's namespace read before it plans.
//!
//! Its handlers are not called meanwhile, and a destructive write is withheld as it is while a
//! watch is broken. Once the lists have ended every key is queued, as at any start. So a key that
//! cannot be served early is simply dropped.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::{EarlyStart, workers::Controller};
use crate::{
    cache::{AnyInformer, event::Subscription, shard::EventCause, store::StoreEvent},
    queue::{Priority, Queue, QueueKey},
    reconcile::ReconcileContext,
};

/// A small cluster is listed within this time, and is spared the reads.
const WAIT_FOR_LISTS: Duration = Duration::from_millis(100);

impl<K: QueueKey> Controller<K> {
    /// How it starts early, if it does and its caches are yet to be filled.
    pub(super) fn early_start(&self) -> Option<&Arc<EarlyStart<K>>> {
        let early = self.settings.early.as_ref()?;
        let is_listing = !self.informers().iter().all(AnyInformer::has_synced);
        (is_listing && self.settings.preparations.is_empty()).then_some(early)
    }

    /// Gives the subscription that goes on feeding the queue, if there is one.
    pub(super) async fn feed_until_listed(&self, queue: &Queue<K>) -> Option<Subscription> {
        let early = self.early_start()?.clone();
        if timeout(WAIT_FOR_LISTS, self.listed()).await.is_ok() {
            return None;
        }
        let queue = queue.clone();
        let listener = move |event: &StoreEvent, cause| early.handle(event, cause, &queue);
        let primary = self.settings.primary.as_ref();
        let subscription = primary.map(|it| Subscription::raw(it, Arc::new(listener)));
        self.listed().await;
        subscription
    }

    /// The keys that were queued before the lists had ended.
    pub(super) fn take_early_keys(&self) -> Vec<K> {
        let Some(early) = &self.settings.early else {
            return Vec::new();
        };
        let keys = std::mem::take(&mut *early.keys.lock());
        keys.into_keys().collect()
    }

    async fn listed(&self) {
        for informer in self.informers() {
            informer.synced().await;
        }
    }

    /// Whether the caches hold all that a plan for `key` may read. Before their first lists have
    /// ended, this reads the key's namespace.
    pub(super) async fn fill_caches_for(&self, key: &K, context: &ReconcileContext) -> bool {
        let Some(early) = self.early_start() else {
            return true;
        };
        let Some(namespace) = key.namespace() else {
            return false;
        };
        let changed = early.last_change(key);
        let reads: Vec<_> = context
            .shards()
            .map(|shard| shard.read_early(namespace, changed))
            .collect();
        let are_whole = context.stop.run_until_cancelled(join_all(reads)).await;
        // A spec that has changed meanwhile may be newer than the reads. Its key is queued again.
        are_whole.is_some_and(|each| !each.contains(&false)) && early.last_change(key) <= changed
    }
}

impl<K: QueueKey> EarlyStart<K> {
    fn last_change(&self, key: &K) -> Option<Instant> {
        self.keys.lock().get(key).copied().flatten()
    }

    /// Queues an object that has work, and follows it from then on.
    fn handle(&self, event: &StoreEvent, cause: EventCause, queue: &Queue<K>) {
        let (old, new) = match event {
            StoreEvent::Added(new) => (None, new),
            StoreEvent::Updated(old, new) => (Some(old), new),
            StoreEvent::Removed(_) | StoreEvent::SetAside(..) => return,
        };
        let key = (self.key_of)(new.meta());
        let is_followed = self.keys.lock().contains_key(&key);
        let Some(priority) = (self.urgency)(new).or(is_followed.then_some(Priority::Low)) else {
            return;
        };
        let has_new_spec = old.is_none_or(|old| old.meta().generation() != new.meta().generation());
        let changed = (has_new_spec && cause == EventCause::Change).then(Instant::now);
        self.keys
            .lock()
            .entry(key.clone())
            .and_modify(|known| *known = changed.or(*known))
            .or_insert(changed);
        queue.add_with(key, priority);
    }
}
