//! A Job counts each pod exactly once, and a CronJob starts one Job for each scheduled time.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_world::{Commit, Object};

use super::{Check, Mirror, require};
use crate::support::{condition, int, is_finished, owner, text};

const SCHEDULED: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

#[derive(Clone, Default)]
pub struct JobRecords {
    /// By the uid of their owner: every pod that there has been, and whether it succeeded.
    pods: BTreeMap<String, BTreeMap<String, bool>>,
    /// Each CronJob's uid and scheduled time that has had a Job.
    runs: BTreeSet<(String, String)>,
    /// The uids of Jobs and CronJobs whose counts need not be exact, as after a revived child.
    excused: BTreeSet<String>,
}

impl JobRecords {
    pub fn excuse(&mut self, uid: &str) {
        self.excused.insert(uid.into());
    }

    pub fn is_excused(&self, uid: &str) -> bool {
        self.excused.contains(uid)
    }

    pub fn see_pod(&mut self, pod: &Object) {
        let siblings = self.pods.entry(owner(pod).into()).or_default();
        siblings.insert(pod.uid().into(), pod["status"]["phase"] == "Succeeded");
    }

    pub(super) fn check(&mut self, commit: &Commit, objects: &Mirror) -> Check {
        let job = commit.object();
        if self.is_excused(job.uid()) || self.is_excused(owner(job)) {
            return Ok(());
        }
        if commit.old.is_none()
            && let Some(cron_job) = objects.by_uid(owner(job))
        {
            let time = text(&job["metadata"]["annotations"][SCHEDULED]);
            let is_first = self.runs.insert((cron_job.uid().into(), time.into()));
            require(is_first, || format!("it is the second Job for {time}"))?;
            let jobs = objects.all("jobs.batch", job.namespace());
            let running = jobs
                .filter(|it| owner(it) == cron_job.uid() && !is_finished(it) && !it.is_deleting())
                .count();
            let may_overlap = cron_job["spec"]["concurrencyPolicy"] == "Allow";
            return require(may_overlap || running == 1, || {
                format!("{running} Jobs run at once")
            });
        }

        let pods = self
            .pods
            .get(job.uid())
            .into_iter()
            .flat_map(BTreeMap::values);
        let made: i64 = pods.clone().map(|_| 1).sum();
        let successes: i64 = pods.map(|has_succeeded| i64::from(*has_succeeded)).sum();
        let succeeded = int(&job["status"]["succeeded"]);
        let failed = int(&job["status"]["failed"]);
        // A pod that succeeds while it is being deleted may count as failed.
        let is_right = succeeded <= successes
            && match condition(job, "Complete") {
                Some(_) => {
                    succeeded + failed == made && succeeded == int(&job["spec"]["completions"])
                }
                None => succeeded + failed <= made,
            };
        require(is_right, || {
            format!(
                "it counts {succeeded} successes and {failed} failures, but {successes} of its \
                 {made} pods succeeded"
            )
        })
    }
}
