//! The objects of one run under one manager, and the harm that they have come to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use super::facts::{describe_pod, serves};
use crate::support::*;

#[derive(Default)]
pub struct Tracker {
    /// By kind and uid.
    objects: BTreeMap<(&'static str, String), Value>,
    /// Counts every change of every object.
    pub changes: u64,
    /// When a pod was last made, or its deletion began.
    pub last_pod_write: Option<Instant>,
    pub counts: StepCounts,
    /// Over the whole run, since a claim's data is lost in whichever step it goes.
    pub claims_deleted: BTreeSet<String>,
}

/// The harm within one step.
#[derive(Debug, Clone, Default)]
pub struct StepCounts {
    pub fewest_ready: usize,
    pub ready_at_end: usize,
    /// Pods that had ended already are not counted.
    pub pods_deleted: Vec<String>,
    pub evictions_allowed: usize,
    /// The time that the manager took to make and delete pods, without that which the nodes took.
    pub time_to_converge: Duration,
}

impl Tracker {
    pub fn all(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(move |((of, _), _)| *of == kind)
            .map(|(_, object)| object)
    }

    pub fn begin_step(&mut self) {
        let ready = self.ready_pods();
        self.counts = StepCounts {
            fewest_ready: ready,
            ready_at_end: ready,
            ..StepCounts::default()
        };
    }

    pub fn put(&mut self, kind: &'static str, object: Value) {
        let key = (kind, object.uid().to_owned());
        let old = self.objects.remove(&key);
        if old.is_none() && kind == "pods" {
            self.last_pod_write = Some(Instant::now());
        }
        if let Some(old) = old
            && object.is_terminating()
        {
            self.count_deletion(kind, &old);
        }
        self.objects.insert(key, object);
        self.count_change();
    }

    pub fn remove(&mut self, kind: &'static str, object: &Value) {
        if let Some(old) = self.objects.remove(&(kind, object.uid().to_owned())) {
            self.count_deletion(kind, &old);
        }
        self.count_change();
    }

    pub fn keep_only(&mut self, kind: &'static str, uids: &HashSet<String>) {
        let gone: Vec<_> = self
            .all(kind)
            .filter(|object| !uids.contains(object.uid()))
            .cloned()
            .collect();
        for object in &gone {
            self.remove(kind, object);
        }
    }

    fn count_deletion(&mut self, kind: &str, before: &Value) {
        if kind == "pods" && before.is_active() {
            self.counts.pods_deleted.push(describe_pod(before));
            self.last_pod_write = Some(Instant::now());
        } else if kind == "persistentvolumeclaims" {
            self.claims_deleted.insert(before.name().to_owned());
        }
    }

    fn count_change(&mut self) {
        self.changes += 1;
        self.counts.ready_at_end = self.ready_pods();
        self.counts.fewest_ready = self.counts.fewest_ready.min(self.counts.ready_at_end);
    }

    fn ready_pods(&self) -> usize {
        self.all("pods").filter(|pod| serves(pod)).count()
    }
}
