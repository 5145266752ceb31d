//! Keeps the EndpointSlices of each Service that has a selector.
//!
//! [`members`] says which pods are endpoints, `packing` spreads them over slices, [`hints`] adds
//! topology hints, and `slices` turns the result into writes.

mod hints;
mod members;
mod metrics;
mod zones;

use std::sync::Arc;

use trimtab_api::{Key, Str, Time, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer, LabelIndex},
    handler::{self, Handler},
    plan::{Plan, Planner},
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use self::{
    hints::Hinted,
    metrics::Counted,
    zones::{Shares, Zones},
};
use super::{
    backends,
    leftovers::{self, ListedPods},
    packing,
    slices::{self, Slices},
};
use crate::{
    setup::{Names, Setup},
    views::{
        endpoint_slice::EndpointSlice,
        node::{Node, ZONE},
        pod::{self, Pod},
        service::{Distribution, Service},
    },
};

const NAMES: Names = Names {
    queue: "endpoint_slice",
    account: "endpointslice-controller",
    component: "endpoint-slice-controller",
};
const MANAGER: &str = "endpointslice-controller.k8s.io";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let services = setup.informer::<Service>();
    let pods = setup.informer::<Pod>();
    let nodes = setup.informer::<Node>();
    let slices = setup.informer::<EndpointSlice>();
    let options = &setup.options.endpoint_slice;
    let zones = Arc::new(Zones::new(&nodes));
    let its_service = |slice: &Object<EndpointSlice>| slices::service_of(slice, MANAGER);
    let by_service = slices.index(its_service);
    let existing = by_service.clone();
    let prefer_same = setup.features.prefer_same_traffic;
    setup
        .controller(NAMES)?
        .workers(options.workers)
        .rate_limiter(super::backoff())
        .for_(&services)
        .watches(
            &pods,
            backends::their_services(&services, options.batch_period),
        )
        .watches(
            &pods,
            leftovers::their_former_services(&services, move |key| existing.count(key) > 0),
        )
        .watches(&slices, handler::map(its_service))
        .watches(&nodes, services_on_node(&services, &pods, zones.clone()))
        .plan(SlicePublisher {
            services,
            by_labels: pods.by_labels(),
            pods,
            slices: by_service,
            nodes,
            zones,
            limit: options.max_endpoints_per_slice,
            prefer_same,
        });
    Ok(())
}

/// Enqueues the Services whose hints or endpoints' zones a node's change may alter.
fn services_on_node(
    services: &Informer<Service>,
    pods: &Informer<Pod>,
    zones: Arc<Zones>,
) -> impl Handler<Node> + use<> {
    let selecting = backends::by_selector(services);
    let pods = pod::by_node(pods);
    let proportional =
        services.index(|service| hints::is_proportional(&service.meta).then_some(()));
    handler::from_fn(move |event: &Event<Node>, queue| {
        let old = event.old();
        let node = event.object();
        if old.is_none_or(|old| zones::contribution(old) != zones::contribution(node)) {
            zones.invalidate();
            for service in proportional.get(&()) {
                queue.add(service.meta.key());
            }
        }
        if old.is_none_or(|old| old.meta.labels().get(ZONE) != node.meta.labels().get(ZONE)) {
            let services = pods
                .get(node.meta.name())
                .into_iter()
                .flat_map(|pod| selecting.selecting(&pod.meta));
            for service in services {
                queue.add(service.meta.key());
            }
        }
    })
}

struct SlicePublisher {
    services: Informer<Service>,
    pods: Informer<Pod>,
    by_labels: LabelIndex<Pod>,
    slices: Index<EndpointSlice, Key>,
    nodes: Informer<Node>,
    zones: Arc<Zones>,
    limit: usize,
    /// The gate `PreferSameTrafficDistribution`.
    prefer_same: bool,
}

enum ObservedService {
    Selecting(Snapshot),
    WithoutSelector(Vec<Ref<EndpointSlice>>, ListedPods),
}

struct Snapshot {
    service: Ref<Service>,
    pods: Vec<Ref<Pod>>,
    /// Those of the pods' nodes that exist, with their zones.
    nodes: HashMap<Str, Option<Str>>,
    slices: Vec<Ref<EndpointSlice>>,
    /// The zones' shares, if the Service asks for hints in proportion to them.
    shares: Option<Arc<Shares>>,
}

#[derive(Default, PartialEq)]
struct Memory {
    hinted: Hinted,
    counted: Option<Counted>,
}

impl Planner for SlicePublisher {
    type Key = Key;
    type Snapshot = ObservedService;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<ObservedService> {
        let service = self.services.get(key)?;
        let slices = self.slices.get(key);
        let Some(selector) = &service.selector else {
            let listed = ListedPods::in_slices(&slices, &self.pods);
            return (!slices.is_empty())
                .then_some(ObservedService::WithoutSelector(slices, listed));
        };
        let mut pods = self.by_labels.select(&key.namespace, selector);
        pods.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
        let nodes = pods
            .iter()
            .filter_map(|pod| self.nodes.meta(&Key::cluster(&pod.node)));
        let nodes = nodes
            .map(|node| (node.name().clone(), node.labels().get(ZONE).cloned()))
            .collect();
        let shares = hints::is_proportional(&service.meta).then(|| self.zones.shares());
        Some(ObservedService::Selecting(Snapshot {
            slices,
            service,
            pods,
            nodes,
            shares,
        }))
    }

    fn plan(&self, observed: &ObservedService, memory: &mut Memory, plan: &mut Plan) {
        // There is no status to write, and a write's own event brings the key back.
        if plan.is_follow_up() {
            return;
        }
        match observed {
            ObservedService::Selecting(snapshot) => self.publish(snapshot, memory, plan),
            ObservedService::WithoutSelector(slices, listed) => {
                *memory = Memory::default();
                let slices = slices.iter().filter(|slice| !slice.meta.is_deleting());
                for slice in slices {
                    leftovers::prune_slice(slice, listed, plan);
                }
            }
        }
    }
}

impl SlicePublisher {
    fn publish(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        let service = &snapshot.service;
        let slices = match Slices::read(Service::KIND, &service.meta, &snapshot.slices) {
            Ok(slices) => slices,
            Err(error) => {
                plan.fail(format!("cannot read its EndpointSlices: {error}"));
                return;
            }
        };
        members::explain(snapshot, plan);
        let wanted = members::wanted(snapshot, plan);
        let mut desired = packing::pack(&slices.contents(), wanted, self.limit);
        hints::assign(
            service,
            snapshot.shares.as_deref(),
            hints::distribution(service, self.prefer_same),
            &mut desired,
            &mut memory.hinted,
            plan,
        );
        metrics::synced(&slices.contents(), &desired);
        let distribution = match snapshot.shares {
            Some(_) => Distribution::Unset,
            None => hints::distribution(service, self.prefer_same),
        };
        memory.counted = Some(Counted::new(&desired, self.limit, distribution));

        let labels = super::with_headless_label(service.meta.labels(), service);
        let labels = slices::labels(&labels, service.meta.name(), MANAGER);
        let trigger = trigger_time(snapshot, &slices);
        let annotate = |annotations: &_| super::with_trigger_time(annotations, trigger);
        plan.write(slices.writes(&desired, &labels, annotate, Some(&failure(service, ""))));
    }
}

fn failure(service: &Object<Service>, cause: &str) -> Notice {
    let message = format!(
        "Error updating Endpoint Slices for Service {}: {cause}",
        service.meta.key()
    );
    Notice::warning(service, "FailedToUpdateEndpointSlices", message)
}

/// The time of the earliest change that the slices do not show yet. A pod's deletion does not
/// count, since no time is recorded for it.
fn trigger_time(snapshot: &Snapshot, slices: &Slices<'_>) -> Option<Time> {
    let Snapshot { service, pods, .. } = snapshot;
    let listed = slices
        .endpoints()
        .filter_map(|it| Some((&it.target.as_ref()?.uid, it.conditions.serving?)));
    let listed: HashMap<_, _> = listed.collect();
    let is_listable = |pod: &&Ref<Pod>| !pod.has_ended() && backends::has_address(pod);
    let changed = pods
        .iter()
        .filter(is_listable)
        .filter(|pod| listed.get(pod.meta.uid()) != Some(&pod.is_ready()));
    let created = slices.contents().is_empty().then(|| service.meta.created());
    changed
        .filter_map(|pod| pod.ready_changed)
        .chain(created)
        .min()
}
