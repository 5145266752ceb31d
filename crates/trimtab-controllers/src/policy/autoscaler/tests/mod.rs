use std::time::Duration;

use PodCase::*;
use proptest::prelude::*;
use serde_json::{Value, json};
use trimtab_api::{Blob, Kind, Raw, Time, wire::Message};
use trimtab_runtime::{
    Error,
    internal::ReadExt,
    plan::{Answer, Live, Read},
};

use super::{decision::*, limits::ScalingHistory, *};

mod releases;
use crate::{
    conditions::{Condition, ConditionStatus, Conditions},
    features::Features,
    options,
    testing::{DELETED, NOW, TestObject, labels},
    views::{
        autoscaler::*,
        pod::Phase,
        pod_resources::Resources,
        pod_spec::{Container, SharedSpec},
    },
};

const TARGET: Kind = Kind::namespaced("apps/v1", "Deployment", "deployments");

fn answer(json: &Value) -> Answer {
    Ok(vec![
        Live::new(Raw::Json(json.to_string().as_bytes())).unwrap(),
    ])
    .into()
}

/// A pod that asks for 100m, and its use in thousandths.
#[derive(Clone, Copy, Debug)]
enum PodCase {
    Ready(i64),
    Silent,
    Pending,
    Failed(i64),
    Succeeded,
    Leaving(i64),
    JustReady(i64),
    NeverReady(i64),
    OnceReady(i64),
}

impl PodCase {
    fn pod(self, name: &str) -> (Ref<Pod>, Option<Value>) {
        let requests = [("cpu".into(), "100m".parse().unwrap())].into();
        let resources = Blob::new(
            &Resources {
                requests,
                ..Resources::default()
            }
            .encode(),
        );
        let containers = vec![Container {
            name: "app".into(),
            resources,
            ..Container::default()
        }]
        .into();
        let ago = |seconds: i64| NOW.plus_seconds(-seconds);
        let pod = TestObject::new(name)
            .with(DELETED, matches!(self, Leaving(_)).then_some(NOW))
            .pod(|pod| {
                pod.shared_spec = trimtab_api::Shared::new(SharedSpec {
                    containers,
                    ..SharedSpec::default()
                });
                pod.started = ago(3600);
                match self {
                    Ready(_) | Silent | Leaving(_) => {}
                    Succeeded => {
                        pod.phase = Phase::Succeeded;
                        pod.shared_spec = Default::default();
                    }
                    Pending => pod.phase = Phase::Pending,
                    Failed(_) => pod.phase = Phase::Failed,
                    JustReady(_) => {
                        pod.started = ago(20);
                        pod.ready_changed = Some(ago(10));
                    }
                    NeverReady(_) => pod.ready = ConditionStatus::False,
                    OnceReady(_) => {
                        pod.ready = ConditionStatus::False;
                        pod.ready_changed = Some(ago(60));
                    }
                }
            });
        let (Ready(used) | Leaving(used) | Failed(used) | JustReady(used) | NeverReady(used)
        | OnceReady(used)) = self
        else {
            return (pod, None);
        };
        let containers = json!([{"name": "app", "usage": {"cpu": format!("{used}m")}}]);
        let usage = json!({
            "metadata": {"name": name},
            "timestamp": NOW,
            "window": "15s",
            "containers": containers,
        });
        (pod, Some(usage))
    }
}

fn cpu_at_half() -> Spec {
    let target = Target {
        average_utilization: Some(50),
        ..Target::default()
    };
    let resource = Box::new(ResourceSource {
        name: "cpu".into(),
        target,
        ..ResourceSource::default()
    });
    let metrics = vec![Metric {
        kind: MetricKind::Resource,
        resource,
        ..Metric::default()
    }];
    Spec {
        max_replicas: 100,
        metrics,
        ..Spec::default()
    }
}

fn run(autoscaler: &Ref<Autoscaler>, memory: &mut Memory, current: i32, cases: &[PodCase]) -> Plan {
    let mut report = Report::default();
    run_with(
        Features::default(),
        autoscaler,
        memory,
        &mut report,
        current,
        cases,
    )
}

/// No window holds back a scale-down.
fn settings(features: Features) -> Settings {
    let options = options::Autoscaler {
        downscale_stabilization: Duration::ZERO,
        ..Default::default()
    };
    Settings::new(options, features)
}

fn run_with(
    features: Features,
    autoscaler: &Ref<Autoscaler>,
    memory: &mut Memory,
    report: &mut Report,
    current: i32,
    cases: &[PodCase],
) -> Plan {
    let (pods, usage): (Vec<_>, Vec<_>) = cases
        .iter()
        .enumerate()
        .map(|(at, case)| case.pod(&format!("p{at}")))
        .unzip();
    let key = Key::new("test", "web");
    let usage = Vec::from_iter(usage.into_iter().flatten());
    let scale = json!({
        "spec": {"replicas": current},
        "status": {"replicas": cases.len(), "selector": "app=web"},
    });
    let queue = [
        "apis",
        "external.metrics.k8s.io",
        "v1beta1",
        "namespaces",
        "test",
        "queue",
    ];
    let metrics = [
        "apis",
        "metrics.k8s.io",
        "v1beta1",
        "namespaces",
        "test",
        "pods",
    ];
    let mut plan = Plan::at(NOW)
        .answering(
            Read::get(TARGET, key.clone()).subresource("scale"),
            answer(&scale),
        )
        .answering(
            Read::path(queue, &[("labelSelector", "")]),
            answer(&json!({"items": [{"value": "20"}]})),
        )
        .answering(
            Read::path(metrics, &[("labelSelector", "app=web")]),
            answer(&json!({"items": usage})),
        );
    let scale = Scale::read_kind(&mut plan, &TARGET, &key).unwrap();
    let select = |_: &_| Selected {
        pods: pods.clone(),
        autoscalers: ["web".into()].into(),
    };
    Decision::new(autoscaler, &settings(features), memory, report, &mut plan)
        .make(scale, None, &select);
    assert!(plan.pending_reads().is_empty());
    plan
}

fn size(spec: Spec, current: i32, cases: &[PodCase]) -> i64 {
    let plan = run(
        &TestObject::new("web").with(SPEC, spec).view(),
        &mut Memory::default(),
        current,
        cases,
    );
    planned_size(&plan, current)
}

fn planned_size(plan: &Plan, current: i32) -> i64 {
    plan.writes().first().map_or(current.into(), |write| {
        write.json().unwrap()["spec"]["replicas"].as_i64().unwrap()
    })
}

#[test]
fn silent_and_unready_pods_only_damp_a_change() {
    for (cases, expected) in [
        (&[Ready(54), Ready(54)][..], 2),
        (&[Ready(75), Ready(75)], 3),
        (&[Ready(10), Ready(10), Ready(10)], 1),
        (&[Ready(10), Ready(10), Ready(10), Silent], 3),
        (&[Ready(40), Silent], 2),
        (&[Ready(80), Silent], 2),
        (&[Ready(140), Silent], 3),
        (&[Ready(80), Pending], 2),
        (&[Ready(20), Pending], 1),
        (&[Ready(50), Failed(900)], 2),
        (&[Ready(50), JustReady(900)], 2),
        (&[Ready(50), NeverReady(900)], 2),
        (&[Ready(50), OnceReady(100)], 3),
        (&[Silent, Silent], 2),
        (&[Ready(i64::MAX), Ready(i64::MAX)], 4),
    ] {
        assert_eq!(
            size(cpu_at_half(), cases.len() as i32, cases),
            expected,
            "{cases:?}"
        );
    }
}

#[test]
fn pods_that_have_ended_are_leaving_or_are_a_surge_are_not_the_workload() {
    for (current, cases, expected) in [
        (
            2,
            &[
                Ready(100),
                Ready(100),
                Succeeded,
                Succeeded,
                Succeeded,
                Succeeded,
            ][..],
            4,
        ),
        (2, &[Ready(10), Ready(10), Succeeded, Succeeded], 1),
        (2, &[Ready(100), Ready(100), Leaving(0), Leaving(0)], 4),
        (2, &[Ready(100), Ready(100), Pending, Silent], 4),
        (2, &[Ready(75), Ready(75), Ready(75), Ready(75)], 3),
        (2, &[Ready(40), Ready(40), Ready(40), Ready(40)], 2),
        // The surge has halved each pod's share, and the load is what it was.
        (2, &[Ready(25), Ready(25), Ready(25), Ready(25)], 2),
        (
            6,
            &[
                Ready(100),
                Ready(100),
                Succeeded,
                Succeeded,
                Succeeded,
                Succeeded,
            ],
            6,
        ),
    ] {
        assert_eq!(size(cpu_at_half(), current, cases), expected, "{cases:?}");
    }
}

#[test]
fn a_metric_of_the_whole_target_counts_neither_leaving_pods_nor_a_surge() {
    let amount = "10".parse().ok();
    let total = Target {
        value: amount,
        ..Target::default()
    };
    let per_pod = Target {
        average_value: amount,
        ..Target::default()
    };
    // The queue is 20 long.
    for (target, current, cases, expected) in [
        (total.clone(), 1, &[Ready(0), Ready(0)][..], 2),
        (total, 2, &[Ready(0), Leaving(0)], 2),
        (per_pod, 2, &[Ready(0), Ready(0), Ready(0)], 2),
    ] {
        let metric = Identifier {
            name: "queue".into(),
            ..Identifier::default()
        };
        let external = Box::new(NamedSource { metric, target });
        let metrics = vec![Metric {
            kind: MetricKind::External,
            external,
            ..Metric::default()
        }];
        assert_eq!(
            size(
                Spec {
                    metrics,
                    ..cpu_at_half()
                },
                current,
                cases
            ),
            expected,
            "{cases:?}"
        );
    }
}

#[test]
fn a_failing_metric_forbids_shrinking_but_not_growing_and_the_bounds_need_none() {
    let mut spec = cpu_at_half();
    spec.metrics.push(Metric {
        kind: MetricKind::Other,
        ..Metric::default()
    });
    assert_eq!(size(spec.clone(), 2, &[Ready(1), Ready(1)]), 2);
    assert_eq!(size(spec.clone(), 2, &[Ready(75), Ready(75)]), 3);
    let bounded = Spec {
        min_replicas: Some(2),
        max_replicas: 5,
        ..spec
    };
    assert_eq!(
        [0, 1, 9].map(|current| size(bounded.clone(), current, &[])),
        [0, 2, 5]
    );
}

fn follow_up(
    features: Features,
    autoscaler: &Ref<Autoscaler>,
    memory: &mut Memory,
    outcome: Outcome,
) -> Plan {
    let mut plan = Plan::at(NOW).following(vec![outcome]);
    let mut report = Report::default();
    Decision::new(
        autoscaler,
        &settings(features),
        memory,
        &mut report,
        &mut plan,
    )
    .report_rescale();
    plan
}

#[test]
fn the_status_tells_how_the_rescale_ended() {
    let autoscaler = TestObject::new("web").with(SPEC, cpu_at_half()).view();
    for (result, expected) in [
        (Ok(()), Some(("SucceededRescale", 3))),
        (
            Err(Error::Invalid("no".into())),
            Some(("FailedUpdateScale", 0)),
        ),
        (Err(Error::Stale), None),
    ] {
        let mut memory = Memory::default();
        let outcome =
            run(&autoscaler, &mut memory, 2, &[Ready(75), Ready(75)]).writes()[0].outcome(result);
        let plan = follow_up(Features::default(), &autoscaler, &mut memory, outcome);
        let status = plan
            .statuses()
            .first()
            .map(|write| write.field(STATUS).unwrap());
        let seen = status.as_ref().map(|it| {
            (
                it.conditions.find(ABLE).unwrap().reason.as_str(),
                it.desired_replicas,
            )
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn after_a_restart_an_ambiguous_autoscaler_waits_for_its_rivals() {
    let ambiguous = Condition {
        kind: ACTIVE.into(),
        reason: "AmbiguousSelector".into(),
        ..Condition::default()
    };
    let status = Status {
        conditions: vec![ambiguous],
        ..Status::default()
    };
    let autoscaler = TestObject::new("web")
        .with(SPEC, cpu_at_half())
        .with(STATUS, status)
        .view();
    let mut memory = Memory::default();
    let first = run(&autoscaler, &mut memory, 1, &[Ready(100)]);
    assert!(first.writes().is_empty() && first.statuses().is_empty());
    assert_eq!(
        run(&autoscaler, &mut memory, 1, &[Ready(100)])
            .writes()
            .len(),
        1
    );
}

#[test]
fn rivals_are_found_by_any_label_and_forgotten() {
    let mut selectors = Selectors::default();
    let pods = [TestObject::new("pod").pod(|_| {})];
    for (namespace, name, selector) in [
        ("test", "a", "app=db"),
        ("test", "b", "app"),
        ("other", "c", "app=web"),
    ] {
        selectors.set(&Key::new(namespace, name), &selector.parse().unwrap());
    }
    assert_eq!(Vec::from_iter(selectors.selecting(&pods)), ["b"]);
    selectors.set(&Key::new("test", "a"), &labels().into());
    selectors.remove(&Key::new("test", "b"));
    assert_eq!(Vec::from_iter(selectors.selecting(&pods)), ["a"]);
}

fn behaving(select: Select, policies: &[(PolicyKind, i32)], window_seconds: i32) -> Spec {
    let policies = policies.iter().map(|(kind, value)| Policy {
        kind: *kind,
        value: *value,
        period_seconds: 60,
    });
    let rules = Rules {
        select,
        policies: policies.collect(),
        window_seconds: Some(window_seconds),
        tolerance: None,
    };
    Spec {
        max_replicas: 100,
        behavior: Some(Behavior {
            up: rules.clone(),
            down: rules,
        }),
        ..Spec::default()
    }
}

/// The sizes that follow these recommendations, made every 30 s.
fn follow(spec: &Spec, mut size: i32, wanted: &[i32]) -> Vec<i32> {
    let mut history = ScalingHistory::default();
    history.begin(size, NOW);
    let step = |(at, wanted): (i64, &i32)| {
        let now: Time = NOW.plus_seconds(at * 30 + 1);
        let stable = history.stabilize(spec, Duration::from_secs(70), size, *wanted, now);
        let next = history.bound(spec, size, stable.replicas, now).replicas;
        history.record_change(spec, next - size, now);
        size = next;
        size
    };
    (0..).zip(wanted).map(step).collect()
}

#[test]
fn windows_and_policies_pace_the_size() {
    let both = [(PolicyKind::Pods, 4), (PolicyKind::Percent, 10)];
    assert_eq!(
        follow(&cpu_at_half(), 1, &[20, 20, 2, 2, 2]),
        [4, 8, 16, 20, 2]
    );
    assert_eq!(follow(&cpu_at_half(), 9, &[1, 1, 1, 1]), [9, 9, 9, 1]);
    assert_eq!(
        follow(&behaving(Select::Max, &both, 0), 80, &[1; 5]),
        [72, 72, 64, 64, 57]
    );
    assert_eq!(
        follow(&behaving(Select::Min, &both, 0), 80, &[1; 3]),
        [76, 76, 72]
    );
    assert_eq!(
        follow(&behaving(Select::Min, &both, 0), 1, &[9; 3]),
        [2, 2, 3]
    );
    assert_eq!(
        follow(&behaving(Select::Disabled, &both, 0), 5, &[9, 1]),
        [5, 5]
    );
    assert_eq!(
        follow(&behaving(Select::Max, &both, 45), 5, &[9, 7, 8, 8, 6, 6]),
        [5, 5, 7, 8, 8, 6]
    );
}

proptest! {
    #[test]
    fn the_size_keeps_its_bounds_and_its_rate(
        start in 1..=100,
        step in 1..20,
        wanted in prop::collection::vec(prop_oneof![0..200, Just(i32::MAX)], 1..30),
    ) {
        let spec = behaving(Select::Max, &[(PolicyKind::Pods, step)], 0);
        let sizes = [vec![start], follow(&spec, start, &wanted)].concat();
        prop_assert!(sizes.iter().all(|size| (1..=100).contains(size)));
        // A period spans two steps. No move takes the size further than allowed from where that
        // began.
        let keeps_rate = |it: &[i32]| (it[2] - it[0]) * (it[2] - it[1]).signum() <= step;
        prop_assert!(sizes.windows(3).all(keeps_rate), "{sizes:?}");
    }
}
