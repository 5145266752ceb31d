//! Keeps a large set's census from one plan to the next.

use std::sync::Arc;

use trimtab_api::{Key, Uid};
use trimtab_runtime::{
    cache::{Index, Informer, Tracker},
    view::{Object, Ref},
};

use super::{census::Census, names, replicas};
use crate::views::{pod::Pod, statefulset::StatefulSet, volume_claim::VolumeClaim};

/// A census, with the trackers of what has changed since. It follows the caches alone, so it does
/// not matter what becomes of a plan.
#[derive(Debug)]
pub(super) struct TrackedCensus {
    /// A snapshot shares it, and is gone before it is changed. So it is never copied.
    census: Arc<Census>,
    pods: Tracker<Pod>,
    /// One for each claim template.
    claims: Vec<Tracker<VolumeClaim>>,
}

impl TrackedCensus {
    pub fn start(
        set: &Ref<StatefulSet>,
        pods_by_controller: &Index<Pod, Uid>,
        all_claims: &Informer<VolumeClaim>,
    ) -> Self {
        let mut census = Census::new(set, replicas::needs_repair);
        let (controlled, pods) = pods_by_controller.track(set.meta.uid());
        let mut claims = Vec::new();
        for prefix in names::claim_prefixes(set) {
            // A cluster without a large set does not pay for this index.
            let (found, tracker) = all_claims.index(prefix_of).track(&prefix);
            for claim in found {
                census.add_claim(claim);
            }
            claims.push(tracker);
        }
        for pod in controlled {
            census.add_pod(pod);
        }
        Self {
            census: Arc::new(census),
            pods,
            claims,
        }
    }

    pub fn holds_for(&self, set: &Object<StatefulSet>) -> bool {
        self.census.holds_for(set)
    }

    /// The census of what the caches hold now.
    pub fn catch_up(&mut self) -> Arc<Census> {
        let census = Arc::make_mut(&mut self.census);
        // Pods first: a pod is made after its claims, which are then not missed.
        for change in self.pods.take() {
            census.change_pod(change);
        }
        for change in self.claims.iter().flat_map(Tracker::take) {
            census.change_claim(change);
        }
        self.census.clone()
    }
}

/// It equals only itself, as its trackers do.
impl PartialEq for TrackedCensus {
    fn eq(&self, other: &Self) -> bool {
        self.pods == other.pods
    }
}

fn prefix_of(claim: &Object<VolumeClaim>) -> Option<Key> {
    names::without_ordinal(&claim.meta)
}
