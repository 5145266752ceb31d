//! The table of results, in Markdown.

use std::collections::BTreeMap;
use std::fmt;

use crate::manager::Which;

/// In the table's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    EmptyMemory,
    EmptyPrivateMemory,
    PayloadWatched,
    PayloadListed,
    StartupMemory,
    StartupPrivateMemory,
    PeakMemory,
    PrivateMemory,
    BeforeRelist,
    AfterRelist,
    StartupCpu,
    FirstPod,
    Lists,
    RestCpu,
    RestServerCpu,
    RestServerMedianCpu,
    RestServerAllocation,
    RestServerCollections,
    RestRequests,
    RolloutCpu,
    RolloutUserShare,
    RolloutWrites,
    RolloutEvents,
    RolloutConflicts,
    RolloutTime,
    RolloutServerCpu,
    ProbeCpu,
    /// With the percentile.
    Replacement(Load, u8),
    Removal(Load, u8),
    TermFailover,
    KillFailover,
}

/// What else the cluster does while a latency is measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    AtRest,
    InRollout,
}

impl Measure {
    pub fn name_and_unit(self) -> (String, &'static str) {
        let latency = |what, load, percentile| {
            let load = match load {
                Load::AtRest => "at rest",
                Load::InRollout => "in a rollout",
            };
            (format!("{what}, {load}, p{percentile}"), "ms")
        };
        let (name, unit) = match self {
            Self::Replacement(load, percentile) => {
                return latency("Pod deleted to replaced", load, percentile);
            }
            Self::Removal(load, percentile) => {
                return latency("Pod unready to out of its slice", load, percentile);
            }
            Self::EmptyPrivateMemory => ("Private memory, empty cluster", "MiB"),
            Self::StartupPrivateMemory => ("Private memory, after the start-up", "MiB"),
            Self::PrivateMemory => ("Private memory, after the rollout", "MiB"),
            Self::Lists => ("Start to the end of the last list", "s"),
            Self::RestServerMedianCpu => ("At rest, a minute: the same, by its median second", "s"),
            Self::RestServerAllocation => ("At rest, a minute: the API server allocates", "MiB"),
            Self::RestServerCollections => ("At rest: its garbage collections in the window", ""),
            Self::RolloutUserShare => ("Rollout: user time's share of that", "%"),
            Self::RolloutEvents => ("Rollout: writes to events", ""),
            Self::ProbeCpu => ("CPU for one such pod, at rest", "ms"),
            Self::StartupMemory => ("Peak memory, start-up", "MiB"),
            Self::RestCpu => ("At rest, a minute: the manager's CPU", "s"),
            Self::RestServerCpu => ("At rest, a minute: the API server's CPU", "s"),
            Self::RestRequests => ("At rest, a minute: requests", ""),
            Self::EmptyMemory => ("Memory (RSS), empty cluster", "MiB"),
            Self::PayloadWatched => ("200 MB of payload: added as it arrives", "MiB"),
            Self::PayloadListed => ("200 MB of payload: added at a start", "MiB"),
            Self::PeakMemory => ("Peak memory, after the rollout", "MiB"),
            Self::BeforeRelist => ("Memory (RSS) before a re-list", "MiB"),
            Self::AfterRelist => ("Memory (RSS) after it", "MiB"),
            Self::StartupCpu => ("CPU, start-up", "s"),
            Self::FirstPod => ("Start to the first pod created", "s"),
            Self::RolloutCpu => ("Rollout: the manager's CPU", "s"),
            Self::RolloutWrites => ("Rollout: writes besides events", ""),
            Self::RolloutConflicts => ("Rollout: writes that end in a conflict", ""),
            Self::RolloutTime => ("Rollout: time to finish", "s"),
            Self::RolloutServerCpu => ("Rollout: the API server's CPU", "s"),
            Self::TermFailover => ("Leader's SIGTERM to the next pod", "s"),
            Self::KillFailover => ("Leader's SIGKILL to the next pod", "s"),
        };
        (name.into(), unit)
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
        let rank = (self.0.len() * usize::from(percent)).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied()
    }

    pub fn median(&self) -> Option<f64> {
        Some(self.0.get(self.0.len() / 2)?.midpoint(self.percentile(50)?))
    }

    pub fn cell(&self, unit: &str) -> String {
        let digits = match unit {
            "" => 0,
            "s" if self.median().is_some_and(|median| median < 1.0) => 3,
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

/// trimtab's median as a share of upstream's.
pub fn ratio([upstream, ours]: &[Sample; 2]) -> Option<f64> {
    share(ours, upstream)
}

fn share(part: &Sample, whole: &Sample) -> Option<f64> {
    let whole = whole.median().filter(|median| *median > 0.0)?;
    Some(part.median()? / whole)
}

/// Upstream's and trimtab's counts in all rollouts, by what was counted.
type Counts = BTreeMap<String, [usize; 2]>;

#[derive(Default)]
pub struct Report {
    notes: Vec<String>,
    /// Upstream's figures and trimtab's.
    pub figures: BTreeMap<Measure, [Sample; 2]>,
    floors: BTreeMap<Measure, Sample>,
    /// By verb and resource.
    writes: Counts,
    /// The writes to events, by reason.
    events: Counts,
    appendix: String,
    /// What went wrong without ending the run.
    pub failures: Vec<String>,
}

impl Report {
    pub fn note(&mut self, note: String) {
        eprintln!("  {note}");
        self.notes.push(note);
    }

    pub fn append(&mut self, table: String) {
        self.appendix += &table;
    }

    pub fn set(&mut self, which: Which, measure: Measure, figure: f64) {
        announce(which, measure, figure);
        self.figures.entry(measure).or_default()[which as usize].add(figure);
    }

    pub fn set_floor(&mut self, measure: Measure, figure: f64) {
        announce("floor", measure, figure);
        self.floors.entry(measure).or_default().add(figure);
    }

    /// The managers' figures are worth having without the floor's, so the run fails at its end.
    pub fn check_floor(&mut self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            let failure = format!("THE FLOOR FAILED: {error:#}");
            self.note(failure.clone());
            self.failures.push(failure);
        }
    }

    pub fn count_write(&mut self, which: Which, kind: String) {
        self.writes.entry(kind).or_default()[which as usize] += 1;
    }

    pub fn count_event(&mut self, which: Which, reason: String) {
        self.events.entry(reason).or_default()[which as usize] += 1;
    }

    fn write_figures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_floor = !self.floors.is_empty();
        let (titles, rules) = match has_floor {
            true => (" Floor | trimtab to floor |", " ---: | ---: |"),
            false => ("", ""),
        };
        writeln!(f, "\n{}\n", self.notes.join("\n"))?;
        writeln!(f, "| Measure | upstream | trimtab | Ratio |{titles}")?;
        writeln!(f, "| --- | ---: | ---: | ---: |{rules}")?;
        let text = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.3}"));
        let no_floor = Sample::default();
        for (measure, samples) in &self.figures {
            let (name, unit) = measure.name_and_unit();
            let [upstream, ours] = samples.each_ref().map(|sample| sample.cell(unit));
            let ratio = text(ratio(samples));
            write!(
                f,
                "| {name:50} | {upstream:>10} | {ours:>10} | {ratio:>6} |"
            )?;
            if has_floor {
                let floor = self.floors.get(measure).unwrap_or(&no_floor);
                let ratio = text(share(&samples[Which::Trimtab as usize], floor));
                write!(f, " {:>10} | {ratio:>6} |", floor.cell(unit))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>, title: &str, all: &Counts) -> fmt::Result {
        let Some(runs) = self.figures.get(&Measure::RolloutWrites) else {
            return Ok(());
        };
        writeln!(f, "\n| {title} | upstream | trimtab |")?;
        writeln!(f, "| --- | ---: | ---: |")?;
        for (kind, counts) in all {
            let mean = |side: usize| {
                counts[side]
                    .checked_div(runs[side].0.len())
                    .map_or("-".into(), |it| it.to_string())
            };
            writeln!(f, "| {kind:50} | {:>10} | {:>10} |", mean(0), mean(1))?;
        }
        Ok(())
    }
}

/// A run takes long, so each figure is shown as it comes.
fn announce(who: impl fmt::Display, measure: Measure, figure: f64) {
    let (name, unit) = measure.name_and_unit();
    eprintln!("  {who}: {name}: {}", Sample(vec![figure]).cell(unit));
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.figures.is_empty() {
            self.write_figures(f)?;
        }
        self.write_counts(f, "A rollout's writes", &self.writes)?;
        self.write_counts(f, "A rollout's writes to events", &self.events)?;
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
    fn a_ratio_needs_both_figures() {
        let mut report = Report::default();
        for (measure, upstream, ours) in [
            (Measure::PeakMemory, 600.0, 30.0),
            (Measure::FirstPod, 5.0, 4.0),
            (Measure::RolloutConflicts, 0.0, 0.0),
        ] {
            report.set(Which::Upstream, measure, upstream);
            report.set(Which::Trimtab, measure, ours);
        }
        report.set(Which::Upstream, Measure::TermFailover, 21.0);
        report.set_floor(Measure::PeakMemory, 12.0);
        let text = report
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for row in [
            "| 600.0 MiB | 30.0 MiB | 0.050 | 12.0 MiB | 2.500 |",
            "| 5.00 s | 4.00 s | 0.800 | - | - |",
            "| 0 | 0 | - |",
            "| 21.00 s | - | - |",
        ] {
            assert!(text.contains(row), "{row} is not in {text}");
        }
    }
}
