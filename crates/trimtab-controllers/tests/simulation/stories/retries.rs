//! When a refused write is tried again. `docs/reliability.md` has the table.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_world::{RequestInfo, simulate};

use super::{manifests::*, scenario::*};

fn is_pod_create(request: &RequestInfo) -> bool {
    request.verb == "create" && request.resource == "pods"
}

/// An object whose controller has to write to `refused`, and its longest pause in seconds.
struct RetryCap {
    resource: &'static str,
    object: Value,
    refused: &'static str,
    seconds: u64,
}

fn retry_caps() -> Vec<RetryCap> {
    let cap = |resource, object, refused, seconds| RetryCap {
        resource,
        object,
        refused,
        seconds,
    };
    let web = |spec| json!({"metadata": {"name": "web"}, "spec": spec});
    let set = || workload("web", json!({}));
    let work = job("web", json!({}));
    let budget = web(json!({"minAvailable": 1, "selector": {}}));
    let cron_job = web(json!({"schedule": "* * * * *", "jobTemplate": {"spec": work["spec"]}}));
    let service = web(json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}));
    let mut orphan = named("web");
    orphan["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}]);
    vec![
        cap(
            "poddisruptionbudgets.policy",
            budget,
            "poddisruptionbudgets",
            5,
        ),
        cap(CRON_JOBS, cron_job, "jobs", 10),
        cap("pods", pod_on("web", "absent"), "pods", 10),
        cap(DEPLOYMENTS, set(), "replicasets", 60),
        cap(REPLICA_SETS, set(), "pods", 60),
        cap(STATEFUL_SETS, set(), "pods", 60),
        cap(DAEMON_SETS, set(), "pods", 60),
        cap(JOBS, work, "pods", 60),
        cap("services", service.clone(), "endpoints", 100),
        cap("services", service, "endpointslices", 100),
        cap("secrets", orphan, "secrets", 120),
    ]
}

#[test]
fn each_controllers_retries_slow_down_to_its_cap_and_no_further() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let caps = retry_caps();
        // Each case has a namespace, whose name ends in the resource that is refused there.
        let namespace_of = |index: usize| format!("case-{index}-{}", caps[index].refused);
        for index in 0..caps.len() {
            t.create("namespaces", &named(&namespace_of(index)));
        }
        pass(5).await;
        let attempts = t.refuse(403, |request| {
            request.is_write()
                && request
                    .namespace
                    .ends_with(&format!("-{}", request.resource))
        });

        for (index, cap) in caps.iter().enumerate() {
            t.create_in(&namespace_of(index), cap.resource, &cap.object);
        }

        pass(300).await;
        for (index, cap) in caps.iter().enumerate() {
            let namespace = namespace_of(index);
            let times = attempts.times_of(|request| request.namespace == namespace);
            let longest = intervals(&times).into_iter().max().unwrap_or_default();
            // Jitter takes up to a fifth off.
            let what = format!("{} in {namespace}: a retry", cap.resource);
            assert_within(longest, cap.seconds * 4 / 5..=cap.seconds, &what);
        }
    });
}

#[test]
fn a_job_that_was_refused_for_minutes_gets_its_pod_within_one() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.refuse(403, is_pod_create);
        t.create(JOBS, &job("work", json!({})));
        pass(170).await;
        assert!(t.list("pods").is_empty());

        t.connection().heal();

        pass(60).await;
        assert_eq!(t.list("pods").len(), 1);
    });
}

#[test]
fn any_change_of_a_pod_ends_its_owners_backoff() {
    let three = json!({"replicas": 3});
    for (resource, spec) in [
        (REPLICA_SETS, three.clone()),
        (STATEFUL_SETS, three),
        (DAEMON_SETS, json!({})),
    ] {
        simulate(1, async {
            let t = Scenario::start(3).await;
            t.create(resource, &workload("web", spec));
            pass(5).await;
            let pods = t.list("pods");
            let attempts = t.refuse(403, is_pod_create);
            t.delete("pods", pods[2].name());
            pass(45).await;

            for round in 0..20 {
                let before = attempts.times().len();
                t.patch("pods", pods[0].name(), &touch(round));
                pass(1).await;
                assert!(attempts.times().len() > before, "{resource}, round {round}");
            }
        });
    }
}

#[test]
fn events_during_a_backoff_do_not_lengthen_it() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.create(REPLICA_SETS, &workload("web", json!({"replicas": 2})));
        pass(1).await;
        t.refuse(403, |request| request.verb == "delete");
        t.patch(REPLICA_SETS, "web", &json!({"spec": {"replicas": 1}}));
        for round in 0..28 {
            t.patch("pods", t.list("pods")[0].name(), &touch(round));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }

        t.connection().heal();

        // A backoff that doubles only when it has run out is never longer than the failure lasted.
        pass(7).await;
        assert_eq!(t.list("pods").len(), 1);
    });
}
