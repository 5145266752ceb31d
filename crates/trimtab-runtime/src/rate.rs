//! Token buckets and jitter, for whatever has to pace itself.

use std::time::Duration;

use tokio::time::Instant;

/// A token bucket without a clock of its own.
#[derive(Debug, Clone)]
pub(crate) struct TokenBucket {
    rate: f64,
    burst: f64,
    tokens: f64,
    updated: Instant,
}

impl TokenBucket {
    pub fn new(rate: f64, burst: u32, now: Instant) -> Self {
        let burst = f64::from(burst.max(1));
        Self {
            rate,
            burst,
            tokens: burst,
            updated: now,
        }
    }

    /// How long until a token is there.
    pub fn wait(&mut self, now: Instant) -> Duration {
        self.tokens = self
            .burst
            .min(self.tokens + now.duration_since(self.updated).as_secs_f64() * self.rate);
        self.updated = now;
        Duration::try_from_secs_f64(((1.0 - self.tokens) / self.rate).max(0.0))
            .unwrap_or(Duration::MAX)
    }

    /// Takes a token, on credit if need be, and says how long until it is covered.
    pub fn take(&mut self, now: Instant) -> Duration {
        let wait = self.wait(now);
        self.tokens -= 1.0;
        wait
    }
}

/// Between 80% and 100% of `duration`, so that what failed together does not retry together.
pub(crate) fn jittered(duration: Duration) -> Duration {
    duration - (duration / 5).mul_f64(fastrand::f64())
}
