//! Services, and pods that change at random, for the tests of the ledgers.

use std::net::Ipv4Addr;

use fastrand::Rng;
use trimtab_api::{IntOrString, Shared, Str};
use trimtab_runtime::view::Ref;

use crate::{
    conditions::ConditionStatus,
    testing::{DELETED, NOW, TestObject, UID, labels},
    views::{
        endpoint_slice::AddressType,
        pod::{Phase, Pod},
        pod_spec::{self, Container, SharedSpec},
        service::{Distribution, Port, SPEC, Service, Spec},
    },
};

pub const NODES: [&str; 3] = ["a", "b", "c"];

pub fn name(number: usize) -> Str {
    format!("pod-{number}").into()
}

/// The Service `web` with one port, but for what `change` makes of it.
pub fn service(change: impl FnOnce(&mut Spec)) -> Ref<Service> {
    let mut spec = Spec {
        ports: vec![port(80.into())].into(),
        selector: labels(),
        ..Spec::default()
    };
    change(&mut spec);
    TestObject::new("web").with(SPEC, spec).view()
}

fn port(target: IntOrString) -> Port {
    Port {
        protocol: "TCP".into(),
        target,
        ..Port::default()
    }
}

pub fn random_service(rng: &mut Rng) -> Ref<Service> {
    service(|spec| {
        match rng.u8(..6) {
            0 => spec.ports = Vec::new().into(),
            1 | 2 => spec.ports = vec![port("http".into())].into(),
            _ => {}
        }
        match rng.u8(..6) {
            0 => spec.families = vec![AddressType::V6].into(),
            1 => spec.families = vec![AddressType::V4, AddressType::V6].into(),
            _ => {}
        }
        if rng.u8(..4) == 0 {
            spec.cluster_ip = "10.96.0.1".into();
        }
        if rng.bool() {
            spec.distribution = Distribution::PreferSameNode;
        }
        spec.publish_not_ready_addresses = rng.u8(..5) == 0;
    })
}

fn set_address(pod: &mut Pod, number: usize) {
    let address = Ipv4Addr::from(0x0a00_0000 + number as u32);
    pod.ipv4 = Some(address);
    pod.ipv6 = Some(address.to_ipv6_compatible());
}

pub fn pod(number: usize, ready: bool) -> Ref<Pod> {
    TestObject::new(&name(number)).pod(|pod| {
        set_address(pod, number);
        if !ready {
            pod.ready = ConditionStatus::False;
        }
    })
}

/// A pod in any state, or none. Now and then it is a successor, with another uid and address.
pub fn random_pod(number: usize, rng: &mut Rng) -> Option<Ref<Pod>> {
    if rng.u8(..4) == 0 {
        return None;
    }
    let mut object = TestObject::new(&name(number));
    let is_successor = rng.u8(..6) == 0;
    if is_successor {
        object = object.with(UID, format!("next-{number}").as_str().into());
    }
    if rng.u8(..6) == 0 {
        object = object.with(DELETED, Some(NOW));
    }
    Some(object.pod(|pod| {
        set_address(pod, number + if is_successor { 50_000 } else { 0 });
        pod.node = NODES[rng.usize(..NODES.len())].into();
        pod.shared_spec = with_http_port(if rng.u8(..20) == 0 { 81 } else { 80 });
        pod.ready_changed = Some(NOW.plus_seconds(-rng.i64(0..100)));
        match rng.u8(..12) {
            0..3 => pod.ready = ConditionStatus::False,
            3 => pod.phase = Phase::Failed,
            4 => (pod.ipv4, pod.ipv6) = (None, None),
            _ => {}
        }
    }))
}

fn with_http_port(number: i32) -> Shared<SharedSpec> {
    let port = pod_spec::Port {
        name: "http".into(),
        number,
        protocol: "TCP".into(),
    };
    let container = Container {
        ports: vec![port].into(),
        ..Container::default()
    };
    Shared::new(SharedSpec {
        containers: vec![container].into(),
        ..SharedSpec::default()
    })
}
