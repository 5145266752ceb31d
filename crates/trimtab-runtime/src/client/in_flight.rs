//! The bookkeeping of a write between its request and its response.

use tokio::time::Instant;

use super::{
    checkpoint::{CHECKPOINT, PendingWrite},
    mutation::Mutation,
    response::CachedBefore,
};
use crate::{gate::Gate, transport::call::WRITE_TIMEOUT};

/// A write under way. If it is dropped unfinished, as when its reconcile is cancelled, its outcome
/// is unknown.
pub(super) struct InFlight<'a> {
    gate: &'a Gate,
    mutation: &'a Mutation<'a>,
    shards: &'a [CachedBefore],
    outcome_known: bool,
}

impl<'a> InFlight<'a> {
    pub fn begin(gate: &'a Gate, mutation: &'a Mutation<'a>, shards: &'a [CachedBefore]) -> Self {
        gate.begin_write();
        if let Some(reservation) = &mutation.reservation {
            for before in shards {
                before
                    .shard
                    .pending_creates
                    .begin_attempt(mutation.key, reservation);
            }
        }
        Self {
            gate,
            mutation,
            shards,
            outcome_known: false,
        }
    }

    pub fn end(mut self, outcome_known: bool) {
        self.outcome_known = outcome_known;
    }

    /// Tells the reconcile, if there is one, that this write to a cached object may still land.
    fn remember_as_pending(&self) {
        let cached = self
            .shards
            .iter()
            .find_map(|before| Some((&before.shard, before.object.clone()?)));
        let Some((shard, object)) = cached else {
            return;
        };
        let write = PendingWrite {
            verb: self.mutation.verb,
            shard: shard.clone(),
            object,
            until: Instant::now() + WRITE_TIMEOUT,
        };
        let _ = CHECKPOINT.try_with(|checkpoint| checkpoint.add_pending(write));
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.gate.end_write(self.outcome_known);
        if self.mutation.reservation.is_some() {
            for before in self.shards {
                before
                    .shard
                    .end_create(self.mutation.key, self.outcome_known);
            }
        } else if !self.outcome_known && self.mutation.subresource.is_empty() {
            self.remember_as_pending();
        }
    }
}
