//! A Service with enough pods to be planned by its changes.

use serde_json::{Value, json};
use tokio::time::Instant;
use trimtab_world::{Fault, nodes::PodState, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{Settings, is_ready, items, text};

const SLICES: &str = "endpointslices.discovery.k8s.io";
const ZONE: &str = "topology.kubernetes.io/zone";
const PODS: usize = 66;

async fn start() -> Scenario {
    let mut settings = Settings::default();
    settings.options.endpoint_slice.max_endpoints_per_slice = 10;
    let t = Scenario::start_with(2, settings).await;
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    t.create(
        "services",
        &json!({"metadata": {"name": "web"}, "spec": spec}),
    );
    t.create(REPLICA_SETS, &workload("web", json!({"replicas": PODS})));
    pass(10).await;
    t
}

fn slice_entries(t: &Scenario) -> Vec<Value> {
    let slices = t.list(SLICES);
    let own = slices.iter().filter(|it| it.name().starts_with("web-"));
    own.flat_map(|it| items(&it["endpoints"]))
        .cloned()
        .collect()
}

#[track_caller]
fn assert_lists_the_pods(t: &Scenario) {
    let pods = t.list("pods");
    let wanted = pods.iter().map(|it| (it.name().to_owned(), is_ready(it)));
    let wanted: Vec<_> = wanted.collect();
    let pod_of = |entry: &Value| text(&entry["targetRef"]["name"]).to_owned();

    let entry = |it: &Value| (pod_of(it), it["conditions"]["ready"] == true);
    let mut in_slices: Vec<_> = slice_entries(t).iter().map(entry).collect();
    in_slices.sort();
    assert_eq!(in_slices, wanted);

    let endpoints = t.get("endpoints", "web");
    let mut in_endpoints = Vec::new();
    for (list, ready) in [("addresses", true), ("notReadyAddresses", false)] {
        let addresses = items(&endpoints["subsets"][0][list]).iter();
        in_endpoints.extend(addresses.map(|it| (pod_of(it), ready)));
    }
    in_endpoints.sort();
    assert_eq!(in_endpoints, wanted);
}

async fn set_pod(t: &Scenario, position: usize, state: PodState) {
    let pod = t.list("pods")[position].clone();
    let set = t.cluster.nodes.set("default", pod.name(), state).await;
    set.expect("the pod exists");
}

#[test]
fn a_large_service_follows_its_pods_and_nodes_through_faults() {
    simulate(1, async {
        let t = start().await;
        assert_lists_the_pods(&t);

        // Each loss of readiness is one write, and none waits for the window of the one before.
        let began = Instant::now();
        for position in 0..3 {
            set_pod(&t, position, PodState::Unready).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            assert_lists_the_pods(&t);
        }
        for resource in [SLICES, "endpoints"] {
            let writes = t.times(resource, |_| true);
            assert_eq!(writes.iter().filter(|time| **time >= began).count(), 3);
        }

        t.connection().script(|request| {
            let is_write = matches!(&*request.verb, "create" | "update" | "delete");
            let faults = [Fault::Refuse(500), Fault::LoseReply, Fault::Refuse(403)];
            let fault = faults.get(fastrand::usize(..5)).cloned();
            fault.filter(|_| is_write && request.resource.starts_with("endpoint"))
        });
        for (round, replicas) in [PODS + 8, PODS - 12, PODS].into_iter().enumerate() {
            t.patch(
                REPLICA_SETS,
                "web",
                &json!({"spec": {"replicas": replicas}}),
            );
            set_pod(&t, round, PodState::Ready).await;
            set_pod(&t, 20 + round, PodState::Unready).await;
            pass(2).await;
        }
        let slices = t.list(SLICES);
        let slice = slices.iter().find(|it| it.name().starts_with("web-"));
        t.delete(SLICES, slice.unwrap().name());
        t.connection().heal();
        pass(90).await;
        assert_lists_the_pods(&t);

        let node = &t.cluster.nodes.names()[0];
        t.patch(
            "nodes",
            node,
            &json!({"metadata": {"labels": {ZONE: "west"}}}),
        );
        pass(2).await;
        for entry in slice_entries(&t) {
            assert_eq!(entry["zone"] == "west", entry["nodeName"] == **node);
        }

        t.patch(
            "services",
            "web",
            &json!({"spec": {"ports": [{"port": 81}]}}),
        );
        pass(2).await;
        assert_lists_the_pods(&t);
        let slices = t.list(SLICES);
        let mut own = slices.iter().filter(|it| it.name().starts_with("web-"));
        assert!(own.all(|slice| slice["ports"][0]["port"] == 81));
        assert_eq!(
            t.get("endpoints", "web")["subsets"][0]["ports"][0]["port"],
            81
        );
    });
}
