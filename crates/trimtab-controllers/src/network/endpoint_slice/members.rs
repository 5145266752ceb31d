//! Which pods are endpoints of a Service, and why the others are not.

use trimtab_api::Key;
use trimtab_runtime::{plan::Plan, view::Object};

use super::Snapshot;
use crate::{
    network::{backends, packing::Wanted},
    views::{
        endpoint_slice::{Conditions, Endpoint, Port},
        node::Node,
        pod::Pod,
    },
};

const MOST_WAITS: usize = 10;

pub fn wanted(snapshot: &Snapshot, plan: &mut Plan) -> Wanted {
    let service = &snapshot.service;
    let mut wanted = Wanted::new();
    for family in backends::families(service) {
        for pod in &snapshot.pods {
            let Some(address) = backends::address(pod, *family) else {
                continue;
            };
            if lacks_node(snapshot, pod) {
                let name = pod.meta.name();
                let node = &pod.node;
                let cause = format!(
                    "skipping Pod {name} for Service {}: Node {node} Not Found",
                    service.meta.key()
                );
                plan.notice(super::failure(service, &cause));
                continue;
            }
            let ports = service.spec.ports.iter().filter_map(|port| {
                let name = port.name.clone();
                let protocol = port.protocol.clone();
                let number = Some(backends::port_number(pod, port)?);
                Some(Port {
                    name,
                    protocol,
                    number,
                    app_protocol: port.app_protocol.clone(),
                })
            });
            let mut ports: Vec<_> = ports.collect();
            ports.sort();
            wanted.entry((*family, ports)).or_default().push(endpoint(
                snapshot,
                pod,
                address.to_string(),
            ));
        }
        // An empty slice tells "no endpoints" from "not looked at yet".
        if wanted.keys().all(|(known, _)| known != family) {
            wanted.insert((*family, Vec::new()), Vec::new());
        }
    }
    wanted
}

/// The address of a pod whose node is gone may have been given to another.
fn lacks_node(snapshot: &Snapshot, pod: &Pod) -> bool {
    !snapshot.service.spec.publish_not_ready_addresses && !snapshot.nodes.contains_key(&pod.node)
}

fn endpoint(
    Snapshot { service, nodes, .. }: &Snapshot,
    pod: &Object<Pod>,
    address: String,
) -> Endpoint {
    let serving = pod.is_ready();
    let terminating = pod.meta.is_deleting();
    let ready = service.spec.publish_not_ready_addresses || (serving && !terminating);
    Endpoint {
        addresses: vec![address],
        conditions: Conditions {
            ready: Some(ready),
            serving: Some(serving),
            terminating: Some(terminating),
        },
        hostname: backends::hostname(pod, service),
        target: Some(backends::target(pod)),
        node: (!pod.node.is_empty()).then(|| pod.node.clone()),
        zone: nodes.get(&pod.node).cloned().flatten(),
        hints: None,
    }
}

/// Says why pods that the Service selects get no traffic from it.
pub fn explain(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot { service, pods, .. } = snapshot;
    if let Some(selector) = service
        .selector
        .as_ref()
        .filter(|_| pods.iter().all(|pod| pod.has_ended()))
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
    let hindered = pods
        .iter()
        .filter(|pod| !pod.has_ended())
        .filter_map(|pod| Some((pod, hindrance(snapshot, pod)?)));
    for (pod, hindrance) in hindered.take(MOST_WAITS) {
        let node = (!pod.node.is_empty() && lacks_node(snapshot, pod))
            .then(|| (Node::KIND, Key::cluster(&pod.node)));
        let on = [(Pod::KIND, pod.meta.key())].into_iter().chain(node);
        plan.wait(
            format!("pod {}, which gets no traffic {hindrance}", pod.meta.name()),
            on,
        );
    }
}

fn hindrance(snapshot: &Snapshot, pod: &Object<Pod>) -> Option<String> {
    let spec = &snapshot.service.spec;
    let has = |family: &_| backends::address(pod, *family).is_some();
    let family = backends::families(&snapshot.service)
        .iter()
        .find(|family| !has(family));
    let port = spec
        .ports
        .iter()
        .find(|port| backends::port_number(pod, port).is_none());
    Some(match (family, port) {
        _ if pod.meta.is_deleting() && !spec.publish_not_ready_addresses => {
            "because it is being deleted".into()
        }
        _ if pod.node.is_empty() => "because it is not scheduled".into(),
        _ if lacks_node(snapshot, pod) => format!("because its node {} does not exist", pod.node),
        (Some(family), _) => format!("over {} because it has no such address", family.as_str()),
        (_, Some(port)) => {
            let target = port.target.as_text()?;
            format!(
                "on the target port {target} because it has no {} port of that name",
                port.protocol
            )
        }
        _ if !pod.is_ready() && !spec.publish_not_ready_addresses => {
            "because it is not ready".into()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::{
        testing::{Draft, labels},
        views::{
            pod::{Phase, Truth},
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
            let service = Draft::new("web")
                .with(
                    SPEC,
                    Spec {
                        ports,
                        selector: labels(),
                        ..Spec::default()
                    },
                )
                .view();
            let pod = Draft::new("one").pod(|pod| {
                pod.ipv4 = Some(Ipv4Addr::new(10, 0, 0, 1));
                change(pod);
            });
            let nodes = [("a".into(), None)].into_iter().collect();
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
            reason(80.into(), |pod| pod.ready = Truth::False),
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
