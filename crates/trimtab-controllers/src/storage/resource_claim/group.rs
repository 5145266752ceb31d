//! Gives a PodGroup its claims. Its pods then share them.

use trimtab_api::Key;
use trimtab_runtime::{
    cache::Informer,
    plan::{Plan, Planner},
};

use super::{
    caches::ClaimCaches,
    generate::{Lookup, Needs},
};
use crate::views::pod_group::PodGroup;

pub struct GroupClaimPlanner {
    pub groups: Informer<PodGroup>,
    pub caches: ClaimCaches,
}

impl Planner for GroupClaimPlanner {
    type Key = Key;
    type Snapshot = Needs<PodGroup>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let group = self.groups.get(key).filter(|it| !it.meta.is_deleting())?;
        self.caches.needs_of(group, None)
    }

    fn plan(&self, needs: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(needs, plan);
    }
}

pub fn decide(needs: &Needs<PodGroup>, plan: &mut Plan) {
    let mut made = Vec::new();
    for entry in &needs.owner.resource_claims {
        match needs.look_up(entry, None) {
            Lookup::Found(_) | Lookup::NotNeeded => {}
            Lookup::Unrecorded(claim) => made.push((entry, claim)),
            Lookup::Missing => needs.provide(entry, plan),
        }
    }
    needs.record(&made, plan);
}
