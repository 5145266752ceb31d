//! Which autoscalers select a pod. Two that share one would fight over its workload.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_api::{
    Key, Selector, Str,
    collections::{HashMap, HashSet},
};
use trimtab_runtime::view::Ref;

use crate::views::pod::Pod;

/// A namespace, and a label that a selector asks for, if it asks for any.
type Place = (Str, Option<(Str, Str)>);

/// The selector that each autoscaler saw last.
#[derive(Default)]
pub struct Selectors {
    places: HashMap<Key, Place>,
    filed: HashMap<Place, BTreeMap<Str, Selector>>,
}

impl Selectors {
    pub fn set(&mut self, autoscaler: &Key, selector: &Selector) {
        self.remove(autoscaler);
        // The rarest label, as many selectors begin with one that a whole release shares.
        let places = selector
            .match_labels
            .entries()
            .iter()
            .map(|it| (autoscaler.namespace.clone(), Some(it.clone())));
        let place = places.min_by_key(|place| self.filed.get(place).map_or(0, BTreeMap::len));
        let place = place.unwrap_or_else(|| (autoscaler.namespace.clone(), None));
        self.filed
            .entry(place.clone())
            .or_default()
            .insert(autoscaler.name.clone(), selector.clone());
        self.places.insert(autoscaler.clone(), place);
    }

    pub fn remove(&mut self, autoscaler: &Key) {
        let Some(place) = self.places.remove(autoscaler) else {
            return;
        };
        let others = self
            .filed
            .remove(&place)
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != autoscaler.name);
        self.filed.extend(
            Some((place, BTreeMap::from_iter(others))).filter(|(_, others)| !others.is_empty()),
        );
    }

    /// The names of those that select any of these pods.
    pub fn selecting(&self, pods: &[Ref<Pod>]) -> BTreeSet<Str> {
        let mut found = BTreeSet::new();
        for (namespace, labels) in pods
            .iter()
            .map(|pod| (pod.meta.namespace(), pod.meta.labels()))
            .collect::<HashSet<_>>()
        {
            let places = labels
                .entries()
                .iter()
                .cloned()
                .map(Some)
                .chain([None])
                .map(|it| (namespace.clone(), it));
            let candidates = places.filter_map(|place| self.filed.get(&place)).flatten();
            found.extend(
                candidates
                    .filter(|(_, selector)| selector.matches(labels))
                    .map(|(name, _)| name.clone()),
            );
        }
        found
    }
}
