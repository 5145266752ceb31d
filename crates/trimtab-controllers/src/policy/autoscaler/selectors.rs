//! Which autoscalers select a pod. Two that share one would fight over its workload.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_api::{
    Key, Selector, Str,
    collections::{HashMap, HashSet},
};
use trimtab_runtime::view::Ref;

use crate::views::pod::Pod;

/// What selectors are indexed by: a namespace, and one label that the selector asks for, if it asks
/// for any.
type Bucket = (Str, Option<(Str, Str)>);

/// The selector that each autoscaler saw last.
#[derive(Default)]
pub struct Selectors {
    buckets: HashMap<Key, Bucket>,
    by_bucket: HashMap<Bucket, BTreeMap<Str, Selector>>,
}

impl Selectors {
    pub fn set(&mut self, autoscaler: &Key, selector: &Selector) {
        self.remove(autoscaler);
        // The rarest label, as many selectors begin with one that a whole release shares.
        let buckets = selector
            .match_labels
            .entries()
            .iter()
            .map(|it| (autoscaler.namespace.clone(), Some(it.clone())));
        let bucket =
            buckets.min_by_key(|bucket| self.by_bucket.get(bucket).map_or(0, BTreeMap::len));
        let bucket = bucket.unwrap_or_else(|| (autoscaler.namespace.clone(), None));
        self.by_bucket
            .entry(bucket.clone())
            .or_default()
            .insert(autoscaler.name.clone(), selector.clone());
        self.buckets.insert(autoscaler.clone(), bucket);
    }

    pub fn remove(&mut self, autoscaler: &Key) {
        let Some(bucket) = self.buckets.remove(autoscaler) else {
            return;
        };
        let Some(selectors) = self.by_bucket.get_mut(&bucket) else {
            return;
        };
        selectors.remove(&autoscaler.name);
        if selectors.is_empty() {
            self.by_bucket.remove(&bucket);
        }
    }

    /// The names of those that select any of these pods.
    pub fn selecting(&self, pods: &[Ref<Pod>]) -> BTreeSet<Str> {
        let mut found = BTreeSet::new();
        let distinct: HashSet<_> = pods
            .iter()
            .map(|pod| (pod.meta.namespace(), pod.meta.labels()))
            .collect();
        for (namespace, labels) in distinct {
            let buckets = labels
                .entries()
                .iter()
                .cloned()
                .map(Some)
                .chain([None])
                .map(|it| (namespace.clone(), it));
            let candidates = buckets
                .filter_map(|bucket| self.by_bucket.get(&bucket))
                .flatten();
            found.extend(
                candidates
                    .filter(|(_, selector)| selector.matches(labels))
                    .map(|(name, _)| name.clone()),
            );
        }
        found
    }
}
