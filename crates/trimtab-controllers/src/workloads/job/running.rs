//! Keeps as many pods running as the Job has work and parallelism for.

use trimtab_api::{Time, collections::HashSet};
use trimtab_runtime::{
    plan::{Create, Plan, Step},
    record::Subject,
    view::{Object, Ref},
};

use super::{
    BURST, Memory, backoff,
    conditions::FAILURE_TARGET,
    counting::JobPods,
    pod_state::{index_of, is_tracked, untrack},
    pod_template,
};
use crate::{
    views::{
        job::{Condition, Job},
        pod::Pod,
        template::Template,
    },
    workloads::{
        deletion_order::{self, Preferences},
        pods, templates,
    },
};

/// Stops the pods of a Job that has its interim condition. They count as failures only if the Job
/// failed.
pub(super) fn stop(plan: &mut Plan, pods: &JobPods<'_>, interim: &Condition) {
    let reason = format!("its Job is over: {}", interim.reason);
    for pod in pods.census.active.iter().take(BURST) {
        if interim.kind == FAILURE_TARGET {
            plan.write(pods::delete(&Subject::from(pods.job), pod, &reason));
        } else {
            plan.write(dismiss(pods.job, pod, &reason));
        }
    }
}

/// Deletes a pod so that it does not count as a failure, by untracking it first. If it has changed
/// meanwhile it may have a result that counts, and then neither happens.
fn dismiss(job: &Object<Job>, pod: &Object<Pod>, reason: &str) -> Step {
    let mut writes = Vec::new();
    if is_tracked(pod) {
        // It waits whenever the delete does, or the pod would run on and its result be lost.
        let write = untrack(pod).if_unchanged().because(reason);
        writes.push(write.destructive_if(true));
    }
    writes.push(pods::delete(&Subject::from(job), pod, reason));
    Step::sequence(writes)
}

/// Deletes the active pods that are too many, and creates those that are missing.
pub(super) fn scale(plan: &mut Plan, pods: &JobPods<'_>, memory: &Memory) {
    let job = pods.job;
    let wanted = wanted(pods);
    let active = pods.census.active.len();
    explain_wait(plan, pods);

    let reason = format!("its Job wants {wanted} active pods and has {active}");
    let surplus = surplus(pods, wanted, plan.now()).into_iter().take(BURST);
    plan.write(Step::all(surplus.map(|pod| dismiss(job, &pod, &reason))));

    let awaited = awaited(pods);
    if wanted > active && !awaited.is_empty() {
        let reason = "terminating pods to end before it replaces them";
        plan.wait(reason, awaited.iter().copied().map(pods::reference));
    }
    let missing = wanted.saturating_sub(active + awaited.len()).min(BURST);
    if missing == 0 {
        return;
    }
    // With a limit per index, each index has a backoff of its own instead.
    if job.spec.backoff_limit_per_index.is_none()
        && let Some(ends) = memory.backoff.ends()
        && ends > plan.now()
    {
        return wait_for_backoff(plan, ends, None);
    }
    let owner = Subject::from(job);
    let reason = format!(
        "{} wants {wanted} active pods and has {active}",
        job.meta.name()
    );
    let creates = new_pods(plan, pods, memory, missing).into_iter();
    plan.write(Step::slow_start(
        creates.map(|pod| pods::create(&owner, pod, &reason)),
    ));
}

fn parallelism(job: &Job) -> usize {
    usize::try_from(job.spec.parallelism.unwrap_or(1)).unwrap_or(0)
}

/// How many pods should be active.
fn wanted(pods: &JobPods<'_>) -> usize {
    let job = pods.job;
    if job.spec.suspend {
        return 0;
    }
    match job.spec.completions {
        Some(completions) => {
            let remaining = completions.saturating_sub(pods.total.succeeded);
            parallelism(job).min(usize::try_from(remaining).unwrap_or(0))
        }
        // In a work queue, the first success means that no further pod is needed.
        None if pods.total.succeeded > 0 => pods.census.active.len(),
        None => parallelism(job),
    }
}

/// The terminating pods that keep their place until they have ended.
fn awaited<'a>(pods: &JobPods<'a>) -> Vec<&'a Ref<Pod>> {
    if pods.gates.waits_for_terminating_pods(pods.job) {
        pods.census.terminating.iter().collect()
    } else {
        Vec::new()
    }
}

fn explain_wait(plan: &mut Plan, pods: &JobPods<'_>) {
    if pods.job.spec.suspend {
        plan.wait("somebody to resume it", []);
    } else if parallelism(pods.job) == 0 {
        plan.wait("its parallelism to be raised from 0", []);
    } else if !pods.census.active.is_empty() {
        let reason = format!("its {} active pods to finish", pods.census.active.len());
        plan.wait(reason, pods.census.active.iter().map(pods::reference));
    }
}

/// The active pods without an index of their own, and then those whose loss costs least.
fn surplus(pods: &JobPods<'_>, wanted: usize, now: Time) -> Vec<Ref<Pod>> {
    let job = pods.job;
    let all_have_a_place = !job.is_indexed() || pods.census.active_indexes.are_distinct();
    if all_have_a_place && pods.census.active.len() <= wanted {
        return Vec::new();
    }
    let active: Vec<_> = pods.census.active.iter().cloned().collect();
    let mut cheapest_first = deletion_order::sorted(&active, Preferences::default(), now);
    // One without the finalizer is halfway through being dismissed.
    cheapest_first.sort_by_key(|pod| is_tracked(pod));

    let mut taken = HashSet::<i32>::default();
    let mut kept = Vec::new();
    let mut surplus = Vec::new();
    for pod in cheapest_first.into_iter().rev() {
        if !job.is_indexed() || index_of(job, pod).is_some_and(|index| taken.insert(index)) {
            kept.push(pod);
        } else {
            surplus.push(pod);
        }
    }
    surplus.extend(kept.into_iter().skip(wanted).rev());
    surplus.into_iter().cloned().collect()
}

fn wait_for_backoff(plan: &mut Plan, ends: Time, failed: Option<&Ref<Pod>>) {
    let reason = format!("its backoff after a failed pod, which ends at {ends}");
    plan.wake_at(ends);
    plan.wait(reason, failed.map(pods::reference));
}

/// At most `missing` pods to create.
fn new_pods(plan: &mut Plan, pods: &JobPods<'_>, memory: &Memory, missing: usize) -> Vec<Create> {
    let job = pods.job;
    let meta = pod_template::meta(job);
    let most = templates::max_pods_per_plan(&meta);
    if !job.is_indexed() {
        let pod = templates::pod(&job.spec.template, meta, Template::pod_fields);
        return vec![pod; missing.min(most)];
    }
    let mut indexes = next_indexes(plan, pods, missing);
    memory
        .refused
        .sort(&mut indexes, |index| index.to_string().into());
    let pod_for = |index| {
        let predecessor = pods.predecessors.get(&index).copied();
        pod_template::indexed(job, meta.clone(), index, predecessor)
    };
    indexes.into_iter().take(most).map(pod_for).collect()
}

/// Of the `count` lowest indexes that have neither a result nor a pod, those that are not backing
/// off.
fn next_indexes(plan: &mut Plan, pods: &JobPods<'_>, count: usize) -> Vec<i32> {
    let terminating = awaited(pods)
        .into_iter()
        .filter_map(|pod| index_of(pods.job, pod));
    let taken = pods
        .succeeded_indexes
        .union(&pods.failed_indexes)
        .union(&pods.census.active_indexes.taken)
        .with(terminating);
    let completions = pods.job.spec.completions.unwrap_or(0);
    let mut due = Vec::new();
    for index in taken.missing(completions).take(count) {
        let predecessor = pods.predecessors.get(&index).copied();
        match predecessor.map(|pod| backoff::ends_for_index(pod)) {
            Some(ends) if ends > plan.now() => wait_for_backoff(plan, ends, predecessor),
            _ => due.push(index),
        }
    }
    due
}
