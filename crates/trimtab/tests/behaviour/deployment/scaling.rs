use super::*;

#[test]
fn scaling_resizes_the_replica_set_without_a_new_revision() {
    let t = Test::new();
    t.create(deployment("web", 1));
    wait_rolled_out(&t, "app:1");

    for (replicas, max) in [(5, "7"), (0, "0"), (2, "3")] {
        t.kubectl(&format!("scale deployment/web --replicas={replicas}"));
        wait_rolled_out(&t, "app:1");
        wait_sizes(&t, &[("app:1", replicas)]);
        let annotations = json!({REVISION: "1", DESIRED: replicas.to_string(), MAX: max});
        assert_eq!(set_of(&t, "app:1")["metadata"]["annotations"], annotations);
    }

    // The Deployment has the last word on the size, and on the existence, of its ReplicaSet.
    let set = set_of(&t, "app:1");
    t.scale(&set.target(), 0);
    wait_sizes(&t, &[("app:1", 2)]);
    t.delete(&set.target());
    t.wait(&set.target(), "made anew", |new| new.uid() != set.uid());
}

#[test]
fn scaling_in_mid_rollout_is_shared_in_proportion() {
    let t = Test::new();
    t.break_the_broken_image();
    t.create(rolling(10, json!(3), json!(2)));
    wait_rolled_out(&t, "app:1");
    t.set_image(WEB, "broken");
    wait_sizes(&t, &[("app:1", 8), ("broken", 5)]);

    t.scale(WEB, 15);
    wait_sizes(&t, &[("app:1", 11), ("broken", 7)]);
    for set in t.list("rs") {
        set["metadata"]["annotations"].assert_has(json!({DESIRED: "15", MAX: "18"}));
    }

    // Paused, so that the rollout does not use the room that the scale-down leaves.
    t.patch(WEB, json!({"spec": {"paused": true, "replicas": 6}}));
    wait_sizes(&t, &[("app:1", 5), ("broken", 4)]);

    t.scale(WEB, 0);
    wait_sizes(&t, &[("app:1", 0), ("broken", 0)]);
    t.scale(WEB, 2);
    wait_sizes(&t, &[("app:1", 0), ("broken", 2)]);
}

#[test]
fn scale_down_thins_out_crowded_nodes_first() {
    let t = Test::new();
    t.script(|_| PodState::Untouched);
    t.create(deployment("web", 5));
    let nodes = ["node-0", "node-1", "node-1", "node-1", "node-2"];
    for (pod, node) in t.wait_count("pods", 5).iter().zip(nodes) {
        let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": node}});
        t.try_post(&format!("pod/{}/binding", pod.name()), binding)
            .unwrap();
    }
    t.wait_list("pods", "bound", |pods| {
        pods.iter().all(|pod| pod["spec"]["nodeName"].is_string())
    });
    t.script(|_| PodState::Ready);
    wait_rolled_out(&t, "app:1");

    t.scale(WEB, 3);

    let left = t.wait_ready_pods(3);
    assert_eq!(
        left.iter()
            .map(|pod| pod.text("/spec/nodeName"))
            .collect::<Vec<_>>(),
        ["node-0", "node-1", "node-2"]
    );
}
