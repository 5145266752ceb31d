//! The work queue. It holds a key once however often it is added, and never hands one key to two
//! workers.

mod backoff;
mod debounce;
#[cfg(test)]
mod debounce_tests;
mod order;
mod state;
#[cfg(test)]
mod tests;

use std::{fmt::Display, hash::Hash, sync::Arc, time::Duration};

pub use backoff::{Backoff, RateLimiter};
pub(crate) use order::ByPriority;
pub use order::{Order, Priority};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use trimtab_api::{Key, Kind, Str};

use self::{
    debounce::{Debounce, Debouncer},
    state::State,
};
use crate::{cache::table::Item, journal::Trigger};

/// Delays are cut to this, far below where the clock would overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a controller reconciles. As a rule that is an object's [`Key`].
pub trait QueueKey: Clone + Eq + Hash + Display + Send + Sync + 'static {
    /// The namespace, if the key's work depends on no other. Such a key need not wait for whole
    /// kinds to be listed again after a change of leader.
    fn namespace(&self) -> Option<&Str> {
        None
    }

    /// The object that the key stands for. While that, or one that it controls, is set aside, the
    /// key is left alone.
    fn object(&self) -> Option<&Key> {
        None
    }

    /// Whether the key stands for this object, in a controller that is for several kinds. Only
    /// `trimtab explain` asks.
    #[doc(hidden)]
    fn stands_for(&self, _kind: &Kind, _key: &Key) -> bool {
        false
    }
}

impl QueueKey for Key {
    fn namespace(&self) -> Option<&Str> {
        (!self.namespace.is_empty()).then_some(&self.namespace)
    }

    fn object(&self) -> Option<&Key> {
        Some(self)
    }
}

impl QueueKey for String {}

impl QueueKey for Str {}

/// A handle for adding keys to a controller's queue.
pub struct Queue<K> {
    shared: Arc<Shared<K>>,
    priority: Priority,
    event: Option<HandledEvent>,
}

/// The event that a handler is called for. Most add no key, so a [`Trigger`] is made only of those
/// that do.
#[derive(Clone)]
pub(crate) struct HandledEvent {
    pub kind: Str,
    pub object: Item,
    pub change: &'static str,
}

struct Shared<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

/// A key that has been handed to a worker.
pub(crate) struct WorkItem<K> {
    pub key: K,
    pub waited: Duration,
    pub trigger: Option<Trigger>,
}

/// How a reconcile ended, as far as the queue cares.
#[derive(Debug, Default)]
pub(crate) struct Requeue {
    /// Whether to come back after a backoff.
    pub retry: bool,
    /// A timer, which no backoff postpones.
    pub after: Option<Duration>,
}

impl Requeue {
    pub const WITH_BACKOFF: Self = Self {
        retry: true,
        after: None,
    };

    pub fn after(delay: Duration) -> Self {
        Self {
            retry: false,
            after: Some(delay),
        }
    }
}

impl<K: QueueKey> Queue<K> {
    pub(crate) fn new(order: Box<dyn Order<K>>) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State::new(order)),
            changed: Notify::new(),
        });
        Self {
            shared,
            priority: Priority::Normal,
            event: None,
        }
    }

    /// Holds back each key that is added, as [`Builder::debounce`](crate::controller::Builder)
    /// describes.
    pub(crate) fn debounce(&self, quiet: Duration, limit: Duration) {
        let settings = Debounce {
            quiet: quiet.min(LONGEST_DELAY),
            limit: limit.min(LONGEST_DELAY),
        };
        self.shared.state.lock().debouncer = Some(Box::new(Debouncer::new(settings)));
    }

    /// Has `key` reconciled. In a handler the priority is low during start-up and resyncs, and
    /// otherwise normal.
    pub fn add(&self, key: K) {
        self.add_with(key, self.priority);
    }

    /// Has `key` reconciled with this priority, or a higher one that it has already.
    pub fn add_with(&self, key: K, priority: Priority) {
        let trigger = || {
            let HandledEvent {
                kind,
                object,
                change,
            } = self.event.as_ref()?;
            Some(Trigger {
                kind: kind.clone(),
                key: object.meta().key(),
                change,
            })
        };
        let now = Instant::now();
        let began_to_wait = self
            .shared
            .state
            .lock()
            .add_or_hold(key, priority, &trigger, now);
        if began_to_wait {
            self.shared.changed.notify_one();
        }
    }

    /// Has `key` reconciled after `delay`. A key has one timer: the earliest.
    pub fn add_after(&self, key: K, delay: Duration) {
        if delay.is_zero() {
            return self.add(key);
        }
        self.shared
            .state
            .lock()
            .add_at(key, Instant::now() + delay.min(LONGEST_DELAY));
        self.shared.changed.notify_one();
    }

    /// How many keys wait for a worker.
    pub fn len(&self) -> usize {
        self.shared.state.lock().waiting
    }

    /// Whether no key waits for a worker.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn on(&self, priority: Priority, event: HandledEvent) -> Self {
        Self {
            shared: self.shared.clone(),
            priority,
            event: Some(event),
        }
    }

    pub(crate) fn try_next(&self) -> Result<WorkItem<K>, Option<Instant>> {
        let now = Instant::now();
        let (key, wanted) = self.shared.state.lock().take(now)?;
        Ok(wanted.into_item(key, now))
    }

    /// The next key of high priority. The task that calls [`next`](Self::next) may call this
    /// instead.
    pub(crate) async fn next_urgent(&self) -> WorkItem<K> {
        loop {
            let now = Instant::now();
            let taken = self.shared.state.lock().take_urgent(now);
            match taken {
                Some((key, wanted)) => return wanted.into_item(key, now),
                None => self.shared.changed.notified().await,
            }
        }
    }

    /// The next key. One task calls this.
    pub(crate) async fn next(&self) -> WorkItem<K> {
        loop {
            match self.try_next() {
                Ok(job) => return job,
                Err(Some(timer)) => {
                    _ = tokio::time::timeout_at(timer, self.shared.changed.notified()).await
                }
                Err(None) => self.shared.changed.notified().await,
            }
        }
    }

    pub(crate) fn done(&self, key: &K, requeue: &Requeue, limiter: &dyn RateLimiter<K>) {
        let mut state = self.shared.state.lock();
        let now = Instant::now();
        if requeue.retry {
            let backoff = |failures| limiter.delay(key, failures).min(LONGEST_DELAY);
            state.retry(key, now, backoff);
        } else {
            state.forget_failures(key);
        }
        match requeue.after {
            Some(Duration::ZERO) => _ = state.add(key.clone(), Priority::Normal, &|| None, now),
            Some(delay) => state.add_at(key.clone(), now + delay.min(LONGEST_DELAY)),
            None => {}
        }
        state.done(key);
        self.shared.changed.notify_one();
    }

    /// Takes out every key, due or not.
    pub(crate) fn drain(&self) -> Vec<K> {
        self.shared.state.lock().drain()
    }

    pub(crate) fn is_busy(&self) -> bool {
        let state = self.shared.state.lock();
        state.waiting > 0 || state.running_since().next().is_some()
    }

    /// The adds since this was last called, and for how long each running key has run.
    pub(crate) fn sample(&self) -> (u64, Vec<Duration>) {
        let mut state = self.shared.state.lock();
        (
            std::mem::take(&mut state.adds),
            state.running_since().map(|since| since.elapsed()).collect(),
        )
    }
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            priority: self.priority,
            event: self.event.clone(),
        }
    }
}
