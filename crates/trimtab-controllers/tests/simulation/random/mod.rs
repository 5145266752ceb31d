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

use fastrand::Rng;
use trimtab_world::chance::{duration_up_to, pick};

fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

/// Each of the choices, or not. Leaving many out lets the others show what they alone can do.
fn some_of<T: Clone>(rng: &mut Rng, choices: &[T], one_in_every: u32) -> Vec<T> {
    choices
        .iter()
        .filter(|_| one_in(rng, one_in_every))
        .cloned()
        .collect()
}
