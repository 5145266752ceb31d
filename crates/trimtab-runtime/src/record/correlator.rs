//! Decides whether a notice becomes a new Event, raises the count of an earlier one, or is dropped.

use std::{hash::BuildHasher, time::Duration};

use tokio::time::Instant;
use trimtab_api::{
    Time,
    collections::{HashMap, HashState},
};

use super::{Notice, Subject};
use crate::rate::TokenBucket;

/// One object gets a burst of events of each type, and then one every five minutes.
const BURST: u32 = 25;
const REFILL_PER_SECOND: f64 = 1.0 / 300.0;
/// From this many different messages for one reason on, they share one Event.
const COMBINE_FROM: usize = 10;
const COMBINE_WINDOW: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 4096;

/// An Event to write.
#[derive(Debug, PartialEq)]
pub(super) struct Occurrence {
    /// With the object's name, this makes the Event's name.
    pub serial: u64,
    pub first: Time,
    pub count: i32,
    pub message: String,
}

/// The repeats that share one Event.
struct Series {
    serial: u64,
    first: Time,
    count: i32,
}

/// Everything is remembered by hash, so that long messages cost no memory.
#[derive(Default)]
pub(super) struct Correlator {
    hasher: HashState,
    budgets: Recent<TokenBucket>,
    messages: Recent<Vec<u64>>,
    series: Recent<Series>,
    last_serial: u64,
}

impl Correlator {
    pub fn correlate(&mut self, notice: &Notice, time: Time, now: Instant) -> Option<Occurrence> {
        // A notice that is dropped still raises the count that a later one shows.
        let occurrence = self.count(notice, time, now);
        self.admit(notice, now).then_some(occurrence)
    }

    /// Takes one event from the object's budget, and says whether one was left.
    pub fn admit(&mut self, notice: &Notice, now: Instant) -> bool {
        let object = self.object_of(notice);
        let (_, budget) = self.budgets.touch(object, now, || {
            TokenBucket::new(REFILL_PER_SECOND, BURST, now)
        });
        if !budget.wait(now).is_zero() {
            return false;
        }
        budget.take(now);
        true
    }

    /// Finds the Event that the notice belongs to, whatever the budget.
    pub fn count(&mut self, notice: &Notice, time: Time, now: Instant) -> Occurrence {
        let object = self.object_of(notice);
        let related = notice.related.as_ref();
        let related = related.map(|it| (&it.kind, &it.namespace, &it.name, &it.uid));
        let reason = self
            .hasher
            .hash_one((object, &notice.reason, &notice.action, related));
        let message = self.hasher.hash_one((reason, &notice.message));

        let (idle, messages) = self.messages.touch(reason, now, Vec::new);
        if idle > COMBINE_WINDOW {
            messages.clear();
        }
        if !messages.contains(&message) {
            messages.push(message);
        }
        let combined = messages.len() >= COMBINE_FROM;
        if combined {
            messages.remove(0);
        }

        self.last_serial = (time.timestamp().as_nanosecond() as u64).max(self.last_serial + 1);
        let identity = if combined { reason } else { message };
        let new_series = || Series {
            serial: self.last_serial,
            first: time,
            count: 0,
        };
        let (_, series) = self.series.touch(identity, now, new_series);
        series.count = series.count.saturating_add(1);

        let prefix = if combined {
            "(combined from similar events): "
        } else {
            ""
        };
        Occurrence {
            serial: series.serial,
            first: series.first,
            count: series.count,
            message: format!("{prefix}{}", notice.message),
        }
    }

    fn object_of(&self, notice: &Notice) -> u64 {
        let subject = Subject {
            resource_version: Default::default(),
            ..notice.subject.clone()
        };
        self.hasher.hash_one((subject, notice.warning))
    }
}

/// A map that forgets its less recently used half when it is full.
struct Recent<T>(HashMap<u64, (Instant, T)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Recent<T> {
    /// The value, and how long it lay unused.
    fn touch(&mut self, key: u64, now: Instant, new: impl FnOnce() -> T) -> (Duration, &mut T) {
        if self.0.len() >= MAX_REMEMBERED {
            let mut times: Vec<_> = self.0.values().map(|(used, _)| *used).collect();
            let median = *times.select_nth_unstable(MAX_REMEMBERED / 2).1;
            self.0.retain(|_, (used, _)| *used > median);
        }
        let (used, value) = self.0.entry(key).or_insert_with(|| (now, new()));
        (now.duration_since(std::mem::replace(used, now)), value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(correlator: &mut Correlator, message: &str, now: Instant) -> Option<Occurrence> {
        correlator.correlate(
            &Notice::normal(Subject::default(), "Reason", message),
            Time::from_unix(1),
            now,
        )
    }

    #[test]
    fn a_repeat_raises_the_count_of_the_same_event() {
        let mut correlator = Correlator::default();
        let now = Instant::now();
        let first = record(&mut correlator, "a", now).unwrap();
        assert_ne!(
            record(&mut correlator, "b", now).unwrap().serial,
            first.serial
        );
        assert_eq!(
            record(&mut correlator, "a", now),
            Some(Occurrence { count: 2, ..first })
        );
    }

    #[test]
    fn the_tenth_message_on_is_combined_and_the_twenty_sixth_waits_for_a_refill() {
        let mut correlator = Correlator::default();
        let now = Instant::now();
        let sent: Vec<_> = (1..=30)
            .filter_map(|number| record(&mut correlator, &number.to_string(), now))
            .collect();
        assert_eq!(sent.len(), 25);
        assert_eq!((sent[8].message.as_str(), sent[8].count), ("9", 1));
        assert_eq!(
            (sent[9].message.as_str(), sent[9].count),
            ("(combined from similar events): 10", 1)
        );
        let later = record(&mut correlator, "31", now + Duration::from_secs(301)).unwrap();
        assert_eq!((later.serial, later.count), (sent[9].serial, 22));
    }
}
