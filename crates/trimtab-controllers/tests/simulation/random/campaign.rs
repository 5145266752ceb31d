//! The tests: they run seeds, and report those that fail.

use std::{
    cell::Cell,
    panic::AssertUnwindSafe,
    sync::{
        Once,
        atomic::{AtomicUsize, Ordering},
    },
};

use trimtab_testenv::show_logs;
use trimtab_world::{chance::chosen_seeds, simulate};

use super::{story::Story, trace::Trace};
use crate::invariants::{Check, require};

thread_local! {
    /// The manager catches a reconcile's panic and goes on, so only a hook can tell of it.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

fn run(seed: u64) -> (Check, Trace) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            report(panic);
        }));
    });
    HAS_PANICKED.set(false);
    let story = async {
        let mut story = Story::begin(seed).await;
        let result = story.tell().await;
        let trace = std::mem::take(&mut story.record().trace);
        (result, trace)
    };
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| simulate(seed, story)));
    let (result, trace) = outcome.unwrap_or((Ok(()), Trace::default()));
    (
        require(!HAS_PANICKED.get(), || "something panicked".into()).and(result),
        trace,
    )
}

/// Runs the seeds on every core.
fn assert_all_pass(seeds: &[u64]) {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut failed = Vec::new();
        while let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed)) {
            if let (Err(cause), _) = run(seed) {
                eprintln!("Seed {seed}: {cause}");
                failed.push(seed);
            }
        }
        failed
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut failed: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("panics are caught"))
            .collect()
    });
    failed.sort();
    assert!(
        failed.is_empty(),
        "{} of {} seeds fail: {failed:?}. To see one step by step:\n\
         TRIMTAB_TEST_SEEDS={} cargo test --workspace --test simulation long_no_seed -- --ignored --nocapture",
        failed.len(),
        seeds.len(),
        failed[0],
    );
}

#[test]
fn a_few_seeds_break_no_invariant() {
    assert_all_pass(&[1, 2, 3, 4]);
}

#[test]
#[ignore = "slow: 26 more seeds"]
fn slow_many_seeds_break_no_invariant() {
    assert_all_pass(&Vec::from_iter(5..=30));
}

#[test]
#[ignore = "long: 10,000 seeds, or those in TRIMTAB_TEST_SEEDS"]
fn long_no_seed_breaks_an_invariant() {
    let seeds = chosen_seeds().unwrap_or_else(|| (1..=10_000).collect());
    if seeds.len() == 1 {
        show_logs();
    }
    assert_all_pass(&seeds);
}

#[test]
fn a_seed_replays_change_for_change() {
    let commits = |seed| run(seed).1.commits();
    for seed in [1, 2] {
        let first = commits(seed);
        let again = std::thread::spawn(move || commits(seed)).join().unwrap();
        assert!(first.len() > 100, "seed {seed} stores next to nothing");
        assert_eq!(
            first.iter().zip(&again).find(|(a, b)| a != b),
            None,
            "seed {seed}"
        );
        assert_eq!(first.len(), again.len(), "seed {seed}");
    }
}
