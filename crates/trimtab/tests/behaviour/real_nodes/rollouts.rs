//! Rollouts of pods with probes, an init container, a sidecar and a slow termination. Release 2
//! works, and release 3 crashes.

use super::apps::*;
use super::cluster::Kubeadm;
use crate::support::*;

fn full_app(workload: Value) -> Value {
    workload.with(serving(1, OPEN)).with(with_helpers())
}

/// Rolls out the crashing release, and checks that only one pod gets it, however often that
/// restarts. Returns that pod.
#[track_caller]
fn stop_at_a_crash_loop(t: &Test, target: &str, least_serving: usize) -> Value {
    let history = t.record("pods");
    t.patch(target, crashing(3));
    t.wait_list("pods", "one has restarted", |pods| {
        pods.iter().any(|it| restarts(it) > 0)
    });
    history.always("the others serve", |pods| {
        count(pods, is_serving) >= least_serving
    });
    let mut created = history.created();
    assert_eq!(created.len(), 1, "{:?}", names(&created));
    created.remove(0)
}

pub fn a_deployment_stays_available_and_stops_at_a_crash_loop(cluster: &Kubeadm, t: &Test) {
    t.create(service("web"));
    t.create(full_app(deployment("web", 2)));
    for pod in wait_release(t, 1, 2) {
        let node = t.get(&format!("node/{}", node_of(&pod)));
        let network = node.text("/spec/podCIDR").trim_end_matches("0/24");
        assert!(pod.text("/status/podIP").starts_with(network), "{pod}");
    }
    let history = t.record("pods");
    let slices = t.record("endpointslices");

    t.patch("deployment/web", serving(2, OPEN));

    let settled = wait_release(t, 2, 2);
    history.always("two serve, and at most three are active", |pods| {
        count(pods, is_serving) >= 2 && count(pods, Value::is_active) <= 3
    });
    let conditions = json!({"ready": false, "serving": true, "terminating": true});
    let draining = json!({"endpoints": [{"conditions": conditions}]});
    assert_eq!(slices.peak(|all| count(all, |it| it.has(&draining))), 1);

    stop_at_a_crash_loop(t, "deployment/web", 2);
    t.patch(
        "deployment/web",
        json!({"spec": {"progressDeadlineSeconds": 2}}),
    );
    t.wait_condition(
        "deployment/web",
        "Progressing",
        "False",
        "ProgressDeadlineExceeded",
    );
    cluster.run(&format!(
        "kubectl -n {} rollout undo deployment/web",
        t.namespace
    ));
    assert_eq!(
        container_ids(&wait_release(t, 2, 2)),
        container_ids(&settled)
    );
}

pub fn recreate_waits_for_slow_termination(_: &Kubeadm, t: &Test) {
    let strategy = json!({"spec": {"strategy": {"type": "Recreate"}}});
    t.create(full_app(deployment("web", 1)).with(strategy));
    wait_release(t, 1, 1);
    let history = t.record("pods");

    t.patch("deployment/web", serving(2, OPEN));

    wait_release(t, 2, 1);
    history.always("at most one pod has not ended", |pods| {
        let has_ended = |pod: &Value| matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        count(pods, |it| !has_ended(it)) <= 1
    });
}

pub fn a_stateful_set_rolls_from_the_top_and_stops_at_a_crash_loop(_: &Kubeadm, t: &Test) {
    t.create(full_app(stateful_set("db", 2)));
    wait_release(t, 1, 2);
    let history = t.record("pods");

    t.patch("statefulset/db", serving(2, OPEN));

    wait_release(t, 2, 2);
    history.always("one serves", |pods| count(pods, is_serving) >= 1);
    let deleted = history.deleted();
    assert_eq!(
        Vec::from_iter(deleted.iter().map(Value::name)),
        ["db-1", "db-0"]
    );

    assert_eq!(stop_at_a_crash_loop(t, "statefulset/db", 1).name(), "db-1");
    // A rollback would wait for the broken pod, so this set is not kept for later stories.
    t.delete("statefulset/db");
    t.wait_count("pods", 0);
}

pub fn a_daemon_set_rolls_node_by_node_and_stops_at_a_crash_loop(cluster: &Kubeadm, t: &Test) {
    t.create(full_app(daemon_set("agent")));
    wait_release(t, 1, 2);
    let history = t.record("pods");

    t.patch("daemonset/agent", serving(2, OPEN));

    wait_release(t, 2, 2);
    history.always("one serves", |pods| count(pods, is_serving) >= 1);

    stop_at_a_crash_loop(t, "daemonset/agent", 1);
    cluster.run(&format!(
        "kubectl -n {} rollout undo daemonset/agent",
        t.namespace
    ));
    let pods = wait_release(t, 2, 2);
    assert_ne!(node_of(&pods[0]), node_of(&pods[1]));
}
