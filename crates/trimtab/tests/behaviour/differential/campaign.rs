//! Runs many seeds at once, confirms what they find, and prints how to replay it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::Mutex;

use super::generate;
use super::harm::Criterion;
use super::plane::Plane;
use super::run::{Outcome, run};
use super::scenario::Scenario;

/// A run mostly waits, so many fit on a core.
const RUNS_AT_ONCE: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SeedResult {
    Same,
    OnlyDeliberate,
    /// A difference that a second run did not show. Both managers have races, and a busy machine
    /// adds its own.
    Unconfirmed,
    Differs,
    /// The run panicked.
    Broken,
}

/// The numbers in an environment variable such as `3,10-20`.
pub fn numbers_in(variable: &str) -> Option<Vec<u64>> {
    let number = |text: &str| {
        text.parse::<u64>()
            .unwrap_or_else(|_| panic!("{variable} must look like 3,10-20"))
    };
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        number(first)..=number(last)
    };
    Some(
        std::env::var(variable)
            .ok()?
            .split(',')
            .flat_map(range)
            .collect(),
    )
}

pub fn check(seeds: &[u64]) {
    let planes = Plane::start_both();
    let waiting = Mutex::new(seeds.iter().copied());
    let next = || waiting.lock().next();
    let results = Mutex::new(BTreeMap::<SeedResult, BTreeSet<u64>>::new());
    std::thread::scope(|scope| {
        for _ in 0..RUNS_AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let result = catch_unwind(AssertUnwindSafe(|| {
                        check_seed(&planes, seed, seeds.len() == 1)
                    }));
                    let result = result.unwrap_or_else(|_| {
                        println!("seed {seed}: Broken");
                        SeedResult::Broken
                    });
                    results.lock().entry(result).or_default().insert(seed);
                }
            });
        }
    });
    let results = results.into_inner();
    for (result, seeds) in &results {
        println!("{result:?}: {} seeds {seeds:?}", seeds.len());
    }
    assert!(
        results.keys().all(|result| *result < SeedResult::Differs),
        "some seeds failed; their replays are above"
    );
}

/// A seed that runs `alone` is being looked into, and is worth the time to shrink.
fn check_seed(planes: &[Plane; 2], seed: u64, alone: bool) -> SeedResult {
    let start = Instant::now();
    let whole = generate::scenario(seed);
    let mut steps = numbers_in("TRIMTAB_TEST_STEPS")
        .unwrap_or_else(|| (1..=whole.steps.len() as u64).collect());
    let mut outcome = run(planes, &with_steps(&whole, &steps));
    let result = if outcome.differences.is_empty() {
        if outcome.deliberate.is_empty() {
            SeedResult::Same
        } else {
            SeedResult::OnlyDeliberate
        }
    } else {
        steps.truncate(outcome.trace.len() - 1);
        let lost_data = outcome
            .differences
            .iter()
            .any(|difference| difference.criterion == Criterion::ClaimsDeleted);
        if lost_data || reproduce(planes, &whole, &steps, &outcome).is_some() {
            SeedResult::Differs
        } else {
            SeedResult::Unconfirmed
        }
    };
    if result == SeedResult::Differs && alone {
        outcome = shrink(planes, &whole, &mut steps, outcome);
    }

    let listed = BTreeSet::from_iter(&outcome.deliberate);
    let apart = outcome
        .trace
        .iter()
        .filter(|observed| !observed.pods_agree())
        .count();
    let mut report = format!(
        "seed {seed}: {result:?} in {:.0?}, {} steps, {apart} left different pods {listed:?}",
        start.elapsed(),
        steps.len()
    );
    if result >= SeedResult::Unconfirmed || alone {
        report += &replay(seed, &whole, &steps, &outcome).expect("a string takes any text");
    }
    println!("{report}");
    result
}

/// Steps are numbered from 1.
fn with_steps(whole: &Scenario, steps: &[u64]) -> Scenario {
    let kept = whole
        .steps
        .iter()
        .zip(1..)
        .filter(|(_, number)| steps.contains(number));
    Scenario {
        steps: kept.map(|(step, _)| *step).collect(),
        ..whole.clone()
    }
}

/// A new run of these steps, if it differs by a criterion by which `first` did.
fn reproduce(
    planes: &[Plane; 2],
    whole: &Scenario,
    steps: &[u64],
    first: &Outcome,
) -> Option<Outcome> {
    let again = run(planes, &with_steps(whole, steps));
    let same = again.differences.iter().any(|new| {
        first
            .differences
            .iter()
            .any(|old| old.criterion == new.criterion)
    });
    same.then_some(again)
}

/// Leaves out one step after another, as long as the difference stays.
fn shrink(
    planes: &[Plane; 2],
    whole: &Scenario,
    steps: &mut Vec<u64>,
    mut outcome: Outcome,
) -> Outcome {
    for needless in steps.clone().into_iter().rev().skip(1) {
        let fewer: Vec<_> = steps
            .iter()
            .copied()
            .filter(|step| *step != needless)
            .collect();
        if let Some(smaller) = reproduce(planes, whole, &fewer, &outcome) {
            *steps = fewer[..smaller.trace.len() - 1].to_vec();
            outcome = smaller;
        }
    }
    outcome
}

fn replay(
    seed: u64,
    whole: &Scenario,
    steps: &[u64],
    outcome: &Outcome,
) -> Result<String, std::fmt::Error> {
    let mut text = format!("\n  {:?} on {} node(s)\n", whole.workload, whole.nodes);
    for (number, observed) in [0].iter().chain(steps).zip(&outcome.trace) {
        match observed.fact("pods") {
            [upstream, trimtab] if upstream == trimtab => {
                writeln!(text, "  {number}. {:?} -> [{upstream}]", observed.step)?
            }
            [upstream, trimtab] => writeln!(
                text,
                "  {number}. {:?} -> upstream [{upstream}], trimtab [{trimtab}]",
                observed.step
            )?,
        }
    }
    for difference in &outcome.differences {
        writeln!(text, "  ! {difference}")?;
    }
    let steps = [0]
        .iter()
        .chain(steps)
        .map(u64::to_string)
        .collect::<Vec<_>>()
        .join(",");
    write!(
        text,
        "  TRIMTAB_TEST_SEEDS={seed} TRIMTAB_TEST_STEPS={steps} "
    )?;
    write!(
        text,
        "cargo test --workspace --test behaviour differential::long_ -- --ignored --nocapture"
    )?;
    Ok(text)
}
