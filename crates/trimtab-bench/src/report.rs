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
    StartupMemory,
    PeakMemory,
    BeforeRelist,
    AfterRelist,
    StartupCpu,
    FirstPod,
    RestCpu,
    RestServerCpu,
    RestRequests,
    RolloutCpu,
    RolloutWrites,
    RolloutConflicts,
    RolloutTime,
    RolloutServerCpu,
    ProbeCpu,
    /// Whether during a rollout, and the percentile.
    Replacement(bool, u8),
    Removal(bool, u8),
    TermFailover,
    KillFailover,
}

impl Measure {
    /// Its name, its unit, and the share of Go's figure that trimtab aims to stay within on the full-size cluster.
    pub fn describe(self) -> (String, &'static str, Option<f64>) {
        let latency = |what, busy, percentile| {
            (
                format!(
                    "{what}, {}, p{percentile}",
                    if busy { "in a rollout" } else { "at rest" }
                ),
                "ms",
                Some(1.0),
            )
        };
        let (name, unit, target) = match self {
            Self::Replacement(busy, percentile) => {
                return latency("Pod deleted to replaced", busy, percentile);
            }
            Self::Removal(busy, percentile) => {
                return latency("Pod unready to out of its slice", busy, percentile);
            }
            Self::ProbeCpu => ("CPU for one such pod, at rest", "ms", None),
            Self::StartupMemory => ("Peak memory, start-up", "MiB", Some(0.1)),
            Self::RestCpu => ("At rest, a minute: the manager's CPU", "s", None),
            Self::RestServerCpu => ("At rest, a minute: the API server's CPU", "s", None),
            Self::RestRequests => ("At rest, a minute: requests", "", None),
            Self::EmptyMemory => ("Memory (RSS), empty cluster", "MiB", Some(0.25)),
            Self::PayloadWatched => ("200 MB of payload: added as it arrives", "MiB", None),
            Self::PayloadListed => ("200 MB of payload: added at a start", "MiB", None),
            Self::PeakMemory => ("Peak memory, after the rollout", "MiB", Some(0.1)),
            Self::BeforeRelist => ("Memory (RSS) before a re-list", "MiB", None),
            Self::AfterRelist => ("Memory (RSS) after it", "MiB", None),
            Self::StartupCpu => ("CPU, start-up", "s", Some(0.2)),
            Self::FirstPod => ("Start to the first pod created", "s", Some(0.7)),
            Self::RolloutCpu => ("Rollout: the manager's CPU", "s", Some(0.1)),
            Self::RolloutWrites => ("Rollout: writes besides events", "", Some(0.6)),
            Self::RolloutConflicts => ("Rollout: writes that end in a conflict", "", Some(0.05)),
            Self::RolloutTime => ("Rollout: time to finish", "s", Some(0.7)),
            Self::RolloutServerCpu => ("Rollout: the API server's CPU", "s", None),
            Self::TermFailover => ("Leader's SIGTERM to the next pod", "s", Some(0.05)),
            Self::KillFailover => ("Leader's SIGKILL to the next pod", "s", None),
        };
        (name.into(), unit, target)
    }
}

/// The figures of one measure, one for each run.
#[derive(Default)]
pub struct Sample(Vec<f64>);

impl Sample {
    pub fn add(&mut self, figure: f64) {
        self.0
            .insert(self.0.partition_point(|known| *known < figure), figure);
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: u8) -> Option<f64> {
        self.0
            .get(
                (self.0.len() * usize::from(percent))
                    .div_ceil(100)
                    .saturating_sub(1),
            )
            .copied()
    }

    fn median(&self) -> Option<f64> {
        Some(self.0.get(self.0.len() / 2)?.midpoint(self.percentile(50)?))
    }

    pub fn cell(&self, unit: &str) -> String {
        let digits = match unit {
            "" => 0,
            "s" => 2,
            _ => 1,
        };
        let median = self.median().map_or("-".into(), |median| {
            format!("{median:.digits$} {unit}").trim_end().to_owned()
        });
        match self.0[..] {
            [least, .., most] => format!("{median} ({least:.digits$} to {most:.digits$})"),
            _ => median,
        }
    }
}

/// trimtab's median as a share of Go's.
pub fn ratio([go, ours]: &[Sample; 2]) -> Option<f64> {
    Some(ours.median()? / go.median().filter(|go| *go > 0.0)?)
}

#[derive(Default)]
pub struct Report {
    notes: Vec<String>,
    /// Go's figures and trimtab's.
    pub figures: BTreeMap<Measure, [Sample; 2]>,
    /// The writes of all rollouts, by verb and resource.
    writes: BTreeMap<String, [usize; 2]>,
    appendix: String,
}

impl Report {
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn append(&mut self, table: String) {
        self.appendix += &table;
    }

    pub fn set(&mut self, which: Which, measure: Measure, figure: f64) {
        self.figures.entry(measure).or_default()[which as usize].add(figure);
    }

    pub fn count_write(&mut self, which: Which, kind: String) {
        self.writes.entry(kind).or_default()[which as usize] += 1;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.figures.is_empty() {
            writeln!(f, "\n{}\n", self.notes.join("\n"))?;
            writeln!(
                f,
                "| Measure | Go | trimtab | Ratio | Target |\n| --- | ---: | ---: | ---: | --- |"
            )?;
        }
        for (measure, samples @ [go, ours]) in &self.figures {
            let (name, unit, target) = measure.describe();
            let ratio = ratio(samples).map_or("-".into(), |ratio| format!("{ratio:.3}"));
            let verdict = target.zip(go.median().zip(ours.median())).map_or(
                String::new(),
                |(share, (go, ours))| {
                    format!(
                        "{share} {}",
                        if ours <= share * go { "met" } else { "MISSED" }
                    )
                },
            );
            writeln!(
                f,
                "| {name:50} | {:>10} | {:>10} | {ratio:>6} | {verdict} |",
                go.cell(unit),
                ours.cell(unit)
            )?;
        }
        if let Some(runs) = self.figures.get(&Measure::RolloutWrites) {
            writeln!(
                f,
                "\n| A rollout's writes | Go | trimtab |\n| --- | ---: | ---: |"
            )?;
            for (kind, counts) in &self.writes {
                let mean = |side: usize| {
                    counts[side]
                        .checked_div(runs[side].0.len())
                        .map_or("-".into(), |it| it.to_string())
                };
                writeln!(f, "| {kind:50} | {:>10} | {:>10} |", mean(0), mean(1))?;
            }
        }
        f.write_str(&self.appendix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_runs_give_a_median_and_a_range() {
        let mut sample = Sample::default();
        for figure in [4.0, 1.0, 9.0, 2.0] {
            sample.add(figure);
        }
        assert_eq!(sample.cell("MiB"), "3.0 MiB (1.0 to 9.0)");
        assert_eq!(
            [50, 99].map(|percent| sample.percentile(percent)),
            [Some(2.0), Some(9.0)]
        );
    }

    #[test]
    fn a_ratio_needs_both_figures_and_is_held_against_its_target() {
        let mut report = Report::default();
        for (measure, go, ours) in [
            (Measure::PeakMemory, 600.0, 30.0),
            (Measure::FirstPod, 5.0, 4.0),
            (Measure::RolloutConflicts, 0.0, 0.0),
        ] {
            report.set(Which::Go, measure, go);
            report.set(Which::Trimtab, measure, ours);
        }
        report.set(Which::Go, Measure::TermFailover, 21.0);
        let text = report
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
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
