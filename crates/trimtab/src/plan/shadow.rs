//! Tells the writes that another manager leaves undone from those that it has yet to get to.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::report::{Pending, Remark, Report};

pub struct Shadow {
    settle: Duration,
    /// Since when each thing has been found in every round, and whether it has been reported.
    known: HashMap<String, (Instant, bool)>,
    outstanding: Report,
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
    pub fn advance(&mut self, round: Report, now: Instant) -> Report {
        let earlier = std::mem::take(&mut self.known);
        // `None` while it is not overdue, and then whether it is news.
        let mut judge = |identity: String| {
            let (since, reported) = earlier.get(&identity).copied().unwrap_or((now, false));
            let overdue = now - since >= self.settle;
            self.known.insert(identity, (since, overdue));
            overdue.then_some(!reported)
        };
        // The changes are left out, since they may hold the present time. A new version starts the clock again.
        let write = |write: &Pending| {
            format!(
                "{:?}",
                Pending {
                    changes: Vec::new(),
                    ..write.clone()
                }
            )
        };
        let remark = |remark: &Remark| format!("{} {}", remark.controller, remark.subject);
        let (writes, new_writes) = overdue(round.writes, |it| judge(write(it)));
        let (not_evaluated, new_not_evaluated) =
            overdue(round.not_evaluated, |it| judge(remark(it)));
        let (blockers, new_blockers) = overdue(round.blockers, |it| judge(format!("{it:?}")));
        self.outstanding = Report {
            writes,
            not_evaluated,
            blockers,
        };
        Report {
            writes: new_writes,
            not_evaluated: new_not_evaluated,
            blockers: new_blockers,
        }
    }

    /// What was overdue in the last round.
    pub fn outstanding(&self) -> &Report {
        &self.outstanding
    }
}

/// The items that are overdue, and those of them that are news.
fn overdue<T: Clone>(
    mut items: Vec<T>,
    mut judge: impl FnMut(&T) -> Option<bool>,
) -> (Vec<T>, Vec<T>) {
    let mut news = Vec::new();
    items.retain(|item| {
        judge(item)
            .inspect(|is_news| news.extend(is_news.then(|| item.clone())))
            .is_some()
    });
    (items, news)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_reported_once_and_only_if_its_object_stood_still() {
        let mut shadow = Shadow::new(Duration::from_secs(10));
        let start = Instant::now();
        let mut round = |second: u64, version: Option<&str>| {
            let write = |version: &str| Pending {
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
