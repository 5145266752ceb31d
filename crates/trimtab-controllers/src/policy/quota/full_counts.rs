//! When a count may lower a quota's usage.
//!
//! A count that lowers it gives away what admission has charged for the creates under way, and so
//! lets more objects in than the quota allows. That risk is taken only when something may have been
//! given back, and once a period. Any other count only adds what the usage lacks.

use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_api::{Key, Time, collections::HashMap};

/// What a count may do to the usage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    /// It sets the usage to what it finds.
    Full,
    /// It lowers nothing.
    RaiseOnly { next_full: Option<Time> },
}

/// How far a quota's latest full count has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Counting,
    /// It has found less than the status shows, and lasts until that is written.
    Lowering,
    Done,
}

#[derive(Default)]
struct Schedule {
    stage: Stage,
    next: Option<Time>,
}

/// The full counts of each quota. One that is not known here is due for one.
#[derive(Clone, Default)]
pub struct FullCounts(Arc<Mutex<HashMap<Key, Schedule>>>);

impl FullCounts {
    /// Has the quota's next count be a full one, whatever the clock does.
    pub fn request(&self, quota: &Key) {
        self.request_at(quota, Time::from_unix(0));
    }

    /// Has its first count from `time` on be a full one, unless such a one comes earlier.
    pub fn request_at(&self, quota: &Key, time: Time) {
        if let Some(schedule) = self.0.lock().get_mut(quota) {
            schedule.next = Some(schedule.next.map_or(time, |next| next.min(time)));
        }
    }

    pub fn begin(&self, quota: &Key, now: Time) -> Count {
        let mut schedules = self.0.lock();
        let schedule = schedules.entry(quota.clone()).or_default();
        let is_due = schedule.next.is_some_and(|next| next <= now);
        if is_due || schedule.stage != Stage::Done {
            *schedule = Schedule::default();
            return Count::Full;
        }
        Count::RaiseOnly {
            next_full: schedule.next,
        }
    }

    pub fn note_lowering(&self, quota: &Key) {
        if let Some(schedule) = self.0.lock().get_mut(quota) {
            schedule.stage = Stage::Lowering;
        }
    }

    /// A reconcile has ended without a failure. Its write may still have been put off, or have met
    /// a conflict.
    pub fn end(&self, quota: &Key, has_written: bool) {
        if let Some(schedule) = self.0.lock().get_mut(quota)
            && (has_written || schedule.stage == Stage::Counting)
        {
            schedule.stage = Stage::Done;
        }
    }

    pub fn forget(&self, quota: &Key) {
        self.0.lock().remove(quota);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    const RAISE_ONLY: Count = Count::RaiseOnly { next_full: None };

    fn counting() -> (FullCounts, Key) {
        let counts = FullCounts::default();
        let quota = Key::new("test", "quota");
        assert_eq!(counts.begin(&quota, NOW), Count::Full);
        (counts, quota)
    }

    #[test]
    fn a_count_that_lowers_stays_full_until_it_is_written() {
        let (counts, quota) = counting();
        counts.note_lowering(&quota);
        counts.end(&quota, false);
        assert_eq!(counts.begin(&quota, NOW), Count::Full);

        counts.note_lowering(&quota);
        counts.end(&quota, true);
        assert_eq!(counts.begin(&quota, NOW), RAISE_ONLY);
    }

    #[test]
    fn a_request_during_a_count_is_for_the_next() {
        let (counts, quota) = counting();
        counts.request(&quota);
        counts.end(&quota, true);
        assert_eq!(counts.begin(&quota, NOW), Count::Full);

        counts.end(&quota, false);
        assert_eq!(counts.begin(&quota, NOW), RAISE_ONLY);
    }

    #[test]
    fn the_earliest_request_holds() {
        let (counts, quota) = counting();
        let soon = NOW.plus_seconds(5);
        counts.request_at(&quota, soon);
        counts.request_at(&quota, NOW.plus_seconds(300));
        counts.end(&quota, true);

        let next_full = Some(soon);
        assert_eq!(counts.begin(&quota, NOW), Count::RaiseOnly { next_full });
        assert_eq!(counts.begin(&quota, soon), Count::Full);
    }
}
