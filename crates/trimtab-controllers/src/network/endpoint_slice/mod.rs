//! Keeps the EndpointSlices of each Service that has a selector.

mod hints;
mod members;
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
    zones::{Shares, Zones},
};
use super::{
    backends,
    leftovers::{self, Listed},
    packing,
    slices::{self, Slices},
};
use crate::{
    setup::{Names, Setup},
    views::{
        endpoint_slice::EndpointSlice,
        node::{Node, ZONE},
        pod::{self, Pod},
        service::Service,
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
    let known = by_service.clone();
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
        leftovers::their_former_services(&services, move |key| known.count(key) > 0),
    )
    .watches(&slices, handler::map(its_service))
    .watches(&nodes, services_on_node(&services, &pods, zones.clone()))
    .plan(Slicer {
        services,
        by_labels: pods.by_labels(),
        pods,
        slices: by_service,
        nodes,
        zones,
        limit: options.max_endpoints_per_slice,
    });
    Ok(())
}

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
            zones.forget();
            for service in proportional.get(&()).iter() {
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

struct Slicer {
    services: Informer<Service>,
    pods: Informer<Pod>,
    by_labels: LabelIndex<Pod>,
    slices: Index<EndpointSlice, Key>,
    nodes: Informer<Node>,
    zones: Arc<Zones>,
    limit: usize,
}

enum Observed {
    Selecting(Snapshot),
    WithoutSelector(Vec<Ref<EndpointSlice>>, Listed),
}

struct Snapshot {
    service: Ref<Service>,
    pods: Vec<Ref<Pod>>,
    /// Those of the pods' nodes that exist, with their zones.
    nodes: HashMap<Str, Option<Str>>,
    slices: Vec<Ref<EndpointSlice>>,
    /// If the Service asks for hints in proportion to them.
    shares: Option<Arc<Shares>>,
}

impl Planner for Slicer {
    type Key = Key;
    type Snapshot = Observed;
    type Memory = Hinted;

    fn observe(&self, key: &Key) -> Option<Observed> {
        let service = self.services.get(key)?;
        let slices = self.slices.get(key);
        let Some(selector) = &service.selector else {
            let listed = Listed::in_slices(&slices, &self.pods);
            return (!slices.is_empty()).then_some(Observed::WithoutSelector(slices, listed));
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
        Some(Observed::Selecting(Snapshot {
            slices,
            service,
            pods,
            nodes,
            shares,
        }))
    }

    fn plan(&self, observed: &Observed, hinted: &mut Hinted, plan: &mut Plan) {
        match observed {
            // There is no status, and a write's own event brings the key back.
            _ if plan.is_follow_up() => {}
            Observed::Selecting(snapshot) => self.publish(snapshot, hinted, plan),
            Observed::WithoutSelector(slices, listed) => {
                *hinted = Hinted::default();
                let slices = slices.iter().filter(|slice| !slice.meta.is_deleting());
                for slice in slices {
                    leftovers::prune_slice(slice, listed, plan);
                }
            }
        }
    }
}

impl Slicer {
    fn publish(&self, snapshot: &Snapshot, hinted: &mut Hinted, plan: &mut Plan) {
        let service = &snapshot.service;
        let slices = match Slices::read(Service::KIND, &service.meta, &snapshot.slices) {
            Ok(slices) => slices,
            Err(error) => return plan.fail(format!("cannot read its EndpointSlices: {error}")),
        };
        members::explain(snapshot, plan);
        let mut drafts = packing::pack(
            &slices.contents(),
            members::wanted(snapshot, plan),
            self.limit,
        );
        hints::assign(
            service,
            snapshot.shares.as_deref(),
            &mut drafts,
            hinted,
            plan,
        );

        let labels = super::with_headless_label(service.meta.labels(), service);
        let labels = slices::labels(&labels, service.meta.name(), MANAGER);
        let trigger = trigger_time(snapshot, &slices);
        let annotate = |annotations: &_| super::with_trigger_time(annotations, trigger);
        plan.write(slices.writes(&drafts, &labels, annotate, Some(&failure(service, ""))));
    }
}

fn failure(service: &Object<Service>, cause: &str) -> Notice {
    let message = format!(
        "Error updating Endpoint Slices for Service {}: {cause}",
        service.meta.key()
    );
    Notice::warning(service, "FailedToUpdateEndpointSlices", message)
}

/// The earliest change that the slices do not show yet. A deletion has no time.
fn trigger_time(Snapshot { service, pods, .. }: &Snapshot, slices: &Slices<'_>) -> Option<Time> {
    let listed = slices
        .endpoints()
        .filter_map(|it| Some((&it.target.as_ref()?.uid, it.conditions.serving?)));
    let listed: HashMap<_, _> = listed.collect();
    let is_listable =
        |pod: &&Ref<Pod>| !pod.has_ended() && (pod.ipv4.is_some() || pod.ipv6.is_some());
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
