//! The table of results, in Markdown.

use std::collections::BTreeMap;
use std::fmt;

use crate::manager::Which;

/// In the table's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    EmptyMemory,
    PayloadWatched,
    PayloadListed,
    PeakMemory,
    StartupCpu,
    FirstPod,
    RolloutCpu,
    RolloutWrites,
    RolloutConflicts,
    RolloutTime,
    RolloutServerCpu,
    TermFailover,
    KillFailover,
}

impl Measure {
    /// Its name, its unit, and the share of Go's figure that trimtab aims to stay within on the full-size cluster.
    fn describe(self) -> (&'static str, &'static str, Option<f64>) {
        match self {
            Self::EmptyMemory => ("Memory (RSS), empty cluster", "MiB", Some(0.25)),
            Self::PayloadWatched => ("200 MB of payload: added as it arrives", "MiB", None),
            Self::PayloadListed => ("200 MB of payload: added at a start", "MiB", None),
            Self::PeakMemory => ("Peak memory", "MiB", Some(0.1)),
            Self::StartupCpu => ("CPU, start-up", "s", Some(0.2)),
            Self::FirstPod => ("Start to the first pod created", "s", Some(0.7)),
            Self::RolloutCpu => ("Rollout: the manager's CPU", "s", Some(0.1)),
            Self::RolloutWrites => ("Rollout: writes besides events", "", Some(0.6)),
            Self::RolloutConflicts => ("Rollout: writes that end in a conflict", "", Some(0.05)),
            Self::RolloutTime => ("Rollout: time to finish", "s", Some(0.7)),
            Self::RolloutServerCpu => ("Rollout: the API server's CPU", "s", None),
            Self::TermFailover => ("Leader's SIGTERM to the next pod", "s", Some(0.05)),
            Self::KillFailover => ("Leader's SIGKILL to the next pod", "s", None),
        }
    }
}

#[derive(Default)]
pub struct Report {
    notes: Vec<String>,
    /// Go's figure and trimtab's.
    figures: BTreeMap<Measure, [Option<f64>; 2]>,
    /// The rollout's writes by verb and resource.
    writes: BTreeMap<String, [usize; 2]>,
}

impl Report {
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn set(&mut self, which: Which, measure: Measure, figure: f64) {
        self.figures.entry(measure).or_default()[which as usize] = Some(figure);
    }

    pub fn count_write(&mut self, which: Which, kind: String) {
        self.writes.entry(kind).or_default()[which as usize] += 1;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.figures.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}\n", self.notes.join("\n"))?;
        let mut row = |[name, go, ours, ratio, target]: [&str; 5]| {
            writeln!(f, "| {name:38} | {go:>10} | {ours:>10} | {ratio:>6} | {target:12} |")
        };
        row(["Measure", "Go", "trimtab", "Ratio", "Target"])?;
        row(["---", "---:", "---:", "---:", "---"])?;
        for (measure, [go, ours]) in &self.figures {
            let (name, unit, target) = measure.describe();
            let cell = |figure: &Option<f64>| match (figure, unit) {
                (None, _) => "-".into(),
                (Some(figure), "") => format!("{figure:.0}"),
                (Some(figure), "s") => format!("{figure:.2} s"),
                (Some(figure), _) => format!("{figure:.1} {unit}"),
            };
            let both = go.zip(*ours);
            let ratio = both.filter(|(go, _)| *go > 0.0).map_or("-".into(), |(go, ours)| format!("{:.3}", ours / go));
            let verdict = target
                .zip(both)
                .map(|(share, (go, ours))| format!("{share} {}", if ours <= share * go { "met" } else { "MISSED" }));
            row([name, &cell(go), &cell(ours), &ratio, &verdict.unwrap_or_default()])?;
        }
        if !self.writes.is_empty() {
            writeln!(f, "\n| {:38} | {:>10} | {:>10} |", "The rollout's writes", "Go", "trimtab")?;
            writeln!(f, "| {:38} | {1:>10} | {1:>10} |", "---", "---:")?;
        }
        let rolled = self.figures.get(&Measure::RolloutWrites).copied().unwrap_or_default();
        self.writes.iter().try_for_each(|(kind, counts)| {
            let [go, ours] = [0, 1].map(|side| rolled[side].map_or("-".into(), |_| counts[side].to_string()));
            writeln!(f, "| {kind:38} | {go:>10} | {ours:>10} |")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_needs_both_figures_and_is_held_against_its_target() {
        let mut report = Report::default();
        for (measure, go, ours) in
            [(Measure::PeakMemory, 600.0, 30.0), (Measure::FirstPod, 5.0, 4.0), (Measure::RolloutConflicts, 0.0, 0.0)]
        {
            report.set(Which::Go, measure, go);
            report.set(Which::Trimtab, measure, ours);
        }
        report.set(Which::Go, Measure::TermFailover, 21.0);
        let text = report.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        for row in [
            "| 600.0 MiB | 30.0 MiB | 0.050 | 0.1 met |",
            "| 5.00 s | 4.00 s | 0.800 | 0.7 MISSED |",
            "| 0 | 0 | - | 0.05 met |",
            "| 21.00 s | - | - | |",
        ] {
            assert!(text.contains(row), "{row} is not in {text}");
        }
    }
}
