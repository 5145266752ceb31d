use super::*;

#[test]
fn a_stalled_rollout_exceeds_its_deadline_and_can_still_finish() {
    let t = Test::new();
    t.break_the_broken_image();
    t.create(deployment("web", 1).with(json!({"spec": {"progressDeadlineSeconds": 2}})));
    wait_rolled_out(&t, "app:1");

    t.set_image(WEB, "broken");
    wait_sizes(&t, &[("app:1", 1), ("broken", 1)]);
    let stalled = t.wait_condition(WEB, "Progressing", "False", "ProgressDeadlineExceeded");
    assert_eq!(
        stalled["message"],
        format!(
            "ReplicaSet \"{}\" has timed out progressing.",
            set_of(&t, "broken").name()
        )
    );
    let status = t.try_kubectl(&["rollout", "status", WEB, "--timeout=60s"]);
    assert!(
        String::from_utf8_lossy(&status.stderr).contains("exceeded its progress deadline"),
        "{status:?}"
    );

    // A pause does not hide the failure.
    t.patch(WEB, json!({"spec": {"paused": true}}));
    t.wait_condition(WEB, "Progressing", "False", "ProgressDeadlineExceeded");
    t.patch(WEB, json!({"spec": {"paused": false}}));

    t.script(|_| PodState::Ready);
    wait_rolled_out(&t, "broken");
}

#[test]
fn without_a_deadline_there_is_no_progressing_condition() {
    let t = Test::new();
    t.create(deployment("web", 1));
    wait_rolled_out(&t, "app:1");
    t.patch(WEB, json!({"spec": {"progressDeadlineSeconds": i32::MAX}}));
    t.wait(WEB, "only Available is left", |web| {
        web.items("/status/conditions") == [web.condition("Available").clone()]
    });
}

#[test]
fn a_replica_sets_failure_shows_on_the_deployment() {
    let t = Test::new();
    t.create(
        deployment("web", 1)
            .with(json!({"spec": {"template": {"spec": {"serviceAccountName": "missing"}}}})),
    );
    let failure = t.wait_condition(WEB, "ReplicaFailure", "True", "FailedCreate");
    assert!(
        failure
            .text("/message")
            .contains(r#"serviceaccount "missing" not found"#),
        "{failure}"
    );
    t.wait_status(WEB, json!({"replicas": 0, "unavailableReplicas": 1}));

    t.create(object("v1", "ServiceAccount", "missing"));
    wait_rolled_out(&t, "app:1");
    t.wait(WEB, "the failure is withdrawn", |web| {
        web.condition("ReplicaFailure").is_null()
    });
}

#[test]
fn a_replica_set_that_cannot_be_created_is_reported() {
    let t = Test::new();
    t.enforce_quota("full", json!({"count/replicasets.apps": "0"}));

    t.create(deployment("web", 1));
    let failed =
        json!({"type": "Progressing", "status": "False", "reason": "ReplicaSetCreateError"});
    let failure = t
        .wait_for(WEB, json!({"status": {"conditions": [failed]}}))
        .condition("Progressing")
        .clone();
    assert!(
        failure
            .text("/message")
            .starts_with("Failed to create new replica set \"web-"),
        "{failure}"
    );
    assert_eq!(
        t.wait_event(WEB, "ReplicaSetCreateError", "exceeded quota")["type"],
        "Warning"
    );

    t.delete("resourcequota/full");
    wait_rolled_out(&t, "app:1");
}

#[test]
fn one_that_is_being_deleted_only_reports_status() {
    let t = Test::new();
    t.create(deployment("web", 2).with(json!({"metadata": {"finalizers": ["example.com/keep"]}})));
    wait_rolled_out(&t, "app:1");
    let pods = t.list("pods");

    t.delete(WEB);
    t.set_image(WEB, "app:2");
    t.set_pod(pods[0].name(), PodState::Unready);

    t.wait_status(
        WEB,
        json!({"replicas": 2, "updatedReplicas": 0, "readyReplicas": 1}),
    );
    t.barrier();
    wait_sizes(&t, &[("app:1", 2)]);
    assert_eq!(uids(&t.list("pods")), uids(&pods));
}

#[test]
fn replacing_a_finished_deployment_starts_no_new_deadline() {
    let t = Test::new();
    let manifest = deployment("web", 2).with(json!({"spec": {"progressDeadlineSeconds": 2}}));
    t.create(manifest.clone());
    let finished = wait_rolled_out(&t, "app:1")
        .condition("Progressing")
        .clone();
    t.set_pod(t.list("pods")[0].name(), PodState::Unready);
    t.wait_status(WEB, json!({"readyReplicas": 1}));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest.to_string()).unwrap();
    t.kubectl(&format!("replace -f {}", file.path().display()));
    t.wait(WEB, "its revision is back", |web| {
        web.annotation(REVISION) == "1"
    });
    t.wait_quiet();
    assert_eq!(
        *t.wait_status(WEB, json!({"readyReplicas": 1}))
            .condition("Progressing"),
        finished
    );
}
