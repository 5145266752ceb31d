//! Durations as Go reads and prints them: `1m30s`, `1.5h`, `-5s`.

use jiff::SignedDuration;

use crate::quantity::split_digits;

const SECOND: u128 = 1_000_000_000;

/// Text that is not a duration, or one that Go cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a duration: expected numbers with units (ns, us, ms, s, m, h), such as \
     1m30s, below 292 years"
)]
pub struct ParseDurationError(String);

/// Reads a duration. Every number needs a unit, except a lone `0`.
pub fn parse(text: &str) -> Result<SignedDuration, ParseDurationError> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    nanoseconds(text.strip_prefix(['+', '-']).unwrap_or(text))
        .and_then(|nanos| i64::try_from(sign * nanos).ok())
        .map(SignedDuration::from_nanos)
        .ok_or_else(|| ParseDurationError(text.to_owned()))
}

fn nanoseconds(mut text: &str) -> Option<i128> {
    if text == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    loop {
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (unit, rest) = rest.split_at(
            rest.find(|c: char| c == '.' || c.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        let unit: i128 = match unit {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let whole: u64 = if whole.is_empty() {
            0
        } else {
            whole.parse().ok()?
        };
        let part = fraction.bytes().rev().fold(0, |carry, digit| {
            (i128::from(digit - b'0') * unit + carry) / 10
        });
        total = total.checked_add(i128::from(whole) * unit + part)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

/// Prints a duration: `0s`, `1.5ms`, `1h0m0s`.
pub fn format(duration: SignedDuration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let nanos = duration.as_nanos().unsigned_abs();
    let minutes = nanos / (60 * SECOND);
    let seconds = decimal(nanos % (60 * SECOND), 9);
    match nanos {
        0 => "0s".to_owned(),
        1..1_000 => format!("{sign}{nanos}ns"),
        1_000..1_000_000 => format!("{sign}{}\u{b5}s", decimal(nanos, 3)),
        1_000_000..SECOND => format!("{sign}{}ms", decimal(nanos, 6)),
        _ if minutes == 0 => format!("{sign}{seconds}s"),
        _ if minutes < 60 => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

fn decimal(number: u128, places: usize) -> String {
    let unit = 10u128.pow(places as u32);
    format!("{}.{:0places$}", number / unit, number % unit)
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_read_and_print_as_in_go() {
        let table = "0=0s -0=0s 90s=1m30s 1.5h=1h30m0s -5s=-5s +.5s=500ms 1.s=1s 1500ns=1.5µs 1s1h=1h0m1s 10us=10µs \
            8760h=8760h0m0s 0.9ns=0s -9223372036854775808ns=-2562047h47m16.854775808s";
        for (text, printed) in table.split(' ').filter_map(|row| row.split_once('=')) {
            assert_eq!(format(parse(text).unwrap()), printed, "{text}");
        }
    }

    #[test]
    fn malformed_durations_are_refused() {
        for text in [
            "",
            "-",
            "5",
            "00",
            "s",
            ".s",
            "1d",
            "1 s",
            "1m30",
            "1m-3s",
            "1S",
            "9223372036854775808ns",
        ] {
            assert_eq!(parse(text), Err(ParseDurationError(text.into())));
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_reads_back(nanos: i64, shift in 0..63) {
            let duration = SignedDuration::from_nanos(nanos >> shift);
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }

        #[test]
        fn no_text_panics(text in "-?([0-9.]{0,22}(h|m|s|µs|é)){0,3}") {
            if let Ok(duration) = parse(&text) {
                prop_assert_eq!(parse(&format(duration)), Ok(duration));
            }
        }
    }
}
