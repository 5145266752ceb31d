//! Takes both sides through a scenario, and compares them after each step.

use std::time::Instant;

use super::deliberate;
use super::facts::Facts;
use super::harm::{self, Difference, Observed};
use super::pair::Pair;
use super::plane::Plane;
use super::scenario::{Scenario, Step};
use super::side::Side;
use crate::support::*;

/// How long one side may lag before the nodes go on, and before a step ends. Under load, trimtab
/// reports progress only every ten seconds.
const ROUND_PATIENCE: Duration = Duration::from_secs(4);
const STEP_PATIENCE: Duration = Duration::from_secs(10);

/// Upstream can leave a Job's status stale for as long as the Job backs off from a deleted pod.
const JOB_PATIENCE: Duration = Duration::from_secs(45);

/// No rollout of four pods has as many.
const MOST_ROUNDS: usize = 30;

#[derive(Default)]
pub struct Outcome {
    /// Each step that was taken, beginning with `Create`.
    pub trace: Vec<Observed>,
    /// The unlisted differences of the last step. A run ends with the first step that has any.
    pub differences: Vec<Difference>,
    /// The listed differences that it met.
    pub deliberate: Vec<&'static str>,
}

pub fn run(planes: &[Plane; 2], scenario: &Scenario) -> Outcome {
    let mut pair = Pair::new(planes, scenario);
    let mut outcome = Outcome::default();
    for step in [Step::Create].iter().chain(&scenario.steps) {
        let observed = take(&mut pair, *step);
        let differences = harm::compare(&observed, outcome.trace.last());
        outcome.trace.push(observed);
        for difference in differences {
            match deliberate::entry_for(&scenario.workload, &outcome.trace, &difference) {
                Some(listed) => outcome.deliberate.push(listed),
                None => outcome.differences.push(difference),
            }
        }
        if !outcome.differences.is_empty() {
            break;
        }
    }
    pair.act(Step::Allow);
    outcome
}

fn take(pair: &mut Pair, step: Step) -> Observed {
    for side in &pair.sides {
        side.tracker.lock().begin_step();
    }
    let ending = if step == Step::Allow {
        pair.refusing
    } else {
        None
    };
    let before = pair.sides.each_ref().map(progress);
    pair.act(step);
    let resumed = ending.map(|(_, began)| recover(pair, &before, began.elapsed()));
    converge(pair, step);
    Observed {
        step,
        refusal: pair.refusing.or(ending).map(|(refusal, _)| refusal),
        resumed,
        counts: pair
            .sides
            .each_ref()
            .map(|side| side.tracker.lock().counts.clone()),
        claims_deleted: pair
            .sides
            .each_ref()
            .map(|side| side.tracker.lock().claims_deleted.clone()),
        facts: pair.sides.each_ref().map(Side::facts),
    }
}

/// Lets the managers and the nodes take turns until neither has anything to do.
fn converge(pair: &Pair, step: Step) {
    let release = || {
        pair.sides
            .each_ref()
            .map(Side::release_pods)
            .contains(&true)
    };
    for _ in 0..MOST_ROUNDS {
        let start = Instant::now();
        pair.settle(ROUND_PATIENCE);
        let mut goes_on = release() || matches!(step, Step::Drain(_)) && pair.drain();
        if !goes_on && !pair.agrees() {
            pair.settle(if pair.workload.kind.is_batch() {
                JOB_PATIENCE
            } else {
                STEP_PATIENCE
            });
            goes_on = release();
        }
        for side in &pair.sides {
            let mut tracker = side.tracker.lock();
            let taken = tracker
                .last_pod_write
                .map(|write| write.saturating_duration_since(start));
            tracker.counts.time_to_converge += taken.unwrap_or_default();
        }
        if !goes_on {
            return;
        }
    }
    panic!(
        "pods never stop coming and going: {:#?}",
        pair.sides.each_ref().map(Side::facts)
    );
}

/// Says whether each manager resumed its work unaided after a refusal, and then wakes both.
///
/// A backoff that doubles ends at any time up to the length of the refusal, so whose ends first is
/// chance. Upstream's may also run for minutes, which nobody need wait for.
fn recover(pair: &Pair, before: &[Facts; 2], length: Duration) -> [bool; 2] {
    let resumed = |index: usize| progress(&pair.sides[index]) != before[index];
    pair.wait(
        length.min(Duration::from_secs(60)) + Duration::from_secs(5),
        || resumed(1),
    );
    let alike = progress(&pair.sides[0]) == progress(&pair.sides[1]);
    let outcome = [resumed(0), resumed(1) || alike];
    pair.nudge();
    outcome
}

/// The facts that a refused write would have changed.
fn progress(side: &Side) -> Facts {
    side.facts()
        .into_iter()
        .filter(|(key, _)| !key.contains(" status."))
        .collect()
}
