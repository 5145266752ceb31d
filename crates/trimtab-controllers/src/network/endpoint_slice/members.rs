//! Which pods are endpoints of a Service, and why the others are not.

use trimtab_api::Key;
use trimtab_runtime::{
    plan::Plan,
    view::{Object, Ref},
};

use super::{Snapshot, nodes::PodNodes};
use crate::{
    network::{
        backends,
        packing::{EndpointGroups, Group},
    },
    views::{
        endpoint_slice::{AddressType, Conditions, Endpoint, Port},
        node::Node,
        pod::Pod,
        service::Service,
    },
};

const MAX_WAITS: usize = 10;

pub fn wanted(snapshot: &Snapshot) -> EndpointGroups {
    let Snapshot { service, nodes, .. } = snapshot;
    let mut wanted = EndpointGroups::new();
    for family in backends::families(service) {
        for pod in &snapshot.pods {
            if let Some((group, endpoint)) = endpoint(service, nodes, pod, *family) {
                wanted.entry(group).or_default().push(endpoint);
            }
        }
        // With an empty slice, proxies can tell "no endpoints" from "not synced yet".
        if wanted.keys().all(|(known, _)| known != family) {
            wanted.insert((*family, Vec::new()), Vec::new());
        }
    }
    wanted
}

/// Those of the Service's ports that the pod has, sorted.
fn ports(service: &Service, pod: &Pod) -> Vec<Port> {
    let ports = service.spec.ports.iter().filter_map(|port| {
        Some(Port {
            number: Some(backends::port_number(pod, port)?),
            name: port.name.clone(),
            protocol: port.protocol.clone(),
            app_protocol: port.app_protocol.clone(),
        })
    });
    let mut ports: Vec<_> = ports.collect();
    ports.sort();
    ports
}

/// A pod whose node is gone is left out, since its address may have been given to another.
fn lacks_node(service: &Service, nodes: &PodNodes, pod: &Pod) -> bool {
    !service.spec.publish_not_ready_addresses && !nodes.exists(&pod.node)
}

/// Whether only the lack of its node keeps the pod from having an endpoint of this family.
pub fn is_skipped(service: &Service, nodes: &PodNodes, pod: &Pod, family: AddressType) -> bool {
    backends::address(pod, family).is_some() && lacks_node(service, nodes, pod)
}

pub fn warn_of_skipped<'a>(
    service: &Object<Service>,
    nodes: &PodNodes,
    pods: impl Iterator<Item = &'a Ref<Pod>> + Clone,
    plan: &mut Plan,
) {
    for family in backends::families(service) {
        for pod in pods
            .clone()
            .filter(|pod| is_skipped(service, nodes, pod, *family))
        {
            let name = pod.meta.name();
            let node = &pod.node;
            let cause = format!(
                "skipping Pod {name} for Service {}: Node {node} Not Found",
                service.meta.key()
            );
            plan.notice(super::failure(service, &cause));
        }
    }
}

/// The pod's endpoint of this family, without hints, and the group that it belongs to.
pub fn endpoint(
    service: &Object<Service>,
    nodes: &PodNodes,
    pod: &Object<Pod>,
    family: AddressType,
) -> Option<(Group, Endpoint)> {
    let address = backends::address(pod, family)?;
    if lacks_node(service, nodes, pod) {
        return None;
    }
    let serving = pod.is_ready();
    let terminating = pod.meta.is_deleting();
    let ready = service.spec.publish_not_ready_addresses || (serving && !terminating);
    let endpoint = Endpoint {
        addresses: vec![address.to_string()],
        conditions: Conditions {
            ready: Some(ready),
            serving: Some(serving),
            terminating: Some(terminating),
        },
        hostname: backends::hostname(pod, service),
        target: Some(backends::target(pod)),
        node: (!pod.node.is_empty()).then(|| pod.node.clone()),
        zone: nodes.zone(&pod.node).cloned(),
        hints: None,
    };
    Some(((family, ports(service, pod)), endpoint))
}

/// Says why pods that the Service selects get no traffic from it.
pub fn explain(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot { service, pods, .. } = snapshot;
    if let Some(selector) = &service.selector
        && pods.iter().all(|pod| pod.has_ended())
    {
        let found = if pods.is_empty() {
            "no pod in its namespace has them"
        } else {
            "all that have them have ended"
        };
        plan.wait(
            format!("a running pod with the labels {selector}; {found}"),
            [],
        );
    }
    explain_pods(service, &snapshot.nodes, pods.iter(), plan);
}

/// Whether [`explain_pods`] has something to say of the pod.
pub fn is_excluded(service: &Service, nodes: &PodNodes, pod: &Object<Pod>) -> bool {
    !pod.has_ended() && why_no_traffic(service, nodes, pod).is_some()
}

/// Says why the first few of these pods that get no traffic do not.
pub fn explain_pods<'a>(
    service: &Service,
    nodes: &PodNodes,
    pods: impl Iterator<Item = &'a Ref<Pod>>,
    plan: &mut Plan,
) {
    let excluded = pods
        .filter(|pod| !pod.has_ended())
        .filter_map(|pod| Some((pod, why_no_traffic(service, nodes, pod)?)));
    for (pod, why) in excluded.take(MAX_WAITS) {
        let mut objects = vec![(Pod::KIND, pod.meta.key())];
        if !pod.node.is_empty() && lacks_node(service, nodes, pod) {
            objects.push((Node::KIND, Key::cluster(&pod.node)));
        }
        let reason = format!("pod {}, which gets no traffic {why}", pod.meta.name());
        plan.wait(reason, objects);
    }
}

fn why_no_traffic(service: &Service, nodes: &PodNodes, pod: &Object<Pod>) -> Option<String> {
    let spec = &service.spec;
    if pod.meta.is_deleting() && !spec.publish_not_ready_addresses {
        return Some("because it is being deleted".into());
    }
    if pod.node.is_empty() {
        return Some("because it is not scheduled".into());
    }
    if lacks_node(service, nodes, pod) {
        return Some(format!("because its node {} does not exist", pod.node));
    }
    for family in backends::families(service) {
        if backends::address(pod, *family).is_none() {
            return Some(format!(
                "over {} because it has no such address",
                family.as_str()
            ));
        }
    }
    for port in spec.ports.iter() {
        if backends::port_number(pod, port).is_none() {
            let target = port.target.as_text()?;
            return Some(format!(
                "on the target port {target} because it has no {} port of that name",
                port.protocol
            ));
        }
    }
    if !pod.is_ready() && !spec.publish_not_ready_addresses {
        return Some("because it is not ready".into());
    }
    None
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use trimtab_api::{Str, collections::HashMap};

    use super::*;
    use crate::{
        conditions::ConditionStatus,
        testing::{TestObject, labels},
        views::{
            pod::Phase,
            service::{self, SPEC, Spec},
        },
    };

    #[test]
    fn a_service_says_why_a_pod_gets_no_traffic() {
        let reason = |target: trimtab_api::IntOrString, change: fn(&mut Pod)| {
            let ports = vec![service::Port {
                protocol: "TCP".into(),
                target,
                ..Default::default()
            }]
            .into();
            let service = TestObject::new("web")
                .with(
                    SPEC,
                    Spec {
                        ports,
                        selector: labels(),
                        ..Spec::default()
                    },
                )
                .view();
            let pod = TestObject::new("one").pod(|pod| {
                pod.ipv4 = Some(Ipv4Addr::new(10, 0, 0, 1));
                change(pod);
            });
            let zones: HashMap<Str, Str> = [("a".into(), "east".into())].into_iter().collect();
            let mut nodes = PodNodes::default();
            nodes.learn(&pod.node, &zones);
            let mut plan = Plan::default();
            explain(
                &Snapshot {
                    service,
                    pods: vec![pod],
                    nodes,
                    slices: Vec::new(),
                    shares: None,
                },
                &mut plan,
            );
            plan.waits()
                .iter()
                .map(|wait| wait.reason.replace("pod one, which gets no traffic ", ""))
                .collect::<String>()
        };
        assert_eq!(reason(80.into(), |_| {}), "");
        assert_eq!(
            reason(80.into(), |pod| pod.ready = ConditionStatus::False),
            "because it is not ready"
        );
        assert_eq!(
            reason(80.into(), |pod| pod.node = "b".into()),
            "because its node b does not exist"
        );
        assert_eq!(
            reason(80.into(), |pod| pod.ipv4 = None),
            "over IPv4 because it has no such address"
        );
        assert_eq!(
            reason("web".into(), |_| {}),
            "on the target port web because it has no TCP port of that name"
        );
        assert_eq!(
            reason(80.into(), |pod| pod.phase = Phase::Failed),
            "a running pod with the labels app=web; all that have them have ended"
        );
    }
}
