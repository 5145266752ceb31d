//! What a decision needs to know of a Job's pods, in a form that one pod's change updates.
//!
//! A large Job is mostly pods that run and pods that have been counted. Neither needs anything, so
//! a plan reads their sums, and walks only the few pods in between. Nothing here depends on the
//! time or on the Job's status.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_api::{Selector, Str, Time, Uid, collections::HashMap};
use trimtab_runtime::{
    cache::Change,
    view::{Object, Ref},
};

use super::{
    indexes::Indexes,
    pod_set::PodSet,
    pod_state::{finished_at, index_of, is_tracked, may_be_dismissed},
};
use crate::{
    views::{
        job::Job,
        pod::{Phase, Pod, is_active},
    },
    workloads::pods::is_terminating,
};

/// The pods that a Job controls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Census {
    basis: Basis,
    /// Those that its selector no longer takes. They count nowhere else.
    pub(super) strays: PodSet,
    pub(super) active: PodSet,
    /// How many of the active pods are ready.
    pub(super) ready: usize,
    pub(super) active_indexes: ActiveIndexes,
    pub(super) terminating: PodSet,
    /// Those that have ended or are terminating, and still have the tracking finalizer.
    pub(super) held: PodSet,
    /// The names of all that have the finalizer.
    tracked: HashMap<Uid, Str>,
    /// The container restarts of those that are pending or running.
    pub(super) restarts: i64,
    /// How many succeeded at each time.
    successes: Tally<Time>,
    /// When those in the phase `Failed` finished, but for any that the Job may have removed itself.
    failures: BTreeSet<(Time, Uid)>,
}

/// All that a census depends on besides the pods.
#[derive(Debug, Clone, Default, PartialEq)]
struct Basis {
    job: Uid,
    selector: Selector,
    /// The number of completion indexes, if the Job has any.
    indexes: Option<i32>,
}

impl Basis {
    fn of(job: &Object<Job>) -> Self {
        Self {
            job: job.meta.uid().clone(),
            selector: job.spec.selector.clone(),
            indexes: job.spec.completions.filter(|_| job.is_indexed()),
        }
    }
}

impl Census {
    pub fn of(job: &Object<Job>, mut controlled: Vec<Ref<Pod>>) -> Self {
        let mut census = Self {
            basis: Basis::of(job),
            ..Self::default()
        };
        if job.is_indexed() {
            // In this order each index extends the last range, and none has to be moved.
            controlled.sort_by_cached_key(|pod| index_of(job, pod));
        }
        for pod in &controlled {
            census.add(job, pod);
        }
        census
    }

    /// Whether it holds for this version of the Job. If not, it has to be taken anew.
    pub(super) fn is_for(&self, job: &Object<Job>) -> bool {
        self.basis == Basis::of(job)
    }

    pub(super) fn apply(&mut self, job: &Object<Job>, change: &Change<Pod>) {
        if let Some(old) = &change.old {
            self.remove(job, old);
        }
        if let Some(new) = &change.new {
            self.add(job, new);
        }
    }

    fn add(&mut self, job: &Object<Job>, pod: &Ref<Pod>) {
        if pod.meta.namespace() != job.meta.namespace() {
            return;
        }
        if !job.spec.selector.matches(pod.meta.labels()) {
            return self.strays.insert(pod);
        }
        let uid = pod.meta.uid();
        if is_active(pod) {
            self.active.insert(pod);
            self.ready += usize::from(pod.is_ready());
            self.active_indexes.add(index_of(job, pod));
        } else if is_tracked(pod) {
            self.held.insert(pod);
        }
        if is_terminating(pod) {
            self.terminating.insert(pod);
        }
        if is_tracked(pod) {
            self.tracked.insert(uid.clone(), pod.meta.name().clone());
        }
        match pod.phase {
            Phase::Pending | Phase::Running => self.restarts += i64::from(pod.all_restarts),
            Phase::Succeeded => self.successes.add(finished_at(pod)),
            Phase::Failed if !may_be_dismissed(pod) => {
                self.failures.insert((finished_at(pod), uid.clone()));
            }
            _ => {}
        }
    }

    /// Undoes [`add`](Self::add) of the same version.
    fn remove(&mut self, job: &Object<Job>, pod: &Ref<Pod>) {
        if pod.meta.namespace() != job.meta.namespace() {
            return;
        }
        if !job.spec.selector.matches(pod.meta.labels()) {
            return self.strays.remove(pod);
        }
        let uid = pod.meta.uid();
        if is_active(pod) {
            self.active.remove(pod);
            self.ready -= usize::from(pod.is_ready());
            self.active_indexes.remove(index_of(job, pod));
        } else {
            self.held.remove(pod);
            self.terminating.remove(pod);
        }
        self.tracked.remove(uid);
        match pod.phase {
            Phase::Pending | Phase::Running => self.restarts -= i64::from(pod.all_restarts),
            Phase::Succeeded => {
                self.successes.remove(finished_at(pod));
            }
            Phase::Failed => {
                self.failures.remove(&(finished_at(pod), uid.clone()));
            }
            _ => {}
        }
    }

    /// Whether the pod exists and has the tracking finalizer.
    pub(super) fn tracks(&self, pod: &Uid) -> bool {
        self.tracked.contains_key(pod)
    }

    /// The pod, if it is active and has the tracking finalizer.
    pub(super) fn tracked_and_active(&self, pod: &Uid) -> Option<&Ref<Pod>> {
        self.active.get(self.tracked.get(pod)?)
    }

    pub(super) fn last_success(&self) -> Option<Time> {
        self.successes.0.keys().next_back().copied()
    }

    /// The pods in the phase `Failed`, and when they finished. The latest comes first.
    pub(super) fn latest_failures(&self) -> impl Iterator<Item = &(Time, Uid)> {
        self.failures.iter().rev()
    }
}

/// The completion indexes of the active pods.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct ActiveIndexes {
    pub taken: Indexes,
    /// The pods beyond the first of their index, and under `None` those that have no index.
    extra: Tally<Option<i32>>,
}

impl ActiveIndexes {
    fn add(&mut self, index: Option<i32>) {
        match index {
            Some(index) if !self.taken.contains(index) => self.taken.insert(index),
            _ => self.extra.add(index),
        }
    }

    fn remove(&mut self, index: Option<i32>) {
        let was_extra = self.extra.remove(index);
        if !was_extra && let Some(index) = index {
            self.taken.remove(index);
        }
    }

    /// Whether each active pod has an index of its own.
    pub fn are_distinct(&self) -> bool {
        self.extra.0.is_empty()
    }
}

/// How often each value occurs.
#[derive(Debug, Clone, Default, PartialEq)]
struct Tally<T>(BTreeMap<T, usize>);

impl<T: Ord> Tally<T> {
    fn add(&mut self, value: T) {
        *self.0.entry(value).or_default() += 1;
    }

    /// Says whether the value was there.
    fn remove(&mut self, value: T) -> bool {
        let Some(count) = self.0.get_mut(&value) else {
            return false;
        };
        *count -= 1;
        if *count == 0 {
            self.0.remove(&value);
        }
        true
    }
}
