//! Foretells seeded changes, makes them with kubectl under upstream's manager and the real
//! scheduler, and compares. Many seeds share a cluster, each with a namespace and nodes of its own.
//!
//! | File | Job |
//! | --- | --- |
//! | `situation`, `change` | What a seed builds, and what it then does |
//! | `observer` | Follows the cluster, and stands in for a storage driver |
//! | `outcome` | What is deleted, made and stuck: by the forecast, and by the cluster's pods |

mod change;
mod observer;
mod outcome;
mod situation;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use self::{change::Change, observer::Observer, outcome::Outcome, situation::Situation};
use super::*;
use crate::differential::campaign::numbers_in;

const USER: &str = "forecaster";
/// One for each verb, none of which has to wait for long.
const FEW_SEEDS: [u64; 5] = [6, 7, 3, 4, 5];

/// The seconds for which a pod stays on a lost node. Nodes that are lost together may be tainted
/// some seconds apart, and no pod must move from one to the other meanwhile.
const TOLERATION: i64 = 8;

/// The waits of a campaign. The more seeds share the machine, the longer they are.
struct Pace {
    runs_at_once: usize,
    heartbeat: Duration,
    /// How long a node may be silent.
    grace: Duration,
    /// How long nothing must happen before something counts as stuck.
    patience: Duration,
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_change_of_each_verb_ends_as_foretold_and_the_forecast_changes_nothing() {
    let [heartbeat, grace, patience] = [1, 12, 6].map(Duration::from_secs);
    check(
        &FEW_SEEDS,
        &Pace {
            runs_at_once: 5,
            heartbeat,
            grace,
            patience,
        },
    );
}

#[test]
#[ignore = "long: takes about 15 minutes"]
fn long_seeded_changes_end_as_foretold() {
    let seeds = numbers_in("TRIMTAB_TEST_SEEDS").unwrap_or_else(|| (1..=120).collect());
    let [heartbeat, grace, patience] = [5, 40, 25].map(Duration::from_secs);
    check(
        &seeds,
        &Pace {
            runs_at_once: 20,
            heartbeat,
            grace,
            patience,
        },
    );
}

fn check(seeds: &[u64], pace: &Pace) {
    let t = Test::own_cluster()
        .nodes(0)
        .without_binding()
        .heartbeat(pace.heartbeat)
        .api_server_flag(&format!(
            "--default-unreachable-toleration-seconds={TOLERATION}"
        ))
        .api_server_flag("--enable-priority-and-fairness=false")
        .start();
    let _scheduler = block_on(t.plane().start_scheduler()).expect("the scheduler starts");
    let grace = format!("--node-monitor-grace-period={}s", pace.grace.as_secs());
    let flags = [
        grace.as_str(),
        "--node-monitor-period=1s",
        "--node-eviction-rate=10",
        "--resource-quota-sync-period=5s",
        "--pvclaimbinder-sync-period=3s",
    ];
    t.start(Which::Upstream, &flags);
    let kubeconfig = user_with_role(&t, USER, "ClusterRoleBinding", "cluster-admin");
    let observer = Observer::start(&t);

    let waiting = Mutex::new(seeds.iter().copied());
    let next = || waiting.lock().next();
    let missed = Mutex::new(BTreeSet::new());
    std::thread::scope(|scope| {
        for _ in 0..pace.runs_at_once {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let t = t.in_namespace(&format!("seed-{seed}"));
                    let play = || ends_as_foretold(&t, seed, &kubeconfig, &observer, pace);
                    if !catch_unwind(AssertUnwindSafe(play)).unwrap_or(false) {
                        missed.lock().insert(seed);
                    }
                    if seeds.len() > pace.runs_at_once {
                        situation::clear(&t);
                    }
                }
            });
        }
    });
    let missed = missed.into_inner();
    println!(
        "{} of {} forecasts match",
        seeds.len() - missed.len(),
        seeds.len()
    );
    assert!(
        missed.is_empty(),
        "these seeds differ, as shown above: {missed:?}"
    );

    let writes = t.writes_where(&|write| write.user == USER);
    assert!(!writes.is_empty(), "the audit log has the dry runs");
    let stored: Vec<_> = writes.iter().filter(|it| !it.is_dry_run).collect();
    assert!(stored.is_empty(), "{stored:#?}");
}

fn ends_as_foretold(
    t: &Test,
    seed: u64,
    kubeconfig: &Path,
    observer: &Observer,
    pace: &Pace,
) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let situation = Situation::pick(&mut random, &t.namespace);
    let change = Change::pick(seed, &mut random, &situation);
    situation.build(t, observer, pace);

    let ran = whatif_as(t, kubeconfig, &format!("{} -o json", change.line));
    let answer = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("seed {seed}: {ran:?}"));
    let before = observer.begin_change(&t.namespace);
    let refusal = change.make(t, pace);
    observer.wait_for_rest(t, pace);
    if t.exists("quota/quota") {
        retry_refused_creates(t);
        observer.wait_for_rest(t, pace);
    }
    let real = Outcome::real(&before, &observer.seen(&t.namespace), &change, &refusal);
    let foretold = Outcome::foretold(&answer, &change);

    let is_match = foretold == real && ran.code == Some(real.exit_status());
    println!(
        "seed {seed}: {}: {} {real:?}",
        change.summary,
        if is_match { "matches" } else { "DIFFERS" }
    );
    if !is_match {
        println!("  foretold {foretold:?}\n  {situation:?}");
        println!("  status {:?}: {answer}\n  kubectl: {refusal}", ran.code);
    }
    is_match
}

/// Room in a quota wakes none of upstream's controllers, whose backoff may outlast any silence.
fn retry_refused_creates(t: &Test) {
    let touch = json!({"metadata": {"annotations": {"test.trimtab.dev/nudged": "yes"}}});
    for kind in ["replicasets", "statefulsets", "daemonsets"] {
        for owner in t.list(kind) {
            t.patch(&owner.target(), touch.clone());
        }
    }
}
