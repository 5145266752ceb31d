//! 1.34 with its alpha gates on.

use super::*;

pub fn terminating_pods_are_counted_until_they_end(t: &Test) {
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(deployment("web", 3));
    t.wait_ready_pods(3);
    wait_terminating_replicas(t, json!(0));

    t.scale("deployment/web", 1);
    wait_terminating_replicas(t, json!(2));

    let leaving = t.list("pods").into_iter().find(Value::is_terminating);
    t.set_pod(
        leaving.expect("two are terminating").name(),
        PodState::Exited(0),
    );
    wait_terminating_replicas(t, json!(1));
    t.wait_status(
        "deployment/web",
        json!({"replicas": 1, "availableReplicas": 1}),
    );
}

pub fn an_ordered_set_updates_in_batches(t: &Test) {
    let rolling = json!({"maxUnavailable": "50%", "partition": 1});
    start_db(t, json!({"updateStrategy": {"rollingUpdate": rolling}}));
    let pods = t.record("pods");
    t.script_shutdown(|_| Shutdown::Hold);

    t.set_image(DB, "app:2");
    assert_terminating(t, &["db-3", "db-4"]);

    t.script_shutdown(|_| Shutdown::default());
    t.wait_images(&["app:1", "app:2", "app:2", "app:2", "app:2"]);
    pods.always("three pods serve", |pods| {
        count(pods, |pod| pod.is_ready() && pod.is_active()) >= 3
    });
}

pub fn a_pod_is_unavailable_until_min_ready_seconds_have_passed(t: &Test) {
    let spec = json!({
        "podManagementPolicy": "Parallel",
        "minReadySeconds": 3600,
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}},
    });
    start_db(t, spec);

    t.set_image(DB, "app:2");

    t.wait_status(DB, json!({}));
    t.wait_quiet();
    t.wait_images(&["app:1"; 5]);
}

pub fn a_pods_condition_names_its_generation(t: &Test) {
    assert_eq!(evict_by_taint(t)["observedGeneration"], 1);
}

/// It leaves `db-0` unready below the partition, and `db-4` on a broken revision that was given up.
pub fn a_parallel_set_stops_where_its_budget_is_used_up(t: &Test) {
    let spec = json!({
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": 2, "partition": 1}},
    });
    t.break_the_broken_image();
    start_db(t, spec);
    t.set_pod("db-0", PodState::Unready);
    t.wait_status(DB, json!({"readyReplicas": 4}));

    for image in ["broken", "app:2"] {
        t.set_image(DB, image);
        t.wait_status(DB, json!({}));
        t.wait_quiet();
        t.wait_images(&["app:1", "app:1", "app:1", "app:1", "broken"]);
    }
}
