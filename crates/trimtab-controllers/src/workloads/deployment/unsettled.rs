//! The ReplicaSets that may yet appear, since their creates ended with no known outcome.

use trimtab_api::Str;
use trimtab_api::collections::HashMap;
use trimtab_runtime::{client::Verb, plan::Plan};

use super::Snapshot;
use crate::views::{deployment::StrategyKind, replicaset::REPLICAS};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Unsettled {
    /// The largest size that each name was asked for with.
    sizes: HashMap<Str, i32>,
    /// Whether there is a create that this memory is too young to have seen.
    unseen: bool,
}

impl Unsettled {
    /// How much of the ceiling is kept free for them.
    pub fn reserved(
        &mut self,
        Snapshot {
            deployment,
            sets,
            may_have_more,
            ..
        }: &Snapshot,
    ) -> i64 {
        if !may_have_more {
            *self = Self::default();
            return 0;
        }
        self.unseen |= self.sizes.is_empty();
        // Under Recreate, no pod may run beside theirs.
        if self.unseen || deployment.spec.strategy.kind != StrategyKind::RollingUpdate {
            return deployment.ceiling().into();
        }
        let awaited = self
            .sizes
            .iter()
            .filter(|(name, _)| sets.iter().all(|set| set.meta.name() != *name));
        awaited.map(|(_, size)| i64::from(*size)).sum()
    }

    /// Comes after the plan's writes, any of which may end with no known outcome.
    pub fn note_creates(&mut self, plan: &Plan) {
        let creates = plan
            .writes()
            .into_iter()
            .filter(|write| write.verb() == Verb::Create && !write.is_dry_run());
        for create in creates.filter(|_| !plan.is_follow_up()) {
            let size = self.sizes.entry(create.key().name.clone()).or_default();
            *size = create
                .field(REPLICAS)
                .flatten()
                .unwrap_or(i32::MAX)
                .max(*size);
        }
    }
}
