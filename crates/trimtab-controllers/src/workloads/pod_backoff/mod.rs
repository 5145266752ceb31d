//! Slows the replacement of pods that keep failing at once, such as those that a node refuses.
//!
//! Without it a controller would create and delete pods as fast as the API server lets it. Each
//! replica has a [`PodBackoff`] of its own, so the others never wait. What differs between kinds is
//! only how a pod is known to be the successor of another:
//!
//! - A DaemonSet's pod has its node, and a StatefulSet's its ordinal: [`SlotBackoffs`].
//! - A ReplicaSet's pods are interchangeable, so the backoff is handed from a failed pod to the one
//!   that is created for it: [`ReplicaBackoffs`].
//!
//! It is all kept in memory. A restart forgets it, which costs one quick replacement per replica.
//! A Job's backoff is part of its API, and is in `job::backoff`.

mod replicas;
mod slots;

use std::time::Duration;

use trimtab_api::{Meta, Time};

pub use self::{replicas::ReplicaBackoffs, slots::SlotBackoffs};

/// The longest delay, for the kinds whose pods upstream replaces without any.
pub const SHORT_CAP_SECONDS: u64 = 64;

/// The wait before one replica's pod is replaced: none for the first failure, and then 1 s,
/// doubling up to `CAP_SECONDS`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct PodBackoff<const CAP_SECONDS: u64> {
    /// How many of the replica's pods had failed in a row before.
    earlier_failures: u32,
    /// When the wait began.
    since: Time,
    owner_generation: i64,
}

impl<const CAP_SECONDS: u64> PodBackoff<CAP_SECONDS> {
    fn first(owner: &Meta, now: Time) -> Self {
        Self {
            earlier_failures: 0,
            since: now,
            owner_generation: owner.generation(),
        }
    }

    /// The backoff for the replica's next failure.
    fn next(self, since: Time) -> Self {
        Self {
            earlier_failures: self.earlier_failures.saturating_add(1),
            since,
            ..self
        }
    }

    fn delay(self) -> Duration {
        let seconds = (1_u64 << self.earlier_failures.min(16)) / 2;
        Duration::from_secs(seconds.min(CAP_SECONDS))
    }

    fn ends(self) -> Time {
        self.since + self.delay()
    }

    /// A change of the spec may have removed the cause, so it ends every backoff.
    fn applies_to(self, owner: &Meta) -> bool {
        self.owner_generation == owner.generation()
    }
}
