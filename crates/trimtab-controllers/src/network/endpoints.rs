//! Keeps the Endpoints of each Service that has a selector.

use trimtab_api::{
    Key, Map, Meta, NewMeta, Time, Uid,
    collections::HashSet,
    meta::{ANNOTATIONS, LABELS},
};
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    handler,
    plan::{Create, Delete, Plan, Planner, Read, Update},
    record::{Notice, Subject},
    view::{Object, Ref},
};

use super::{
    backends,
    leftovers::{self, Listed},
    subsets::{self, CAPACITY, Offer},
};
use crate::{
    setup::{Names, Setup},
    views::{
        endpoints::{Address, Endpoints, Port, SUBSETS, Subset},
        pod::Pod,
        service::Service,
    },
};

const NAMES: Names = Names {
    queue: "endpoint",
    account: "endpoint-controller",
    component: "endpoint-controller",
};
const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let services = setup.informer::<Service>();
    let pods = setup.informer::<Pod>();
    let endpoints = setup.informer::<Endpoints>();
    let options = &setup.options.endpoints;
    let known = services.clone();
    let all = endpoints.clone();
    // Endpoints may be made by hand ahead of their Service, so only a Service's deletion, or a start, removes any.
    let abandoned = move |queue: trimtab_runtime::queue::Queue<Key>| {
        let metas = all.metas();
        for key in metas
            .iter()
            .filter(|meta| is_ours(meta))
            .map(Meta::key)
            .filter(|key| known.meta(key).is_none())
        {
            queue.add(key);
        }
        std::future::ready(())
    };
    let known = services.clone();
    let its_service = move |endpoints: &Object<Endpoints>| {
        known.meta(&endpoints.meta.key()).map(|meta| meta.key())
    };
    let all = endpoints.clone();
    let has_leftovers = move |key: &Key| all.meta(key).is_some_and(|meta| is_ours(&meta));
    (setup
        .controller(NAMES)?
        .workers(options.workers)
        .rate_limiter(super::backoff()))
    .for_(&services)
    .watches(
        &pods,
        backends::their_services(&services, options.batch_period),
    )
    .watches(
        &pods,
        leftovers::their_former_services(&services, has_leftovers),
    )
    .watches(&endpoints, handler::map(its_service))
    .feeds(abandoned)
    .plan(Publisher {
        services,
        by_labels: pods.by_labels(),
        pods,
        endpoints,
    });
    Ok(())
}

fn is_ours(endpoints: &Meta) -> bool {
    endpoints
        .labels()
        .get(MANAGED_BY)
        .is_some_and(|it| it == NAMES.component)
}

struct Publisher {
    services: Informer<Service>,
    pods: Informer<Pod>,
    by_labels: LabelIndex<Pod>,
    endpoints: Informer<Endpoints>,
}

enum Snapshot {
    Selecting {
        service: Ref<Service>,
        pods: Vec<Ref<Pod>>,
        endpoints: Option<Ref<Endpoints>>,
    },
    WithoutSelector(Ref<Endpoints>, Listed),
    WithoutService(Ref<Endpoints>),
}

impl Planner for Publisher {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let endpoints = self.endpoints.get(key);
        let Some(service) = self.services.get(key) else {
            return endpoints.map(Snapshot::WithoutService);
        };
        let Some(selector) = &service.selector else {
            let endpoints = endpoints.filter(|endpoints| is_ours(&endpoints.meta))?;
            let listed = Listed::in_endpoints(&endpoints, &self.pods);
            return Some(Snapshot::WithoutSelector(endpoints, listed));
        };
        let pods = self.by_labels.select(&key.namespace, selector);
        Some(Snapshot::Selecting {
            service,
            pods,
            endpoints,
        })
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        match snapshot {
            // There is no status, and a write's own event brings the key back.
            _ if plan.is_follow_up() => {}
            Snapshot::Selecting {
                service,
                pods,
                endpoints,
            } => publish(service, pods, endpoints.as_ref(), plan),
            Snapshot::WithoutSelector(endpoints, listed) => {
                leftovers::prune_endpoints(endpoints, listed, plan)
            }
            Snapshot::WithoutService(endpoints) => {
                let service = plan.read(Read::get(Service::KIND, endpoints.meta.key()));
                if service.is_some_and(|service| matches!(service.object(), Ok(None))) {
                    plan.write(
                        Delete::of(Endpoints::KIND, &endpoints.meta).because("its Service is gone"),
                    );
                }
            }
        }
    }
}

fn publish(
    service: &Object<Service>,
    pods: &[Ref<Pod>],
    endpoints: Option<&Ref<Endpoints>>,
    plan: &mut Plan,
) {
    let (mut current, annotations) =
        match endpoints.map(|endpoints| endpoints.content()).transpose() {
            Ok(content) => content.unwrap_or_default(),
            Err(error) => return plan.fail(format!("cannot read its Endpoints: {error}")),
        };
    // Older releases noted each pod's version here.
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
    // Any choice of addresses that fills the capacity, ready ones first, is as good as ours.
    let is_full = |subsets| {
        (
            subsets::size(subsets).min(CAPACITY + 1),
            subsets::ready_size(subsets),
        )
    };
    let in_order = match truncated {
        true => {
            had.is_subset(&offered)
                && is_full(&current) == (CAPACITY, subsets::ready_size(&wanted).min(CAPACITY))
        }
        false => had == offered,
    };
    let labels = super::with_headless_label(service.meta.labels(), service)
        .with(MANAGED_BY, NAMES.component);
    let marked = annotations.get(OVER_CAPACITY).map(|mark| mark.as_str())
        == truncated.then_some("truncated");
    if in_order && marked && endpoints.is_some_and(|endpoints| *endpoints.meta.labels() == labels) {
        return;
    }

    let urgent = is_urgent(&had, &offered);
    let news = offered
        .difference(&had)
        .filter_map(|(_, address, _)| Some(&address.target.as_ref()?.uid))
        .collect();
    let trigger = trigger_time(pods, &news)
        .into_iter()
        .chain(endpoints.is_none().then(|| service.meta.created()))
        .min();
    let mut annotations = super::with_trigger_time(&annotations, trigger).without(OVER_CAPACITY);
    if truncated {
        subsets::truncate(
            &mut wanted,
            &had.iter()
                .map(|(_, address, _)| address.ip.as_str())
                .collect(),
        );
        annotations = annotations.with(OVER_CAPACITY, "truncated");
    }
    write(
        service,
        endpoints,
        (labels, annotations, wanted),
        urgent,
        plan,
    );
}

/// Whether an address goes or stops being ready, or the first becomes ready.
fn is_urgent<'a>(had: &HashSet<Offer<'a>>, offered: &HashSet<Offer<'a>>) -> bool {
    let stays = |offer: &Offer<'a>| {
        offered.contains(offer) || offered.contains(&(offer.0.clone(), offer.1, true))
    };
    let serves = |offers: &HashSet<Offer>| offers.iter().any(|(.., ready)| *ready);
    !had.iter().all(stays) || (!serves(had) && serves(offered))
}

fn trigger_time(pods: &[Ref<Pod>], changed: &HashSet<&Uid>) -> Option<Time> {
    pods.iter()
        .filter(|pod| changed.contains(pod.meta.uid()))
        .filter_map(|pod| pod.ready_changed)
        .min()
}

fn subsets_of(service: &Object<Service>, pods: &[Ref<Pod>]) -> Vec<Subset> {
    let spec = &service.spec;
    let family = backends::families(service)[0];
    let listed = pods
        .iter()
        .filter(|pod| spec.publish_not_ready_addresses || !pod.meta.is_deleting());
    let with_address = |pod: &Ref<Pod>| {
        let ip = backends::address(pod, family)?.to_string();
        let target = Some(backends::target(pod));
        let hostname = backends::hostname(pod, service).unwrap_or_default();
        Some((
            pod.clone(),
            Address {
                ip,
                target,
                hostname,
                node: Some(pod.node.clone()),
            },
        ))
    };
    let listed: Vec<_> = listed.filter_map(with_address).collect();
    subsets::repack(listed.iter().flat_map(|(pod, address)| {
        let ports = spec.ports.iter().filter_map(|port| {
            let name = port.name.clone();
            let protocol = port.protocol.clone();
            let app_protocol = port.app_protocol.clone();
            Some(Some(Port {
                name,
                number: backends::port_number(pod, port)?,
                protocol,
                app_protocol,
            }))
        });
        let ready = spec.publish_not_ready_addresses || pod.is_ready();
        let portless = (spec.ports.is_empty() && service.is_headless()).then_some(None);
        ports
            .chain(portless)
            .map(move |port| (port, address, ready))
    }))
}

fn write(
    service: &Object<Service>,
    endpoints: Option<&Ref<Endpoints>>,
    (labels, annotations, subsets): (Map, Map, Vec<Subset>),
    urgent: bool,
    plan: &mut Plan,
) {
    let key = service.meta.key();
    let all = subsets::size(&subsets);
    let ready = subsets::ready_size(&subsets);
    let reason = format!(
        "its Service has {ready} ready and {} unready addresses",
        all - ready
    );
    let write = match endpoints {
        Some(endpoints) => {
            let update = Update::of(endpoints)
                .set(LABELS, labels)
                .set(ANNOTATIONS, annotations)
                .set(SUBSETS, subsets);
            let failure = format!("Failed to update endpoint {key}: ");
            update.because(reason).on_failure(Notice::warning(
                endpoints,
                "FailedToUpdateEndpoint",
                failure,
            ))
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
    };
    plan.write(super::paced(write, urgent || endpoints.is_none()));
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
                .filter_map(|(address, ready)| Some((None, address, ready?)))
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
