//! Random stories. A seed picks the workloads, what their user does, and what goes wrong.
//!
//! A story is a few episodes. Each begins in a settled cluster and ends in one: the faults stop,
//! and the manager has to converge and fall silent. The invariants are checked all along.

mod action;
mod campaign;
mod faults;
mod mishaps;
mod restore;
mod settled;
mod storage;
mod story;
mod trace;
mod user;
mod workload;

use std::time::Duration;

use fastrand::Rng;

fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Each of the choices, or not. Leaving many out lets the others show what they alone can do.
fn some_of<T: Clone>(rng: &mut Rng, choices: &[T], one_in_every: u32) -> Vec<T> {
    choices
        .iter()
        .filter(|_| one_in(rng, one_in_every))
        .cloned()
        .collect()
}

/// As often in milliseconds as in seconds, since races lie at both scales.
fn duration_up_to(rng: &mut Rng, longest: Duration) -> Duration {
    longest.mul_f64(rng.f64().powi(3))
}
