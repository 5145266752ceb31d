use trimtab_api::{Owner, Time};
use trimtab_runtime::{internal::ReadExt, plan::Read};

use super::*;
use crate::{
    conditions::ConditionStatus,
    testing::{CREATED, DELETED, NOW, TestObject},
    views::{
        disruption_budget::{SPEC, STATUS, Spec, Status},
        job::Job,
        pod::{Phase, is_active},
        replicaset::ReplicaSet,
        statefulset::StatefulSet,
    },
};

/// Pods as words such as `a:ready`. The ReplicaSets `a` and `b` and the StatefulSet `db` each ask
/// for two, and `job` has no scale.
fn snapshot(spec: Spec, pods: &str) -> Snapshot {
    let mut workloads = Vec::<PodController>::new();
    let mut pod = |(at, word): (usize, &str)| {
        let (name, state) = word.split_once(':').unwrap();
        let kind = match name {
            "job" => Job::KIND,
            "db" => StatefulSet::KIND,
            _ => ReplicaSet::KIND,
        };
        let controller = TestObject::new(name).meta();
        let draft = TestObject::new(&format!("p{at}")).owned_by(&kind, &controller);
        let pod = draft
            .with(DELETED, (state == "leaving").then_some(NOW))
            .pod(|pod| match state {
                "unready" => pod.ready = ConditionStatus::False,
                "ended" => pod.phase = Phase::Succeeded,
                _ => {}
            });
        let cached = (name != "job").then(|| (name.into(), 2));
        let owner = Owner::controlling(&kind, &controller);
        workloads.push(PodController {
            owner,
            pod: pod.meta.key(),
            is_active: is_active(&pod),
            cached,
        });
        pod
    };
    let pods = pods.split(' ').enumerate().map(&mut pod).collect();
    Snapshot {
        budget: TestObject::new("web").with(SPEC, spec).view(),
        pods,
        workloads,
        catalog: None,
    }
}

fn reported(snapshot: &Snapshot, now: Time) -> Status {
    let mut plan = Plan::at(now)
        .answering(Read::discovery(), Ok(Vec::new()).into())
        .answering(
            Read::catch_up(Pod::KIND, Key::new("test", "db-0")),
            Ok(Vec::new()).into(),
        );
    status::report(snapshot, &mut Takeover::Done, &mut plan);
    plan.statuses()[0].field(STATUS).unwrap()
}

fn at_least_one() -> Spec {
    Spec {
        min_available: Some(1.into()),
        ..Spec::default()
    }
}

#[test]
fn pods_that_have_ended_are_leaving_or_are_a_surge_are_not_the_workload() {
    let one_down = || Spec {
        max_unavailable: Some(1.into()),
        ..Spec::default()
    };
    // The pods expected, those that are healthy, and the evictions allowed.
    for (spec, pods, expected) in [
        (
            at_least_one(),
            "a:ready a:ended job:ended a:leaving",
            [1, 1, 0],
        ),
        (at_least_one(), "a:ready a:ready a:ready", [2, 2, 1]),
        (
            at_least_one(),
            "db:unready db:ready db:ready db:ready",
            [4, 3, 2],
        ),
        (at_least_one(), "a:ready a:ready job:ready", [3, 3, 2]),
        (one_down(), "a:ready a:ready a:ready", [2, 2, 1]),
        (
            one_down(),
            "a:ready a:ready a:ready b:ready b:unready",
            [4, 3, 0],
        ),
        (one_down(), "a:ready a:ready job:ended", [2, 2, 1]),
        (one_down(), "a:ready a:ready job:leaving", [2, 2, 1]),
        (one_down(), "a:ready a:ready job:ready", [0, 0, 0]),
        (one_down(), "a:ready a:ready b:leaving", [4, 2, 0]),
    ] {
        let status = reported(&snapshot(spec, pods), NOW);
        assert_eq!(
            [
                status.expected_pods,
                status.current_healthy,
                status.disruptions_allowed
            ],
            expected,
            "{pods}"
        );
    }
}

#[test]
fn the_replacement_of_an_evicted_pod_is_not_taken_for_it() {
    // When the pod was created and when the budget is planned, in seconds after the eviction.
    for (created, now, still_listed) in [
        (-1, 119, true),
        (-1, 120, false),
        (1, 1, false),
        (0, 2, true),
        (0, 3, false),
    ] {
        let status = Status {
            disrupted_pods: [("db-0".into(), NOW)].into(),
            ..Status::default()
        };
        let budget = TestObject::new("db")
            .with(SPEC, at_least_one())
            .with(STATUS, status)
            .view();
        let pods = vec![
            TestObject::new("db-0")
                .with(CREATED, Some(NOW.plus_seconds(created)))
                .pod(|_| {}),
        ];
        let status = reported(
            &Snapshot {
                budget,
                pods,
                workloads: Vec::new(),
                catalog: None,
            },
            NOW.plus_seconds(now),
        );
        assert_eq!(
            status.disrupted_pods.len(),
            usize::from(still_listed),
            "{created} {now}"
        );
        assert_eq!(
            status.current_healthy,
            i32::from(!still_listed),
            "{created} {now}"
        );
    }
}

#[test]
fn only_what_no_eviction_depends_on_may_wait() {
    let old = Status {
        desired_healthy: 3,
        current_healthy: 1,
        ..Status::default()
    };
    for (new, urgent) in [
        (
            Status {
                current_healthy: 2,
                expected_pods: 5,
                ..old.clone()
            },
            false,
        ),
        (
            Status {
                current_healthy: 3,
                ..old.clone()
            },
            true,
        ),
        (
            Status {
                disruptions_allowed: 1,
                ..old.clone()
            },
            true,
        ),
        (
            Status {
                disrupted_pods: [("db-0".into(), NOW)].into(),
                ..old.clone()
            },
            true,
        ),
    ] {
        assert_eq!(status::bears_on_evictions(&old, &new), urgent, "{new:?}");
    }
}
