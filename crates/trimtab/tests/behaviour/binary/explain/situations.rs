//! A situation: how to make it, and what `explain` should say of it.

use std::{path::Path, sync::Mutex};

use super::explain_as;
use crate::support::*;

const MAKERS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Fine,
    /// Moving, however long it takes.
    Slow,
    /// Moving, and stuck when its time is up.
    Timed,
    Stuck,
    /// Stuck, for a cause that the `view` role cannot see.
    BeyondView,
}

pub struct Situation {
    /// Also that of its namespace.
    name: &'static str,
    /// The object to ask about, as `Kind/name`.
    subject: &'static str,
    pub outcome: Outcome,
    /// How `code Kind/name` of the root cause begins.
    root: &'static str,
    make: fn(&Test),
}

type Text = &'static str;

const fn situation(name: Text, subject: Text, outcome: Outcome, root: Text) -> Situation {
    Situation {
        name,
        subject,
        outcome,
        root,
        make: |_| {},
    }
}

pub const fn fine(name: Text, subject: Text) -> Situation {
    situation(name, subject, Outcome::Fine, "")
}

pub const fn slow(name: Text, subject: Text, root: Text) -> Situation {
    situation(name, subject, Outcome::Slow, root)
}

pub const fn timed(name: Text, subject: Text, root: Text) -> Situation {
    situation(name, subject, Outcome::Timed, root)
}

pub const fn stuck(name: Text, subject: Text, root: Text) -> Situation {
    situation(name, subject, Outcome::Stuck, root)
}

pub const fn beyond_view(name: Text, subject: Text, root: Text) -> Situation {
    situation(name, subject, Outcome::BeyondView, root)
}

fn target(object: &Value) -> String {
    format!("{}/{}", object.text("/kind"), object.text("/name"))
}

impl Situation {
    pub const fn by(self, make: fn(&Test)) -> Self {
        Self { make, ..self }
    }

    pub fn finding<'a>(&self, report: &'a Value) -> Option<&'a Value> {
        report.items("/objects").iter().find(|finding| {
            ["", self.name].contains(&finding.text("/namespace")) && target(finding) == self.subject
        })
    }

    /// What is wrong, unless it has this verdict and its root cause comes first.
    fn miss(&self, report: &Value, verdict: &str) -> Option<String> {
        let finding = self.finding(report).unwrap_or(&Value::Null);
        let cause = &finding["causes"][0];
        let root = format!("{} {}", cause.text("/code"), target(&cause["object"]));
        let has_next_step = verdict == "fine" || !cause.text("/next").is_empty();
        let is_right =
            finding["verdict"] == verdict && root.starts_with(self.root) && has_next_step;
        let name = self.name;
        (!is_right).then(|| format!("\n{name}: not {verdict} {:?}, but {finding}", self.root))
    }
}

pub fn make(t: &Test, situations: &[&Situation]) {
    let queue = Mutex::new(situations.iter());
    let next = || queue.lock().expect("no panic").next();
    let work = || {
        while let Some(situation) = next() {
            t.create(object("v1", "Namespace", situation.name));
            let t = t.in_namespace(situation.name);
            t.apply(object("v1", "ServiceAccount", "default"));
            (situation.make)(&t);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..MAKERS {
            scope.spawn(work);
        }
    });
}

/// Surveys the cluster until `misses` finds none in the JSON, which it then gives.
#[track_caller]
pub fn survey(t: &Test, user: &Path, flags: &str, misses: impl Fn(&Value) -> String) -> Value {
    t.until(&format!("explain -A {flags} is right"), || {
        let ran = explain_as(user, &format!("-A -o json {flags}"));
        let report: Value = serde_json::from_str(&ran.out).map_err(|_| ran.err.clone())?;
        let misses = misses(&report);
        if misses.is_empty() {
            return Ok(report);
        }
        std::thread::sleep(Duration::from_secs(1));
        Err(misses)
    })
}

pub fn misses(situations: &[&Situation], report: &Value, verdict: &str) -> String {
    let misses = situations.iter().filter_map(|it| it.miss(report, verdict));
    misses.collect()
}
