//! The clock by which Leases and tokens expire.

use std::{ops::Add, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use trimtab_api::{Time, clock};

#[cfg(any(target_os = "linux", target_os = "android"))]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const CLOCK: ClockId = ClockId::Monotonic;

/// A point on a monotonic clock that goes on while the machine is suspended, as `Instant` does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BootInstant(Duration);

impl BootInstant {
    pub fn now() -> Self {
        if let Some(time) = clock::replaced_now() {
            return Self(time.since(Time::default()));
        }
        Self(Duration::try_from(clock_gettime(CLOCK)).unwrap_or_default())
    }

    /// The time from now until then, or zero.
    pub fn remaining(self) -> Duration {
        self.0.saturating_sub(Self::now().0)
    }
}

impl Add<Duration> for BootInstant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}
