//! Upstream's bugs that no controller's own tests cover.

use std::time::Instant;

use crate::support::*;

/// kubernetes/kubernetes#102551
#[test]
fn an_outdated_record_of_the_size_does_not_stall_a_rollout() {
    if upstream_differs("it takes the Deployment for being scaled, for ever") {
        return;
    }
    let t = Test::new();
    let containers = |image| {
        json!({"spec": {"template": {"spec": {
            "containers": [{"name": "app", "image": image}],
        }}}})
    };
    for (hash, image, replicas) in [("old", "app:1", 4), ("new", "app:2", 0)] {
        let labels = json!({"app": "web", "pod-template-hash": hash});
        let annotations = json!({
            "deployment.kubernetes.io/desired-replicas": "5",
            "deployment.kubernetes.io/max-replicas": "5",
        });
        t.create(
            replica_set("web", replicas)
                .with(containers(image))
                .with(json!(
                    {
                        "metadata": {
                            "name": format!("web-{hash}"),
                            "labels": labels,
                            "annotations": annotations,
                        },
                        "spec": {
                            "selector": {"matchLabels": labels},
                            "template": {"metadata": {"labels": labels}},
                        },
                    }
                )),
        );
    }
    t.wait_ready_pods(4);
    t.barrier();

    let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    t.create(
        deployment("web", 4)
            .with(containers("app:2"))
            .with(json!({"spec": {"strategy": strategy}})),
    );

    t.wait_images(&["app:2"; 4]);
    assert_eq!(names(&t.list("rs")), ["web-new", "web-old"]);
}

/// kubernetes/kubernetes#58032
#[test]
#[ignore = "long: starts a control plane"]
fn long_admission_that_changes_only_replica_sets_causes_no_flood_of_them() {
    if upstream_differs("it makes ReplicaSets without end") {
        return;
    }
    let t = Test::own_cluster()
        .version("1.34.3")
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        .start();
    let kind = |kind| object("admissionregistration.k8s.io/v1beta1", kind, "add-env");
    let rule = json!({
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "resources": ["replicasets"],
        "operations": ["CREATE"],
    });
    let patch = r#"[JSONPatch{op: "add", path: "/spec/template/spec/containers/0/env", value: [{"name": "ADDED"}]}]"#;
    t.create(kind("MutatingAdmissionPolicy").with(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }})));
    t.create(
        kind("MutatingAdmissionPolicyBinding").with(json!({"spec": {"policyName": "add-env"}})),
    );
    t.until("the policy takes effect", || {
        let trial = block_on(
            t.client()
                .create(&t.collection("rs?dryRun=All"), &replica_set("trial", 0)),
        );
        let trial = trial.map_or_else(|error| error.to_string(), |set| set.to_string());
        if trial.contains("ADDED") {
            Ok(())
        } else {
            Err(trial)
        }
    });
    let sets = t.record("rs");
    t.start_manager(&["--controllers=deployment,replicaset"]);

    t.create(deployment("web", 2));

    t.wait_until("it ends one way or the other", || {
        let is_done = t.get("deployment/web")["status"]
            .has(&json!({"updatedReplicas": 2, "availableReplicas": 2}));
        is_done || t.list("rs").len() > 20
    });
    assert!(
        sets.created().len() <= 3,
        "{} ReplicaSets",
        sets.created().len()
    );
    t.wait_ready_pods(2);
    assert_eq!(
        t.wait_event("deployment/web", "ReplicaSetTemplateChanged", "Admission")["type"],
        "Warning"
    );
    t.wait_quiet();
    assert!(sets.created().len() <= 3);
}

/// kubernetes/kubernetes#72593
#[test]
#[ignore = "long: waits out 7 s of backoff"]
fn long_pods_that_fail_at_once_are_replaced_ever_more_slowly() {
    if upstream_differs("it replaces them as fast as it can") {
        return;
    }
    let t = Test::new();
    t.script(|_| PodState::Exited(1));
    let pods = t.record("pods");

    t.create(replica_set("web", 1));

    let made = pods.wait_created(5);
    t.scale("rs/web", 0);
    // The waits are 0, 1, 2 and 4 s, and times are cut to whole seconds.
    assert!(
        born(&made[4]) - born(&made[0]) >= 5,
        "five pods in {} s",
        born(&made[4]) - born(&made[0])
    );
    assert_eq!(
        t.wait_event("rs/web", "FailedPodBackOff", "")["type"],
        "Warning"
    );
}

/// kubernetes/kubernetes#132805
#[test]
#[ignore = "long: waits out 7 s of refusals"]
fn long_events_during_a_backoff_do_not_lengthen_it() {
    if upstream_differs("each event doubles the backoff") {
        return;
    }
    let t = Test::new();
    t.create(replica_set("web", 2));
    let pods = t.wait_ready_pods(2);
    t.set_refused(Operation::Delete, "pods", true);
    t.scale("rs/web", 1);
    t.wait_condition("rs/web", "ReplicaFailure", "True", "FailedDelete");

    // Were each of these failures to double the backoff, it would reach its longest, 1000 s.
    let denied = Instant::now();
    for state in [PodState::Unready, PodState::Ready].repeat(12) {
        t.set_pod(pods[0].name(), state);
    }
    std::thread::sleep(Duration::from_secs(7).saturating_sub(denied.elapsed()));
    t.set_refused(Operation::Delete, "pods", false);
    let allowed = Instant::now();
    let denial = denied.elapsed();

    t.wait_count("pods", 1);
    // A backoff that doubles only when it has run out is never longer than the failure has lasted.
    let wait = allowed.elapsed();
    assert!(
        wait < denial + Duration::from_secs(5),
        "deleted {wait:.1?} after a denial of {denial:.1?}"
    );
}

#[test]
fn surplus_pods_that_have_failed_do_not_stall_an_ordered_scale_down() {
    if upstream_differs("it waits for the lower one to turn ready") {
        return;
    }
    let t = Test::new();
    t.create(stateful_set("db", 3));
    t.wait_ready_pods(3);
    // While the first is unready, the others are not replaced.
    t.set_pod("db-0", PodState::Unready);
    t.set_pod("db-1", PodState::Exited(1));
    t.set_pod("db-2", PodState::Exited(1));
    let all_down = json!({"replicas": 3, "readyReplicas": 0});
    t.wait_status("sts/db", all_down.clone());
    t.scale("sts/db", 1);
    t.wait_status("sts/db", all_down);

    t.set_pod("db-0", PodState::Ready);

    assert_eq!(names(&t.wait_ready_pods(1)), ["db-0"]);
}
