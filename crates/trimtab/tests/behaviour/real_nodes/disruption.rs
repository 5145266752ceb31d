//! Pods that lose their node.

use super::apps::*;
use super::cluster::{Kubeadm, must};
use crate::support::*;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// Runs `start` while pods can be scheduled only to the first worker.
fn on_the_first_worker<T>(cluster: &Kubeadm, start: impl FnOnce() -> T) -> T {
    cluster.run("kubectl cordon worker-2");
    let started = start();
    cluster.run("kubectl uncordon worker-2");
    started
}

pub fn a_drain_keeps_to_the_budget(cluster: &Kubeadm, t: &Test) {
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    t.create(object("policy/v1", "PodDisruptionBudget", "web").with(budget));
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let script = "trap 'exit 1' TERM; until test -e /gates/drained; do sleep 1; done";
    let batch = job("batch")
        .with(running(container("app", script)))
        .with(json!({"spec": {"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}}));
    on_the_first_worker(cluster, || {
        t.create(deployment("web", 2).with(serving(1, OPEN)));
        t.create(batch);
        t.wait_ready_pods(3);
    });
    t.wait_status("pdb/web", json!({"disruptionsAllowed": 1}));
    let web = t.record("pods?labelSelector=app=web");

    let said = cluster.run("kubectl drain worker-1 --ignore-daemonsets 2>&1");

    assert!(
        said.contains("would violate the pod's disruption budget"),
        "{said}"
    );
    web.always("one pod serves", |pods| count(pods, is_serving) >= 1);
    // An eviction is no failure of the Job, by its policy.
    cluster.open_gate("drained");
    t.wait_status("job/batch", json!({"succeeded": 1, "failed": 0}));
    t.wait_status(
        "deployment/web",
        json!({"replicas": 2, "availableReplicas": 2}),
    );
    assert!(t.list("pods").iter().all(|it| node_of(it) == "worker-2"));
    cluster.run("kubectl uncordon worker-1");
}

pub fn a_dead_kubelets_pods_move_or_wait_as_they_tolerate(cluster: &Kubeadm, t: &Test) {
    let worker = &cluster.workers[0];
    let toleration = json!({
        "key": UNREACHABLE,
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 1,
    });
    let pods = on_the_first_worker(cluster, || {
        let hasty = deployment("hasty", 1).with(pod_spec(json!({"tolerations": [toleration]})));
        t.create(hasty.with(serving(1, OPEN)));
        t.create(deployment("patient", 1).with(serving(1, OPEN)));
        t.wait_ready_pods(2)
    });
    let [hasty, patient] = [pods[0].target(), pods[1].target()];

    must(worker.kill_kubelet());

    let taints = json!([
        {"key": UNREACHABLE, "effect": "NoSchedule"},
        {"key": UNREACHABLE, "effect": "NoExecute"},
    ]);
    t.wait_for("node/worker-1", json!({"spec": {"taints": taints}}));
    t.wait_condition("node/worker-1", "Ready", "Unknown", "NodeStatusUnknown");
    t.wait(&patient, "not ready", |pod| !pod.is_ready());
    t.wait_list("pods?labelSelector=app=hasty", "replaced", |pods| {
        pods.iter()
            .any(|it| is_serving(it) && node_of(it) == "worker-2")
    });
    // Only its kubelet can say that it has stopped.
    assert!(t.get(&hasty).is_terminating());

    must(worker.start_kubelet());

    cluster.wait_node_ready(worker);
    t.wait_gone(&hasty);
    let kept = t.wait(&patient, "serving", is_serving);
    assert_eq!(container_ids(&[kept]), container_ids(&pods[1..]));
}
