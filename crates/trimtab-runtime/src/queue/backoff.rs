use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::rate::{TokenBucket, jittered};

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
    overall: Mutex<TokenBucket>,
}

impl Backoff {
    /// Delays from `first` to `longest`, and overall at most 10 retries a second after a burst of
    /// 100.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            overall: TokenBucket::new(10.0, 100, Instant::now()).into(),
        }
    }

    /// Delays from 5 ms, as in client-go, up to `longest`.
    pub fn up_to(longest: Duration) -> Self {
        Self::new(Duration::from_millis(5), longest)
    }

    /// Sets the overall limit.
    #[must_use]
    pub fn overall(self, per_second: f64, burst: u32) -> Self {
        Self {
            overall: TokenBucket::new(per_second, burst, Instant::now()).into(),
            ..self
        }
    }
}

/// From 5 ms to 1000 s, as in client-go.
impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(Duration::from_secs(1000))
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
