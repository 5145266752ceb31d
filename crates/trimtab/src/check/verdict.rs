//! What `trimtab check` found, and what follows from it.

use std::process::ExitCode;

use crate::text::{counted, printable_lines};

#[derive(Debug, Default)]
pub struct Verdict {
    lines: Vec<String>,
    problems: usize,
}

impl Verdict {
    fn line(&mut self, mark: &str, topic: &str, text: &str) {
        self.lines.push(format!("{mark:4}  {topic:11}  {text}"));
    }

    pub fn ok(&mut self, topic: &str, text: impl AsRef<str>) {
        self.line("ok", topic, text.as_ref());
    }

    /// Something to know, which does not stand in the way.
    pub fn note(&mut self, topic: &str, text: impl AsRef<str>) {
        self.line("note", topic, text.as_ref());
    }

    pub fn fail(&mut self, topic: &str, problem: impl AsRef<str>, next_step: impl AsRef<str>) {
        self.problems += 1;
        self.line("FAIL", topic, problem.as_ref());
        self.line("", "", &format!("Next: {}", next_step.as_ref()));
    }

    pub fn problems(&self) -> usize {
        self.problems
    }

    pub fn text(&self) -> String {
        let conclusion = match self.problems {
            0 => "Go. Next: run this pod with trimtab's image, on one node at a time.".to_owned(),
            count => format!(
                "No go: {}. Take each next step above, and check again.",
                counted(count, "problem")
            ),
        };
        format!("{}\n{conclusion}", printable_lines(&self.lines))
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.problems == 0 { 0 } else { 2 })
    }
}
