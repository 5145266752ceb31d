//! Starting again what has failed.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;

use crate::{Failure, progress::panic_message, rate::jittered};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// What has run for this long is in no crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(60);

/// The pauses between the runs of one thing.
#[derive(Default)]
pub(super) struct Backoff {
    last: Duration,
}

impl Backoff {
    /// The pause after a run that failed after this long.
    pub fn after(&mut self, ran_for: Duration) -> Duration {
        if ran_for >= STABLE_AFTER {
            self.last = Duration::ZERO;
        }
        self.last = (self.last * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        jittered(self.last)
    }
}

/// Why `run` failed or that it panicked, if it did.
pub(super) async fn failure_of(run: impl Future<Output = Result<(), Failure>>) -> Option<String> {
    match AssertUnwindSafe(run).catch_unwind().await {
        Ok(result) => result.err().map(|failure| failure.to_string()),
        Err(panic) => Some(format!("it panicked: {}", panic_message(&*panic))),
    }
}
