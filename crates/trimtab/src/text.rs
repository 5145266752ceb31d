//! Text for a terminal.

use std::io::Write;

/// Whatever comes from a cluster may hold line breaks and escape sequences.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Prints lines. A reader that has had enough, as `head` soon has, is no error.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
}

/// `1 write`, `2 writes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
