//! Nodes that fail, and what becomes of their pods.

use serde_json::{Value, json};
use tokio::time::Instant;
use trimtab_world::{Commit, Object, nodes::Shutdown, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{condition, is_ready, items};

fn is_being_emptied(node: &Object) -> bool {
    let taints = items(&node["spec"]["taints"]);
    taints.iter().any(|taint| taint["effect"] == "NoExecute")
}

/// Reports as a kubelet would.
fn report_not_ready(t: &Scenario, node: &str) {
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    t.patch("nodes", &format!("{node}/status"), &status);
}

fn set_taints(t: &Scenario, taints: Value) {
    t.patch("nodes", "node-0", &json!({"spec": {"taints": taints}}));
}

fn create_tolerating(t: &Scenario, name: &str, tolerations: Value) {
    let mut pod = pod_on(name, "node-0");
    pod["spec"]["tolerations"] = tolerations;
    t.create("pods", &pod);
}

/// How many seconds after `since` this pod's deletion began, if it has.
fn evicted_after(t: &Scenario, pod: &str, since: Instant) -> Option<u64> {
    Some(seconds_between(since, t.pod_deletion(pod)?))
}

#[test]
fn a_silent_node_has_50_seconds_of_grace_and_its_pods_300_more() {
    simulate(1, async {
        let t = Scenario::start(3).await;
        t.create("pods", &pod_on("web", "node-1"));
        t.create("pods", &pod_on("elsewhere", "node-0"));
        pass(20).await;

        t.cluster.nodes.silence("node-1").unwrap();

        pass(380).await;
        let is_its_lease = |it: &Commit| it.object().name() == "node-1";
        let heartbeats = t.times("leases.coordination.k8s.io", is_its_lease);
        let last_heartbeat = *heartbeats.last().unwrap();
        let marked = t.onsets("nodes", |node| condition(node, "Ready").is_none());
        let tainted = t.onsets("nodes", is_being_emptied);
        assert_eq!([marked.len(), tainted.len()], [1, 1]);
        // The monitor looks every 5 s: once to see the heartbeat, and once to see the silence.
        let silence = seconds_between(last_heartbeat, marked[0]);
        assert_within(silence, 50..=60, "marked");
        assert_within(seconds_between(marked[0], tainted[0]), 0..=5, "tainted");
        assert_eq!(evicted_after(&t, "web", tainted[0]), Some(300));
        assert!(is_ready(&t.get("pods", "elsewhere")));
    });
}

#[test]
fn evictions_are_paced_and_stop_in_a_small_zone_that_mostly_failed_and_in_a_total_outage() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        for name in ["a0", "a1", "a2", "a3", "b0", "b1", "b2"] {
            let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": name[..1]}}});
            t.cluster.nodes.add(name, zone).await.unwrap();
        }
        pass(10).await;

        // A zone that is wholly down is emptied at the full rate, while another has a ready node.
        for node in ["a1", "a2", "a3", "b0", "b1", "b2"] {
            report_not_ready(&t, node);
        }
        pass(60).await;
        assert_eq!(intervals(&t.onsets("nodes", is_being_emptied)), [10, 10]);

        report_not_ready(&t, "a0");
        pass(10).await;
        assert!(!t.list("nodes").iter().any(|node| is_being_emptied(node)));
        let in_small_zone = |node: &Object| node.name().starts_with('a') && is_being_emptied(node);
        assert_eq!(t.onsets("nodes", in_small_zone), []);
    });
}

#[test]
fn a_refused_taint_is_tried_again_with_every_look() {
    simulate(1, async {
        let t = Scenario::start(3).await;
        let attempts = t.refuse(403, |it| it.is_write() && it.resource == "nodes");
        report_not_ready(&t, "node-1");
        pass(130).await;
        let pauses = intervals(&attempts.times());
        assert!(pauses.len() >= 25, "{pauses:?}");
        assert!(pauses.iter().all(|pause| *pause <= 5), "{pauses:?}");

        t.connection().heal();

        pass(6).await;
        assert!(is_being_emptied(&t.get("nodes", "node-1")));
    });
}

#[test]
fn a_no_execute_taint_evicts_each_pod_when_its_toleration_ends() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.cluster.nodes.script_shutdown("", |_| Shutdown::Hold);
        let repair = |value| json!({"key": "repair", "value": value, "effect": "NoExecute"});
        create_tolerating(&t, "other-value", json!([repair("fan")]));
        create_tolerating(&t, "always", json!([{"operator": "Exists"}]));
        for (name, seconds) in [("briefly", 30), ("long", 90)] {
            let mut toleration = repair("disk");
            toleration["tolerationSeconds"] = seconds.into();
            create_tolerating(&t, name, json!([toleration]));
        }
        pass(1).await;

        let tainted = Instant::now();
        set_taints(&t, json!([repair("disk")]));
        pass(40).await;
        t.create("pods", &pod_on("late", "node-0"));
        pass(20).await;
        set_taints(&t, Value::Null);
        pass(60).await;

        let pods = ["other-value", "briefly", "late", "long", "always"];
        let evictions = pods.map(|pod| evicted_after(&t, pod, tainted));
        assert_eq!(evictions, [Some(0), Some(30), Some(40), None, None]);
        let briefly = t.get("pods", "briefly");
        let target = condition(&briefly, "DisruptionTarget").unwrap();
        assert_eq!(target["reason"], "DeletionByTaintManager");
        let message = "Taint manager: deleting due to NoExecute taint";
        assert_eq!(target["message"], message);
        let reason = "TaintManagerEviction";
        t.event(reason, "Marking for deletion Pod default/briefly");
        let event = t.event(reason, "Cancelling deletion of Pod default/long");
        assert_eq!(event["source"]["component"], "taint-eviction-controller");
    });
}

#[test]
fn a_new_taint_is_tolerated_for_its_whole_time() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let toleration =
            |key, seconds| json!({"key": key, "effect": "NoExecute", "tolerationSeconds": seconds});
        let tolerations = json!([toleration("first", 6000), toleration("second", 30)]);
        create_tolerating(&t, "patient", tolerations);
        set_taints(&t, json!([{"key": "first", "effect": "NoExecute"}]));
        pass(60).await;

        let swapped = Instant::now();
        set_taints(&t, json!([{"key": "second", "effect": "NoExecute"}]));

        pass(40).await;
        assert_eq!(evicted_after(&t, "patient", swapped), Some(30));
    });
}

#[test]
fn a_pods_missing_node_has_40_seconds_to_appear() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let created = Instant::now();
        t.create("pods", &pod_on("orphan", "absent"));
        t.create("pods", &pod_on("early", "late"));

        pass(39).await;
        t.cluster.nodes.add("late", json!({})).await.unwrap();

        pass(20).await;
        assert_eq!(evicted_after(&t, "orphan", created), Some(40));
        assert!(is_ready(&t.get("pods", "early")));
    });
}
