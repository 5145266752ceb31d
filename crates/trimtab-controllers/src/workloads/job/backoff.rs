//! How long the replacement of a failed pod waits: 10 s from its end, doubling with each failure up
//! to 10 minutes.

use trimtab_api::{Time, Uid};
use trimtab_runtime::view::Object;

use super::{
    Census, Gates,
    pod_state::{earlier_failures, finished_at, has_failed, may_be_dismissed},
};
use crate::views::{job::Job, pod::Pod};

const FIRST_SECONDS: i64 = 10;
const LONGEST_SECONDS: i64 = 600;
/// With this many failures the delay is at its longest.
const REMEMBERED: usize = 7;

/// The failures since the last success. After a restart it is rebuilt from the pods that still
/// exist.
#[derive(Debug, Default, PartialEq)]
pub struct JobBackoff {
    job: Uid,
    last_success: Time,
    /// When each failed pod finished, oldest first.
    failures: Vec<(Time, Uid)>,
}

fn end_of_backoff(failures: usize, last_failure: Time) -> Time {
    let doublings = failures.clamp(1, REMEMBERED) - 1;
    last_failure.plus_seconds(LONGEST_SECONDS.min(FIRST_SECONDS << doublings))
}

impl JobBackoff {
    pub(super) fn observe(&mut self, job: &Object<Job>, census: &Census, gates: Gates) {
        if self.job != *job.meta.uid() {
            *self = Self {
                job: job.meta.uid().clone(),
                ..Self::default()
            };
        }
        if let Some(success) = census.last_success() {
            self.last_success = self.last_success.max(success);
        }
        let is_new = |(_, uid): &(Time, Uid)| self.failures.iter().all(|(_, known)| known != uid);
        let ended = census.latest_failures().filter(|it| is_new(it)).cloned();
        let terminating = census
            .terminating
            .iter()
            .filter(|pod| has_failed(job, pod, gates) && !may_be_dismissed(pod))
            .map(|pod| (finished_at(pod), pod.meta.uid().clone()))
            .filter(is_new);
        let new_failures: Vec<_> = ended.take(REMEMBERED).chain(terminating).collect();
        self.failures.extend(new_failures);
        self.failures.retain(|(time, _)| *time > self.last_success);
        self.failures.sort_unstable();
        self.failures
            .drain(..self.failures.len().saturating_sub(REMEMBERED));
        self.failures.shrink_to(REMEMBERED);
    }

    pub(super) fn ends(&self) -> Option<Time> {
        let (last_failure, _) = self.failures.last()?;
        Some(end_of_backoff(self.failures.len(), *last_failure))
    }
}

/// When the index of this failed pod may be tried again, in a Job with a limit per index.
pub(super) fn ends_for_index(predecessor: &Object<Pod>) -> Time {
    end_of_backoff(earlier_failures(predecessor) + 1, finished_at(predecessor))
}
