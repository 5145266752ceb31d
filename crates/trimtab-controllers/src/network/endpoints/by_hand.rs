//! Addresses that somebody has written by hand.
//!
//! Whoever takes over a Service's Endpoints writes them and removes the selector, in either order.
//! Nothing would bring back addresses that a repair overwrote between the two.

use std::{net::IpAddr, time::Duration};

use trimtab_api::{Key, wire::Message};
use trimtab_runtime::{
    cache::Informer,
    handler::{self, Handler},
    queue::Queue,
    source::Event,
    view::Object,
};

use super::ledger::{NOT_READY, READY, TARGET, addresses};
use crate::{
    network::entries,
    views::{
        endpoints::{Address, Endpoints},
        pod::Pod,
        service::Service,
    },
};

/// Enough for the rest of a `kubectl apply`.
const REPAIR_DELAY: Duration = Duration::from_secs(5);

/// Has changed Endpoints planned: at once, unless they have such an address.
pub fn their_service(
    services: &Informer<Service>,
    pods: &Informer<Pod>,
) -> impl Handler<Endpoints> + use<> {
    let services = services.clone();
    let pods = pods.clone();
    handler::from_fn(move |event: &Event<Endpoints>, queue: &Queue<Key>| {
        let key = event.object().meta.key();
        let Some(service) = services.get(&key) else {
            return;
        };
        let is_deleted = matches!(event, Event::Delete(_));
        if service.selector.is_some() && !is_deleted && has_any(event, &pods) {
            queue.add_after(key, REPAIR_DELAY);
        } else {
            queue.add(key);
        }
    })
}

/// Whether an address names no pod, or a new one is not that of the pod that it names.
fn has_any(event: &Event<Endpoints>, pods: &Informer<Pod>) -> bool {
    let encoded = |endpoints: &Object<Endpoints>| endpoints.encoded().unwrap_or_default();
    let new = encoded(event.object());
    let old = event.old().map(|old| encoded(old));
    [READY, NOT_READY].into_iter().any(|list| {
        let after = addresses(&new, list).unwrap_or_default();
        let names_none = |entry: &&[u8]| entries::pod_name(entry, TARGET).is_empty();
        let is_altered = |old: &Vec<u8>| {
            let before = addresses(old, list).unwrap_or_default();
            let (_, added) = entries::difference(&before, &after);
            let mut added = added.iter().filter_map(|entry| Address::decode(entry).ok());
            added.any(|address| !is_of_its_pod(&address, pods))
        };
        after.iter().any(names_none) || old.as_ref().is_some_and(is_altered)
    })
}

/// Our own address fails this only if its pod has changed since, which has the Service planned.
fn is_of_its_pod(address: &Address, pods: &Informer<Pod>) -> bool {
    let target = address.target.as_ref();
    let pod = target.and_then(|it| pods.get(&Key::new(&it.namespace, &it.name)));
    pod.is_some_and(|pod| match address.ip.parse() {
        Ok(IpAddr::V4(ip)) => pod.ipv4 == Some(ip),
        Ok(IpAddr::V6(ip)) => pod.ipv6 == Some(ip),
        Err(_) => false,
    })
}
