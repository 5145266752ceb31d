pub mod clock;

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    DecodeError, message,
    wire::{Field, Fields, Message, Wire},
};

const MICROS: i64 = 1_000_000;

/// A wall-clock time to the microsecond. The server keeps whole seconds of most times that it is
/// sent.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// The system's clock, or a simulation's. A planner is given the time instead.
    pub fn now() -> Self {
        clock::replaced_now().unwrap_or_else(|| Timestamp::now().into())
    }

    /// The time this many seconds after the Unix epoch.
    pub const fn from_unix(seconds: i64) -> Self {
        Self(seconds.saturating_mul(MICROS))
    }

    /// Whole seconds since the Unix epoch.
    pub const fn unix(self) -> i64 {
        self.0.div_euclid(MICROS)
    }

    /// The time as the server will store it.
    #[must_use]
    pub const fn truncated(self) -> Self {
        Self::from_unix(self.unix())
    }

    /// The time moved by a number of seconds from the API, which may be negative or huge.
    #[must_use]
    pub const fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds.saturating_mul(MICROS)))
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// The same time for calendar arithmetic, clamped to the years that it can show.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// RFC 3339 in UTC, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.truncated().timestamp())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer).map(Self::from)
    }
}

message! {
    struct Parts {
        1 => seconds: Option<i64>,
        2 => nanos: i32,
    }
}

impl Wire for Time {
    const EMPTY_IS_ABSENT: bool = true;

    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        let parts = Parts::decode(field.bytes()?)?;
        *self = Self(
            Self::from_unix(parts.seconds.unwrap_or(0))
                .0
                .saturating_add(i64::from(parts.nanos / 1000)),
        );
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        Parts {
            seconds: Some(self.unix()),
            nanos: self.0.rem_euclid(MICROS) as i32 * 1000,
        }
        .put(number, out);
    }
}
