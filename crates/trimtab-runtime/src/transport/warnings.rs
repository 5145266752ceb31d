//! Logs the `Warning` headers by which the server tells of a deprecated API, a dropped field or a
//! policy's objection.

use std::{collections::BTreeSet, time::Duration};

use http::{HeaderMap, header};
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::collections::process_hash;

use super::call::Call;

/// A warning is logged once in this time.
const PERIOD: Duration = Duration::from_secs(3600);
/// A warning that names its object is different for each, and is not worth thousands of lines.
const MAX_PER_PERIOD: usize = 100;
const MAX_CHARACTERS: usize = 512;

#[derive(Default)]
pub(super) struct Warnings(Mutex<Logged>);

#[derive(Default)]
struct Logged {
    since: Option<Instant>,
    hashes: BTreeSet<u64>,
}

impl Warnings {
    pub fn log(&self, call: &Call, headers: &HeaderMap) {
        for value in headers.get_all(header::WARNING) {
            for warning in texts(&String::from_utf8_lossy(value.as_bytes())) {
                self.log_if_new(call, &warning);
            }
        }
    }

    fn log_if_new(&self, call: &Call, warning: &str) {
        let Some(number) = self.0.lock().add(warning, Instant::now()) else {
            return;
        };
        let method = call.method.as_str();
        let path = call.uri.split('?').next();
        tracing::warn!(warning, method, path, "The API server warns");
        if number == MAX_PER_PERIOD {
            tracing::warn!("The API server's further warnings are left out for up to an hour");
        }
    }
}

impl Logged {
    /// Its number within this period, if it is to be logged.
    fn add(&mut self, warning: &str, now: Instant) -> Option<usize> {
        if self.since.is_none_or(|since| now - since >= PERIOD) {
            self.since = Some(now);
            self.hashes.clear();
        }
        let has_room = self.hashes.len() < MAX_PER_PERIOD;
        (has_room && self.hashes.insert(process_hash(warning))).then_some(self.hashes.len())
    }
}

/// The texts in a value such as `299 - "a", 299 - "b"`, fit for a log. Other codes are those of
/// caches on the way.
fn texts(value: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut rest = value;
    while let Some((before, quoted)) = rest.split_once('"') {
        let mut characters = quoted.chars();
        let mut text = String::new();
        while let Some(character) = characters.next().filter(|it| *it != '"') {
            match character {
                '\\' => text.extend(characters.next()),
                _ => text.push(character),
            }
        }
        if before.trim_start_matches([',', ' ']).starts_with("299 ") {
            let printable = text
                .chars()
                .map(|it| if it.is_control() { ' ' } else { it });
            texts.push(printable.take(MAX_CHARACTERS).collect());
        }
        rest = characters.as_str();
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_texts_of_the_server_are_taken_and_made_printable() {
        let long = format!("299 - \"{}\"", "é".repeat(5000));
        let cut = "é".repeat(MAX_CHARACTERS);
        for (value, expected) in [
            (r#"299 - "no field \"a\\b\"""#, vec![r#"no field "a\b""#]),
            (r#"299 - "a, b" "a date",299 x "c""#, vec!["a, b", "c"]),
            (r#"110 proxy "stale", 299 - "a""#, vec!["a"]),
            ("299 - \"a\tb\u{9b}31m\"", vec!["a b 31m"]),
            (r#"299 - "cut off\"#, vec!["cut off"]),
            ("299", vec![]),
            (&long, vec![&cut]),
        ] {
            assert_eq!(texts(value), expected, "{value}");
        }
    }

    #[test]
    fn each_warning_is_logged_once_in_a_period_up_to_a_limit() {
        let start = Instant::now();
        let mut logged = Logged::default();
        assert_eq!(logged.add("a", start), Some(1));
        assert_eq!(logged.add("a", start + PERIOD / 2), None);
        let others = (0..1000).filter_map(|number| logged.add(&number.to_string(), start));
        assert_eq!(others.count(), MAX_PER_PERIOD - 1);
        assert_eq!(logged.add("a", start + PERIOD), Some(1));
    }
}
