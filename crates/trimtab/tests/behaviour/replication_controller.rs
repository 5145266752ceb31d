//! A ReplicationController lives through the same stories as a ReplicaSet.

use crate::replicaset::stories;
use crate::support::*;

fn controller(name: &str, replicas: i64) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"app": name}, "template": template(name)});
    object("v1", "ReplicationController", name).with(json!({"spec": spec}))
}

#[test]
fn keeps_the_wanted_number_of_pods() {
    stories::keeps_the_wanted_number_of_pods(controller);
}

#[test]
fn adopts_matching_orphans_and_releases_what_stops_matching() {
    stories::adopts_and_releases(controller);
}

#[test]
fn status_counts_labelled_ready_and_available_pods() {
    stories::status_counts(controller);
}

#[test]
fn refused_creates_start_slowly_and_set_replica_failure() {
    stories::refused_creates(controller);
}

#[test]
fn scale_down_takes_the_least_valuable_pods_first() {
    stories::order_of_deletion(controller);
}

#[test]
fn a_new_selector_releases_the_old_pods() {
    let t = Test::new();
    t.create(controller("web", 2));
    let old = t.wait_ready_pods(2);

    t.patch(
        "rc/web",
        json!({"spec": {"selector": {"app": "next"}, "template": template("next")}}),
    );

    t.wait_count("pods?labelSelector=app=next", 2);
    let released = t.wait_list("pods?labelSelector=app=web", "released", |pods| {
        pods.iter().all(|pod| pod.controller().is_null())
    });
    assert_eq!(uids(&released), uids(&old));
    t.kubectl("scale rc/web --replicas=1");
    t.wait_ready_pods(3);
}

#[test]
fn a_replica_set_of_the_same_name_and_labels_keeps_its_own_pods() {
    let t = Test::new();
    let owners = [
        t.create(controller("web", 2)),
        t.create(replica_set("web", 1)),
    ];
    t.wait_status("rc/web", json!({"replicas": 2, "readyReplicas": 2}));
    t.wait_status("rs/web", json!({"replicas": 1, "readyReplicas": 1}));
    let pods = t.wait_ready_pods(3);
    assert_eq!(
        owners.map(|owner| count(&pods, |pod| *pod.controller() == owner.owner_reference())),
        [2, 1]
    );
}
