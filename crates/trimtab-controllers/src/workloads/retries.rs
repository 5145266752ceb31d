//! When a workload whose reconcile failed is tried again: after a backoff, or as soon as one of its
//! pods changes.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Key, Kind, collections::HashSet};
use trimtab_runtime::{
    handler::{self, Handler},
    queue::{Backoff, RateLimiter},
    view::Object,
};

use crate::views::pod::Pod;

/// The cap of upstream's Job controller.
const LONGEST: Duration = Duration::from_secs(60);
/// The cap of upstream's other workload controllers.
const LONGEST_IN_LINE: Duration = Duration::from_secs(1000);

/// From 5 ms to a minute, however many keys are failing.
pub fn within_a_minute() -> Backoff {
    Backoff::up_to(LONGEST)
}

/// From 5 ms to a minute, but longer if so many keys are failing that their retries would use up
/// the rate limit.
///
/// One [`Backoff`] cannot do this, since its cap also cuts the wait for its overall limit.
pub fn backoff() -> impl RateLimiter<Key> {
    let unlimited = u32::MAX;
    LongerOf {
        per_key: within_a_minute().overall(unlimited.into(), unlimited),
        all_keys: Backoff::new(Duration::ZERO, LONGEST_IN_LINE),
    }
}

struct LongerOf {
    /// Doubles with each failure of a key, and has no overall limit.
    per_key: Backoff,
    /// Has no delay of its own, and lets ten retries a second through.
    all_keys: Backoff,
}

impl RateLimiter<Key> for LongerOf {
    fn delay(&self, key: &Key, failures: u32) -> Duration {
        let own = self.per_key.delay(key, failures);
        let in_line = self.all_keys.delay(key, failures);
        own.max(in_line)
    }
}

/// The workloads whose last reconcile failed.
///
/// Upstream looks at a workload on every change of a pod, and people touch a pod to end a backoff.
/// We ignore the changes that no plan reads, except for these workloads.
#[derive(Clone, Default)]
pub struct FailingKeys(Arc<Mutex<HashSet<Key>>>);

impl FailingKeys {
    /// For `Planner::reconciled`.
    pub fn record(&self, key: &Key, failed: bool) {
        let mut keys = self.0.lock();
        if failed {
            keys.insert(key.clone());
        } else {
            keys.remove(key);
        }
    }

    /// Enqueues a pod's controller, if that is of this kind and failing.
    pub fn retry_owner(&self, kind: Kind) -> impl Handler<Pod> + use<> {
        let keys = self.0.clone();
        handler::map(move |pod: &Object<Pod>| {
            let owner = pod.meta.controller()?.key(&kind, &pod.meta)?;
            keys.lock().contains(&owner).then_some(owner)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_comes_within_a_minute_however_long_the_failure_lasts() {
        let key = Key::new("test", "web");
        for limiter in [&within_a_minute() as &dyn RateLimiter<Key>, &backoff()] {
            assert!(limiter.delay(&key, 1) <= Duration::from_millis(5));
            assert!((LONGEST * 4 / 5..=LONGEST).contains(&limiter.delay(&key, 40)));
        }
    }

    #[test]
    fn thousands_of_failing_keys_keep_to_ten_retries_a_second() {
        let limiter = backoff();
        let last = (0..3100)
            .map(|_| limiter.delay(&Key::new("test", "web"), 40))
            .max()
            .unwrap();
        assert!((290..=300).contains(&last.as_secs()), "{last:?}");
    }
}
