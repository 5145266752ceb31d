//! How long the replacement of a failed pod waits: 10 s from its end, doubling with each failure up to 10 minutes.

use trimtab_api::{Time, Uid};
use trimtab_runtime::view::Object;

use super::{
    finished_at, is_tracked, number,
    tally::{Tally, has_failed},
};
use crate::views::pod::{IGNORED_INDEX_FAILURES, INDEX_FAILURES, Phase, Pod};

/// With this many failures the delay is at its longest.
const REMEMBERED: usize = 7;

/// The failures since the last success. After a restart it is rebuilt from the pods that still exist.
#[derive(Debug, Default, PartialEq)]
pub struct Backoff {
    job: Uid,
    last_success: Time,
    failures: Vec<(Time, Uid)>,
}

fn after(failures: usize, last: Time) -> Time {
    last.plus_seconds((10 << (failures.clamp(1, REMEMBERED) - 1)).min(600))
}

impl Backoff {
    pub(super) fn observe(&mut self, Tally { job, pods, .. }: &Tally<'_>) {
        if self.job != *job.meta.uid() {
            *self = Self {
                job: job.meta.uid().clone(),
                ..Self::default()
            };
        }
        let successes = pods
            .iter()
            .filter(|pod| pod.phase == Phase::Succeeded)
            .map(|pod| finished_at(pod));
        self.last_success = successes.fold(self.last_success, Time::max);
        // A terminating pod without the finalizer may be one that the Job itself removed.
        let failed = pods
            .iter()
            .filter(|pod| has_failed(job, pod) && (is_tracked(pod) || !pod.meta.is_deleting()));
        let is_new = |pod: &Object<Pod>| self.failures.iter().all(|(_, uid)| uid != pod.meta.uid());
        let new: Vec<_> = failed
            .filter(|pod| is_new(pod))
            .map(|pod| (finished_at(pod), pod.meta.uid().clone()))
            .collect();
        self.failures.extend(new);
        self.failures.retain(|(time, _)| *time > self.last_success);
        self.failures.sort_unstable();
        self.failures
            .drain(..self.failures.len().saturating_sub(REMEMBERED));
        self.failures.shrink_to(REMEMBERED);
    }

    pub(super) fn ends(&self) -> Option<Time> {
        self.failures
            .last()
            .map(|(last, _)| after(self.failures.len(), *last))
    }
}

/// How many pods of its index failed before this one, ignored failures included.
pub(super) fn earlier_failures(pod: &Object<Pod>) -> usize {
    let counts = [INDEX_FAILURES, IGNORED_INDEX_FAILURES]
        .map(|annotation| number(pod, annotation).unwrap_or(0));
    counts
        .into_iter()
        .map(|count| count.unsigned_abs() as usize)
        .sum()
}

/// When the index of this failed pod may be tried again.
pub(super) fn ends_for_index(predecessor: &Object<Pod>) -> Time {
    after(earlier_failures(predecessor) + 1, finished_at(predecessor))
}
