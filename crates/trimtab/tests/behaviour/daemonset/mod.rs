mod nodes;
mod refusals;
mod updates;

use crate::support::*;

const AGENT: &str = "daemonset/agent";
const HASH: &str = "controller-revision-hash";

fn agent(spec: Value) -> Value {
    daemon_set("agent").with(json!({"spec": spec}))
}

/// The node that a pod is meant for.
fn node_of(pod: &Value) -> &str {
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    affinity["requiredDuringSchedulingIgnoredDuringExecution"]
        .text("/nodeSelectorTerms/0/matchFields/0/values/0")
}

#[track_caller]
fn wait_rolled_out(t: &Test, image: &str) -> Vec<Value> {
    t.wait_images(&[image; 3]);
    t.wait_status(
        AGENT,
        json!({
            "desiredNumberScheduled": 3,
            "currentNumberScheduled": 3,
            "updatedNumberScheduled": 3,
            "numberReady": 3,
            "numberAvailable": 3,
            "numberUnavailable": 0,
            "numberMisscheduled": 0,
        }),
    );
    t.list("pods")
}

/// Of two pods on a node the older stays, and ages are in seconds.
fn wait_a_second_old(t: &Test, pods: &[Value]) {
    let is_old = |pod: &Value| *pod.text("/metadata/creationTimestamp") < *ago(0).to_string();
    t.wait_until("the pods are a second old", || pods.iter().all(is_old));
}

#[test]
fn each_node_gets_one_pod_that_is_pinned_to_it_and_tolerates_its_troubles() {
    let t = Test::new();
    let linux = json!({"matchExpressions": [{
        "key": "kubernetes.io/os",
        "operator": "In",
        "values": ["linux"],
    }]});
    let preferred = json!([{"weight": 1, "preference": linux}]);
    let affinity = |term: Value| {
        json!({"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
            "preferredDuringSchedulingIgnoredDuringExecution": preferred,
        }})
    };
    let exists = |key: &str, effect: &str| {
        json!({
            "key": format!("node.kubernetes.io/{key}"),
            "operator": "Exists",
            "effect": effect,
        })
    };
    let own = json!([
        exists("unreachable", "NoExecute").with(json!({"tolerationSeconds": 5})),
        {"key": "a", "value": "b"},
    ]);
    let spec =
        json!({"hostNetwork": true, "affinity": affinity(linux.clone()), "tolerations": own});
    let set = t.create(agent(json!({"template": {"spec": spec}})));
    let pods = wait_rolled_out(&t, "app:1");

    let revision = t.wait_history(&[(1, "app:1")]).remove(0);
    let hash = revision.label(HASH);
    assert_eq!(revision.name(), format!("agent-{hash}"));
    assert_eq!(
        revision["metadata"]["labels"],
        json!({"app": "agent", HASH: hash})
    );
    assert_eq!(
        revision["metadata"]["annotations"],
        set["metadata"]["annotations"]
    );
    for node in t.nodes().names() {
        let pod = pods
            .iter()
            .find(|pod| pod["spec"]["nodeName"] == node)
            .unwrap();
        assert_eq!(
            pod["metadata"]["labels"],
            json!({"app": "agent", HASH: hash, "pod-template-generation": "1"})
        );
        assert_eq!(
            pod["metadata"]["ownerReferences"],
            json!([set.owner_reference()])
        );
        let pinned =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        assert_eq!(pod["spec"]["affinity"], affinity(pinned));
        let mut tolerations = vec![
            exists("unreachable", "NoExecute"),
            own[1].clone(),
            exists("not-ready", "NoExecute"),
        ];
        let troubles = [
            "disk-pressure",
            "memory-pressure",
            "pid-pressure",
            "unschedulable",
            "network-unavailable",
        ];
        tolerations.extend(troubles.map(|key| exists(key, "NoSchedule")));
        assert_eq!(pod.items("/spec/tolerations"), tolerations);
    }
    let event = t.wait_event(
        AGENT,
        "SuccessfulCreate",
        &format!("Created pod: {}", pods[0].name()),
    );
    event.assert_has(json!({"source": {"component": "daemonset-controller"}}));
    t.wait_creation_events(AGENT);
    t.assert_settled(AGENT);
}

#[test]
fn a_duplicate_is_removed_and_a_pod_that_ended_or_left_is_replaced() {
    let t = Test::new();
    t.create(agent(json!({})));
    let pods = wait_rolled_out(&t, "app:1");
    wait_a_second_old(&t, &pods);
    t.create(pod("twin", "agent").with(json!({"spec": {"nodeName": "node-1"}})));
    t.wait_gone("pod/twin");
    assert_eq!(uids(&wait_rolled_out(&t, "app:1")), uids(&pods));

    t.set_pod(pods[0].name(), PodState::Exited(1));
    let text = format!(
        "Found failed daemon pod {}/{} on node {}, will try to kill it",
        t.namespace,
        pods[0].name(),
        node_of(&pods[0])
    );
    assert_eq!(
        t.wait_event(AGENT, "FailedDaemonPod", &text)["type"],
        "Warning"
    );
    t.set_pod(pods[1].name(), PodState::Exited(0));
    t.wait_event(AGENT, "SucceededDaemonPod", "will try to delete it");
    let left = t.patch(
        &pods[2].target(),
        json!({"metadata": {"labels": {"app": "debug"}}}),
    );
    t.wait(&left.target(), "released", |pod| pod.controller().is_null());
    t.delete(&left.target());
    for pod in &pods {
        t.wait_gone(&pod.target());
    }
    wait_rolled_out(&t, "app:1");
}

#[test]
fn pods_that_keep_failing_on_a_node_are_replaced_ever_more_slowly() {
    let t = Test::new();
    t.script(|_| PodState::Exited(1));
    let pods = t.record("pods");
    t.create(agent(
        json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-0"}}}}),
    ));
    let made = pods.wait_created(4);
    assert!(
        born(&made[3]) - born(&made[0]) >= 3,
        "the second and third wait 1 s and 2 s"
    );
    t.delete(AGENT);
}

#[test]
#[ignore = "shared: reads Kubernetes' own manifests from the folder in TRIMTAB_SHARED"]
fn shared_sysdig_rolls_out_updates_and_rolls_back() {
    let t = Test::new();
    let apply = format!(
        "apply -f {}",
        shared_file("manifests/sysdig-daemonset.yaml").display()
    );
    for (command, image) in [
        (&*apply, "sysdig/agent"),
        ("set image ds/sysdig-agent sysdig-agent=agent:2", "agent:2"),
        ("rollout undo ds/sysdig-agent", "sysdig/agent"),
    ] {
        t.kubectl(command);
        t.wait_images(&[image; 3]);
        t.kubectl("rollout status ds/sysdig-agent --timeout=90s");
    }
}
