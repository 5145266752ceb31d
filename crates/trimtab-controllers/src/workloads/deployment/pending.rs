//! The ReplicaSets that may yet appear, since their creates ended with no known outcome.
//!
//! Such a ReplicaSet would bring its pods with it, so their room within `maxSurge` is kept free.

use trimtab_api::{Str, collections::HashMap};
use trimtab_runtime::{client::Verb, plan::Plan};

use super::Snapshot;
use crate::views::{deployment::StrategyKind, replicaset::REPLICAS};

#[derive(Debug, Default, PartialEq)]
pub(super) struct PendingSets {
    /// By name: the largest size that a create asked for.
    sizes: HashMap<Str, i32>,
    /// Whether a pending create is older than this memory, so that its size is not known.
    has_unknown_size: bool,
}

impl PendingSets {
    /// For how many pods room is kept free.
    pub fn reserved(&mut self, snapshot: &Snapshot) -> i64 {
        if !snapshot.has_pending_create {
            *self = Self::default();
            return 0;
        }
        self.has_unknown_size |= self.sizes.is_empty();
        let deployment = &snapshot.deployment;
        // Under Recreate, no pod may run beside theirs.
        if self.has_unknown_size || deployment.spec.strategy.kind != StrategyKind::RollingUpdate {
            return deployment.max_pods().into();
        }
        let exists = |name: &Str| snapshot.sets.iter().any(|set| set.meta.name() == name);
        self.sizes
            .iter()
            .filter(|(name, _)| !exists(name))
            .map(|(_, size)| i64::from(*size))
            .sum()
    }

    /// Call this once the plan has its writes, any of which may end with no known outcome.
    pub fn note_planned_creates(&mut self, plan: &Plan) {
        // The writes of a follow-up are not sent.
        if plan.is_follow_up() {
            return;
        }
        for write in plan.writes() {
            if write.verb() == Verb::Create && !write.is_dry_run() {
                let size = write.field(REPLICAS).flatten().unwrap_or(i32::MAX);
                let largest = self.sizes.entry(write.key().name.clone()).or_default();
                *largest = size.max(*largest);
            }
        }
    }
}
