use super::*;

#[test]
fn an_update_goes_down_one_pod_at_a_time_and_can_be_undone() {
    let t = Test::new();
    t.create(db(3, json!({"revisionHistoryLimit": 1})));
    wait_rolled_out(&t, "app:1");
    let pods = t.record("pods");

    t.set_image(DB, "app:2");
    wait_rolled_out(&t, "app:2");
    assert_eq!(in_order(&pods.deleted()), ["db-2", "db-1", "db-0"]);
    let first = t.wait_history(&[(1, "app:1"), (2, "app:2")]).remove(0);

    t.kubectl("rollout undo statefulset/db");
    wait_rolled_out(&t, "app:1");
    assert_eq!(
        t.wait_history(&[(2, "app:2"), (3, "app:1")])[1].uid(),
        first.uid()
    );

    t.set_image(DB, "app:3");
    wait_rolled_out(&t, "app:3");
    t.wait_history(&[(3, "app:1"), (4, "app:3")]);
    pods.always("two pods serve", |pods| {
        count(pods, |pod| pod.is_ready() && pod.is_active()) >= 2
    });
}

#[test]
fn pods_below_the_partition_stay_and_come_back_on_the_current_revision() {
    let t = Test::new();
    t.create(db(
        3,
        json!({"revisionHistoryLimit": 0, "updateStrategy": {"rollingUpdate": {"partition": 2}}}),
    ));
    let current = wait_rolled_out(&t, "app:1")["status"]["currentRevision"].clone();
    t.set_image(DB, "app:2");
    let old = t.wait_images(&["app:1", "app:1", "app:2"]).remove(0);
    t.wait_status(
        DB,
        json!({"currentRevision": current, "currentReplicas": 2, "updatedReplicas": 1}),
    );

    t.delete("pod/db-0");
    let back = t.wait("pod/db-0", "replaced", |pod| pod.uid() != old.uid());
    assert_eq!(
        (back.image(), &back["metadata"]["labels"]),
        ("app:1", &old["metadata"]["labels"])
    );
    back["spec"].assert_has(json!({"hostname": "db-0", "subdomain": "peers"}));

    t.patch(
        DB,
        json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}),
    );
    wait_rolled_out(&t, "app:2");
    t.wait_history(&[(2, "app:2")]);
}

#[test]
fn on_delete_waits_for_the_user_and_settles_once_every_pod_is_replaced() {
    let t = Test::new();
    t.create(db(2, json!({"updateStrategy": {"type": "OnDelete"}})));
    wait_rolled_out(&t, "app:1");
    t.set_image(DB, "app:2");
    t.wait_status(DB, json!({"currentReplicas": 2, "updatedReplicas": 0}));
    t.barrier();
    t.delete("pod/db-0");
    t.wait_images(&["app:2", "app:1"]);
    t.delete("pod/db-1");
    t.wait_status(DB, json!({"readyReplicas": 2, "updatedReplicas": 2}));
    if !upstream_differs("currentRevision never moves under OnDelete") {
        wait_rolled_out(&t, "app:2");
    }
}

/// Leaves `db-1` unready on a revision that the set has since given up.
fn abandon_a_broken_revision(t: &Test) -> Value {
    t.break_the_broken_image();
    t.create(db(2, json!({})));
    wait_rolled_out(t, "app:1");
    t.set_image(DB, "broken");
    let stuck = t.wait_images(&["app:1", "broken"]).remove(1);
    t.set_image(DB, "app:2");
    stuck
}

#[test]
fn an_unready_pod_of_an_abandoned_revision_is_left_to_the_user_who_is_told_so() {
    let t = Test::new();
    let stuck = abandon_a_broken_revision(&t);
    t.wait_history(&[(1, "app:1"), (2, "broken"), (3, "app:2")]);
    if !upstream_differs("it waits without a word") {
        t.wait_event(DB, "RolloutBlocked", "kubectl delete pod db-1");
    }
    t.barrier();
    assert_eq!(t.wait_images(&["app:1", "broken"])[1].uid(), stuck.uid());
    t.delete("pod/db-1");
    wait_rolled_out(&t, "app:2");
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_an_unready_pod_of_an_abandoned_revision_is_replaced_on_request() {
    if upstream_differs("it has no such flag") {
        return;
    }
    let t = Test::own_cluster().start();
    t.start_manager(&[
        "--controllers=statefulset",
        "--statefulset-replace-abandoned-pods",
    ]);
    abandon_a_broken_revision(&t);
    wait_rolled_out(&t, "app:2");
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    let t = Test::new();
    t.create(db(1, json!({})));
    let name = wait_rolled_out(&t, "app:1")["status"]["updateRevision"].clone();

    let t = t.another_namespace();
    let squatter = object("apps/v1", "ControllerRevision", name.text(""));
    t.create(squatter.with(json!({"revision": 1, "data": {"other": true}})));
    t.create(db(1, json!({})));
    let status = wait_rolled_out(&t, "app:1")["status"].clone();
    assert_eq!(status["collisionCount"], 1);
    assert_ne!(status["updateRevision"], name);
}

#[test]
fn a_current_revision_that_cannot_be_read_gives_a_warning_and_touches_no_pod() {
    if upstream_differs("it only logs the error") {
        return;
    }
    let t = Test::new();
    let set = t.create(db(
        2,
        json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
    ));
    wait_rolled_out(&t, "app:1");
    t.set_image(DB, "app:2");
    t.wait_images(&["app:1", "app:2"]);
    t.wait_status(DB, json!({"readyReplicas": 2, "updatedReplicas": 1}));
    t.create(
        object("apps/v1", "ControllerRevision", "db-garbled").with(json!({
            "metadata": {"labels": {"app": "db"}, "ownerReferences": [set.owner_reference()]},
            "revision": 0, "data": {"spec": {"template": 7}},
        })),
    );
    t.barrier();
    t.patch(
        "statefulset/db/status",
        json!({"status": {"currentRevision": "db-garbled"}}),
    );
    // Only the manager's own count shows that it has seen this.
    t.wait_status(DB, json!({"currentReplicas": 0}));
    t.delete("pod/db-0");
    assert_eq!(
        t.wait_event(DB, "UnreadableRevision", "db-garbled")["type"],
        "Warning"
    );
    t.wait_status(DB, json!({"replicas": 1}));
    t.barrier();
    wait_names(&t, &["db-1"]);
}
