//! Some of a Job's pods, in the order of their names.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_api::Str;
use trimtab_runtime::view::Ref;

use crate::views::pod::Pod;

#[cfg(test)]
thread_local! {
    /// How many pods this thread has put into a set, taken out of one, or come by in a walk.
    pub(super) static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

fn note_visit() {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
}

#[derive(Debug, Clone, Default)]
pub(super) struct PodSet(BTreeMap<Str, Ref<Pod>>);

impl PodSet {
    pub fn insert(&mut self, pod: &Ref<Pod>) {
        note_visit();
        self.0.insert(pod.meta.name().clone(), pod.clone());
    }

    pub fn remove(&mut self, pod: &Ref<Pod>) {
        note_visit();
        self.0.remove(pod.meta.name());
    }

    pub fn get(&self, name: &Str) -> Option<&Ref<Pod>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Ref<Pod>> {
        self.0.values().inspect(|_| note_visit())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Two sets are equal if they hold the very same versions.
impl PartialEq for PodSet {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = self.0.values().zip(other.0.values());
        self.len() == other.len() && pairs.all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}
