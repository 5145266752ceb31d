//! Label selection in both directions, without scanning a namespace.
//!
//! Index keys are hashes. A collision only adds a candidate, and every candidate is checked.

use trimtab_api::{Meta, Selector, Str, collections::process_hash, selector::Operator};

use super::{Index, Informer, Tracker};
use crate::view::{Object, Ref, View};

fn root(namespace: &Str) -> u64 {
    process_hash(namespace)
}

fn extend(hash: u64, key: &Str, value: &Str) -> u64 {
    process_hash((hash, key, value))
}

fn terminal(hash: u64) -> u64 {
    !hash
}

/// Finds the objects that a selector takes.
pub struct LabelIndex<V>(Index<V, u64>);

/// Finds the objects whose selector takes a given object.
pub struct SelectorIndex<V> {
    index: Index<V, u64>,
    selector: fn(&Object<V>) -> Option<&Selector>,
}

fn add_label_keys(meta: &Meta, keys: &mut Vec<u64>) {
    let root = root(meta.namespace());
    let labels = meta.labels().entries().iter();
    keys.extend(labels.map(|(key, value)| extend(root, key, value)));
    keys.push(root);
}

impl<V: View> Informer<V> {
    /// Every object by its labels.
    pub fn by_labels(&self) -> LabelIndex<V> {
        LabelIndex(self.index_into(|object, keys| add_label_keys(&object.meta, keys)))
    }

    /// The objects that have no controlling owner by their labels: the candidates for adoption.
    pub fn orphans_by_labels(&self) -> LabelIndex<V> {
        LabelIndex(self.index_into(|object, keys| {
            if object.meta.controller().is_none() {
                add_label_keys(&object.meta, keys);
            }
        }))
    }

    /// Objects that have a selector, such as Services, by what it asks for. One without a selector
    /// takes nothing.
    pub fn by_selector(&self, selector: fn(&Object<V>) -> Option<&Selector>) -> SelectorIndex<V> {
        // The sorted label pairs of all selectors form a tree. Each is filed under every step of
        // its path.
        let index = self.index_into(move |object, keys| {
            let Some(selector) = selector(object) else {
                return;
            };
            let mut hash = root(object.meta.namespace());
            for (key, value) in selector.match_labels.entries() {
                hash = extend(hash, key, value);
                keys.push(hash);
            }
            keys.push(terminal(hash));
        });
        SelectorIndex { index, selector }
    }
}

impl<V> LabelIndex<V> {
    /// The objects in `namespace` that `selector` takes, in no order.
    pub fn select(&self, namespace: &Str, selector: &Selector) -> Vec<Ref<V>> {
        let keys = self.narrowest_keys(namespace, selector);
        let candidates = keys.iter().flat_map(|key| self.0.get(key));
        candidates
            .filter(|object| {
                object.meta.namespace() == namespace && selector.matches(object.meta.labels())
            })
            .collect()
    }

    /// As [`select`](Self::select), with a tracker of how those objects change from now on.
    pub fn track(&self, namespace: &Str, selector: &Selector) -> (Vec<Ref<V>>, Tracker<V>) {
        let (mut found, mut tracker) = self.0.track_any(&self.narrowest_keys(namespace, selector));
        tracker.selection = Some((namespace.clone(), selector.clone()));
        found.retain(|object| tracker.selects(object));
        (found, tracker)
    }

    /// The keys of the selector's one requirement that the fewest objects meet.
    fn narrowest_keys(&self, namespace: &Str, selector: &Selector) -> Vec<u64> {
        let root = root(namespace);
        let pairs = selector
            .match_labels
            .entries()
            .iter()
            .map(|(key, value)| vec![extend(root, key, value)]);
        let sets = selector
            .match_expressions
            .iter()
            .filter(|term| term.operator == Operator::In);
        let sets = sets.map(|term| {
            term.values
                .iter()
                .map(|value| extend(root, &term.key, value))
                .collect()
        });
        let size = |keys: &Vec<u64>| keys.iter().map(|key| self.0.count(key)).sum::<usize>();
        let mut keys = pairs
            .chain(sets)
            .min_by_key(size)
            .unwrap_or_else(|| vec![root]);
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

impl<V> SelectorIndex<V> {
    /// The objects in the namespace of `selected` whose selector takes it, in no order.
    pub fn selecting(&self, selected: &Meta) -> Vec<Ref<V>> {
        let mut found = Vec::new();
        let mut paths = vec![(root(selected.namespace()), selected.labels().entries())];
        while let Some((hash, labels)) = paths.pop() {
            found.extend(self.index.get(&terminal(hash)));
            let steps = labels
                .iter()
                .enumerate()
                .map(|(at, (key, value))| (extend(hash, key, value), &labels[at + 1..]));
            paths.extend(steps.filter(|(hash, _)| self.index.count(hash) > 0));
        }
        found.retain(|object| {
            object.meta.namespace() == selected.namespace()
                && (self.selector)(object)
                    .is_some_and(|selector| selector.matches(selected.labels()))
        });
        found
    }
}

impl<V> Clone for LabelIndex<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> Clone for SelectorIndex<V> {
    fn clone(&self) -> Self {
        Self {
            index: self.index.clone(),
            selector: self.selector,
        }
    }
}
