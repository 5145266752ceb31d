//! The field numbers of the views behind namespaces, Services, nodes and budgets.

use serde_json::{Value, json};
use trimtab_api::{
    Raw, Str,
    wire::{Message, Path},
};
use trimtab_runtime::view::View;

use super::{
    config_map::ConfigMap, disruption_budget::DisruptionBudget, endpoint_slice::*,
    endpoints::Endpoints, fixtures, lease::Lease, namespace::Namespace, node::Node, pod::Pod,
    service::Service,
};

/// `same!(json, "/a/b" => value, ...)`.
macro_rules! same {
    ($json:expr, $($pointer:literal => $value:expr),* $(,)?) => {
        $(assert_eq!(Some(&json!($value)), Value::pointer(&$json, $pointer), $pointer);)*
    };
}
pub(super) use same;

#[test]
fn node_and_lease_fields_have_their_numbers() {
    let (bytes, json) = fixtures::load("core.v1.Node");
    assert!(
        Node::decode(Raw::Protobuf(&bytes))
            .unwrap_err()
            .to_string()
            .contains("podCIDRsValue")
    );
    let bytes = Path::<Str>::new("", &[2, 7])
        .set(&bytes, &"10.0.0.0/24".into())
        .unwrap();
    let bytes = Path::<Str>::new("", &[3, 4, 1])
        .set(&bytes, &"Ready".into())
        .unwrap();
    let node = Node::decode(Raw::Protobuf(&bytes)).unwrap();
    same!(json,
        "/spec/unschedulable" => node.unschedulable,
        "/spec/taints" => *node.taints,
        "/status/volumesInUse" => *node.volumes_in_use,
        "/status/volumesAttached" => *node.volumes_attached,
        "/status/conditions/0/lastHeartbeatTime" => node.conditions[0].last_heartbeat,
        "/status/conditions/0/lastTransitionTime" => node.conditions[0].last_transition,
    );
    let (lease, json) = fixtures::view::<Lease>("coordination.k8s.io.v1.Lease");
    same!(json, "/spec/renewTime" => format!("{:.6}", lease.renewed.unwrap().timestamp()));
}

#[test]
fn the_network_fields_and_tolerations_of_a_pod_have_their_numbers() {
    let (pod, json) = fixtures::view::<Pod>("core.v1.Pod");
    let port = &pod.shared_spec.containers[0].ports[0];
    let toleration = &pod.shared_spec.tolerations[0];
    same!(json,
        "/spec/hostname" => pod.hostname,
        "/spec/subdomain" => pod.shared_spec.subdomain,
        "/spec/containers/0/ports/0/name" => port.name,
        "/spec/containers/0/ports/0/containerPort" => port.number,
        "/spec/containers/0/ports/0/protocol" => port.protocol,
        "/spec/tolerations/0" => json!({
            "key": toleration.key,
            "operator": toleration.operator,
            "value": toleration.value,
            "effect": toleration.effect,
            "tolerationSeconds": toleration.seconds,
        }),
    );
}

#[test]
fn service_and_endpoint_fields_have_their_numbers() {
    let (service, json) = fixtures::view::<Service>("core.v1.Service");
    same!(json,
        "/spec/selector" => service.spec.selector,
        "/spec/clusterIP" => service.spec.cluster_ip,
        "/spec/publishNotReadyAddresses" => service.spec.publish_not_ready_addresses,
        "/spec/ports/0/name" => service.spec.ports[0].name,
        "/spec/ports/0/protocol" => service.spec.ports[0].protocol,
        "/spec/ports/0/targetPort" => service.spec.ports[0].target.as_text(),
        "/spec/ports/0/appProtocol" => service.spec.ports[0].app_protocol,
    );
    let bytes = fixtures::load("core.v1.Service").0;
    let text = |numbers| Path::<Str>::new("", numbers).get(&bytes).unwrap();
    same!(json,
        "/spec/ipFamilies/0" => text(&[2, 19]),
        "/spec/trafficDistribution" => text(&[2, 23]),
    );

    let (endpoints, json) = fixtures::view::<Endpoints>("core.v1.Endpoints");
    let subset = endpoints.content().unwrap().0.remove(0);
    let bytes = fixtures::load("core.v1.Endpoints").0;
    assert_eq!(
        Ok(subset.encode().as_slice()),
        trimtab_api::wire::find(&bytes, &[2]),
        "every field is named"
    );
    same!(json,
        "/subsets/0/addresses/0/hostname" => subset.ready[0].hostname,
        "/subsets/0/notReadyAddresses/0/nodeName" => subset.not_ready[0].node,
        "/subsets/0/ports/0/protocol" => subset.ports[0].protocol,
    );

    let (slice, json) = fixtures::view::<EndpointSlice>("discovery.k8s.io.v1.EndpointSlice");
    let Content {
        endpoints,
        ports,
        address_type,
    } = slice.content().unwrap().0;
    let hints = endpoints[0].hints.clone().unwrap();
    assert_eq!(address_type, AddressType::Other);
    same!(json,
        "/endpoints/0/addresses" => endpoints[0].addresses,
        "/endpoints/0/conditions/terminating" => endpoints[0].conditions.terminating,
        "/endpoints/0/hostname" => endpoints[0].hostname,
        "/endpoints/0/nodeName" => endpoints[0].node,
        "/endpoints/0/zone" => endpoints[0].zone,
        "/endpoints/0/targetRef/uid" => endpoints[0].target.as_ref().unwrap().uid,
        "/endpoints/0/hints/forZones/0/name" => hints.for_zones[0].name,
        "/endpoints/0/hints/forNodes/0/name" => hints.for_nodes[0].name,
        "/ports/0" => json!({
            "name": ports[0].name,
            "protocol": ports[0].protocol,
            "port": ports[0].number,
            "appProtocol": ports[0].app_protocol,
        }),
    );
}

#[test]
fn namespace_config_map_and_budget_fields_have_their_numbers() {
    let (namespace, json) = fixtures::view::<Namespace>("core.v1.Namespace");
    same!(json,
        "/spec/finalizers" => *namespace.finalizers,
        "/status/conditions/0/lastTransitionTime" => namespace.conditions[0].last_transition,
        "/status/conditions/0/reason" => namespace.conditions[0].reason,
        "/status/conditions/0/message" => namespace.conditions[0].message,
    );
    let (config_map, json) = fixtures::view::<ConfigMap>("core.v1.ConfigMap");
    same!(json, "/data" => config_map.data);

    let (budget, json) = fixtures::view::<DisruptionBudget>("policy.v1.PodDisruptionBudget");
    let spec = budget.spec.clone();
    let status = &budget.status;
    assert!(status.disrupted_pods.contains_key("disruptedPodsKey"));
    same!(json,
        "/spec/minAvailable" => spec.min_available.unwrap().as_text(),
        "/spec/maxUnavailable" => spec.max_unavailable.unwrap().as_text(),
        "/spec/selector/matchLabels" => spec.selector.unwrap().match_labels,
        "/status/observedGeneration" => status.observed_generation,
        "/status/disruptionsAllowed" => status.disruptions_allowed,
        "/status/currentHealthy" => status.current_healthy,
        "/status/desiredHealthy" => status.desired_healthy,
        "/status/expectedPods" => status.expected_pods,
        "/status/conditions/0" => status.conditions[0],
    );
}
