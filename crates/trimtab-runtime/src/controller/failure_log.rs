//! Decides which of a controller's failed reconciles are worth a line in the log.

use std::time::Duration;

use tokio::time::Instant;
use trimtab_api::collections::HashMap;

const REPEAT_AFTER: Duration = Duration::from_secs(60);
/// A missing permission fails every key alike, and is not worth thousands of lines.
const MAX_KEYS: usize = 50;

/// What a failure is blamed on. Each is logged once a minute, whatever the words of its error,
/// which may hold a random name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Culprit {
    Key(String),
    /// The API server is away, which says nothing about the key.
    Server,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    Failure,
    /// Say that further failures are left out.
    Overflow,
    Nothing,
}

#[derive(Default)]
pub(super) struct FailureLog {
    logged: HashMap<Culprit, Instant>,
    overflowed: Option<Instant>,
}

impl FailureLog {
    pub fn report(&mut self, culprit: Culprit, now: Instant) -> Report {
        let is_recent = |time: &Instant| now - *time < REPEAT_AFTER;
        self.logged.retain(|_, time| is_recent(time));
        if self.logged.contains_key(&culprit) {
            return Report::Nothing;
        }
        if self.logged.len() < MAX_KEYS {
            self.logged.insert(culprit, now);
            return Report::Failure;
        }
        if self.overflowed.as_ref().is_some_and(is_recent) {
            return Report::Nothing;
        }
        self.overflowed = Some(now);
        Report::Overflow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_logged_once_a_minute_up_to_a_limit() {
        let start = Instant::now();
        let mut log = FailureLog::default();
        let mut report = |key: usize, seconds| {
            let now = start + Duration::from_secs(seconds);
            log.report(Culprit::Key(key.to_string()), now)
        };
        for key in 0..MAX_KEYS {
            assert_eq!(report(key, 0), Report::Failure);
        }
        assert_eq!(report(0, 30), Report::Nothing);
        assert_eq!(report(100, 30), Report::Overflow);
        assert_eq!(report(101, 59), Report::Nothing);
        assert_eq!(report(101, 60), Report::Failure);
        assert_eq!(report(0, 60), Report::Failure);
    }
}
