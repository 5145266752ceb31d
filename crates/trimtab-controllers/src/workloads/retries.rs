//! When a workload whose reconcile failed is tried again.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Key, Kind, collections::HashSet};
use trimtab_runtime::{
    handler::{self, Handler},
    queue::{Backoff, RateLimiter},
    view::Object,
};

use crate::views::pod::Pod;

/// The cap of Go's Job controller.
const LONGEST: Duration = Duration::from_secs(60);

/// From 5 ms to a minute, however many keys are failing.
pub fn within_a_minute() -> Backoff {
    Backoff::up_to(LONGEST)
}

/// As [`within_a_minute`], unless so many keys are failing that their retries would use up the rate limit.
pub fn backoff() -> impl RateLimiter<Key> {
    Paced {
        own: within_a_minute().overall(f64::from(u32::MAX), u32::MAX),
        overall: Backoff::new(Duration::ZERO, Duration::from_secs(1000)),
    }
}

struct Paced {
    own: Backoff,
    overall: Backoff,
}

impl RateLimiter<Key> for Paced {
    fn delay(&self, key: &Key, failures: u32) -> Duration {
        self.own
            .delay(key, failures)
            .max(self.overall.delay(key, failures))
    }
}

/// The workloads whose last reconcile failed.
///
/// Go looks at a workload on every change of a pod, and people touch a pod to end a backoff. We pass over the changes
/// that no plan reads, but not for these.
#[derive(Clone, Default)]
pub struct Failing(Arc<Mutex<HashSet<Key>>>);

impl Failing {
    pub fn note(&self, key: &Key, failed: bool) {
        let mut keys = self.0.lock();
        if failed {
            keys.insert(key.clone());
        } else {
            keys.remove(key);
        }
    }

    /// Enqueues a pod's controller, if that is of this kind and failing.
    pub fn on_pod(&self, kind: Kind) -> impl Handler<Pod> + use<> {
        let keys = self.0.clone();
        handler::map(move |pod: &Object<Pod>| {
            pod.meta
                .controller()?
                .key(&kind, &pod.meta)
                .filter(|key| keys.lock().contains(key))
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
