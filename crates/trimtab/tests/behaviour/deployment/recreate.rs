use super::*;

fn recreating(replicas: i64) -> Value {
    deployment("web", replicas).with(json!({"spec": {"strategy": {"type": "Recreate"}}}))
}

#[test]
fn no_new_pod_starts_while_an_old_one_is_terminating() {
    let t = Test::new();
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(recreating(3));
    wait_rolled_out(&t, "app:1");
    set_of(&t, "app:1")["metadata"]["annotations"].assert_has(json!({DESIRED: "3", MAX: "3"}));
    let pods = t.record("pods");

    t.set_image(WEB, "app:2");
    t.wait_list("pods", "all terminating", |pods| {
        count(pods, Value::is_terminating) == 3
    });
    t.wait_status(
        WEB,
        json!({"replicas": 0, "conditions": [{"type": "Available", "status": "False"}]}),
    );
    t.barrier();
    wait_sizes(&t, &[("app:1", 0)]);

    t.script_shutdown(|_| Shutdown::Exit(0));
    assert_eq!(wait_rolled_out(&t, "app:2").annotation(REVISION), "2");
    pods.always("two versions never run together", |pods| {
        let running = |image| {
            count(pods, |pod| {
                pod.image() == image && pod["status"]["phase"] != "Succeeded"
            })
        };
        running("app:1") == 0 || running("app:2") == 0
    });
}

#[test]
fn a_pod_that_has_ended_does_not_hold_up_the_new_ones() {
    let t = Test::new();
    t.create(recreating(1));
    let failed = t.wait_ready_pods(1).remove(0);
    t.set_pod(failed.name(), PodState::Exited(1));
    let pods = t.wait_list("pods", "replaced", |pods| {
        count(pods, Value::is_ready) == 1 && pods.len() == 2
    });
    t.script_shutdown(|_| Shutdown::Hold);

    t.set_image(WEB, "app:2");
    t.wait_list("pods", "one is terminating", |pods| {
        count(pods, Value::is_terminating) == 1
    });
    t.wait_status(WEB, json!({"replicas": 0}));
    t.set_pod(
        pods.iter().find(|pod| pod.is_ready()).unwrap().name(),
        PodState::Exited(0),
    );
    if upstream_differs("it does not notice the last old pod's end while any pod is left") {
        t.barrier();
        t.patch(WEB, json!({"metadata": {"labels": {"look": "again"}}}));
    }

    t.wait_status(
        WEB,
        json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}),
    );
    assert!(t.exists(&failed.target()));
}
