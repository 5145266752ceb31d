//! Addresses that somebody has written by hand: those that refer to no pod.
//!
//! Whoever takes over a Service's Endpoints writes them and removes the selector, in either order.
//! Nothing would bring back addresses that a repair overwrote between the two.

use std::time::Duration;

use trimtab_api::Key;
use trimtab_runtime::{
    cache::Informer,
    handler::{self, Handler},
    queue::Queue,
    source::Event,
};

use super::ledger::{NOT_READY, READY, TARGET, addresses};
use crate::{
    network::entries,
    views::{endpoints::Endpoints, service::Service},
};

/// Enough for the rest of a `kubectl apply`.
const REPAIR_DELAY: Duration = Duration::from_secs(5);

/// Has changed Endpoints planned: at once, unless they have such an address.
pub fn their_service(services: &Informer<Service>) -> impl Handler<Endpoints> + use<> {
    let services = services.clone();
    handler::from_fn(move |event: &Event<Endpoints>, queue: &Queue<Key>| {
        let key = event.object().meta.key();
        let Some(service) = services.get(&key) else {
            return;
        };
        let is_deleted = matches!(event, Event::Delete(_));
        if service.selector.is_some() && !is_deleted && has_any(event.object()) {
            queue.add_after(key, REPAIR_DELAY);
        } else {
            queue.add(key);
        }
    })
}

fn has_any(endpoints: &Endpoints) -> bool {
    let encoded = endpoints.encoded().unwrap_or_default();
    let lists = [READY, NOT_READY].map(|list| addresses(&encoded, list).unwrap_or_default());
    let mut all = lists.iter().flatten();
    all.any(|entry| entries::pod_name(entry, TARGET).is_empty())
}
