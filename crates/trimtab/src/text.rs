//! Text for a terminal.

use std::io::Write;

/// Blanks out control characters: what comes from a cluster may hold line breaks and escape
/// sequences.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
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
