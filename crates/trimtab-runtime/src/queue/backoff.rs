use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::client::throttle::Bucket;

/// Says how long a key waits after a failed reconcile.
pub trait RateLimiter<K>: Send + Sync + 'static {
    /// The delay after the key's `failures`th failure in a row, counted from 1.
    fn delay(&self, key: &K, failures: u32) -> Duration;
}

/// A delay per key that doubles with each failure, with jitter, under an overall limit on retries.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    overall: Mutex<Bucket>,
}

impl Backoff {
    /// Delays from `first` to `longest`, and overall at most 10 retries a second after a burst of 100.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            overall: Bucket::new(10.0, 100, Instant::now()).into(),
        }
    }

    /// Sets the overall limit.
    #[must_use]
    pub fn overall(self, per_second: f64, burst: u32) -> Self {
        Self {
            overall: Bucket::new(per_second, burst, Instant::now()).into(),
            ..self
        }
    }
}

/// From 5 ms to 1000 s, as in client-go.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_secs(1000))
    }
}

impl<K> RateLimiter<K> for Backoff {
    fn delay(&self, _: &K, failures: u32) -> Duration {
        let own = self
            .first
            .saturating_mul(1 << failures.saturating_sub(1).min(31))
            .min(self.longest);
        jittered(own)
            .max(self.overall.lock().take(Instant::now()))
            .min(self.longest)
    }
}

/// Between 80% and 100% of `duration`, so that what failed together does not retry together.
pub(crate) fn jittered(duration: Duration) -> Duration {
    duration - (duration / 5).mul_f64(fastrand::f64())
}
