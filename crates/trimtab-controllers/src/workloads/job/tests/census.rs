//! A census that is updated against one that is taken anew.

use std::{collections::BTreeMap, mem::take};

use fastrand::Rng;
use trimtab_api::{Str, Uid, meta::LABELS, wire::Path};
use trimtab_runtime::cache::Change;
use trimtab_world::chance::pick;

use super::*;
use crate::{
    testing::UID,
    views::{job::Uncounted, pod::INDEX_FAILURES},
};

const NAMESPACE: Path<Str> = Path::new("", &[1, 3]);
const POD_NAMES: &str = "abcdefghijklmnopqrstuvwx";

fn one_in(rng: &mut Rng, chances: u8) -> bool {
    rng.u8(..chances) == 0
}

fn random_name(rng: &mut Rng) -> &'static str {
    let at = rng.usize(..POD_NAMES.len());
    &POD_NAMES[at..=at]
}

/// Each name has had two pods.
fn random_uid(rng: &mut Rng, name: &str) -> Uid {
    format!("{name}{}", rng.u8(..2)).as_str().into()
}

fn random_pod(rng: &mut Rng, name: &str) -> Ref<Pod> {
    use Phase::*;
    let annotations = Map::from_iter([
        (COMPLETION_INDEX, rng.i32(-1..30).to_string()),
        (INDEX_FAILURES, rng.i32(0..3).to_string()),
    ]);
    let mut object = child(name, !one_in(rng, 4))
        .with(UID, random_uid(rng, name))
        .with(ANNOTATIONS, annotations)
        .with(DELETED, one_in(rng, 6).then_some(NOW));
    if one_in(rng, 50) {
        object = object.with(LABELS, Map::default());
    }
    if one_in(rng, 50) {
        object = object.with(NAMESPACE, "other".into());
    }
    object.pod(|pod| {
        pod.phase = pick(
            rng,
            &[
                Pending, Running, Running, Unknown, Succeeded, Failed, Failed,
            ],
        );
        pod.all_restarts = rng.i32(0..2);
        pod.ready_changed = Some(NOW.plus_seconds(-rng.i64(0..30)));
        if rng.bool() {
            pod.ready = Default::default();
        }
    })
}

fn random_job(rng: &mut Rng) -> TestObject {
    let mut listed = || {
        let name = random_name(rng);
        vec![random_uid(rng, name)]
    };
    let uncounted = Uncounted {
        succeeded: listed(),
        failed: listed(),
    };
    let status = Status {
        uncounted: Some(uncounted),
        completed_indexes: pick(rng, &["", "0-1,7", "2-4,25"]).into(),
        ..Status::default()
    };
    let job = job(|spec| {
        spec.mode = pick(rng, &[Mode::Indexed, Mode::Indexed, Mode::NonIndexed]);
        spec.parallelism = Some(rng.i32(0..30));
        spec.completions = pick(rng, &[Some(30), Some(30), Some(20), None]);
        spec.backoff_limit = pick(rng, &[Some(999), Some(999), Some(999), None]);
        spec.backoff_limit_per_index = one_in(rng, 3).then_some(1);
        spec.replacement = pick(
            rng,
            &[Replacement::Failed, Replacement::TerminatingOrFailed],
        );
        spec.suspend = one_in(rng, 10);
        if one_in(rng, 10) {
            spec.selector = Default::default();
        }
    });
    job.with(STATUS, status)
        .with(DELETED, one_in(rng, 10).then_some(NOW))
}

/// All that the plan says, as text.
fn described(plan: &Plan) -> String {
    let writes = (writes_of(plan), plan.steps());
    let statuses = Vec::from_iter(plan.statuses().iter().map(|write| write.field(STATUS)));
    format!(
        "{writes:?} {statuses:?} {:?} {:?}",
        plan.waits(),
        plan.wake()
    )
}

fn plan_on(job: &Ref<Job>, census: &Census, memory: &mut Memory) -> Plan {
    let snapshot = Snapshot {
        job: job.clone(),
        census: Arc::new(census.clone()),
        orphans: Vec::new(),
        has_pending_create: false,
        gates: Gates::of(&Features::default()),
    };
    let mut plan = Plan::at(NOW);
    decide(&snapshot, memory, &mut plan);
    plan
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..ProptestConfig::default() })]

    #[test]
    fn an_updated_census_equals_a_new_one_and_gives_the_same_plan(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let mut job: Ref<Job> = random_job(rng).view();
        let mut pods = BTreeMap::new();
        let mut updated = Census::of(&job, Vec::new());
        let mut memory = Memory::default();
        let mut oracle = Memory::default();
        for _ in 0..40 {
            if one_in(rng, 8) {
                job = random_job(rng).view();
            }
            if !updated.is_for(&job) {
                updated = Census::of(&job, pods.values().cloned().collect());
            }
            for _ in 0..rng.u8(..4) {
                let name = random_name(rng);
                let new = (!one_in(rng, 4)).then(|| random_pod(rng, name));
                let old = pods.remove(name);
                pods.extend(new.clone().map(|pod| (name, pod)));
                updated.apply(&job, &Change { old, new });
            }

            let mut all: Vec<_> = pods.values().cloned().collect();
            rng.shuffle(&mut all);
            let new = Census::of(&job, all);
            prop_assert_eq!(&updated, &new);

            // The oracle reads and spells the indexes anew each time.
            oracle = Memory { backoff: take(&mut oracle.backoff), ..Memory::default() };
            let plan = plan_on(&job, &updated, &mut memory);
            prop_assert_eq!(described(&plan), described(&plan_on(&job, &new, &mut oracle)));
            if let Some(status) = plan.statuses().first()
                && rng.bool()
            {
                job = TestObject(status.protobuf().unwrap()).view();
            }
        }
    }
}

#[test]
fn a_census_does_not_hold_for_another_job_of_the_same_name() {
    let first = job(|_| {});
    let census = Census::of(&first.view(), Vec::new());
    assert!(census.is_for(&job(|spec| spec.parallelism = Some(9)).view()));
    assert!(!census.is_for(&first.with(UID, "second".into()).view()));
}
