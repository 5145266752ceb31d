//! Tells the writes that another manager leaves undone from those that it has yet to get to.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::report::{PlannedWrite, Remark, Report};

pub struct Shadow {
    /// How long the other manager gets to make a write.
    settle: Duration,
    /// The items of the last round, by their identity.
    known: HashMap<String, Sighting>,
    outstanding: Report,
}

struct Sighting {
    /// The item has been in every round since then.
    since: Instant,
    was_overdue: bool,
}

impl Shadow {
    pub fn new(settle: Duration) -> Self {
        Self {
            settle,
            known: HashMap::new(),
            outstanding: Report::default(),
        }
    }

    /// Takes one round's report, and gives what has just become overdue.
    pub fn advance(&mut self, report: Report, now: Instant) -> Report {
        let mut round = Round {
            now,
            settle: self.settle,
            earlier: std::mem::take(&mut self.known),
            known: HashMap::new(),
        };
        let writes = round.overdue(report.writes, PlannedWrite::identity);
        let not_evaluated = round.overdue(report.not_evaluated, subject_identity);
        let blockers = round.overdue(report.blockers, |blocker| format!("{blocker:?}"));
        let notes = round.overdue(report.notes, subject_identity);
        self.known = round.known;
        self.outstanding = Report {
            writes: writes.all,
            not_evaluated: not_evaluated.all,
            blockers: blockers.all,
            notes: notes.all,
        };
        Report {
            writes: writes.new,
            not_evaluated: not_evaluated.new,
            blockers: blockers.new,
            notes: notes.new,
        }
    }

    /// What was overdue in the last round.
    pub fn outstanding(&self) -> &Report {
        &self.outstanding
    }
}

fn subject_identity(remark: &Remark) -> String {
    format!("{} {}", remark.controller, remark.subject)
}

struct Round {
    now: Instant,
    settle: Duration,
    earlier: HashMap<String, Sighting>,
    known: HashMap<String, Sighting>,
}

struct Overdue<T> {
    all: Vec<T>,
    /// Those that were not overdue in the round before.
    new: Vec<T>,
}

impl Round {
    fn overdue<T: Clone>(&mut self, items: Vec<T>, identity: impl Fn(&T) -> String) -> Overdue<T> {
        let mut overdue = Overdue {
            all: Vec::new(),
            new: Vec::new(),
        };
        for item in items {
            let identity = identity(&item);
            let earlier = self.earlier.get(&identity);
            let since = earlier.map_or(self.now, |earlier| earlier.since);
            let is_overdue = self.now - since >= self.settle;
            if is_overdue {
                if !earlier.is_some_and(|earlier| earlier.was_overdue) {
                    overdue.new.push(item.clone());
                }
                overdue.all.push(item);
            }
            let sighting = Sighting {
                since,
                was_overdue: is_overdue,
            };
            self.known.insert(identity, sighting);
        }
        overdue
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_reported_once_and_only_if_its_object_stood_still() {
        let mut shadow = Shadow::new(Duration::from_secs(10));
        let start = Instant::now();
        let mut round = |second: u64, version: Option<&str>| {
            let write = |version: &str| PlannedWrite {
                resource_version: version.into(),
                changes: vec![second.to_string()],
                ..Default::default()
            };
            let report = Report {
                writes: version.map(write).into_iter().collect(),
                ..Report::default()
            };
            (
                shadow
                    .advance(report, start + Duration::from_secs(second))
                    .writes
                    .len(),
                shadow.outstanding().writes.len(),
            )
        };
        assert_eq!(
            [
                round(0, Some("1")),
                round(9, Some("2")),
                round(18, Some("2"))
            ],
            [(0, 0); 3]
        );
        assert_eq!(
            [round(19, Some("2")), round(25, Some("2"))],
            [(1, 1), (0, 1)]
        );
        assert_eq!([round(26, None), round(27, Some("2"))], [(0, 0); 2]);
    }
}
