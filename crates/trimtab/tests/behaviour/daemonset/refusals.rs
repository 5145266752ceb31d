//! A DaemonSet whose new pods are refused.

use super::{updates::rolling, *};

const FOR_THE_FIRST_NODE: &str = "has(object.spec.affinity) && object.spec.affinity.nodeAffinity\
    .requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]\
    .matchFields[0].values[0] == 'node-0'";

/// Starts an update whose first create is refused, has the old pods turn unready, and counts those
/// that go.
fn pods_lost_while_creates_are_refused(set: Value) -> usize {
    let t = Test::new();
    t.create(set);
    wait_rolled_out(&t, "app:1");
    let pods = t.record("pods");
    t.set_refused(Operation::Create, "pods", true);
    t.set_image(AGENT, "app:2");
    t.wait_event(AGENT, "FailedCreate", REFUSED);

    t.script(|pod| {
        if pod.image() == "app:1" {
            PodState::Unready
        } else {
            PodState::Ready
        }
    });
    t.wait_status(AGENT, json!({"numberReady": 0}));
    t.barrier();
    let lost = pods.deleted().len();

    t.set_refused(Operation::Create, "pods", false);
    t.patch(AGENT, json!({"metadata": {"labels": {"look": "again"}}}));
    wait_rolled_out(&t, "app:2");
    lost
}

#[test]
fn with_a_surge_no_unready_pod_goes_while_its_replacement_is_refused() {
    assert_eq!(
        pods_lost_while_creates_are_refused(rolling(json!(1), json!(0))),
        0
    );
}

#[test]
fn without_a_surge_an_update_stops_at_the_first_pod_that_it_cannot_replace() {
    assert_eq!(
        pods_lost_while_creates_are_refused(rolling(json!(0), json!(1))),
        1
    );
}

#[test]
fn unready_pods_are_replaced_at_once_and_within_the_surge() {
    let t = Test::new();
    t.script(|_| PodState::Unready);
    t.create(rolling(json!(1), json!(0)));
    t.wait_images(&["app:1"; 3]);
    let pods = t.record("pods");
    t.set_image(AGENT, "app:2");
    t.wait_images(&["app:2"; 3]);
    if !upstream_differs("it starts a new pod beside every unready one, whatever the limit") {
        assert_eq!(pods.peak(|pods| count(pods, Value::is_active)), 4);
    }
}

#[test]
fn a_pod_that_is_refused_on_the_first_node_holds_up_no_other_node() {
    let t = Test::new();
    t.set_refused_if(Operation::Create, "pods", FOR_THE_FIRST_NODE, true);
    t.create(agent(json!({})));
    assert!(
        t.wait_ready_pods(2)
            .iter()
            .all(|pod| node_of(pod) != "node-0")
    );

    t.set_refused_if(Operation::Create, "pods", FOR_THE_FIRST_NODE, false);
    wait_rolled_out(&t, "app:1");
}

#[test]
fn a_surge_passes_over_a_node_that_refuses_it() {
    let t = Test::new();
    t.create(rolling(json!(1), json!(0)));
    wait_rolled_out(&t, "app:1");
    t.set_refused_if(Operation::Create, "pods", FOR_THE_FIRST_NODE, true);
    t.set_image(AGENT, "app:2");
    t.wait_list("pods", "only the first node has an old pod", |pods| {
        pods.len() == 3
            && pods
                .iter()
                .all(|pod| (pod.image() == "app:1") == (node_of(pod) == "node-0"))
    });
}
