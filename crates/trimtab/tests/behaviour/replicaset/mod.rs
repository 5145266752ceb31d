pub mod stories;

use crate::support::*;

#[test]
fn keeps_the_wanted_number_of_pods() {
    stories::keeps_the_wanted_number_of_pods(replica_set);
}

#[test]
fn adopts_matching_orphans_and_releases_what_stops_matching() {
    stories::adopts_and_releases(replica_set);
}

#[test]
fn status_counts_labelled_ready_and_available_pods() {
    stories::status_counts(replica_set);
}

#[test]
fn refused_creates_start_slowly_and_set_replica_failure() {
    stories::refused_creates(replica_set);
}

#[test]
fn scale_down_takes_the_least_valuable_pods_first() {
    stories::order_of_deletion(replica_set);
}

#[test]
fn refused_deletes_set_replica_failure() {
    let t = Test::new();
    t.create(replica_set("web", 2));
    t.wait_ready_pods(2);
    t.set_refused(Operation::Delete, "pods", true);

    t.scale("rs/web", 1);
    t.wait_condition("rs/web", "ReplicaFailure", "True", "FailedDelete");
    assert_eq!(
        t.wait_event("rs/web", "FailedDelete", REFUSED)["type"],
        "Warning"
    );

    t.set_refused(Operation::Delete, "pods", false);
    t.wait_status("rs/web", json!({"replicas": 1, "conditions": []}));
}

#[test]
fn match_expressions_select_pods() {
    let t = Test::new();
    t.create(pod("in", "api"));
    t.create(pod("out", "api").with(json!({"metadata": {"labels": {"canary": "yes"}}})));
    t.barrier();
    let expressions = json!([
        {"key": "app", "operator": "In", "values": ["web", "api"]},
        {"key": "canary", "operator": "DoesNotExist"},
    ]);
    let selector = json!({"matchLabels": null, "matchExpressions": expressions});
    t.create(replica_set("web", 2).with(json!({"spec": {"selector": selector}})));

    t.wait_status("rs/web", json!({"replicas": 2, "fullyLabeledReplicas": 1}));
    assert_eq!(t.get("pod/in").controller()["name"], "web");
    assert!(t.get("pod/out").controller().is_null());
}

#[test]
fn one_that_is_being_deleted_neither_creates_nor_adopts() {
    let t = Test::new();
    t.create(replica_set("web", 2).with(json!({"metadata": {"finalizers": ["example.com/keep"]}})));
    let pods = t.wait_ready_pods(2);
    t.delete("rs/web");
    t.barrier();

    t.create(pod("orphan", "web"));
    t.delete(&pods[0].target());

    t.wait_status("rs/web", json!({"replicas": 1}));
    t.barrier();
    assert_eq!(names(&t.wait_ready_pods(2)), ["orphan", pods[1].name()]);
    assert!(t.get("pod/orphan").controller().is_null());
}

#[test]
fn the_longest_name_still_gives_valid_pod_names() {
    let t = Test::new();
    t.create(replica_set("web", 2).with(json!({"metadata": {"name": "w".repeat(253)}})));
    for pod in t.wait_ready_pods(2) {
        assert!(
            pod.name().len() == 63 && pod.name().starts_with(&"w".repeat(58)),
            "{}",
            pod.name()
        );
    }
}
