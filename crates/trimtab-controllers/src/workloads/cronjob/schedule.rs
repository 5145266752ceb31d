//! When a CronJob is due.
//!
//! A schedule fires when the wall-clock time matches it, so a time that daylight saving skips does
//! not fire that day. A time that it repeats fires only the first time, unless the schedule is for
//! every hour.

mod calendar;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use calendar::Calendar;

/// The longest wait for a date that exists: February 29 across a century.
const HORIZON_YEARS: i16 = 8;

/// A CronJob's `schedule` in its time zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule(Rule);

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Every { seconds: i64 },
    Calendar(Calendar, TimeZone),
}

/// Why a schedule cannot be read. Upstream's events tell the two apart.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    /// `spec.timeZone` names no zone.
    #[error("unknown time zone {0:?}")]
    UnknownTimeZone(String),
    /// `spec.schedule` is malformed.
    #[error("{0}")]
    Unparseable(String),
}

/// The runs that fell in a span of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    /// The last of them.
    pub latest: Timestamp,
    /// How many there were, the last included. As upstream, it is estimated from the interval
    /// between the first two.
    pub count: u64,
}

impl Schedule {
    /// Reads `spec.schedule` and `spec.timeZone`, for a manager whose local time is UTC.
    pub fn parse(text: &str, time_zone: Option<&str>) -> Result<Self, ScheduleError> {
        Self::parse_with_local(text, time_zone, &TimeZone::UTC)
    }

    /// Reads `spec.schedule` and `spec.timeZone`. A `TZ=` or `CRON_TZ=` prefix wins over
    /// `time_zone`; with neither, the schedule is in `local`, which upstream is the zone of the
    /// manager's process.
    pub fn parse_with_local(
        text: &str,
        time_zone: Option<&str>,
        local: &TimeZone,
    ) -> Result<Self, ScheduleError> {
        let find = |name: &str| match name {
            "" => Ok(TimeZone::UTC),
            "Local" => Ok(local.clone()),
            _ => TimeZoneDatabase::bundled()
                .get(name)
                .map_err(|_| ScheduleError::UnknownTimeZone(name.to_owned())),
        };
        let mut zone = find(time_zone.unwrap_or("Local"))?;
        let mut text = if time_zone.is_some() {
            text.trim()
        } else {
            text
        };
        if let Some(prefixed) = text
            .strip_prefix("TZ=")
            .or_else(|| text.strip_prefix("CRON_TZ="))
        {
            let (name, rest) = prefixed.split_once(' ').unwrap_or((prefixed, ""));
            zone = find(name).map_err(|error| ScheduleError::Unparseable(error.to_string()))?;
            text = rest.trim();
        }
        let rule = match text.strip_prefix("@every ") {
            Some(period) => trimtab_api::duration::parse(period)
                .map(|period| Rule::Every {
                    seconds: period.as_secs().max(1),
                })
                .map_err(|error| error.to_string()),
            None => Calendar::parse(text).map(|calendar| Rule::Calendar(calendar, zone)),
        };
        rule.map(Self).map_err(ScheduleError::Unparseable)
    }

    /// The first run later than `time`, or `None` if there will never be one (`0 0 30 2 *`).
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = time.as_second() - i64::from(time.subsec_nanosecond() < 0);
        match &self.0 {
            Rule::Every { seconds } => Timestamp::from_second(second + seconds).ok(),
            Rule::Calendar(calendar, zone) => {
                first_match(calendar, zone, Timestamp::from_second(second + 1).ok()?)
            }
        }
    }

    /// The runs later than `earliest` and not later than `now`, if any. Its cost hardly depends on
    /// their number.
    pub fn due(&self, earliest: Timestamp, now: Timestamp) -> Option<Due> {
        let next_due = |time| self.next_after(time).filter(|next| *next <= now);
        let first = next_due(earliest)?;
        let Some(second) = next_due(first) else {
            return Some(Due {
                latest: first,
                count: 1,
            });
        };
        let interval = second.as_second() - first.as_second();
        let intervals = now.duration_since(first).as_secs() / interval;
        let latest = match self.0 {
            Rule::Every { .. } => {
                Timestamp::from_second(first.as_second() + intervals * interval).ok()?
            }
            Rule::Calendar(..) => {
                // Bisect: `latest` is a run, and none is due after `bound`.
                let mut latest = second;
                let mut bound = now;
                while next_due(latest).is_some() {
                    let middle = latest.checked_add(bound.duration_since(latest) / 2).ok()?;
                    match next_due(middle) {
                        Some(run) => latest = run,
                        None => bound = middle,
                    }
                }
                latest
            }
        };
        Some(Due {
            latest,
            count: intervals.unsigned_abs() + 1,
        })
    }
}

/// The first match at or after `from`. Between two of a zone's transitions, wall-clock time runs
/// evenly.
fn first_match(calendar: &Calendar, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
    let last_year = zone.to_datetime(from).year() + HORIZON_YEARS;
    loop {
        let offset = zone.to_offset(from);
        let wall_time = calendar.first_from(offset.to_datetime(from), last_year)?;
        let found = offset.to_timestamp(wall_time).ok()?;
        // The match may lie beyond a transition that puts the clock back over an earlier one.
        let transition = zone.following(from).next();
        match transition.map(|transition| transition.timestamp()) {
            Some(change) if from < change && change <= found => from = change,
            _ if !calendar.is_for_every_hour() && is_repeat(zone, found) => {
                from = Timestamp::from_second(found.as_second() + 1).ok()?;
            }
            _ => return Some(found),
        }
    }
}

/// Whether the wall clock has shown this time before, and was then put back.
fn is_repeat(zone: &TimeZone, time: Timestamp) -> bool {
    zone.to_ambiguous_timestamp(zone.to_datetime(time))
        .earlier()
        .is_ok_and(|first| first < time)
}
