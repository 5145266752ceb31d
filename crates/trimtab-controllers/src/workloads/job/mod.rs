//! Jobs: run pods until enough have succeeded, or too many have failed.
//!
//! Each pod is counted exactly once, in three steps that survive a crash between any two: its uid goes into
//! `status.uncountedTerminatedPods`; then its tracking finalizer comes off; then the uid moves into a counter.

mod backoff;
mod indexes;
mod metrics;
mod orphans;
mod policy;
mod running;
mod status;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::Duration;

use serde_json::json;
use trimtab_api::{Key, NewMeta, Time};
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{self, Outcome, Patch, Plan, Planner, Step},
    record::Notice,
    view::{Object, Ref},
};

use self::{backoff::Backoff, tally::Tally};
use super::{
    children::{self, Children},
    mutators::Mutators,
    refusals::Refusals,
    retries,
};
use crate::{
    setup::{Names, Setup},
    views::{
        job::{Job, Mode},
        pod::{COMPLETION_INDEX, Pod},
    },
};

/// The most pods that one plan creates, deletes or begins to count.
const BURST: usize = 500;
const TRACKING: &str = "batch.kubernetes.io/job-tracking";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let jobs = setup.informer::<Job>();
    let pods = setup.informer::<Pod>();
    let client = setup.client(Names {
        queue: "job",
        account: "job-controller",
        component: "job-controller",
    })?;
    let workers = setup.options.job.workers;
    let mutators = Mutators::new(setup);
    (setup.manager.controller("job").client(client.clone()))
        .workers(workers)
        .rate_limiter(retries::within_a_minute())
        .for_(&jobs)
        .owns(&pods)
        .watches(
            &pods,
            children::adopters(&jobs, |job| Some(&job.spec.selector)),
        )
        .plan(Jobs {
            jobs: jobs.clone(),
            pods: Children::new(&pods),
            mutators,
        });
    let strays = setup
        .manager
        .controller("job_orphan_pod")
        .client(client)
        .workers(workers);
    orphans::start(
        strays.rate_limiter(retries::within_a_minute()),
        &jobs,
        &pods,
    );
    Ok(())
}

struct Jobs {
    jobs: Informer<Job>,
    pods: Children<Pod>,
    mutators: Mutators,
}

pub struct Snapshot {
    pub job: Ref<Job>,
    /// The pods that it controls, and the orphans that it selects.
    pub pods: Vec<Ref<Pod>>,
    /// Whether a create of unknown outcome may yet turn into a pod.
    pub may_have_more: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    backoff: Backoff,
    refusals: Refusals,
}

impl Planner for Jobs {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let job = self.jobs.get(key).filter(|job| is_ours_to_run(job))?;
        let may_have_more = self.pods.unsettled(job.meta.uid()) > 0;
        Some(Snapshot {
            pods: self.pods.candidates(&job.meta, &job.spec.selector),
            job,
            may_have_more,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.mutators.fingerprint(pod)
    }

    fn reconciled(&self, key: &Key, outcomes: &[Outcome], failed: bool, took: Duration) {
        if let Some(job) = self.jobs.get(key) {
            metrics::synced(&job, outcomes, failed, took);
        }
    }
}

fn is_ours_to_run(job: &Job) -> bool {
    !job.is_managed_elsewhere() && job.end().is_none()
}

pub fn decide(
    Snapshot {
        job,
        pods,
        may_have_more,
    }: &Snapshot,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    if job.spec.mode == Mode::Other {
        let message = "Skipped Job sync because completion mode is unknown";
        return plan.notice(Notice::warning(job, "UnknownCompletionMode", message));
    }
    // A Job's status has no observed generation; until the first one is written it has no counts either.
    super::warn_of_unknown_field(
        plan,
        job,
        job.unknown_field.filter(|_| job.status.ready.is_none()),
        0,
    );
    let claimed = plan::claim_holding(plan, job, pods, Some(TRACKING), |pod| {
        job.spec.selector.matches(pod.meta.labels())
    });
    if !claimed.settled {
        return plan.wait("pods to be adopted or released", []);
    }
    let tally = Tally::new(job, &claimed.owned);
    memory.backoff.observe(&tally);
    memory.refusals.observe(plan);
    let verdict = verdict::reach(plan, &tally);

    plan.while_unchanged(job);
    let counted = tally.counted.iter().take(BURST);
    plan.write(Step::all(counted.map(|pod| {
        untrack(pod).because("its Job has no more need to track it")
    })));
    match (verdict::recorded(job), &verdict) {
        (Some(verdict), _) => running::stop(plan, &tally, verdict),
        // A new verdict is written down first, since stopping the pods may destroy its grounds.
        (None, Some(_)) => {}
        (None, None) if job.meta.is_deleting() => {}
        (None, None) => running::keep_up(plan, &tally, memory),
    }
    memory.refusals.conclude(plan);
    status::report(plan, &tally, verdict, *may_have_more);
}

fn is_tracked(pod: &Object<Pod>) -> bool {
    pod.meta.has_finalizer(TRACKING)
}

fn untrack(pod: &Object<Pod>) -> Patch {
    Patch::strategic(
        Pod::KIND,
        &pod.meta,
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING]}}),
    )
}

fn number(pod: &Object<Pod>, annotation: &str) -> Option<i32> {
    pod.meta
        .annotations()
        .get(annotation)?
        .parse()
        .ok()
        .filter(|number| *number >= 0)
}

/// The pod's completion index, if it is one that the Job has.
fn index_of(job: &Job, pod: &Object<Pod>) -> Option<i32> {
    number(pod, COMPLETION_INDEX)
        .filter(|index| job.is_indexed() && Some(*index) < job.spec.completions)
}

/// The best evidence of when a pod stopped working.
fn finished_at(pod: &Object<Pod>) -> Time {
    let unready_since = || pod.ready_changed.filter(|_| !pod.is_ready());
    let deletion_began = || {
        Some(
            pod.meta
                .deleted()?
                .plus_seconds(pod.meta.grace_seconds().unwrap_or(0).saturating_neg()),
        )
    };
    let reported = pod.ending.as_ref().and_then(|ending| ending.finished);
    reported
        .or_else(unready_since)
        .or_else(deletion_began)
        .unwrap_or(pod.meta.created())
}
