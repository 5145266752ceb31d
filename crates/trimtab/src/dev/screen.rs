//! A live tree on a terminal, and one line per change anywhere else.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use super::progress::Progress;
use crate::text::{printable, printable_lines};

const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const ERASE_REST_OF_SCREEN: &str = "\x1b[J";

pub struct Row {
    pub uid: String,
    pub branch: String,
    pub title: String,
    pub progress: Progress,
}

pub struct Screen {
    terminal: bool,
    /// The tree as it stands on the terminal.
    frame: Vec<String>,
    /// What was last printed about each uid, when the output is no terminal.
    printed: BTreeMap<String, Printed>,
}

struct Printed {
    title: String,
    summary: String,
}

/// What the terminal can show.
struct Terminal {
    width: usize,
    height: usize,
    colour: bool,
}

impl Terminal {
    fn current() -> Self {
        let (width, height) = match rustix::termios::tcgetwinsize(std::io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col, size.ws_row),
            _ => (80, 24),
        };
        Self {
            width: width.into(),
            height: height.into(),
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    fn mark(&self, progress: &Progress) -> String {
        let (code, mark) = if progress.ready {
            (GREEN, '●')
        } else {
            (YELLOW, '○')
        };
        if self.colour {
            format!("\x1b[{code}m{mark}\x1b[0m")
        } else {
            mark.into()
        }
    }
}

impl Screen {
    pub fn new() -> Self {
        let terminal = std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            terminal,
            frame: Vec::new(),
            printed: BTreeMap::new(),
        }
    }

    /// Prints a line that the next drawing does not overwrite.
    pub fn say(&mut self, line: &str) {
        self.frame.clear();
        print(&format!("{line}\n"));
    }

    pub fn draw(&mut self, rows: &[Row]) {
        if !self.terminal {
            print(&self.changes(rows));
            return;
        }
        let frame = frame(rows, &Terminal::current());
        if frame == self.frame {
            return;
        }
        let mut output = String::new();
        if !self.frame.is_empty() {
            // This moves the cursor up, to the first line of the last frame.
            output += &format!("\x1b[{}F", self.frame.len());
        }
        for line in &frame {
            output += &format!("{line}{ERASE_REST_OF_LINE}\n");
        }
        print(&(output + ERASE_REST_OF_SCREEN));
        self.frame = frame;
    }

    /// One line for each object that is new, has changed or has gone since the last call.
    fn changes(&mut self, rows: &[Row]) -> String {
        let mut before = std::mem::take(&mut self.printed);
        let mut lines = Vec::new();
        for row in rows {
            let title = row.title.clone();
            let summary = row.progress.summary.clone();
            let old = before.remove(&row.uid);
            if old.is_none_or(|old| old.summary != summary) {
                lines.push(format!("{title}  {summary}"));
            }
            self.printed
                .insert(row.uid.clone(), Printed { title, summary });
        }
        for gone in before.values() {
            lines.push(format!("{}  gone", gone.title));
        }
        printable_lines(&lines)
    }
}

/// No line wraps and none scrolls away, since either would spoil the next redraw.
fn frame(rows: &[Row], terminal: &Terminal) -> Vec<String> {
    let room = terminal.height.saturating_sub(2);
    let text_width = terminal.width.saturating_sub(3);
    let shown = &rows[..rows.len().min(room)];
    let name = |row: &Row| format!("{}{}", row.branch, row.title);
    let name_widths = shown.iter().map(|row| name(row).chars().count());
    let column = name_widths.max().unwrap_or_default();

    let mut lines = Vec::new();
    for row in shown {
        let text = printable(&format!("{:column$}  {}", name(row), row.progress.summary));
        let mark = terminal.mark(&row.progress);
        lines.push(format!("{mark} {text:.text_width$}"));
    }
    if rows.len() > room {
        lines.push(format!("… and {} more", rows.len() - room));
    }
    lines
}

/// A reader that has gone away is no reason to panic.
fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(title: &str, branch: &str, summary: &str) -> Row {
        let progress = Progress {
            ready: summary == "Ready",
            summary: summary.into(),
        };
        Row {
            uid: title.into(),
            branch: branch.into(),
            title: title.into(),
            progress,
        }
    }

    #[test]
    fn a_frame_fits_the_terminal_and_passes_on_no_escape() {
        let rows = [
            row("job/a", "", "\x1b[2J and much more"),
            row("pod/b", "└─ ", "Ready"),
            row("pod/c", "", "Ready"),
        ];
        let terminal = Terminal {
            width: 21,
            height: 4,
            colour: false,
        };
        assert_eq!(
            frame(&rows, &terminal),
            ["○ job/a      [2J and", "● └─ pod/b  Ready", "… and 1 more"]
        );
    }

    #[test]
    fn plain_output_tells_each_change_once() {
        let mut screen = Screen::new();
        assert_eq!(
            screen.changes(&[row("pod/a", "", "Pending")]),
            "pod/a  Pending\n"
        );
        assert_eq!(
            screen.changes(&[row("pod/a", "", "Pending"), row("pod/b", "", "Ready")]),
            "pod/b  Ready\n"
        );
        assert_eq!(
            screen.changes(&[row("pod/a", "", "Ready")]),
            "pod/a  Ready\npod/b  gone\n"
        );
    }
}
