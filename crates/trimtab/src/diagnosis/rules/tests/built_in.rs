//! Built-in kinds, as sidecars, autoscalers and history limits leave them.

use super::*;

fn running(name: &str) -> Value {
    json!({"name": name, "state": {"running": {"startedAt": ago(60)}}})
}

fn ended(name: &str, code: i32, age: i64) -> Value {
    json!({"name": name, "state": {"terminated": {"exitCode": code, "finishedAt": ago(age)}}})
}

#[test]
fn the_container_to_blame_is_no_sidecar_and_its_log_can_be_read() {
    let failed = |init: Value, main: Value| json!({"phase": "Failed", "initContainerStatuses": init, "containerStatuses": main});
    let starting = |initialized, init: Value| {
        let conditions = [condition("Initialized", initialized, "", 60)];
        json!({"phase": "Pending", "conditions": conditions, "initContainerStatuses": init})
    };
    let beside_proxy = |age| json!({"phase": "Running", "containerStatuses": [running("proxy"), ended("app", 1, age)]});
    let logs = "kubectl logs pod/a -n shop -c app";
    for (policy, status, expected, command) in [
        (
            "Never",
            failed(json!([ended("proxy", 143, 9)]), json!([ended("app", 1, 9)])),
            "Stuck pod-failed",
            logs,
        ),
        (
            "Never",
            failed(
                json!([ended("proxy", 143, 9), ended("app", 1, 9)]),
                json!([]),
            ),
            "Stuck pod-failed",
            logs,
        ),
        ("Never", beside_proxy(9), "Moving pod-failed", logs),
        ("Never", beside_proxy(900), "Stuck pod-failed", logs),
        ("Always", beside_proxy(1), "Moving crash-loop", logs),
        (
            "Always",
            starting("False", json!([running("proxy"), running("app")])),
            "Stuck starting",
            logs,
        ),
        (
            "Always",
            starting("True", json!([running("proxy")])),
            "Stuck starting",
            "kubectl describe pod/a -n shop",
        ),
    ] {
        let spec = json!({"nodeName": "node", "restartPolicy": policy});
        let pod = object(kinds::POD, "a", json!({"spec": spec, "status": status}));
        let finding = finding(&[pod], true);
        assert_eq!(outcome(&finding), expected, "{status}");
        assert_eq!(finding.causes[0].command, command, "{status}");
    }
}

#[test]
fn a_config_map_that_has_been_made_is_no_longer_missing() {
    let waiting =
        json!({"reason": "CreateContainerConfigError", "message": "configmap \"b\" not found"});
    let made = json!({"metadata": {"creationTimestamp": ago(5)}});
    let objects = [
        pod(json!({}), json!({"state": {"waiting": waiting}}), 900),
        object(kinds::CONFIG_MAP, "b", made),
    ];
    assert_eq!(judged(&objects[..1]), "Stuck config-missing");
    assert_eq!(judged(&objects), "Moving starting");
}

#[test]
fn nodes_that_come_and_go_are_no_alarm() {
    let had_run = |ready, age| {
        let conditions = [condition("Ready", ready, "", age)];
        json!({"conditions": conditions, "containerStatuses": [running("app")]})
    };
    let gone = json!({"nodeName": "gone"});
    let fargate = json!({"schedulerName": "fargate-scheduler"});
    for (spec, status, expected) in [
        (&gone, had_run("True", 9000), "Moving node-missing"),
        (&gone, had_run("False", 9000), "Stuck node-missing"),
        (&gone, json!({}), "Stuck node-missing"),
        (
            &fargate,
            json!({"nominatedNodeName": "new"}),
            "Moving awaits-scheduler",
        ),
        (&fargate, json!({}), "Stuck awaits-scheduler"),
    ] {
        let metadata = json!({"creationTimestamp": ago(80)});
        let fields = json!({"metadata": metadata, "spec": spec, "status": status});
        assert_eq!(
            judged(&[object(kinds::POD, "a", fields)]),
            expected,
            "{status}"
        );
    }
}

#[test]
fn a_deleted_node_is_followed_to_the_budget_that_keeps_its_pods() {
    let metadata =
        json!({"deletionTimestamp": ago(900), "finalizers": ["karpenter.sh/termination"]});
    let status = json!({"phase": "Running", "conditions": [condition("Ready", "True", "", 9000)]});
    let counts = json!({"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    let objects = [
        object(kinds::NODE, "old", json!({"metadata": metadata})),
        object(
            kinds::POD,
            "a",
            json!({"spec": {"nodeName": "old"}, "status": status}),
        ),
        object(
            kinds::BUDGET,
            "a",
            json!({"spec": {"selector": {}}, "status": counts}),
        ),
    ];
    assert_eq!(judged(&objects), "Stuck budget-blocks-drain");
    assert_eq!(judged(&objects[..1]), "Stuck finalizer");
}

#[test]
fn a_cron_job_is_judged_by_its_own_record_when_its_jobs_are_gone() {
    let metadata = json!({
        "creationTimestamp": ago(900),
        "ownerReferences": [{"kind": "CronJob", "name": "a", "uid": "a", "controller": true}],
    });
    let status = json!({"conditions": [condition("Failed", "True", "", 890)]});
    let failed = object(
        kinds::JOB,
        "old",
        json!({"metadata": metadata, "status": status}),
    );
    let cron_job = |success| {
        let status = json!({"lastScheduleTime": ago(30), "lastSuccessfulTime": ago(success)});
        let fields = json!({"spec": {"schedule": "* * * * *"}, "status": status});
        object(kinds::CRON_JOB, "a", fields)
    };
    for (success, expected) in [(20, "Fine"), (5000, "Stuck job-failed")] {
        assert_eq!(judged(&[cron_job(success), failed.clone()]), expected);
        assert_eq!(surveyed(&[failed.clone(), cron_job(success)]), expected);
    }
    assert_eq!(judged(&[cron_job(5000)]), "Unknown no-evidence");
}

#[test]
fn a_cron_jobs_service_has_no_pods_between_its_runs() {
    let labels = json!({"app": "a"});
    let job = json!({"spec": {"template": {"metadata": {"labels": labels}}}});
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": job});
    let objects = [
        object(kinds::SERVICE, "a", json!({"spec": {"selector": labels}})),
        object(kinds::CRON_JOB, "a", json!({"spec": spec})),
    ];
    assert_eq!(judged(&objects), "Fine");
}

#[test]
fn a_local_claim_that_a_pod_waits_for_needs_a_volume() {
    let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    let of_class = json!({"spec": {"storageClassName": "local"}});
    let volumes = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    let objects = [
        object(kinds::CLAIM, "data", of_class.clone()),
        object(kinds::STORAGE_CLASS, "local", class),
        object(kinds::POD, "a", json!({"spec": {"volumes": volumes}})),
        object(kinds::VOLUME, "disk", of_class),
    ];
    assert_eq!(judged(&objects[..2]), "Fine");
    assert_eq!(judged(&objects[..3]), "Stuck no-volume");
    assert_eq!(judged(&objects), "Fine");
}
