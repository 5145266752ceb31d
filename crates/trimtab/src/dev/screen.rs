//! A live tree on a terminal, and one line per change anywhere else.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use super::progress::Progress;
use crate::text::printable;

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
    /// What was last printed about each uid: its title and its summary.
    told: BTreeMap<String, (String, String)>,
}

impl Screen {
    pub fn new() -> Self {
        let terminal = std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            terminal,
            frame: Vec::new(),
            told: BTreeMap::new(),
        }
    }

    /// A line that stays.
    pub fn say(&mut self, line: &str) {
        self.frame.clear();
        print(&format!("{line}\n"));
    }

    pub fn draw(&mut self, rows: &[Row]) {
        if !self.terminal {
            return print(&self.news(rows));
        }
        let size = rustix::termios::tcgetwinsize(std::io::stdout())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (width, height) =
            size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()));
        let frame = frame(
            rows,
            width,
            height,
            std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        );
        if frame != self.frame {
            let up = if self.frame.is_empty() {
                String::new()
            } else {
                format!("\x1b[{}F", self.frame.len())
            };
            print(&format!(
                "{up}{}\x1b[J",
                frame
                    .iter()
                    .map(|line| format!("{line}\x1b[K\n"))
                    .collect::<String>()
            ));
            self.frame = frame;
        }
    }

    fn news(&mut self, rows: &[Row]) -> String {
        let mut before = std::mem::take(&mut self.told);
        let mut lines = Vec::new();
        for Row {
            uid,
            title,
            progress,
            ..
        } in rows
        {
            if before
                .remove(uid)
                .is_none_or(|(_, summary)| summary != progress.summary)
            {
                lines.push(format!("{title}  {}", progress.summary));
            }
            self.told
                .insert(uid.clone(), (title.clone(), progress.summary.clone()));
        }
        lines.extend(
            before
                .into_values()
                .map(|(title, _)| format!("{title}  gone")),
        );
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// No line wraps and none scrolls away, since either would spoil the next redraw.
fn frame(rows: &[Row], width: usize, height: usize, colour: bool) -> Vec<String> {
    let room = height.saturating_sub(2);
    let shown = &rows[..rows.len().min(room)];
    let name = |row: &Row| format!("{}{}", row.branch, row.title);
    let column = shown
        .iter()
        .map(|row| name(row).chars().count())
        .max()
        .unwrap_or_default();
    let line = |row: &Row| {
        let (tint, mark) = if row.progress.ready {
            (32, '●')
        } else {
            (33, '○')
        };
        let text = printable(&format!("{:column$}  {}", name(row), row.progress.summary));
        let mark = if colour {
            format!("\x1b[{tint}m{mark}\x1b[0m")
        } else {
            mark.into()
        };
        format!("{mark} {text:.0$}", width.saturating_sub(3))
    };
    let more = (rows.len() > room).then(|| format!("… and {} more", rows.len() - room));
    shown.iter().map(line).chain(more).collect()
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
        assert_eq!(
            frame(&rows, 21, 4, false),
            ["○ job/a      [2J and", "● └─ pod/b  Ready", "… and 1 more"]
        );
    }

    #[test]
    fn plain_output_tells_each_change_once() {
        let mut screen = Screen::new();
        assert_eq!(
            screen.news(&[row("pod/a", "", "Pending")]),
            "pod/a  Pending\n"
        );
        assert_eq!(
            screen.news(&[row("pod/a", "", "Pending"), row("pod/b", "", "Ready")]),
            "pod/b  Ready\n"
        );
        assert_eq!(
            screen.news(&[row("pod/a", "", "Ready")]),
            "pod/a  Ready\npod/b  gone\n"
        );
    }
}
