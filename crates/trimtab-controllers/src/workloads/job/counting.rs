//! Takes each of a Job's pods that has ended a step further towards being counted.

use std::{collections::BTreeMap, mem::take};

use trimtab_api::{Uid, collections::HashSet};
use trimtab_runtime::view::{Object, Ref};

use super::{
    BURST, Census, Gates, Memory, Snapshot,
    conditions::stored_interim,
    indexes::Indexes,
    pod_state::{
        annotated_number, earlier_failures, finished_at, has_failed, index_of, is_tracked,
    },
    policy,
};
use crate::views::{
    job::{Action, Job, Uncounted},
    pod::{INDEX_FAILURES, Phase, Pod},
};

/// A Job's pods, and what they add to its status.
pub(super) struct JobPods<'a> {
    pub job: &'a Ref<Job>,
    pub gates: Gates,
    pub census: &'a Census,
    pub succeeded_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// With a limit per index: the last failure of each index that has no new pod yet. It keeps its
    /// finalizer, since the index's failure count lives in its annotations.
    pub predecessors: BTreeMap<i32, &'a Ref<Pod>>,
    /// The status's counters and lists as they are to be.
    pub counters: Counts,
    pub uncounted: Uncounted,
    /// Every success and failure so far, however far its counting has got.
    pub total: Counts,
    /// The pods whose finalizer may come off, since the stored status has all that it needs of
    /// them.
    pub counted: Vec<&'a Ref<Pod>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub succeeded: i32,
    pub failed: i32,
}

fn size<T>(items: &[T]) -> i32 {
    items.len().try_into().unwrap_or(i32::MAX)
}

impl<'a> JobPods<'a> {
    pub fn new(snapshot: &'a Snapshot, memory: &mut Memory) -> Self {
        let job = &snapshot.job;
        let completions = job.spec.completions.unwrap_or(0);
        let completed = &job.status.completed_indexes;
        let failed = job.status.failed_indexes.clone().unwrap_or_default();
        let stored_succeeded = memory.completed_indexes.read(completed, completions);
        let stored_failed = memory.failed_indexes.read(&failed, completions);
        let mut this = Self {
            job,
            gates: snapshot.gates,
            census: &snapshot.census,
            succeeded_indexes: stored_succeeded.clone(),
            failed_indexes: stored_failed.clone(),
            predecessors: BTreeMap::new(),
            counters: Counts {
                succeeded: job.status.succeeded,
                failed: job.status.failed,
            },
            uncounted: job.status.uncounted.clone().unwrap_or_default(),
            total: Counts::default(),
            counted: Vec::new(),
        };
        let tracked = this.tracked_pods_to_count();
        if job.is_indexed() {
            this.note_succeeded_indexes(&tracked);
            this.note_failed_indexes(&tracked);
        }
        this.count_untracked();
        this.list_ended(&tracked, [stored_succeeded, stored_failed]);
        this
    }

    /// The pods with the finalizer that may be due for a step, in the order of their names. While
    /// the Job goes on an active pod is not, unless the status is ahead of the cache and lists it.
    fn tracked_pods_to_count(&self) -> Vec<&'a Ref<Pod>> {
        let census = self.census;
        let mut pods: Vec<_> = census.held.iter().collect();
        if self.is_ending() {
            pods.extend(census.active.iter().filter(|pod| is_tracked(pod)));
        } else {
            let listed = self
                .uncounted
                .succeeded
                .iter()
                .chain(&self.uncounted.failed);
            pods.extend(listed.filter_map(|uid| census.tracked_and_active(uid)));
        }
        pods.sort_by_key(|pod| pod.meta.name());
        pods.dedup_by_key(|pod| pod.meta.name());
        pods
    }

    /// Whether the Job will create no more pods.
    fn is_ending(&self) -> bool {
        stored_interim(self.job).is_some() || self.job.meta.is_deleting()
    }

    /// An Indexed Job counts its successes by index, so their uids need no list.
    fn note_succeeded_indexes(&mut self, tracked: &[&Ref<Pod>]) {
        let mut succeeded = Vec::new();
        for pod in tracked {
            if pod.phase == Phase::Succeeded
                && let Some(index) = index_of(self.job, pod)
                && !self.failed_indexes.contains(index)
                && !self.uncounted.failed.contains(pod.meta.uid())
            {
                succeeded.push(index);
            }
        }
        self.succeeded_indexes = take(&mut self.succeeded_indexes).with(succeeded);
        self.counters.succeeded = self.succeeded_indexes.count();
    }

    /// With a limit per index: finds the indexes that have used it up, and the predecessors.
    fn note_failed_indexes(&mut self, tracked: &[&'a Ref<Pod>]) {
        let job = self.job;
        let Some(limit) = job.spec.backoff_limit_per_index else {
            return;
        };
        let mut failures = Vec::new();
        for &pod in tracked {
            // A pod that is stopped because its Job is over fails no index.
            let was_stopped = pod.meta.is_deleting() && stored_interim(job).is_some();
            if has_failed(job, pod, self.gates)
                && !was_stopped
                && let Some(index) = index_of(job, pod)
                && !self.succeeded_indexes.contains(index)
            {
                failures.push((index, pod));
            }
        }
        let is_final = |pod: &Object<Pod>| match policy::action(job, pod) {
            Action::FailIndex => true,
            Action::Ignore => false,
            _ => annotated_number(pod, INDEX_FAILURES).unwrap_or(0) >= limit,
        };
        let lost = failures
            .iter()
            .filter(|(_, pod)| is_final(pod))
            .map(|(index, _)| *index);
        self.failed_indexes = take(&mut self.failed_indexes).with(lost);
        if !self.is_ending() {
            self.note_predecessors(failures);
        }
    }

    fn note_predecessors(&mut self, failures: Vec<(i32, &'a Ref<Pod>)>) {
        let running = &self.census.active_indexes.taken;
        let recency = |pod: &Object<Pod>| (earlier_failures(pod), finished_at(pod));
        for (index, pod) in failures {
            if running.contains(index) || self.failed_indexes.contains(index) {
                continue;
            }
            let latest = self.predecessors.entry(index).or_insert(pod);
            if recency(pod) >= recency(latest) {
                *latest = pod;
            }
        }
    }

    /// The last step: a listed pod that has lost its finalizer, or is gone, moves into its counter.
    fn count_untracked(&mut self) {
        let census = self.census;
        let count = |listed: &mut Vec<Uid>, counter: &mut i32| {
            let before = size(listed);
            listed.retain(|uid| census.tracks(uid));
            *counter = counter.saturating_add(before - size(listed));
        };
        count(&mut self.uncounted.succeeded, &mut self.counters.succeeded);
        count(&mut self.uncounted.failed, &mut self.counters.failed);
    }

    /// The first two steps: a pod that has ended is listed, and one that the stored status lists
    /// already may lose its finalizer.
    fn list_ended(&mut self, tracked: &[&'a Ref<Pod>], stored_indexes: [&Indexes; 2]) {
        let Uncounted { succeeded, failed } = &self.uncounted;
        let listed: HashSet<Uid> = succeeded.iter().chain(failed).cloned().collect();
        self.total = Counts {
            succeeded: self.counters.succeeded.saturating_add(size(succeeded)),
            failed: self.counters.failed.saturating_add(size(failed)),
        };
        for &pod in tracked {
            let is_counted =
                listed.contains(pod.meta.uid()) || self.note_unlisted(pod, stored_indexes);
            if is_counted {
                self.counted.push(pod);
            }
        }
    }

    /// Adds a pod's result to the total, and lists it if need be. Returns whether its finalizer may
    /// come off even so, because the stored status needs nothing more of it.
    fn note_unlisted(&mut self, pod: &Object<Pod>, stored_indexes: [&Indexes; 2]) -> bool {
        let job = self.job;
        let uid = pod.meta.uid();
        let index = index_of(job, pod);
        let failed = has_failed(job, pod, self.gates);
        if job.is_indexed() && index.is_none() {
            // Its index is out of range, so its result does not count.
            return failed || pod.has_ended() || self.is_ending();
        }
        let has_room = self.uncounted.succeeded.len() + self.uncounted.failed.len() < BURST;
        if pod.phase == Phase::Succeeded {
            if let Some(index) = index {
                return stored_indexes.iter().any(|stored| stored.contains(index));
            }
            self.total.succeeded = self.total.succeeded.saturating_add(1);
            if has_room {
                self.uncounted.succeeded.push(uid.clone());
            }
            return false;
        }
        let predecessor = index.and_then(|index| self.predecessors.get(&index));
        let is_predecessor = predecessor.is_some_and(|latest| latest.meta.uid() == uid);
        if failed && policy::action(job, pod) != Action::Ignore {
            self.total.failed = self.total.failed.saturating_add(1);
            if has_room && !is_predecessor {
                self.uncounted.failed.push(uid.clone());
            }
            return false;
        }
        // What is left are ignored failures and pods that still run. An active pod of a Job that is
        // over has yet to be stopped, and how that is done decides how it counts.
        (failed && !is_predecessor)
            || job.meta.is_deleting()
            || (self.is_ending() && pod.meta.is_deleting())
    }
}
