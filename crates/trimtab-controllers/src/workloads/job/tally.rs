//! Sorts a Job's pods, and takes each one that has ended a step further towards being counted.

use std::collections::BTreeMap;

use trimtab_api::Uid;
use trimtab_api::collections::HashSet;
use trimtab_runtime::view::{Object, Ref};

use super::{
    BURST, backoff, finished_at, index_of, indexes::Indexes, is_tracked, number, policy, verdict,
};
use crate::views::{
    job::{Action, Job, Replacement, Uncounted},
    pod::{INDEX_FAILURES, Phase, Pod, is_active},
};

pub(super) struct Tally<'a> {
    pub job: &'a Ref<Job>,
    pub pods: &'a [Ref<Pod>],
    pub active: Vec<Ref<Pod>>,
    pub terminating: Vec<&'a Ref<Pod>>,
    pub succeeded_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// With a limit per index: the last failure of each index that has no new pod yet. It keeps its finalizer, since
    /// the index's failure count lives in its annotations.
    pub predecessors: BTreeMap<i32, &'a Ref<Pod>>,
    /// The status's counters and lists as they are to be.
    pub counters: Counts,
    pub uncounted: Uncounted,
    /// Every success and failure so far, however far its counting has got.
    pub total: Counts,
    /// The pods whose finalizer may come off, since the stored status has all that it needs of them.
    pub counted: Vec<&'a Ref<Pod>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub succeeded: i32,
    pub failed: i32,
}

/// Whether a terminating pod keeps its place until it has ended.
pub(super) fn waits_for_the_end(job: &Job) -> bool {
    job.spec.replacement == Replacement::Failed || job.spec.failure_policy.is_some()
}

pub(super) fn has_failed(job: &Job, pod: &Object<Pod>) -> bool {
    let is_failing =
        verdict::recorded(job).is_some_and(|verdict| verdict.kind == verdict::FAILURE_TARGET);
    pod.phase == Phase::Failed
        || (pod.meta.is_deleting()
            && pod.phase != Phase::Succeeded
            && (is_failing || !waits_for_the_end(job)))
}

fn size<T>(items: &[T]) -> i32 {
    items.len().try_into().unwrap_or(i32::MAX)
}

impl<'a> Tally<'a> {
    pub fn new(job: &'a Ref<Job>, pods: &'a [Ref<Pod>]) -> Self {
        let completions = job.spec.completions.unwrap_or(0);
        let mut tally = Self {
            job,
            pods,
            active: pods.iter().filter(|pod| is_active(pod)).cloned().collect(),
            terminating: pods
                .iter()
                .filter(|pod| pod.meta.is_deleting() && !pod.has_ended())
                .collect(),
            succeeded_indexes: Indexes::parse(&job.status.completed_indexes, completions),
            failed_indexes: Indexes::parse(
                job.status.failed_indexes.as_deref().unwrap_or_default(),
                completions,
            ),
            predecessors: BTreeMap::new(),
            counters: Counts {
                succeeded: job.status.succeeded,
                failed: job.status.failed,
            },
            uncounted: job.status.uncounted.clone().unwrap_or_default(),
            total: Counts::default(),
            counted: Vec::new(),
        };
        let mut tracked: Vec<_> = pods.iter().filter(|pod| is_tracked(pod)).collect();
        tracked.sort_by_key(|pod| pod.meta.name());
        let stored_indexes = tally.succeeded_indexes.union(&tally.failed_indexes);
        if job.is_indexed() {
            tally.settle_indexes(&tracked);
        }
        tally.close_untracked(&tracked);
        tally.list_ended(&tracked, &stored_indexes);
        tally
    }

    /// Whether the Job is past making pods.
    fn is_ending(&self) -> bool {
        verdict::recorded(self.job).is_some() || self.job.meta.is_deleting()
    }

    fn settle_indexes(&mut self, tracked: &[&'a Ref<Pod>]) {
        let job = self.job;
        let indexed = || {
            tracked
                .iter()
                .filter_map(|pod| Some((index_of(job, pod)?, *pod)))
        };
        let succeeded = indexed().filter(|(index, pod)| {
            pod.phase == Phase::Succeeded
                && !self.failed_indexes.contains(*index)
                && !self.uncounted.failed.contains(pod.meta.uid())
        });
        self.succeeded_indexes = self
            .succeeded_indexes
            .clone()
            .with(succeeded.map(|(index, _)| index));
        self.counters.succeeded = self.succeeded_indexes.count();
        let Some(limit) = job.spec.backoff_limit_per_index else {
            return;
        };

        // The pods that a verdict stops fail no index.
        let stopped =
            |pod: &Object<Pod>| pod.meta.is_deleting() && verdict::recorded(job).is_some();
        let failures: Vec<_> = indexed()
            .filter(|(index, pod)| {
                has_failed(job, pod) && !stopped(pod) && !self.succeeded_indexes.contains(*index)
            })
            .collect();
        let is_final = |pod: &Object<Pod>| match policy::action(job, pod) {
            Action::FailIndex => true,
            Action::Ignore => false,
            _ => number(pod, INDEX_FAILURES).unwrap_or(0) >= limit,
        };
        let lost = failures
            .iter()
            .filter(|(_, pod)| is_final(pod))
            .map(|(index, _)| *index);
        self.failed_indexes = self.failed_indexes.clone().with(lost);

        let running: HashSet<_> = self
            .active
            .iter()
            .filter_map(|pod| index_of(job, pod))
            .collect();
        let rank = |pod: &Object<Pod>| (backoff::earlier_failures(pod), finished_at(pod));
        for (index, pod) in failures {
            if !self.is_ending()
                && !running.contains(&index)
                && !self.failed_indexes.contains(index)
            {
                let last = self.predecessors.entry(index).or_insert(pod);
                *last = std::cmp::max_by_key(*last, pod, |pod| rank(pod));
            }
        }
    }

    /// A listed pod that has lost its finalizer, or is gone, moves into its counter.
    fn close_untracked(&mut self, tracked: &[&Ref<Pod>]) {
        let tracked: HashSet<&Uid> = tracked.iter().map(|pod| pod.meta.uid()).collect();
        let close = |listed: &mut Vec<Uid>| {
            size(
                &listed
                    .extract_if(.., |uid| !tracked.contains(uid))
                    .collect::<Vec<_>>(),
            )
        };
        self.counters.succeeded = self
            .counters
            .succeeded
            .saturating_add(close(&mut self.uncounted.succeeded));
        self.counters.failed = self
            .counters
            .failed
            .saturating_add(close(&mut self.uncounted.failed));
    }

    fn list_ended(&mut self, tracked: &[&'a Ref<Pod>], stored_indexes: &Indexes) {
        let job = self.job;
        let listed: HashSet<Uid> = self
            .uncounted
            .succeeded
            .iter()
            .chain(&self.uncounted.failed)
            .cloned()
            .collect();
        self.total.succeeded = self
            .counters
            .succeeded
            .saturating_add(size(&self.uncounted.succeeded));
        self.total.failed = self
            .counters
            .failed
            .saturating_add(size(&self.uncounted.failed));
        for pod in tracked {
            let uid = pod.meta.uid();
            let index = index_of(job, pod);
            let failed = has_failed(job, pod);
            let is_predecessor = index
                .and_then(|it| self.predecessors.get(&it))
                .is_some_and(|it| it.meta.uid() == uid);
            let has_room = self.uncounted.succeeded.len() + self.uncounted.failed.len() < BURST;
            let is_done_with = if listed.contains(uid) {
                true
            } else if job.is_indexed() && index.is_none() {
                failed || pod.has_ended() || self.is_ending()
            } else if pod.phase == Phase::Succeeded {
                if index.is_none() {
                    self.total.succeeded = self.total.succeeded.saturating_add(1);
                    self.uncounted
                        .succeeded
                        .extend(has_room.then(|| uid.clone()));
                }
                index.is_some_and(|index| stored_indexes.contains(index))
            } else if failed && policy::action(job, pod) != Action::Ignore {
                self.total.failed = self.total.failed.saturating_add(1);
                self.uncounted
                    .failed
                    .extend((has_room && !is_predecessor).then(|| uid.clone()));
                false
            } else {
                // An active pod of a Job with a verdict is yet to be stopped, and that decides how it counts.
                (failed && !is_predecessor)
                    || job.meta.is_deleting()
                    || (self.is_ending() && pod.meta.is_deleting())
            };
            self.counted.extend(is_done_with.then_some(*pod));
        }
    }
}
