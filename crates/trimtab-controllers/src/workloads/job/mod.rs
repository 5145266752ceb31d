//! Jobs: run pods until enough have succeeded, or too many have failed.
//!
//! Each pod is counted exactly once, in three steps that survive a crash between any two: its uid
//! goes into `status.uncountedTerminatedPods`; then its tracking finalizer comes off; then the uid
//! moves into a counter.
//!
//! A Job ends in two steps. An *interim condition*, `SuccessCriteriaMet` or `FailureTarget`, fixes
//! the result. `Complete` or `Failed` follows once its last pods are stopped and counted.
//!
//! Decisions read a [`Census`] of the pods. A large Job keeps its census and updates it, so that a
//! pod's event costs the same however many siblings it has.

mod backoff;
mod census;
mod conditions;
mod counting;
mod finishing;
mod gates;
mod indexes;
mod metrics;
mod orphans;
mod planner;
mod pod_set;
mod pod_state;
mod pod_template;
mod policy;
mod running;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use trimtab_runtime::{
    Result, handler,
    internal::EarlyStartExt,
    plan::{self, Plan, Step},
    record::Notice,
    source::Event,
    view::Ref,
};

use self::{
    backoff::JobBackoff,
    counting::JobPods,
    indexes::IndexField,
    planner::{Jobs, KeptCensus},
};
pub use self::{census::Census, gates::Gates};
use super::{children, refusals::RefusedSlots, retries};
use crate::{
    setup::{Names, Setup},
    views::{
        job::{Job, Mode},
        pod::Pod,
    },
};

const NAMES: Names = Names {
    queue: "job",
    account: "job-controller",
    component: "job-controller",
};
/// The most pods that one plan creates, deletes or begins to count.
const BURST: usize = 500;
/// The finalizer that keeps a pod until it has been counted.
const TRACKING: &str = "batch.kubernetes.io/job-tracking";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let jobs = setup.informer::<Job>();
    let pods = setup.informer::<Pod>();
    let workers = setup.options.job.workers;
    let client = setup.client(NAMES)?;
    let gates = Gates::of(&setup.features);
    let planner = Jobs::new(setup, gates);
    let adopters = children::adopters(&jobs, |job| Some(&job.spec.selector));
    setup
        .manager
        .controller(NAMES.queue)
        .client(client.clone())
        .workers(workers)
        .rate_limiter(retries::within_a_minute())
        .for_(&jobs)
        .starts_early(super::early_start::job)
        .owns(&pods)
        .watches(&pods, adopters)
        .watches(
            &pods,
            handler::from_fn(|event: &Event<Pod>, _| metrics::pod_changed(event)),
        )
        .plan(planner);

    let orphan_queue = setup
        .manager
        .controller("job_orphan_pod")
        .client(client)
        .workers(workers)
        .rate_limiter(retries::within_a_minute());
    orphans::start(orphan_queue, &jobs, &pods, gates);
    Ok(())
}

pub struct Snapshot {
    pub job: Ref<Job>,
    pub census: Arc<Census>,
    /// The pods without a controller that it selects.
    pub orphans: Vec<Ref<Pod>>,
    /// Whether a create of unknown outcome may yet turn into a pod.
    pub has_pending_create: bool,
    pub gates: Gates,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    backoff: JobBackoff,
    refused: RefusedSlots,
    completed_indexes: IndexField,
    failed_indexes: IndexField,
    /// Only a large Job has one.
    census: Option<KeptCensus>,
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let job = &snapshot.job;
    let gates = snapshot.gates;
    if job.spec.mode == Mode::Other {
        let message = "Skipped Job sync because completion mode is unknown";
        return plan.notice(Notice::warning(job, "UnknownCompletionMode", message));
    }
    // A Job's status has no observed generation, so the warning comes before the first status only.
    if job.status.ready.is_none() {
        super::warn_of_unknown_field(plan, job, gates.unknown_field(job), 0);
    }
    if !claim(plan, snapshot) {
        return plan.wait("pods to be adopted or released", []);
    }
    memory.backoff.observe(job, &snapshot.census, gates);
    // Other Jobs' pods have no slot. Each new name would count as an untried one, and end the
    // backoff.
    if job.is_indexed() {
        memory.refused.observe(plan);
    }
    let pods = JobPods::new(snapshot, memory);
    let interim = finishing::interim_condition(plan, &pods);

    plan.while_unchanged(job);
    let counted = pods.counted.iter().take(BURST);
    plan.write(Step::all(counted.map(|pod| {
        pod_state::untrack(pod)
            .because("its Job has no more need to track it")
            .report(metrics::on_untrack(job, pod))
    })));
    // Pods are stopped only for a condition that is stored. Stopping them may destroy the grounds
    // for it, and after a crash it could then not be found again.
    if let Some(stored) = conditions::stored_interim(job) {
        running::stop(plan, &pods, stored);
    } else if interim.is_none() && !job.meta.is_deleting() {
        running::scale(plan, &pods, memory);
    }
    memory.refused.note_planned_creates(plan);
    status::report(plan, snapshot, memory, &pods, interim);
}

/// Adopts orphans and releases strays. Says whether none is left.
fn claim(plan: &mut Plan, snapshot: &Snapshot) -> bool {
    let Snapshot { job, census, .. } = snapshot;
    // The census is the later of the two, and has any pod that was adopted in between.
    let orphans = snapshot
        .orphans
        .iter()
        .filter(|pod| !census.tracks(pod.meta.uid()));
    let candidates: Vec<_> = orphans.chain(census.strays.iter()).cloned().collect();
    let claimed = plan::claim_holding(plan, job, &candidates, Some(TRACKING), |pod| {
        job.spec.selector.matches(pod.meta.labels())
    });
    claimed.settled
}
