use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::rate::TokenBucket;

/// How fast one client may send requests. Watches, Lease renewals and token renewals are exempt.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum RateLimit {
    /// A token bucket. A `qps` that is not positive means no limit, as in client-go.
    Fixed {
        /// The sustained rate, in requests a second.
        qps: f64,
        /// How many requests may go at once after a pause.
        burst: u32,
    },
    /// A bound on requests in flight that halves on a 429 or a time-out, and grows back with each
    /// success.
    Adaptive,
    /// No limit but the server's own, which is its API Priority and Fairness. This is the default,
    /// as in controller-runtime.
    #[default]
    None,
}

const FIRST_WINDOW: usize = 8;
const MAX_WINDOW: usize = 64;

pub(crate) enum Throttle {
    Fixed(tokio::sync::Mutex<TokenBucket>),
    Adaptive(Arc<Semaphore>, Mutex<Window>),
    None,
}

pub(crate) struct Window {
    size: usize,
    /// Permits that exist beyond `size`, to be forgotten as they come back.
    excess: usize,
    successes: usize,
    shrunk: Option<Instant>,
}

impl Throttle {
    pub fn new(limit: RateLimit) -> Self {
        match limit {
            RateLimit::Fixed { qps, burst } if qps > 0.0 => {
                Self::Fixed(TokenBucket::new(qps, burst, Instant::now()).into())
            }
            RateLimit::Fixed { .. } | RateLimit::None => Self::None,
            RateLimit::Adaptive => Self::Adaptive(
                Arc::new(Semaphore::new(FIRST_WINDOW)),
                Mutex::new(Window {
                    size: FIRST_WINDOW,
                    excess: 0,
                    successes: 0,
                    shrunk: None,
                }),
            ),
        }
    }

    /// Waits for this request's turn, first come first served. Hold the result until the request
    /// ends.
    pub async fn admit(&self) -> Option<OwnedSemaphorePermit> {
        match self {
            Self::None => None,
            Self::Fixed(bucket) => {
                let mut bucket = bucket.lock().await;
                let wait = bucket.take(Instant::now());
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
                None
            }
            Self::Adaptive(permits, window) => loop {
                let permit = permits.clone().acquire_owned().await.ok()?;
                let mut window = window.lock();
                if window.excess == 0 {
                    return Some(permit);
                }
                window.excess -= 1;
                permit.forget();
            },
        }
    }

    /// Tells an adaptive limit how a request went.
    pub fn learn(&self, overloaded: bool) {
        let Self::Adaptive(permits, window) = self else {
            return;
        };
        let mut window = window.lock();
        if overloaded {
            // The requests of one burst fail together, and count as one signal.
            if window
                .shrunk
                .is_none_or(|time| time.elapsed() >= Duration::from_secs(1))
            {
                let cut = window.size / 2;
                *window = Window {
                    size: window.size - cut,
                    excess: window.excess + cut,
                    successes: 0,
                    shrunk: Some(Instant::now()),
                };
            }
            return;
        }
        window.successes += 1;
        if window.successes >= window.size && window.size < MAX_WINDOW {
            window.size += 1;
            window.successes = 0;
            permits.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_fixed_limit_lets_the_burst_through_and_paces_the_rest() {
        let throttle = Throttle::new(RateLimit::Fixed {
            qps: 20.0,
            burst: 30,
        });
        let start = Instant::now();
        for sent in 1..=70 {
            throttle.admit().await;
            let expected = f64::from((sent - 30).max(0)) / 20.0;
            assert!(
                (start.elapsed().as_secs_f64() - expected).abs() < 0.01,
                "request {sent}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_adaptive_limit_halves_once_per_burst_of_refusals_and_grows_back() {
        let throttle = Throttle::new(RateLimit::Adaptive);
        let in_flight = || {
            std::iter::from_fn(|| throttle.admit().now_or_never())
                .collect::<Vec<_>>()
                .len()
        };
        assert_eq!(in_flight(), 8);
        for _ in 0..5 {
            throttle.learn(true);
        }
        assert_eq!(in_flight(), 4);
        for _ in 0..9 {
            throttle.learn(false);
        }
        assert_eq!(in_flight(), 6);
    }
}
