//! From a Service and its pods to its Endpoints.

use trimtab_api::{
    Map, NewMeta, Time, Uid,
    collections::HashSet,
    meta::{ANNOTATIONS, LABELS},
};
use trimtab_runtime::{
    plan::{Create, Plan, Update, Write},
    record::{Notice, Subject},
    view::{Object, Ref},
};

use super::{MANAGED_BY, NAMES};
use crate::{
    live,
    network::{
        backends, paced,
        subsets::{self, CAPACITY, Offer},
        with_headless_label, with_trigger_time,
    },
    views::{
        endpoints::{Address, Endpoints, Port, SUBSETS, Subset},
        pod::Pod,
        service::Service,
    },
};

const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

/// What a Service's Endpoints should hold.
struct DesiredEndpoints {
    labels: Map,
    annotations: Map,
    subsets: Vec<Subset>,
}

/// Writes the Endpoints, unless they say what they should already.
pub fn publish(
    service: &Object<Service>,
    pods: &[Ref<Pod>],
    endpoints: Option<&Ref<Endpoints>>,
    plan: &mut Plan,
) {
    let (mut current, annotations) =
        match endpoints.map(|endpoints| endpoints.content()).transpose() {
            Ok(content) => content.unwrap_or_default(),
            Err(error) => {
                plan.fail(format!("cannot read its Endpoints: {error}"));
                return;
            }
        };
    // Older releases of upstream recorded each pod's resource version here. It is no reason for a
    // write.
    let addresses = current
        .iter_mut()
        .flat_map(|subset| subset.ready.iter_mut().chain(&mut subset.not_ready));
    for it in addresses.filter_map(|address| address.target.as_mut()) {
        it.resource_version = Default::default();
    }

    let mut wanted = subsets_of(service, pods);
    let had: HashSet<Offer> = subsets::offers(&current).collect();
    let offered: HashSet<Offer> = subsets::offers(&wanted).collect();
    let truncated = subsets::size(&wanted) > CAPACITY;
    let same_addresses = if truncated {
        // Any choice of addresses that fills the capacity, ready ones first, is as good as ours.
        had.is_subset(&offered)
            && subsets::size(&current) == CAPACITY
            && subsets::ready_size(&current) == subsets::ready_size(&wanted).min(CAPACITY)
    } else {
        had == offered
    };
    let labels = labels(service);
    let same_mark = has_right_mark(&annotations, truncated);
    let same_labels = endpoints.is_some_and(|endpoints| *endpoints.meta.labels() == labels);
    if same_addresses && same_mark && same_labels {
        return;
    }
    // Whoever wrote an address by hand may have removed the selector just before. The removal of a
    // pod's address waits for no read.
    let is_by_hand = |offer: &Offer| offer.address.target.is_none();
    let waits =
        had.iter().any(is_by_hand) && had.iter().all(|it| is_by_hand(it) || stays(it, &offered));
    if waits && !live::has_caught_up(Service::KIND, service.meta.key(), plan) {
        return;
    }

    let urgent = is_urgent(&had, &offered) || endpoints.is_none();
    let changed_pods = offered
        .difference(&had)
        .filter_map(|offer| Some(&offer.address.target.as_ref()?.uid))
        .collect();
    let created = endpoints.is_none().then(|| service.meta.created());
    let trigger = trigger_time(pods, &changed_pods)
        .into_iter()
        .chain(created)
        .min();
    let annotations = self::annotations(&annotations, trigger, truncated);
    if truncated {
        let listed = had.iter().map(|offer| offer.address.ip.as_str()).collect();
        subsets::truncate(&mut wanted, &listed);
    }
    let desired = DesiredEndpoints {
        labels,
        annotations,
        subsets: wanted,
    };
    plan.write(paced(write(service, endpoints, desired), urgent));
}

pub fn labels(service: &Object<Service>) -> Map {
    with_headless_label(service.meta.labels(), service).with(MANAGED_BY, NAMES.component)
}

/// Whether the annotations say that addresses are left out just if they are.
pub fn has_right_mark(annotations: &Map, truncated: bool) -> bool {
    annotations.get(OVER_CAPACITY).map(|mark| mark.as_str()) == truncated.then_some("truncated")
}

pub fn annotations(present: &Map, trigger: Option<Time>, truncated: bool) -> Map {
    let annotations = with_trigger_time(present, trigger);
    if truncated {
        annotations.with(OVER_CAPACITY, "truncated")
    } else {
        annotations.without(OVER_CAPACITY)
    }
}

pub fn reason(ready: usize, not_ready: usize) -> String {
    format!("its Service has {ready} ready and {not_ready} unready addresses")
}

pub fn update_failure(endpoints: &Ref<Endpoints>) -> Notice {
    let message = format!("Failed to update endpoint {}: ", endpoints.meta.key());
    Notice::warning(endpoints, "FailedToUpdateEndpoint", message)
}

/// Whether an address goes or stops being ready, or the first becomes ready.
fn is_urgent<'a>(had: &HashSet<Offer<'a>>, offered: &HashSet<Offer<'a>>) -> bool {
    let serves = |offers: &HashSet<Offer>| offers.iter().any(|offer| offer.ready);
    !had.iter().all(|offer| stays(offer, offered)) || (!serves(had) && serves(offered))
}

/// Whether an address is still offered, and no less ready.
fn stays<'a>(offer: &Offer<'a>, offered: &HashSet<Offer<'a>>) -> bool {
    let as_ready = Offer {
        ready: true,
        ..offer.clone()
    };
    offered.contains(offer) || offered.contains(&as_ready)
}

/// When the first of the `changed` pods became ready or stopped being so.
fn trigger_time(pods: &[Ref<Pod>], changed: &HashSet<&Uid>) -> Option<Time> {
    pods.iter()
        .filter(|pod| changed.contains(pod.meta.uid()))
        .filter_map(|pod| pod.ready_changed)
        .min()
}

/// What one pod offers to a Service.
pub struct Backend {
    pub address: Address,
    pub ready: bool,
    /// Sorted.
    pub ports: Vec<Port>,
}

impl Backend {
    pub fn of(service: &Object<Service>, pod: &Object<Pod>) -> Option<Self> {
        let spec = &service.spec;
        if pod.meta.is_deleting() && !spec.publish_not_ready_addresses {
            return None;
        }
        let ip = backends::address(pod, backends::families(service)[0])?;
        let ports = spec.ports.iter().filter_map(|port| {
            Some(Port {
                number: backends::port_number(pod, port)?,
                name: port.name.clone(),
                protocol: port.protocol.clone(),
                app_protocol: port.app_protocol.clone(),
            })
        });
        let mut ports: Vec<_> = ports.collect();
        ports.sort();
        // A headless Service without ports still lists its addresses.
        let needs_port = !spec.ports.is_empty() || !service.is_headless();
        if ports.is_empty() && needs_port {
            return None;
        }
        let address = Address {
            ip: ip.to_string(),
            target: Some(backends::target(pod)),
            hostname: backends::hostname(pod, service).unwrap_or_default(),
            node: Some(pod.node.clone()),
        };
        Some(Self {
            address,
            ready: spec.publish_not_ready_addresses || pod.is_ready(),
            ports,
        })
    }

    fn offers(&self) -> impl Iterator<Item = Offer<'_>> {
        let portless = self.ports.is_empty().then_some(None);
        let ports = self.ports.iter().cloned().map(Some).chain(portless);
        ports.map(|port| Offer {
            port,
            address: &self.address,
            ready: self.ready,
        })
    }
}

fn subsets_of(service: &Object<Service>, pods: &[Ref<Pod>]) -> Vec<Subset> {
    let backends = pods.iter().filter_map(|pod| Backend::of(service, pod));
    let backends: Vec<_> = backends.collect();
    subsets::repack(backends.iter().flat_map(Backend::offers))
}

/// Updates the Endpoints, or creates them if there are none.
fn write(
    service: &Object<Service>,
    endpoints: Option<&Ref<Endpoints>>,
    desired: DesiredEndpoints,
) -> Write {
    let DesiredEndpoints {
        labels,
        annotations,
        subsets,
    } = desired;
    let key = service.meta.key();
    let all = subsets::size(&subsets);
    let ready = subsets::ready_size(&subsets);
    let reason = reason(ready, all - ready);
    match endpoints {
        Some(endpoints) => {
            let update = Update::of(endpoints)
                .set(LABELS, labels)
                .set(ANNOTATIONS, annotations)
                .set(SUBSETS, subsets);
            update.because(reason).on_failure(update_failure(endpoints))
        }
        None => {
            let subject = Subject::named(&Endpoints::KIND, key.clone(), Uid::default());
            let failure = format!("Failed to create endpoint for service {key}: ");
            let meta = NewMeta {
                name: key.name,
                namespace: key.namespace,
                labels,
                annotations,
                ..NewMeta::default()
            };
            let mut fields = Vec::new();
            trimtab_api::wire::Wire::put(&subsets, 2, &mut fields);
            let create = Create::protobuf(Endpoints::KIND, meta, fields);
            create.because(reason).on_failure(Notice::warning(
                subject,
                "FailedToCreateEndpoint",
                failure,
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::URGENCY;

    #[test]
    fn only_additions_beside_a_ready_address_may_wait() {
        let addresses = ["a", "b"].map(|ip| Address {
            ip: ip.into(),
            ..Address::default()
        });
        let offers = |states: [Option<bool>; 2]| {
            addresses
                .iter()
                .zip(states)
                .filter_map(|(address, ready)| {
                    Some(Offer {
                        port: None,
                        address,
                        ready: ready?,
                    })
                })
                .collect()
        };
        for (before, after, urgent) in URGENCY {
            assert_eq!(
                is_urgent(&offers(before), &offers(after)),
                urgent,
                "{before:?} to {after:?}"
            );
        }
    }
}
