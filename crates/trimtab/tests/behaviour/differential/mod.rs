//! trimtab does no more harm than upstream, in scenarios that a seed picks. docs/testing.md says
//! how to run it.
//!
//! | File | Job |
//! | --- | --- |
//! | `scenario`, `generate`, `manifests` | A scenario, how a seed picks one, and its objects |
//! | `plane`, `refusals` | One manager's control plane, and its ways to refuse writes |
//! | `side`, `tracker`, `facts` | One scenario under one manager, and what happened in it |
//! | `pair`, `actions`, `run` | Both sides, taken through the steps together |
//! | `harm`, `deliberate` | What counts as a difference, and which ones are meant |
//! | `campaign` | Many seeds at once; confirming, shrinking and reporting |

mod actions;
pub mod campaign;
mod deliberate;
mod facts;
mod generate;
mod harm;
mod manifests;
mod pair;
mod plane;
mod refusals;
mod run;
mod scenario;
mod side;
mod tracker;

/// Short scenarios, each of which has caught a fault.
const FEW_SEEDS: [u64; 4] = [7, 98, 174, 192];

#[test]
#[ignore = "slow: takes most of a minute"]
fn slow_a_few_scenarios_do_no_more_harm_than_under_upstream() {
    campaign::check(&FEW_SEEDS);
}

#[test]
#[ignore = "long: takes about 20 minutes"]
fn long_no_scenario_does_more_harm_than_under_upstream() {
    campaign::check(
        &campaign::numbers_in("TRIMTAB_TEST_SEEDS").unwrap_or_else(|| (1..=300).collect()),
    );
}
