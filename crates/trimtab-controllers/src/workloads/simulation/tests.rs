use std::time::{Duration, Instant};

use super::{Flaw, World};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}

/// Names the seed of a run that fails, be it by a broken invariant or by a planner's panic.
struct Run(u64);

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "To replay: TRIMTAB_SEED={} cargo test --workspace --lib simulation::tests::no_seed",
                self.0
            );
        }
    }
}

/// `TRIMTAB_SEED` runs one seed, and `TRIMTAB_SIMULATE_SECONDS` runs new ones for that long.
#[test]
fn no_seed_breaks_an_invariant() {
    let began = Instant::now();
    let length = setting("TRIMTAB_SIMULATE_SECONDS").map(Duration::from_secs);
    let seeds = match (setting("TRIMTAB_SEED"), length) {
        (Some(seed), _) => seed..=seed,
        (None, Some(_)) => u64::from(fastrand::u32(..))..=u64::MAX,
        (None, None) => 0..=47,
    };
    let runs = seeds
        .take_while(|_| length.is_none_or(|length| began.elapsed() < length))
        .map(|seed| {
            let _run = Run(seed);
            let mut world = World::new(seed, None);
            if let Err(broken) = world.run() {
                panic!("{}\nBroken: {broken}", world.trace.join("\n"));
            }
        });
    eprintln!("{} seeds", runs.count());
}

#[test]
fn the_seeds_that_found_bugs_pass() {
    // Two failed surplus pods of a StatefulSet, and a ReplicaSet that lands after its template was replaced.
    for seed in [1_624_866_773, 3_374_907_948] {
        assert_eq!(World::new(seed, None).run(), Ok(()), "seed {seed}");
    }
}

#[test]
fn a_seed_replays_step_for_step() {
    let trace = |seed| {
        let mut world = World::new(seed, None);
        (world.run(), world.trace)
    };
    for seed in [0, 5, 7, 9] {
        assert_eq!(trace(seed), trace(seed), "seed {seed}");
    }
}

#[test]
fn a_planner_that_is_broken_on_purpose_is_noticed() {
    // A seed's remainder by 12 is its workload.
    for (flaw, workloads, complaint) in [
        (Flaw::TrustsUnreadyPods, &[0, 5, 7][..], "below the floor"),
        (
            Flaw::OverlooksPendingPods,
            &[0, 4, 7, 9],
            "above the ceiling",
        ),
        (Flaw::ForgetsFailures, &[9], "the Job counts"),
        (Flaw::ForgetsLastSchedule, &[11], "is started twice"),
    ] {
        for workload in workloads {
            let mut verdicts =
                (0..40).map(|round| World::new(round * 12 + workload, Some(flaw)).run());
            assert!(
                verdicts.any(|it| it.is_err_and(|it| it.contains(complaint))),
                "{flaw:?} in workload {workload}"
            );
        }
    }
}
