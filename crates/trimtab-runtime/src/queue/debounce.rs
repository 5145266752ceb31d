//! Holds a key back until its events pause.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;
use trimtab_api::collections::HashMap;

use super::{Priority, QueueKey};
use crate::journal::Trigger;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Debounce {
    /// For how long a key must have had no event.
    pub quiet: Duration,
    /// For how long it is held at most.
    pub limit: Duration,
}

pub(super) struct Held {
    pub priority: Priority,
    pub trigger: Option<Trigger>,
    deadline: Instant,
    /// Its place in [`Debouncer::due`].
    due: (Instant, u64),
}

pub(super) struct Debouncer<K> {
    settings: Debounce,
    held: HashMap<K, Held>,
    /// By their time and a serial number, which keeps equal times apart.
    due: BTreeMap<(Instant, u64), K>,
    events: u64,
}

impl<K: QueueKey> Debouncer<K> {
    pub fn new(settings: Debounce) -> Self {
        Self {
            settings,
            held: HashMap::default(),
            due: BTreeMap::new(),
            events: 0,
        }
    }

    /// Notes an event.
    pub fn hold(
        &mut self,
        key: K,
        priority: Priority,
        trigger: &dyn Fn() -> Option<Trigger>,
        now: Instant,
    ) {
        self.events += 1;
        let quiet_at = now + self.settings.quiet;
        let held = self.held.entry(key.clone()).or_insert_with(|| Held {
            priority,
            trigger: trigger(),
            deadline: now + self.settings.limit,
            due: (quiet_at, self.events),
        });
        self.due.remove(&held.due);
        held.priority = held.priority.max(priority);
        held.due = (quiet_at.min(held.deadline), self.events);
        self.due.insert(held.due, key);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<(K, Held)> {
        let first = self.due.first_entry().filter(|it| it.key().0 <= now)?;
        let key = first.remove();
        let held = self.release(&key)?;
        Some((key, held))
    }

    pub fn release(&mut self, key: &K) -> Option<Held> {
        let held = self.held.remove(key)?;
        self.due.remove(&held.due);
        if self.held.is_empty() {
            self.held.shrink_to(64);
        }
        Some(held)
    }
}
