//! What Endpoints and EndpointSlices both need to know of a Service's pods.

use std::{net::IpAddr, sync::LazyLock, time::Duration};

use trimtab_api::{Key, Str};
use trimtab_runtime::{
    cache::{Informer, SelectorIndex},
    handler::{self, Handler},
    source::Event,
    view::Object,
};

use crate::views::{
    endpoint_slice::AddressType,
    endpoints::Target,
    pod::Pod,
    service::{Port, Service},
};

pub fn by_selector(services: &Informer<Service>) -> SelectorIndex<Service> {
    services.by_selector(|service| service.selector.as_ref())
}

/// Enqueues the Services whose endpoints a pod's change may alter, after `batch_period`.
pub fn their_services(
    services: &Informer<Service>,
    batch_period: Duration,
) -> impl Handler<Pod, Key> + use<> {
    let services = by_selector(services);
    handler::from_fn(move |event: &Event<Pod>, queue| {
        let old = event.old();
        let new = event.object();
        let standing = |pod: &Object<Pod>| {
            (
                pod.ipv4,
                pod.ipv6,
                pod.is_ready(),
                pod.has_ended(),
                pod.meta.is_deleting(),
            )
        };
        let relabelled = old.filter(|old| old.meta.labels() != new.meta.labels());
        let changed = relabelled.is_some() || old.is_none_or(|old| standing(old) != standing(new));
        if changed
            && event
                .versions()
                .any(|pod| pod.ipv4.is_some() || pod.ipv6.is_some())
        {
            let selecting = relabelled
                .into_iter()
                .chain([new])
                .flat_map(|pod| services.selecting(&pod.meta));
            for service in selecting {
                queue.add_after(service.meta.key(), batch_period);
            }
        }
    })
}

/// The Service's IP families, the primary one first.
pub fn families(service: &Service) -> &[AddressType] {
    match &*service.spec.families {
        [] if service.spec.cluster_ip.contains(':') => &[AddressType::V6],
        [] => &[AddressType::V4],
        families => families,
    }
}

/// The address at which a pod that has not ended is reached.
pub fn address(pod: &Pod, family: AddressType) -> Option<IpAddr> {
    match family {
        _ if pod.has_ended() => None,
        AddressType::V6 => pod.ipv6.map(IpAddr::V6),
        _ => pod.ipv4.map(IpAddr::V4),
    }
}

pub fn port_number(pod: &Pod, port: &Port) -> Option<i32> {
    port.target
        .as_int()
        .or_else(|| pod.traits.port(port.target.as_text()?, &port.protocol))
}

/// The pod's name in the Service's DNS domain.
pub fn hostname(pod: &Pod, service: &Object<Service>) -> Option<Str> {
    (!pod.hostname.is_empty() && pod.traits.subdomain == *service.meta.name())
        .then(|| pod.hostname.clone())
}

pub fn target(pod: &Object<Pod>) -> Target {
    static KIND: LazyLock<Str> = LazyLock::new(|| Pod::KIND.name().into());
    let Key { namespace, name } = pod.meta.key();
    Target {
        kind: KIND.clone(),
        namespace,
        name,
        uid: pod.meta.uid().clone(),
        ..Target::default()
    }
}
