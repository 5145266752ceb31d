//! The statuses that widely used operators write.

use super::*;

#[test]
fn no_known_sign_of_trouble_gets_an_all_clear() {
    let ready = condition("Ready", "True", "", 900);
    let beside_ready = |name| json!({"conditions": [ready, condition(name, "True", "", 900)]});
    let only = |name, status, reason| json!({"conditions": [condition(name, status, reason, 900)]});
    let argo = |name| json!({"health": {"status": "Healthy"}, "conditions": [{"type": name}]});
    let gateway = |status| only("Accepted", status, "");
    let route = |second| json!({"parents": [gateway("True"), gateway(second)]});
    for (status, expected) in [
        (route("False"), "Stuck condition"),
        (route("True"), "Fine"),
        (beside_ready("NodeDegraded"), "Stuck condition"),
        (beside_ready("NotificationFailed"), "Stuck condition"),
        (beside_ready("NotDegraded"), "Fine"),
        (argo("SyncError"), "Stuck condition"),
        (argo("OrphanedResourceWarning"), "Fine"),
        (only("ErrorOccurred", "True", ""), "Stuck condition"),
        (only("NotReady", "True", "Creating"), "Stuck condition"),
        (only("DatabaseUp", "False", ""), "Unknown no-evidence"),
        (
            json!({"phase": "Ready", "health": "red"}),
            "Stuck condition",
        ),
        (json!({"phase": "Ready", "health": "green"}), "Fine"),
        (json!(null), "Fine"),
    ] {
        let child =
            json!({"metadata": {"ownerReferences": owners("a")}, "status": {"phase": "Ready"}});
        let objects = [
            object(WIDGET, "a", json!({"status": status})),
            object("Part.example.com", "child", child),
        ];
        assert_eq!(judged(&objects), expected, "{status}");
    }
}

#[test]
fn a_run_may_take_long_and_its_failure_counts_until_a_later_one_ends_well() {
    let run = |name, status, age| {
        let metadata = json!({"ownerReferences": owners("plan"), "creationTimestamp": ago(age)});
        let status = json!({
            "conditions": [condition("Succeeded", status, "", age)],
            "completionTime": (status != "Unknown").then(|| ago(age)),
        });
        object(
            WIDGET,
            name,
            json!({"metadata": metadata, "status": status}),
        )
    };
    let running = [run("a", "Unknown", 9000)];
    assert_eq!(judged(&running), "Moving job-running");
    assert_eq!(surveyed(&running), "Fine");
    for (other, age, expected) in [
        ("True", 5, "Fine"),
        ("True", 900, "Stuck condition"),
        ("Unknown", 5, "Stuck condition"),
    ] {
        let runs = [run("a", "False", 60), run("b", other, age)];
        assert_eq!(surveyed(&runs), expected, "{other} {age}");
        assert_eq!(judged(&runs), "Stuck condition");
    }
}

#[test]
fn an_empty_status_is_no_sign_of_a_dead_operator() {
    for (status, expected) in [
        (json!(null), "Stuck awaits-operator"),
        (json!({}), "Unknown no-evidence"),
    ] {
        let widgets = [
            object(WIDGET, "a", json!({"status": status})),
            object(WIDGET, "b", json!({"status": {"phase": "Ready"}})),
        ];
        assert_eq!(judged(&widgets), expected);
    }
}

#[test]
fn a_survey_passes_over_services_that_are_empty_by_design() {
    let service = |name, metadata: Value, address| {
        let spec = json!({"selector": {"role": name}, "clusterIP": address});
        object(
            kinds::SERVICE,
            name,
            json!({"metadata": metadata, "spec": spec}),
        )
    };
    for (namespace, address, expected) in [
        ("kube-system", "None", "Fine"),
        ("kube-system", "10.0.0.10", "Stuck no-pods-selected"),
        ("shop", "None", "Stuck no-pods-selected"),
    ] {
        let lone = [service("etcd", json!({"namespace": namespace}), address)];
        assert_eq!(surveyed(&lone), expected, "{namespace} {address}");
    }

    let owned = |name| service(name, json!({"ownerReferences": owners("db")}), "None");
    let labels = json!({"kubernetes.io/service-name": "primary"});
    let slice = json!({"metadata": {"labels": labels}, "endpoints": [{}]});
    let roles = [
        owned("standby"),
        owned("primary"),
        object(kinds::SLICE, "a", slice),
    ];
    assert_eq!(surveyed(&roles), "Fine");
    assert_eq!(judged(&roles), "Stuck no-pods-selected");
    assert_eq!(surveyed(&roles[..2]), "Stuck no-pods-selected");
}
