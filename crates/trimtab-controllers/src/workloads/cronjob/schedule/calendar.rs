//! The five fields of a cron expression, matched against wall-clock time.

use jiff::civil::{Date, DateTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Field {
    /// Bit `n` is set if the value `n` matches.
    bits: u64,
    /// Whether it holds a `*` or `?` that has no step above 1.
    unrestricted: bool,
}

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

impl Calendar {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(format!("unknown descriptor {text:?}")),
            _ => text,
        };
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [minutes, hours, days, months, weekdays] => Ok(Self {
                minutes: Field::parse(minutes, "minute", 0, 59, &[])?,
                hours: Field::parse(hours, "hour", 0, 23, &[])?,
                days: Field::parse(days, "day of the month", 1, 31, &[])?,
                months: Field::parse(months, "month", 1, 12, &MONTHS)?,
                weekdays: Field::parse(weekdays, "day of the week", 0, 6, &WEEKDAYS)?,
            }),
            ref fields => Err(format!("expected exactly 5 fields, found {}", fields.len())),
        }
    }

    /// The first matching minute at or after `from`, up to the end of `last_year`.
    pub fn first_from(&self, from: DateTime, last_year: i16) -> Option<DateTime> {
        let mut date = from.date();
        let mut earliest = (from.hour(), from.minute() + i8::from(from.second() > 0));
        while date.year() <= last_year {
            if !self.months.has(date.month()) {
                date = date.last_of_month();
            } else if self.matches_day(date)
                && let Some((hour, minute)) = self.first_time(earliest)
            {
                return Some(date.at(hour, minute, 0, 0));
            }
            date = date.tomorrow().ok()?;
            earliest = (0, 0);
        }
        None
    }

    pub fn is_for_every_hour(&self) -> bool {
        self.hours.bits.count_ones() == 24
    }

    fn first_time(&self, (hour, minute): (i8, i8)) -> Option<(i8, i8)> {
        match self.minutes.first_from(minute) {
            Some(minute) if self.hours.has(hour) => Some((hour, minute)),
            _ => self
                .hours
                .first_from(hour + 1)
                .zip(self.minutes.first_from(0)),
        }
    }

    /// When both day fields are restricted, either is enough.
    fn matches_day(&self, date: Date) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        if self.days.unrestricted || self.weekdays.unrestricted {
            day && weekday
        } else {
            day || weekday
        }
    }
}

/// What comes before the separator, and what follows it if there is one.
fn split_optional(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

impl Field {
    fn parse(
        text: &str,
        what: &str,
        min: usize,
        max: usize,
        names: &[&str],
    ) -> Result<Self, String> {
        let value = |text: &str| {
            let named = names
                .iter()
                .position(|name| name.eq_ignore_ascii_case(text))
                .map(|at| at + min);
            let value = named
                .or_else(|| text.parse().ok())
                .filter(|value| (min..=max).contains(value));
            value.ok_or_else(|| format!("{what} {text:?} is not from {min} to {max}"))
        };
        let mut field = Self::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (range, step) = split_optional(item, '/');
            let (low, high) = split_optional(range, '-');
            let star = matches!(low, "*" | "?");
            let (low, high) = match high {
                // Upstream overlooks whatever follows `*-`, and the API server has let such
                // schedules in.
                _ if star => (min, max),
                Some(high) => (value(low)?, value(high)?),
                None if step.is_some() => (value(low)?, max),
                None => (value(low)?, value(low)?),
            };
            if low > high {
                return Err(format!("{what} range {item:?} runs backwards"));
            }
            let step = step
                .map_or(Some(1), |step| step.parse().ok())
                .filter(|step| *step > 0);
            let step = step.ok_or_else(|| format!("{what} {item:?} needs a step above zero"))?;
            field.bits |= (low..=high)
                .step_by(step)
                .map(|value| 1 << value)
                .sum::<u64>();
            field.unrestricted |= star && step == 1;
        }
        Ok(field)
    }

    fn has(self, value: i8) -> bool {
        (self.bits >> value) & 1 == 1
    }

    fn first_from(self, value: i8) -> Option<i8> {
        let rest = self.bits >> value;
        (rest != 0).then(|| value + rest.trailing_zeros() as i8)
    }
}
