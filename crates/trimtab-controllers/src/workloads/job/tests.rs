mod census;
mod cost;
mod gates;

use proptest::prelude::*;
use trimtab_api::{
    List, Map,
    meta::{ANNOTATIONS, FINALIZERS},
};
use trimtab_runtime::client::Verb;

use super::{pod_state::is_tracked, *};
use crate::{
    features::Features,
    testing::{
        DELETED, NOW, TestObject, UNKNOWN_FIELD, after_refusal, labels, template, warnings,
        writes_of,
    },
    views::{
        job::{Replacement, SPEC, STATUS, Spec, Status},
        pod::{COMPLETION_INDEX, Phase},
    },
};

type EditSpec = fn(&mut Spec);

fn no_retry_per_index(spec: &mut Spec) {
    spec.mode = Mode::Indexed;
    spec.backoff_limit_per_index = Some(0);
}

/// A Job of three completions, two at a time.
fn job(change: impl FnOnce(&mut Spec)) -> TestObject {
    let selector = labels().into();
    let template = template("v1");
    let mut spec = Spec {
        parallelism: Some(2),
        completions: Some(3),
        selector,
        template,
        ..Spec::default()
    };
    change(&mut spec);
    TestObject::new("work").with(SPEC, spec)
}

fn child(name: &str, tracked: bool) -> TestObject {
    let finalizers: List<_> = Vec::from_iter(tracked.then(|| TRACKING.into())).into();
    TestObject::new(name)
        .owned_by(&Job::KIND, &TestObject::new("work").meta())
        .with(FINALIZERS, finalizers)
}

/// A pod is its index, and then `+` if it succeeded, `!` if it failed an hour ago, or `-` if it
/// began to terminate then.
fn pods(words: &str) -> Vec<Ref<Pod>> {
    let pod = |(name, word): (char, &str)| {
        let object = child(&name.to_string(), true).with(
            ANNOTATIONS,
            Map::from_iter([(COMPLETION_INDEX, &word[..1])]),
        );
        object
            .with(
                DELETED,
                word.ends_with('-').then_some(NOW.plus_seconds(-3600)),
            )
            .pod(|pod| match &word[1..] {
                "+" => pod.phase = Phase::Succeeded,
                "!" => pod.phase = Phase::Failed,
                _ => {}
            })
    };
    ('a'..).zip(words.split_whitespace()).map(pod).collect()
}

fn planned(job: &TestObject, pods: Vec<Ref<Pod>>) -> Plan {
    planned_with(job, pods, &Features::default())
}

fn snapshot(job: &TestObject, pods: Vec<Ref<Pod>>, features: &Features) -> Snapshot {
    let job = job.view();
    Snapshot {
        census: Arc::new(Census::of(&job, pods)),
        job,
        orphans: Vec::new(),
        has_pending_create: false,
        gates: Gates::of(features),
    }
}

fn planned_with(job: &TestObject, pods: Vec<Ref<Pod>>, features: &Features) -> Plan {
    let mut plan = Plan::at(NOW);
    decide(
        &snapshot(job, pods, features),
        &mut Memory::default(),
        &mut plan,
    );
    plan
}

#[test]
fn as_many_pods_run_as_there_is_work_and_room_for() {
    let table: [(EditSpec, &str, &str); 11] = [
        (|_| {}, "", "create, create"),
        (|_| {}, "0+ 0+", "create"),
        (|_| {}, "0 0!", "create"),
        (|_| {}, "0 0-", "create"),
        (|spec| spec.replacement = Replacement::Failed, "0 0-", ""),
        (|spec| spec.completions = None, "0 0+", ""),
        (|spec| spec.suspend = true, "0", "patch a, delete a"),
        (|spec| spec.backoff_limit = Some(0), "0 0!", ""),
        (|spec| spec.mode = Mode::Indexed, "1+", "create 0, create 2"),
        (|spec| spec.mode = Mode::Indexed, "0 7", "patch b, delete b"),
        (no_retry_per_index, "0! 1", "create 2"),
    ];
    for (change, words, expected) in table {
        assert_eq!(
            writes_of(&planned(&job(change), pods(words))).join(", "),
            expected,
            "{words}"
        );
    }
}

#[test]
fn the_interim_condition_is_stored_before_any_pod_is_stopped() {
    let table: [(EditSpec, &str, &str); 4] = [
        (
            |spec| spec.backoff_limit = Some(1),
            "0! 0! 0",
            "BackoffLimitExceeded",
        ),
        (
            |spec| spec.active_deadline_seconds = Some(0),
            "0",
            "DeadlineExceeded",
        ),
        (|_| {}, "0+ 0+ 0+", "CompletionsReached"),
        (no_retry_per_index, "0+ 1! 2+", "FailedIndexes"),
    ];
    for (change, words, reason) in table {
        let plan = planned(&job(change), pods(words));
        let conditions = plan.statuses()[0].field(STATUS).unwrap().conditions;
        assert_eq!(
            (
                conditions.len(),
                &*conditions[0].reason,
                plan.writes().len()
            ),
            (1, reason, 0),
            "{words}"
        );
    }
}

#[test]
fn each_failure_doubles_the_wait() {
    for (failures, seconds) in [(1, 10), (2, 20), (6, 320), (9, 600)] {
        let failed = |at: i32| {
            child(&at.to_string(), true).pod(|pod| {
                pod.phase = Phase::Failed;
                pod.ready = Default::default();
                pod.ready_changed = Some(NOW);
            })
        };
        let plan = planned(
            &job(|spec| spec.backoff_limit = Some(99)),
            (0..failures).map(failed).collect(),
        );
        assert_eq!(
            (plan.writes().len(), plan.wake()),
            (0, Some(NOW.plus_seconds(seconds)))
        );
    }
}

#[test]
fn a_listed_pod_that_the_cache_still_shows_as_active_is_counted_only_after_its_release() {
    let mut status = Status::default();
    status.uncounted.get_or_insert_default().succeeded = vec!["a".into()];
    let plan = planned(&job(|_| {}).with(STATUS, status), pods("0 0"));
    assert_eq!(writes_of(&plan), ["patch a"]);
    assert_eq!(plan.statuses()[0].field(STATUS).unwrap().succeeded, 0);
}

#[test]
fn a_pod_that_is_adopted_while_the_snapshot_is_read_is_not_adopted_again() {
    let mut snapshot = snapshot(&job(|_| {}), pods("0"), &Features::default());
    snapshot.orphans = vec![TestObject::new("a").pod(|_| {})];
    let mut plan = Plan::at(NOW);
    decide(&snapshot, &mut Memory::default(), &mut plan);
    assert_eq!(writes_of(&plan), ["create"]);
}

#[test]
fn an_unknown_field_gets_a_warning() {
    assert_eq!(
        warnings(&planned(&job(|_| {}).with(UNKNOWN_FIELD, 1), Vec::new())),
        ["UnknownField"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..ProptestConfig::default() })]

    /// Any write may be lost, memory is lost at every step, and a pod may go as soon as it has no
    /// finalizer.
    #[test]
    fn each_pod_is_counted_exactly_once(luck in prop::collection::vec(any::<bool>(), 0..80)) {
        let mut luck = luck.into_iter();
        let mut lucky = || luck.next().unwrap_or(true);
        let mut job = job(|spec| spec.backoff_limit = Some(99));
        let mut pods = Vec::new();
        let mut made = 0;
        let mut failed = 0;
        for _ in 0..200 {
            let plan = planned(&job, pods.clone());
            for write in plan.writes() {
                if !lucky() {
                    continue;
                }
                if write.verb() == Verb::Create {
                    let phase = if lucky() { Phase::Succeeded } else { Phase::Failed };
                    made += 1;
                    failed += i32::from(phase == Phase::Failed);
                    pods.push(child(&format!("p{made}"), true).pod(|pod| pod.phase = phase));
                    continue;
                }
                let position = pods.iter().position(|pod| pod.meta.key() == *write.key());
                let untracked = pods.remove(position.unwrap());
                if lucky() {
                    let stays = child(untracked.meta.name(), false);
                    pods.push(stays.pod(|pod| pod.phase = untracked.phase));
                }
            }
            if let Some(status) = plan.statuses().first()
                && lucky()
            {
                job = TestObject(status.protobuf().unwrap());
            }
            if job.view::<Job>().end().is_some() {
                break;
            }
        }
        let job = job.view::<Job>();
        prop_assert_eq!((job.status.succeeded, job.status.failed, made), (3, failed, 3 + failed));
        prop_assert!(job.end().is_some() && !pods.iter().any(|pod| is_tracked(pod)));
    }
}

#[test]
fn an_index_that_is_refused_goes_last_unless_a_quota_refuses_all() {
    let indexed = job(|spec| spec.mode = Mode::Indexed);
    let snapshot = snapshot(&indexed, vec![], &Features::default());
    for (message, expected, wake) in [
        (
            "denied",
            ["create 1", "create 0"],
            Some(NOW.plus_seconds(1)),
        ),
        ("exceeded quota: full", ["create 0", "create 1"], None),
    ] {
        let mut plan = after_refusal(
            &planned(&job(|spec| spec.mode = Mode::Indexed), vec![]),
            message,
        );
        decide(&snapshot, &mut Memory::default(), &mut plan);
        assert_eq!(
            (writes_of(&plan), plan.wake()),
            (expected.map(String::from).into(), wake),
            "{message}"
        );
    }
}

#[test]
fn a_plan_describes_few_pods_if_each_has_a_copy_of_huge_metadata() {
    let labels: Map = (0..4000).map(|number| (number.to_string(), "")).collect();
    let wide = job(|spec| {
        spec.mode = Mode::Indexed;
        spec.parallelism = Some(500);
        spec.completions = Some(500);
        spec.template = spec.template.with_labels(labels);
    });
    assert_eq!(planned(&wide, vec![]).writes().len(), 8);
}
