use super::*;

fn wanted(sets: &[Value]) -> i64 {
    sets.iter().map(|set| set.int("/spec/replicas")).sum()
}

fn serving(pods: &[Value]) -> usize {
    count(pods, |pod| pod.is_active() && pod.is_ready())
}

#[test]
fn a_rolling_update_stays_within_max_surge_and_max_unavailable() {
    // Surge rounds up and unavailability down. If both come to nothing, one pod may be unavailable.
    for (surge, unavailable, min_ready, max_pods) in [
        (json!("25%"), json!("25%"), 4, 7),
        (json!(1), json!(0), 5, 6),
        (json!(0), json!("10%"), 4, 5),
    ] {
        let t = Test::new();
        t.create(rolling(5, surge, unavailable));
        wait_rolled_out(&t, "app:1");
        let pods = t.record("pods");
        let sets = t.record("rs");

        t.kubectl("set image deployment/web app=app:2");
        assert!(
            t.kubectl("rollout status deployment/web --timeout=90s")
                .contains("successfully rolled out")
        );

        assert_eq!(wait_rolled_out(&t, "app:2").annotation(REVISION), "2");
        wait_sizes(&t, &[("app:1", 0), ("app:2", 5)]);
        // With room for more than one pod, the first step depends on how many new ones are ready by
        // then.
        let to = if max_pods - min_ready == 1 { "4" } else { "" };
        let first_step = format!(
            "Scaled down replica set {} from 5 to {to}",
            set_of(&t, "app:1").name()
        );
        t.wait_event(WEB, "ScalingReplicaSet", &first_step);
        assert_eq!((pods.created().len(), pods.deleted().len()), (5, 5));
        assert_eq!(sets.peak(|sets| wanted(sets) as usize), max_pods);
        if !upstream_differs("it counts ReplicaSets' specs and statuses, which lag behind the pods")
        {
            pods.always("maxUnavailable holds", |pods| serving(pods) >= min_ready);
            pods.always("maxSurge holds", |pods| {
                count(pods, Value::is_active) <= max_pods
            });
        }
    }
}

#[test]
fn a_broken_image_stops_at_max_unavailable_and_a_third_rolls_over_it() {
    let t = Test::new();
    t.break_the_broken_image();
    t.create(deployment("web", 10));
    wait_rolled_out(&t, "app:1");
    let pods = t.record("pods");

    t.set_image(WEB, "broken");
    wait_sizes(&t, &[("app:1", 8), ("broken", 5)]);
    let counts = json!({
        "replicas": 13,
        "updatedReplicas": 5,
        "availableReplicas": 8,
        "unavailableReplicas": 5,
    });
    t.wait_status(WEB, counts);
    t.wait_condition(WEB, "Progressing", "True", "ReplicaSetUpdated");
    t.wait_condition(WEB, "Available", "True", "MinimumReplicasAvailable");
    t.barrier();
    assert_eq!((pods.created().len(), pods.deleted().len()), (5, 2));
    pods.always("maxUnavailable holds", |pods| serving(pods) >= 8);

    // The broken pods make room, not the healthy old ones.
    t.script(|pod| {
        if pod.image() == "app:1" {
            PodState::Ready
        } else {
            PodState::Unready
        }
    });
    t.set_image(WEB, "app:3");
    wait_sizes(&t, &[("app:1", 8), ("broken", 0), ("app:3", 5)]);

    t.break_the_broken_image();
    assert_eq!(wait_rolled_out(&t, "app:3").annotation(REVISION), "3");
}

#[test]
fn old_pods_that_are_down_do_not_block_the_fix() {
    let t = Test::new();
    t.break_the_broken_image();
    let broken = json!({"spec": {"template": {"spec": {"containers": [{
        "name": "app",
        "image": "broken",
    }]}}}});
    t.create(rolling(3, json!(0), json!(1)).with(broken));
    wait_sizes(&t, &[("broken", 3)]);
    let available = t.wait_condition(WEB, "Available", "False", "MinimumReplicasUnavailable");
    assert_eq!(
        available["message"],
        "Deployment does not have minimum availability."
    );

    t.set_image(WEB, "app:2");
    wait_rolled_out(&t, "app:2");
}

#[test]
fn a_new_pod_counts_only_after_min_ready_seconds() {
    let t = Test::new();
    t.create(rolling(2, json!(1), json!(0)));
    wait_rolled_out(&t, "app:1");

    let image = json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}});
    t.patch(
        WEB,
        json!({"spec": {"minReadySeconds": 500, "template": image}}),
    );
    t.wait_status(
        WEB,
        json!({"replicas": 3, "readyReplicas": 3, "availableReplicas": 2}),
    );
    t.barrier();
    wait_sizes(&t, &[("app:1", 2), ("app:2", 1)]);

    t.patch(WEB, json!({"spec": {"minReadySeconds": 1}}));
    wait_rolled_out(&t, "app:2");
    assert_eq!(
        ["app:1", "app:2"].map(|image| set_of(&t, image).int("/spec/minReadySeconds")),
        [0, 1]
    );
}

#[test]
fn terminating_pods_do_not_hold_up_a_rolling_update() {
    let t = Test::new();
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(rolling(3, json!(1), json!(0)));
    wait_rolled_out(&t, "app:1");

    t.set_image(WEB, "app:2");

    t.wait_status(
        WEB,
        json!({"replicas": 3, "updatedReplicas": 3, "availableReplicas": 3}),
    );
    assert_eq!(count(&t.list("pods"), Value::is_terminating), 3);
}

#[test]
fn an_old_pod_counts_against_the_surge_until_it_is_being_deleted() {
    if upstream_differs(
        "it makes room by lowering the old ReplicaSet's spec, whether or not a pod goes",
    ) {
        return;
    }
    let t = Test::new();
    t.create(rolling(3, json!(1), json!(0)));
    wait_rolled_out(&t, "app:1");
    t.set_refused(Operation::Delete, "pods", true);
    let pods = t.record("pods");

    t.set_image(WEB, "app:2");
    t.wait_condition(WEB, "ReplicaFailure", "True", "FailedDelete");
    t.barrier();
    assert_eq!(pods.created().len(), 1);

    t.set_refused(Operation::Delete, "pods", false);
    wait_rolled_out(&t, "app:2");
    pods.always("maxSurge holds", |pods| count(pods, Value::is_active) <= 4);
    pods.always("maxUnavailable holds", |pods| serving(pods) >= 3);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll() {
    let t = Test::new();
    t.create(deployment("web", 2));
    wait_rolled_out(&t, "app:1");

    t.kubectl("rollout pause deployment/web");
    assert_eq!(
        t.wait_condition(WEB, "Progressing", "Unknown", "DeploymentPaused")["message"],
        "Deployment is paused"
    );
    t.set_image(WEB, "app:2");
    t.set_image(WEB, "app:3");
    t.scale(WEB, 3);
    t.wait_status(
        WEB,
        json!({"replicas": 3, "updatedReplicas": 0, "availableReplicas": 3}),
    );
    wait_sizes(&t, &[("app:1", 3)]);

    t.kubectl("rollout resume deployment/web");
    assert_eq!(wait_rolled_out(&t, "app:3").annotation(REVISION), "2");
}

#[test]
fn one_that_is_created_paused_waits_for_its_first_replica_set() {
    let t = Test::new();
    t.create(deployment("web", 1).with(json!({"spec": {"paused": true}})));
    t.wait_condition(WEB, "Progressing", "Unknown", "DeploymentPaused");
    assert_eq!(t.list("rs").len(), 0);

    t.kubectl("rollout resume deployment/web");
    wait_rolled_out(&t, "app:1");
}
