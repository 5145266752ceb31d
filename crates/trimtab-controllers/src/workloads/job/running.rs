//! Keeps as many pods running as the Job has work and parallelism for.

use trimtab_api::{Blob, NewMeta, Owner, Str, Time, collections::HashSet, message, wire::Message};
use trimtab_runtime::{
    plan::{Create, Plan, Step},
    record::Subject,
    view::{Object, Ref},
};

use super::{
    BURST, Memory, TRACKING, backoff, index_of, is_tracked, number, policy,
    tally::{Tally, waits_for_the_end},
    untrack,
    verdict::FAILURE_TARGET,
};
use crate::{
    views::{
        job::{Action, Condition, Job},
        pod::{COMPLETION_INDEX, IGNORED_INDEX_FAILURES, INDEX_FAILURES, Pod},
        template::Template,
    },
    workloads::{
        pods,
        replicaset::victims,
        templates::{self, with_spec_fields},
    },
};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// The longest prefix of a generated name.
const PREFIX: usize = 58;

/// Stops the pods of a Job that has its verdict. They count as failures only if the Job failed.
pub(super) fn stop(plan: &mut Plan, Tally { job, active, .. }: &Tally<'_>, verdict: &Condition) {
    let reason = format!("its Job is over: {}", verdict.reason);
    for pod in active.iter().take(BURST) {
        match verdict.kind == FAILURE_TARGET {
            true => plan.write(pods::delete(&Subject::from(*job), pod, &reason)),
            false => plan.write(dismiss(job, pod, &reason)),
        }
    }
}

/// Deletes a pod so that it is no failure. One that has changed meanwhile may have a result that counts.
fn dismiss(job: &Object<Job>, pod: &Object<Pod>, reason: &str) -> Step {
    let untrack = is_tracked(pod).then(|| untrack(pod).if_unchanged().because(reason));
    Step::sequence(
        untrack
            .into_iter()
            .chain([pods::delete(&Subject::from(job), pod, reason)]),
    )
}

pub(super) fn keep_up(plan: &mut Plan, tally: &Tally<'_>, memory: &Memory) {
    let Tally {
        job,
        active,
        terminating,
        total,
        ..
    } = tally;
    let size = |count: i32| usize::try_from(count).unwrap_or(0);
    let parallelism = size(job.spec.parallelism.unwrap_or(1));
    let wanted = match job.spec.completions {
        _ if job.spec.suspend => 0,
        Some(completions) => parallelism.min(size(completions.saturating_sub(total.succeeded))),
        None if total.succeeded > 0 => active.len(),
        None => parallelism,
    };
    if job.spec.suspend || parallelism == 0 {
        plan.wait(
            if job.spec.suspend {
                "somebody to resume it"
            } else {
                "its parallelism to be raised from 0"
            },
            [],
        );
    } else if !active.is_empty() {
        plan.wait(
            format!("its {} active pods to finish", active.len()),
            active.iter().map(|it| (Pod::KIND, it.meta.key())),
        );
    }

    let surplus = surplus(tally, wanted, plan.now());
    let reason = format!(
        "its Job wants {wanted} active pods and has {}",
        active.len()
    );
    plan.write(Step::all(
        surplus
            .iter()
            .take(BURST)
            .map(|pod| dismiss(job, pod, &reason)),
    ));
    let held = if waits_for_the_end(job) {
        &terminating[..]
    } else {
        &[]
    };
    if wanted > active.len() && !held.is_empty() {
        plan.wait(
            "terminating pods to end before it replaces them",
            held.iter().map(|it| (Pod::KIND, it.meta.key())),
        );
    }
    let room = wanted.saturating_sub(active.len() + held.len()).min(BURST);
    let per_index = job.spec.backoff_limit_per_index.is_some();
    if room == 0 || (!per_index && is_backing_off(plan, memory.backoff.ends(), None)) {
        return;
    }
    let owner = Subject::from(*job);
    let reason = format!(
        "{} wants {wanted} active pods and has {}",
        job.meta.name(),
        active.len()
    );
    let meta = pod_meta(job);
    let most = templates::most_copies(&meta);
    let creates = if job.is_indexed() {
        let mut indexes = next_indexes(plan, tally, held, room);
        memory
            .refusals
            .sort(&mut indexes, |index| index.to_string().into());
        indexes
            .into_iter()
            .take(most)
            .map(|index| indexed_pod(tally, meta.clone(), index))
            .collect()
    } else {
        vec![templates::pod(&job.spec.template, meta, Template::pod_fields); room.min(most)]
    };
    plan.write(Step::slow_start(
        creates
            .into_iter()
            .map(|create| pods::create(&owner, create, &reason)),
    ));
}

/// The active pods without an index of their own, and then those whose loss costs least.
fn surplus<'a>(
    Tally { job, active, .. }: &'a Tally<'_>,
    wanted: usize,
    now: Time,
) -> Vec<&'a Ref<Pod>> {
    if !job.is_indexed() && active.len() <= wanted {
        return Vec::new();
    }
    let mut pods = victims::in_order(active, &[], now);
    // One without the finalizer is halfway through being dismissed.
    pods.sort_by_key(|pod| is_tracked(pod));
    let mut taken = HashSet::default();
    let keeps = |pod: &&Ref<Pod>| {
        !job.is_indexed() || index_of(job, pod).is_some_and(|index| taken.insert(index))
    };
    let (mut kept, mut surplus): (Vec<_>, Vec<_>) = pods.into_iter().rev().partition(keeps);
    surplus.extend(kept.drain(wanted.min(kept.len())..).rev());
    surplus
}

fn is_backing_off(plan: &mut Plan, ends: Option<Time>, after: Option<&Object<Pod>>) -> bool {
    let Some(ends) = ends.filter(|ends| *ends > plan.now()) else {
        return false;
    };
    plan.wake_at(ends);
    plan.wait(
        format!("its backoff after a failed pod, which ends at {ends}"),
        after.map(|it| (Pod::KIND, it.meta.key())),
    );
    true
}

/// The lowest indexes that are neither settled nor running. One that is backing off keeps its place among them.
fn next_indexes(plan: &mut Plan, tally: &Tally<'_>, held: &[&Ref<Pod>], room: usize) -> Vec<i32> {
    let running = tally
        .active
        .iter()
        .chain(held.iter().copied())
        .filter_map(|pod| index_of(tally.job, pod));
    let taken = tally
        .succeeded_indexes
        .union(&tally.failed_indexes)
        .with(running);
    let is_due = |index: &i32| {
        let predecessor = tally.predecessors.get(index);
        predecessor
            .is_none_or(|pod| !is_backing_off(plan, Some(backoff::ends_for_index(pod)), Some(pod)))
    };
    taken
        .missing(tally.job.spec.completions.unwrap_or(0))
        .take(room)
        .filter(is_due)
        .collect()
}

fn pod_meta(job: &Object<Job>) -> NewMeta {
    let mut meta = job.spec.template.pod_meta(
        job.meta.namespace(),
        Owner::controlling(&Job::KIND, &job.meta),
    );
    if !meta
        .finalizers
        .iter()
        .any(|finalizer| finalizer == TRACKING)
    {
        meta.finalizers.push(TRACKING.into());
    }
    meta
}

message! {
    struct Indexed {
        2 => containers: Vec<Blob>,
        16 => hostname: Str,
        20 => init_containers: Vec<Blob>,
    }

    struct Environment {
        7 => variables: Vec<Variable>,
    }

    struct Variable {
        1 => name: Str,
        3 => from: Origin,
    }

    struct Origin {
        1 => field: FieldReference,
    }

    struct FieldReference {
        2 => path: Str,
    }
}

fn indexed_pod(
    Tally {
        job, predecessors, ..
    }: &Tally<'_>,
    mut meta: NewMeta,
    index: i32,
) -> Create {
    let name = job.meta.name().clone();
    let suffix = format!("-{index}-");
    meta.generate_name = format!(
        "{}{suffix}",
        &name[..name.floor_char_boundary(PREFIX - suffix.len())]
    )
    .into();
    meta.labels = meta.labels.with(COMPLETION_INDEX, index.to_string());
    meta.annotations = meta.annotations.with(COMPLETION_INDEX, index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        let count = |annotation, ignored: bool| {
            predecessors.get(&index).map_or(0, |pod| {
                let this_one = (policy::action(job, pod) == Action::Ignore) == ignored;
                number(pod, annotation)
                    .unwrap_or(0)
                    .saturating_add(this_one.into())
            })
        };
        meta.annotations = meta
            .annotations
            .with(INDEX_FAILURES, count(INDEX_FAILURES, false).to_string());
        if let ignored @ 1.. = count(IGNORED_INDEX_FAILURES, true) {
            meta.annotations = meta
                .annotations
                .with(IGNORED_INDEX_FAILURES, ignored.to_string());
        }
    }
    let fields = move |template: &Template| {
        with_spec_fields(template, |own: Indexed| Indexed {
            containers: own.containers.iter().map(with_index_variable).collect(),
            init_containers: own
                .init_containers
                .iter()
                .map(with_index_variable)
                .collect(),
            hostname: format!("{name}-{index}").into(),
        })
    };
    templates::pod(&job.spec.template, meta, fields).slot(index.to_string())
}

fn with_index_variable(container: &Blob) -> Blob {
    if Environment::decode(container)
        .is_ok_and(|own| own.variables.iter().any(|it| it.name == INDEX_VARIABLE))
    {
        return container.clone();
    }
    let field = FieldReference {
        path: format!("metadata.labels['{COMPLETION_INDEX}']").into(),
    };
    let added = Environment {
        variables: vec![Variable {
            name: INDEX_VARIABLE.into(),
            from: Origin { field },
        }],
    };
    // Concatenated protobuf appends to a list.
    Blob::new(&[container, &added.encode()[..]].concat())
}
