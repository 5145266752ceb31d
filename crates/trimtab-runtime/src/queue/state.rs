//! The queue's bookkeeping, without a clock or a lock.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;
use trimtab_api::collections::HashMap;

use super::{Order, Priority, QueueKey, WorkItem, debounce::Debouncer};
use crate::journal::Trigger;

#[derive(Default)]
struct KeyEntry {
    /// Set while the key waits, or has to be handed out again once its worker is done.
    wanted: Option<Wanted>,
    running: Option<Instant>,
    timer: Option<(Instant, u64)>,
    failures: Option<Failures>,
}

#[derive(Clone, Copy)]
struct Failures {
    in_a_row: u32,
    /// When the retry of the last one is due.
    retry_at: Instant,
}

pub(super) struct Wanted {
    priority: Priority,
    since: Instant,
    trigger: Option<Trigger>,
}

impl Wanted {
    pub fn into_item<K>(self, key: K, now: Instant) -> WorkItem<K> {
        WorkItem {
            key,
            waited: now - self.since,
            trigger: self.trigger,
        }
    }
}

pub(super) struct State<K> {
    entries: HashMap<K, KeyEntry>,
    order: Box<dyn Order<K>>,
    /// By their time and a serial number, which keeps equal times apart.
    timers: BTreeMap<(Instant, u64), K>,
    timers_set: u64,
    pub debouncer: Option<Box<Debouncer<K>>>,
    pub waiting: usize,
    pub adds: u64,
}

impl<K: QueueKey> State<K> {
    pub fn new(order: Box<dyn Order<K>>) -> Self {
        Self {
            entries: HashMap::default(),
            order,
            timers: BTreeMap::new(),
            timers_set: 0,
            debouncer: None,
            waiting: 0,
            adds: 0,
        }
    }

    /// As [`add`](Self::add), unless the key is debounced. Start-up is no burst, and is not.
    pub fn add_or_hold(
        &mut self,
        key: K,
        priority: Priority,
        trigger: &dyn Fn() -> Option<Trigger>,
        now: Instant,
    ) -> bool {
        if let Some(debouncer) = &mut self.debouncer
            && priority > Priority::Low
            && self
                .entries
                .get(&key)
                .is_none_or(|entry| entry.wanted.is_none())
        {
            debouncer.hold(key, priority, trigger, now);
            return true;
        }
        self.add(key, priority, trigger, now)
    }

    /// Returns whether a key began to wait.
    pub fn add(
        &mut self,
        key: K,
        priority: Priority,
        trigger: &dyn Fn() -> Option<Trigger>,
        now: Instant,
    ) -> bool {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry
            .wanted
            .as_ref()
            .is_some_and(|wanted| wanted.priority >= priority)
        {
            return false;
        }
        let is_new = entry.wanted.is_none();
        entry.wanted = Some(Wanted {
            priority,
            since: now,
            trigger: trigger(),
        });
        self.adds += u64::from(is_new);
        if entry.running.is_some() {
            return false;
        }
        self.waiting += usize::from(is_new);
        self.order.push(key, priority);
        true
    }

    /// Of several timers for one key, the earliest stays.
    pub fn add_at(&mut self, key: K, time: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.timer.is_none_or(|(known, _)| time < known) {
            self.timers_set += 1;
            if let Some(old) = entry.timer.replace((time, self.timers_set)) {
                self.timers.remove(&old);
            }
            self.timers.insert((time, self.timers_set), key);
        }
    }

    /// The next key to work on, or else when the next timer is due.
    pub fn take(&mut self, now: Instant) -> Result<(K, Wanted), Option<Instant>> {
        while let Some(due) = self
            .timers
            .first_entry()
            .filter(|timer| timer.key().0 <= now)
        {
            let key = due.remove();
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.timer = None;
            }
            self.add(key, Priority::Normal, &|| None, now);
        }
        while let Some((key, held)) = self.debouncer.as_mut().and_then(|it| it.pop_due(now)) {
            self.add(key, held.priority, &|| held.trigger.clone(), now);
        }
        while let Some(key) = self.order.pop() {
            if let Some(wanted) = self.hand_out(&key, Priority::Low, now) {
                return Ok((key, wanted));
            }
        }
        let timer = self.timers.first_key_value().map(|((time, _), _)| *time);
        let debounced = self.debouncer.as_ref().and_then(|it| it.next_due());
        Err(timer.into_iter().chain(debounced).min())
    }

    /// The next key of high priority, out of turn.
    pub fn take_urgent(&mut self, now: Instant) -> Option<(K, Wanted)> {
        while let Some(key) = self.order.pop_urgent() {
            if let Some(wanted) = self.hand_out(&key, Priority::High, now) {
                return Some((key, wanted));
            }
        }
        None
    }

    /// Marks the key as running, if it waits with at least this priority.
    fn hand_out(&mut self, key: &K, lowest: Priority, now: Instant) -> Option<Wanted> {
        let entry = self.entries.get_mut(key)?;
        let is_idle = entry.running.is_none();
        let wanted = entry
            .wanted
            .take_if(|it| is_idle && it.priority >= lowest)?;
        entry.running = Some(now);
        self.waiting -= 1;
        // This reconcile sees whatever the events so far were about.
        if let Some(debouncer) = &mut self.debouncer {
            debouncer.release(key);
        }
        Some(wanted)
    }

    /// Sets the timer of a retry. `backoff` gives the delay after so many failures in a row.
    ///
    /// A failure that comes before the retry was due does not count: otherwise a stream of events
    /// would inflate the backoff.
    pub fn retry(&mut self, key: &K, now: Instant, backoff: impl FnOnce(u32) -> Duration) {
        let entry = self.entries.entry(key.clone()).or_default();
        let failures = match entry.failures {
            Some(failures) if now < failures.retry_at => failures,
            earlier => {
                let in_a_row = earlier.map_or(0, |it| it.in_a_row).saturating_add(1);
                Failures {
                    in_a_row,
                    retry_at: now + backoff(in_a_row),
                }
            }
        };
        entry.failures = Some(failures);
        self.add_at(key.clone(), failures.retry_at);
    }

    pub fn forget_failures(&mut self, key: &K) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.failures = None;
        }
    }

    pub fn done(&mut self, key: &K) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        entry.running = None;
        if let Some(wanted) = &entry.wanted {
            self.waiting += 1;
            self.order.push(key.clone(), wanted.priority);
        } else if entry.timer.is_none() && entry.failures.is_none() {
            self.entries.remove(key);
            if self.entries.len() < self.entries.capacity() / 8 && self.entries.capacity() > 64 {
                self.entries.shrink_to_fit();
            }
        }
    }

    pub fn drain(&mut self) -> Vec<K> {
        while self.order.pop().is_some() {}
        self.timers = BTreeMap::new();
        self.waiting = 0;
        std::mem::take(&mut self.entries).into_keys().collect()
    }

    pub fn running_since(&self) -> impl Iterator<Item = Instant> {
        self.entries.values().filter_map(|entry| entry.running)
    }
}
