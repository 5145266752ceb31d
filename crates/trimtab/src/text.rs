//! Text for a terminal, and from a command line.

use std::{io::Write, time::Duration};

use anyhow::Context;
use serde::Serialize;

/// The most characters in a line, whatever it holds.
const MAX_LINE: usize = 2000;
/// The most characters of a message that is quoted from the cluster.
const MAX_MESSAGE: usize = 400;

/// Whether a character could steer a terminal, or hide or reorder text: Unicode's control and
/// format characters, its line and paragraph separators, and the fillers that look like nothing.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            u32::from(character),
            0xAD | 0x34F
                | 0x600..=0x605
                | 0x61C
                | 0x6DD
                | 0x70F
                | 0x890..=0x891
                | 0x8E2
                | 0x115F..=0x1160
                | 0x17B4..=0x17B5
                | 0x180B..=0x180F
                | 0x200B..=0x200F
                | 0x2028..=0x202E
                | 0x2060..=0x206F
                | 0x3164
                | 0xFEFF
                | 0xFFA0
                | 0xFFF0..=0xFFFB
                | 0x110BD
                | 0x110CD
                | 0x13430..=0x1343F
                | 0x1BCA0..=0x1BCA3
                | 0x1D173..=0x1D17A
                | 0xE0000..=0xE0FFF
        )
}

/// The first `limit` characters, and ` ...` if there were more.
pub fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{} ...", &text[..end]),
        None => text.to_owned(),
    }
}

/// One line of a sane length, with a blank for each character that could steer the terminal.
pub fn printable(text: &str) -> String {
    shortened(text, MAX_LINE).replace(is_unsafe, " ")
}

/// A message from the cluster, made [`printable`] and short enough to quote within a line.
pub fn excerpt(message: &str) -> String {
    printable(&shortened(message.trim(), MAX_MESSAGE))
}

/// A word that a POSIX shell takes as it stands, for a command that the user may paste.
pub fn shell_word(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:,@".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", printable(word).replace('\'', r"'\''"))
}

/// Indented JSON, in which the characters that could steer a terminal are escaped.
pub fn pretty_json(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(value)?;
    Ok(json.lines().map(escaped).collect::<Vec<_>>().join("\n"))
}

/// A line of JSON or of a log, with JSON's escapes for the characters that could steer a terminal.
pub fn escaped(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len() + 1);
    for character in line.chars() {
        if !is_unsafe(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            escaped.push_str(&format!("\\u{unit:04x}"));
        }
    }
    escaped
}

/// `45s`, `4m`, `3h20m` or `12d`.
pub fn age(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let minutes = seconds / 60;
    let hours = minutes / 60;
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{minutes}m"),
        7200..172_800 => format!("{hours}h{}m", minutes % 60),
        _ => format!("{}d", hours / 24),
    }
}

/// The value of an option such as `--timeout 1m30s`, as kubectl reads it.
pub fn parse_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = trimtab_api::duration::parse(text)?;
    Duration::try_from(duration).context("it must not be negative")
}

/// The lines made [`printable`], each with a line break.
pub fn printable_lines(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Prints lines. A reader that has had enough, as `head` soon has, is no error.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
}

/// `1 write`, `2 writes`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// `pods`, or `pods/status`.
pub fn with_subresource(resource: &str, subresource: &str) -> String {
    if subresource.is_empty() {
        resource.to_owned()
    } else {
        format!("{resource}/{subresource}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}b\u{9b}c\u{202e}d\u{2028}e\u{200b}f\u{2066}g\u{e0041}h\u{7f}\nü";

    #[test]
    fn text_cannot_steer_the_terminal_or_flood_it() {
        assert_eq!(printable(HOSTILE), "a b c d e f g h  ü");
        assert_eq!(printable(&"é".repeat(9000)).chars().count(), MAX_LINE + 4);
        assert_eq!(excerpt(&"é".repeat(9000)).chars().count(), MAX_MESSAGE + 4);
    }

    #[test]
    fn json_keeps_its_meaning_when_it_is_escaped() {
        let json = pretty_json(&[HOSTILE]).unwrap();
        assert!(!json.replace('\n', "").contains(is_unsafe), "{json}");
        let read: Vec<String> = serde_json::from_str(&json).unwrap();
        assert_eq!(read, [HOSTILE]);
    }

    #[test]
    fn a_shell_takes_any_word_as_it_stands() {
        assert_eq!(shell_word("pod/web-0"), "pod/web-0");
        for word in ["", "a b", "$(echo x)", "it's", "`echo x`;*", "~", "a\\"] {
            let script = format!("printf '[%s]' {}", shell_word(word));
            let mut shell = std::process::Command::new("sh");
            let output = shell.args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, format!("[{word}]").as_bytes());
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_must_not_be_negative() {
        let seconds = |text| parse_duration(text).ok().map(|it| it.as_secs());
        let read = ["1m30s", "0", "90", "-5s"].map(seconds);
        assert_eq!(read, [Some(90), Some(0), None, None]);
    }

    #[test]
    fn an_age_is_as_exact_as_is_useful() {
        let ages = [0, 119, 120, 7260, 200_000].map(|it| age(Duration::from_secs(it)));
        assert_eq!(ages, ["0s", "119s", "2m", "2h1m", "2d"]);
    }
}
