use trimtab_api::{
    Map, Time,
    meta::{ANNOTATIONS, LABELS},
};
use trimtab_runtime::{client::Verb, plan::Step};

use super::*;
use crate::{
    conditions::ConditionStatus,
    testing::{CREATED, DELETED, NOW, TestObject, labels, template, writes_of},
    views::{
        pod::{DELETION_COST, Phase},
        replicaset::{ReplicaSet, SPEC, STATUS, Spec},
    },
};

fn set(replicas: i32, min_ready_seconds: i32) -> Ref<ReplicaSet> {
    let spec = Spec {
        replicas: Some(replicas),
        selector: labels().into(),
        template: template("v1"),
        min_ready_seconds,
    };
    TestObject::new("web").with(SPEC, spec).view()
}

fn child(name: &str) -> TestObject {
    TestObject::new(name).owned_by(&ReplicaSet::KIND, &set(0, 0).meta)
}

fn snapshot<const RC: bool>(set: Ref<Replicated<RC>>, pods: Vec<Ref<Pod>>) -> Snapshot<RC> {
    Snapshot {
        set,
        related: pods.clone(),
        pods,
        heeds_deletion_cost: true,
        counts_terminating: false,
    }
}

fn plan_of<const RC: bool>(snapshot: &Snapshot<RC>) -> Plan
where
    Replicated<RC>: Editable,
{
    let mut plan = Plan::at(NOW);
    decide(snapshot, &mut ReplicaBackoffs::default(), &mut plan);
    plan
}

fn planned(set: Ref<ReplicaSet>, pods: Vec<Ref<Pod>>) -> Plan {
    plan_of(&snapshot(set, pods))
}

#[test]
fn one_plan_creates_at_most_500_pods_in_slow_start() {
    let plan = planned(set(2000, 0), vec![]);
    assert!(matches!(plan.steps(), [Step::SlowStart(creates)] if creates.len() == 500));
}

#[test]
fn each_rule_of_the_deletion_order_outranks_those_after_it() {
    let on = |node: &str, name: &str, change: fn(&mut Pod)| {
        child(name).pod(|pod| {
            pod.node = node.into();
            change(pod);
        })
    };
    let cheap = child("5-cheap").with(ANNOTATIONS, Map::from_iter([(DELETION_COST, "-1")]));
    let pods = vec![
        on("i", "zz-survivor", |_| {}),
        child("z-young")
            .with(CREATED, Some(NOW.plus_seconds(-60)))
            .pod(|pod| pod.node = "h".into()),
        on("g", "9-sidecar-restarted", |pod| pod.restarts = (0, 9)),
        on("f", "8-restarted", |pod| pod.restarts = (1, 0)),
        on("e", "7-just-ready", |pod| {
            pod.ready_changed = Some(NOW.plus_seconds(-5))
        }),
        on("b", "6-crowded", |_| {}),
        cheap.pod(|pod| pod.node = "d".into()),
        on("c", "4-unready", |pod| pod.ready = ConditionStatus::False),
        on("b", "3-unknown", |pod| pod.phase = Phase::Unknown),
        on("a", "2-pending", |pod| pod.phase = Phase::Pending),
        on("", "1-unscheduled", |_| {}),
    ];
    let plan = planned(set(1, 0), pods);
    let deleted: Vec<_> = plan
        .writes()
        .iter()
        .map(|write| write.key().name.clone())
        .collect();
    assert!(
        deleted.len() == 10 && deleted.is_sorted() && deleted[9] == "z-young",
        "{deleted:?}"
    );
}

#[test]
fn availability_has_a_timer_of_its_own() {
    let plan = planned(
        set(1, 30),
        vec![child("a").pod(|pod| pod.ready_changed = Some(NOW.plus_seconds(-10)))],
    );
    let status = plan.statuses()[0].field(STATUS).unwrap();
    assert_eq!(
        (
            status.ready_replicas,
            status.available_replicas,
            plan.wake()
        ),
        (1, 0, Some(NOW.plus_seconds(20)))
    );
}

/// Replaces the one pod that is missing seven times, and has each replacement fail. Gives the time
/// of each create.
fn fail_seven_times(
    wanted: i32,
    pods: &mut Vec<Ref<Pod>>,
    backoffs: &mut ReplicaBackoffs,
) -> Vec<Time> {
    let mut created_at = Vec::new();
    let mut now = NOW;
    while created_at.len() < 7 {
        let mut plan = Plan::at(now);
        let snapshot = |pods: &Vec<_>| snapshot(set(wanted, 0), pods.clone());
        decide(&snapshot(pods), backoffs, &mut plan);
        let Some(create) = plan
            .writes()
            .into_iter()
            .find(|write| write.verb() == Verb::Create)
        else {
            assert_eq!(plan.notices()[0].reason, "FailedPodBackOff");
            now = plan.wake().unwrap();
            continue;
        };
        created_at.push(now);
        let pod = child(&format!("pod-{}", pods.len())).with(CREATED, Some(now));
        let mut outcome = create.outcome(Ok(()));
        outcome.key = pod.meta().key();
        pods.push(pod.pod(|pod| pod.ready = ConditionStatus::False));
        decide(
            &snapshot(pods),
            backoffs,
            &mut Plan::at(now).following(vec![outcome]),
        );
        *pods.last_mut().unwrap() = pod.pod(|pod| pod.phase = Phase::Failed);
    }
    created_at
}

#[test]
fn pods_that_fail_at_once_are_replaced_ever_more_slowly() {
    let created_at = fail_seven_times(1, &mut Vec::new(), &mut ReplicaBackoffs::default());
    assert_eq!(
        Vec::from_iter(created_at.iter().map(|time| time.since(NOW).as_secs())),
        [0, 0, 1, 3, 7, 15, 31]
    );
}

#[test]
fn the_backoff_of_one_replica_holds_up_no_other() {
    let mut pods = Vec::from(["a", "b", "c"].map(|name| child(name).pod(|_| {})));
    let mut backoffs = ReplicaBackoffs::default();
    let now = fail_seven_times(4, &mut pods, &mut backoffs)[6];

    let mut plan = Plan::at(now);
    decide(
        &snapshot(set(4, 0), pods.split_off(3)),
        &mut backoffs,
        &mut plan,
    );
    assert_eq!(
        (plan.writes().len(), plan.wake()),
        (3, Some(now.plus_seconds(32)))
    );
}

#[test]
fn the_deletion_cost_counts_only_while_its_gate_is_on() {
    let cheap = child("cheap").with(ANNOTATIONS, Map::from_iter([(DELETION_COST, "-1")]));
    let pods = vec![
        cheap.pod(|_| {}),
        child("restarted").pod(|pod| pod.restarts = (1, 0)),
    ];
    for (heeds_deletion_cost, expected) in [(true, "delete cheap"), (false, "delete restarted")] {
        let snapshot = Snapshot {
            heeds_deletion_cost,
            ..snapshot(set(1, 0), pods.clone())
        };
        assert_eq!(writes_of(&plan_of(&snapshot)), [expected]);
    }
}

#[test]
fn its_own_pods_count_as_terminating_until_they_end() {
    let deleted = |pod: TestObject| pod.with(DELETED, Some(NOW));
    let pods = vec![
        child("active").pod(|_| {}),
        deleted(child("terminating")).pod(|_| {}),
        deleted(child("ended")).pod(|pod| pod.phase = Phase::Failed),
        deleted(child("relabelled").with(LABELS, Map::default())).pod(|_| {}),
        deleted(TestObject::new("orphan")).pod(|_| {}),
    ];
    for (counts_terminating, expected) in [(true, Some(1)), (false, None)] {
        let plan = plan_of(&Snapshot {
            counts_terminating,
            ..snapshot(set(1, 0), pods.clone())
        });
        let status = plan.statuses()[0].field(STATUS).unwrap();
        assert_eq!(
            (status.replicas, status.terminating_replicas),
            (1, expected)
        );
    }
}

#[test]
fn a_replication_controller_has_no_count_of_terminating_pods() {
    let snapshot = snapshot::<true>(TestObject::new("web").view(), Vec::new());
    let plan = plan_of(&Snapshot {
        counts_terminating: true,
        ..snapshot
    });
    assert_eq!(
        plan.statuses()[0]
            .field(STATUS)
            .unwrap()
            .terminating_replicas,
        None
    );
}
