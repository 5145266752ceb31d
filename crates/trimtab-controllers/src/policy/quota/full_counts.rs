//! When a count may lower a quota's usage.
//!
//! A count that lowers it gives away what admission has charged for the creates under way, and so
//! lets more objects in than the quota allows. Only a *full* count may do that. One is made when
//! something may have been given back, and once a period. Any other count only adds what the usage
//! lacks.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Key, Str, Time, collections::HashMap};

/// By this time after its charge, a create has failed or its object is in the cache.
pub const CREATE_TIME: Duration = Duration::from_secs(3);

/// How long a full count waits for charges that keep coming.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The limits whose usage a count may lower.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lowerable {
    #[default]
    All,
    /// Those that the last full count had to leave as they were. As a rule there are none.
    Only(Vec<Str>),
}

impl Lowerable {
    pub fn includes(&self, limit: &Str) -> bool {
        match self {
            Self::All => true,
            Self::Only(limits) => limits.contains(limit),
        }
    }
}

/// What a count may do. The default is a full count.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Count {
    pub lowerable: Lowerable,
    /// When the quota is to be counted again, in full or not.
    pub next: Option<Time>,
}

/// What a plan has made of a count.
pub struct Planned {
    pub changes_status: bool,
    /// The limits that it might have lowered, and could not count.
    pub uncounted: Vec<Str>,
    /// When to look for the objects that it may have missed.
    pub recount: Option<Time>,
    /// When the period ends, or a pod stops counting.
    pub next_full: Option<Time>,
}

#[derive(Default)]
struct Schedule {
    /// It stays until a count has been written, or has found nothing to write.
    lowerable: Lowerable,
    due: Option<Time>,
    /// Whether a full count is wanted as soon as no create can be under way.
    is_due_when_quiet: bool,
    last_charge: Time,
    /// It is kept here since a key has one timer, which an earlier one replaces.
    recount: Option<Time>,
    is_reconciling: bool,
    planned: Option<Planned>,
}

impl Schedule {
    fn next_full(&self) -> Option<Time> {
        let quiet = self.last_charge + CREATE_TIME;
        let when_quiet = self.is_due_when_quiet.then_some(quiet);
        self.due.into_iter().chain(when_quiet).min()
    }
}

/// The full counts of each quota. One that is not known here is due for one.
#[derive(Clone, Default)]
pub struct FullCounts(Arc<Mutex<HashMap<Key, Schedule>>>);

impl FullCounts {
    fn update(&self, quota: &Key, change: impl FnOnce(&mut Schedule)) {
        if let Some(schedule) = self.0.lock().get_mut(quota) {
            change(schedule);
        }
    }

    /// Has the quota's next count be a full one, whatever the clock does.
    pub fn request(&self, quota: &Key) {
        self.request_at(quota, Time::from_unix(0));
    }

    /// Has its first count from `time` on be a full one, unless such a one comes earlier.
    pub fn request_at(&self, quota: &Key, time: Time) {
        self.update(quota, |it| {
            it.due = Some(it.due.map_or(time, |due| due.min(time)));
        });
    }

    /// Asks for a full count once the latest charge is [`CREATE_TIME`] old.
    pub fn request_when_quiet(&self, quota: &Key, now: Time) {
        self.request_at(quota, now + LONGEST_WAIT);
        self.update(quota, |it| it.is_due_when_quiet = true);
    }

    pub fn note_charge(&self, quota: &Key, now: Time) {
        self.update(quota, |it| it.last_charge = now);
    }

    /// Comes before each plan. Only a reconcile's first takes up requests, since the others may
    /// count from a live list that is older than the request.
    pub fn begin(&self, quota: &Key, now: Time) -> Count {
        let mut schedules = self.0.lock();
        let schedule = schedules.entry(quota.clone()).or_default();
        if !schedule.is_reconciling && schedule.next_full().is_some_and(|due| due <= now) {
            *schedule = Schedule {
                last_charge: schedule.last_charge,
                recount: schedule.recount,
                ..Schedule::default()
            };
        }
        schedule.is_reconciling = true;
        let recount = schedule.recount.filter(|time| now < *time);
        Count {
            lowerable: schedule.lowerable.clone(),
            next: schedule.next_full().into_iter().chain(recount).min(),
        }
    }

    pub fn note_plan(&self, quota: &Key, planned: Planned) {
        if let Some(time) = planned.next_full {
            self.request_at(quota, time);
        }
        self.update(quota, |it| {
            it.recount = it.recount.max(planned.recount);
            it.planned = Some(planned);
        });
    }

    /// A reconcile has ended. Its write may have failed, or have been put off.
    pub fn end(&self, quota: &Key, has_written: bool) {
        self.update(quota, |it| {
            it.is_reconciling = false;
            if let Some(planned) = it.planned.take()
                && (has_written || !planned.changes_status)
            {
                it.lowerable = Lowerable::Only(planned.uncounted);
            }
        });
    }

    pub fn forget(&self, quota: &Key) {
        self.0.lock().remove(quota);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    const NONE: Lowerable = Lowerable::Only(Vec::new());

    struct Quota {
        counts: FullCounts,
        key: Key,
    }

    impl Quota {
        /// Its first count has been written.
        fn counted() -> Self {
            let quota = Self {
                counts: FullCounts::default(),
                key: Key::new("test", "quota"),
            };
            assert_eq!(quota.reconcile(NOW), Lowerable::All);
            quota
        }

        fn begin(&self, now: Time) -> Lowerable {
            self.counts.begin(&self.key, now).lowerable
        }

        fn end(&self, uncounted: &[&str], has_written: bool) {
            let planned = Planned {
                changes_status: true,
                uncounted: uncounted.iter().map(|limit| Str::new(limit)).collect(),
                recount: None,
                next_full: None,
            };
            self.counts.note_plan(&self.key, planned);
            self.counts.end(&self.key, has_written);
        }

        fn reconcile(&self, now: Time) -> Lowerable {
            let lowerable = self.begin(now);
            self.end(&[], true);
            lowerable
        }
    }

    #[test]
    fn a_count_stays_full_until_it_is_written() {
        let quota = Quota::counted();
        quota.counts.request(&quota.key);
        quota.begin(NOW);
        quota.end(&[], false);

        assert_eq!(quota.reconcile(NOW), Lowerable::All);
        assert_eq!(quota.reconcile(NOW), NONE);
    }

    #[test]
    fn a_limit_that_could_not_be_counted_may_be_lowered_later_and_no_other() {
        let quota = Quota::counted();
        quota.counts.request(&quota.key);
        quota.begin(NOW);
        quota.end(&["secrets"], true);

        let secrets = Lowerable::Only(vec!["secrets".into()]);
        assert_eq!(quota.reconcile(NOW), secrets);
        assert_eq!(quota.reconcile(NOW), NONE);
    }

    #[test]
    fn a_request_between_two_plans_is_for_the_next_reconcile() {
        let quota = Quota::counted();
        quota.begin(NOW);
        quota.counts.request(&quota.key);
        assert_eq!(quota.reconcile(NOW), NONE);

        assert_eq!(quota.reconcile(NOW), Lowerable::All);
    }

    #[test]
    fn the_earliest_request_holds() {
        let quota = Quota::counted();
        let soon = NOW.plus_seconds(5);
        quota.counts.request_at(&quota.key, soon);
        quota.counts.request_at(&quota.key, NOW.plus_seconds(300));

        assert_eq!(quota.reconcile(NOW), NONE);
        assert_eq!(quota.reconcile(soon), Lowerable::All);
    }

    #[test]
    fn each_charge_puts_off_a_count_that_waits_for_quiet() {
        let quota = Quota::counted();
        quota.counts.note_charge(&quota.key, NOW);
        quota.counts.request_when_quiet(&quota.key, NOW);
        quota.counts.note_charge(&quota.key, NOW.plus_seconds(2));

        assert_eq!(quota.reconcile(NOW.plus_seconds(4)), NONE);
        assert_eq!(quota.reconcile(NOW.plus_seconds(5)), Lowerable::All);
        assert_eq!(quota.reconcile(NOW.plus_seconds(9)), NONE);
    }

    #[test]
    fn charges_that_keep_coming_do_not_put_it_off_for_ever() {
        let quota = Quota::counted();
        quota.counts.request_when_quiet(&quota.key, NOW);
        let late = NOW + LONGEST_WAIT;
        quota.counts.note_charge(&quota.key, late);

        assert_eq!(quota.reconcile(late), Lowerable::All);
    }

    #[test]
    fn a_recount_outlasts_the_counts_before_it() {
        let quota = Quota::counted();
        let recount = Some(NOW + CREATE_TIME);
        let planned = Planned {
            changes_status: true,
            uncounted: Vec::new(),
            recount,
            next_full: None,
        };
        quota.counts.note_plan(&quota.key, planned);
        quota.counts.request(&quota.key);
        quota.reconcile(NOW);

        assert_eq!(quota.counts.begin(&quota.key, NOW).next, recount);
        assert_eq!(quota.counts.begin(&quota.key, NOW + CREATE_TIME).next, None);
    }
}
