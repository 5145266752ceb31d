//! What Endpoints and EndpointSlices both need to know of a Service's pods.

use std::{net::IpAddr, sync::LazyLock, time::Duration};

use trimtab_api::{Key, Str};
use trimtab_runtime::{
    cache::{Informer, SelectorIndex},
    handler::{self, Handler},
    queue::Priority,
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

/// Enqueues the Services whose endpoints a pod's change may alter, after `batch_period`. Without
/// such a period, those that may lose an endpoint go first.
pub fn their_services(
    services: &Informer<Service>,
    batch_period: Duration,
) -> impl Handler<Pod, Key> + use<> {
    let services = by_selector(services);
    handler::from_fn(move |event: &Event<Pod>, queue| {
        if !affects_endpoints(event) {
            return;
        }
        let new = event.object();
        let relabelled = event
            .old()
            .filter(|old| old.meta.labels() != new.meta.labels());
        let is_urgent = batch_period.is_zero() && takes_endpoint_away(event);
        for service in services.selecting(&relabelled.unwrap_or(new).meta) {
            if is_urgent {
                queue.add_with(service.meta.key(), Priority::High);
            } else {
                queue.add_after(service.meta.key(), batch_period);
            }
        }
        // A Service that only the new labels match has nothing to lose.
        if relabelled.is_some() {
            for service in services.selecting(&new.meta) {
                queue.add_after(service.meta.key(), batch_period);
            }
        }
    })
}

/// Whether the Services that selected the pod until now may have to stop sending it traffic.
fn takes_endpoint_away(event: &Event<Pod>) -> bool {
    let new = event.object();
    let Some(old) = event.old() else {
        return matches!(event, Event::Delete(_));
    };
    (old.is_ready() && !new.is_ready())
        || (!old.meta.is_deleting() && new.meta.is_deleting())
        || (!old.has_ended() && new.has_ended())
        || old.meta.labels() != new.meta.labels()
}

fn affects_endpoints(event: &Event<Pod>) -> bool {
    let new = event.object();
    let has_changed = event.old().is_none_or(|old| {
        old.meta.labels() != new.meta.labels()
            || old.ipv4 != new.ipv4
            || old.ipv6 != new.ipv6
            || old.is_ready() != new.is_ready()
            || old.has_ended() != new.has_ended()
            || old.meta.is_deleting() != new.meta.is_deleting()
    });
    has_changed && event.versions().any(|pod| has_address(pod))
}

pub fn has_address(pod: &Pod) -> bool {
    pod.ipv4.is_some() || pod.ipv6.is_some()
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
    if pod.has_ended() {
        return None;
    }
    match family {
        AddressType::V6 => pod.ipv6.map(IpAddr::V6),
        _ => pod.ipv4.map(IpAddr::V4),
    }
}

pub fn port_number(pod: &Pod, port: &Port) -> Option<i32> {
    port.target
        .as_int()
        .or_else(|| pod.shared_spec.port(port.target.as_text()?, &port.protocol))
}

/// The pod's name in the Service's DNS domain.
pub fn hostname(pod: &Pod, service: &Object<Service>) -> Option<Str> {
    (!pod.hostname.is_empty() && pod.shared_spec.subdomain == *service.meta.name())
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

#[cfg(test)]
mod tests {
    use trimtab_api::meta::LABELS;
    use trimtab_runtime::view::Ref;

    use super::*;
    use crate::{
        conditions::ConditionStatus,
        testing::{DELETED, NOW, TestObject, labels},
        views::pod::Phase,
    };

    #[test]
    fn only_what_may_end_a_pods_traffic_takes_an_endpoint_away() {
        let object = || TestObject::new("one");
        let ready = object().pod(|_| {});
        let unready = object().pod(|pod| pod.ready = ConditionStatus::False);
        let ended = object().pod(|pod| pod.phase = Phase::Failed);
        let terminating = object().with(DELETED, Some(NOW)).pod(|_| {});
        let other_labels = labels().with("track", "canary");
        let relabelled = object().with(LABELS, other_labels).pod(|_| {});
        let update = |old: &Ref<Pod>, new: &Ref<Pod>| Event::Update {
            old: old.clone(),
            new: new.clone(),
        };
        let table = [
            (Event::Create(ready.clone()), false),
            (update(&unready, &ready), false),
            (update(&terminating, &terminating), false),
            (update(&ready, &unready), true),
            (update(&ready, &terminating), true),
            (update(&unready, &ended), true),
            (update(&ready, &relabelled), true),
            (Event::Delete(ready.clone()), true),
        ];
        for (row, (event, expected)) in table.iter().enumerate() {
            assert_eq!(takes_endpoint_away(event), *expected, "row {row}");
        }
    }
}
