//! Keeps the EndpointSlices of each Service that has a selector.
//!
//! [`members`] says which pods are endpoints, `packing` spreads them over slices, [`hints`] adds
//! topology hints, and `slices` turns the result into writes.
//!
//! A large Service has a [`ledger`] of its pods and slices, and [`edits`] writes only what differs.

mod edits;
mod hints;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod members;
mod metrics;
mod nodes;
mod publish;
mod zones;

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, Map};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer, LabelIndex, Tracker},
    handler::{self, Handler},
    internal::BuilderExt,
    plan::{Plan, Planner},
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use self::{
    ledger::Ledger,
    nodes::{CachedNodes, PodNodes},
    publish::{Publisher, Reported},
    zones::{Shares, Zones},
};
use super::{
    LARGE, SMALL, backends,
    leftovers::{self, ListedPods},
    slices,
};
use crate::{
    setup::{Names, Setup},
    views::{
        endpoint_slice::EndpointSlice,
        node::Node,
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
    let cached_nodes = CachedNodes::new(&nodes);
    let its_service = |slice: &Object<EndpointSlice>| slices::service_of(slice, MANAGER);
    let by_service = slices.index(its_service);
    let not_deleted = predicate::from_fn(|event| !matches!(event, Event::Delete(_)));
    let existing = by_service.clone();
    let prefer_same = setup.features.prefer_same_traffic;
    setup
        .controller(NAMES)?
        .workers(options.workers)
        .spare_workers(super::workers_for_removals(options.workers))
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
        .watches(slices.when(not_deleted), handler::map(its_service))
        .watches(&slices, service_of_deleted_slice())
        .watches(&nodes, services_on_node(&services, &pods, zones.clone()))
        .changes_only(&pods)
        .plan(SlicePublisher {
            services,
            by_labels: pods.by_labels(),
            pods,
            slices: by_service,
            nodes: cached_nodes,
            zones,
            publisher: Publisher {
                limit: options.max_endpoints_per_slice,
                prefer_same,
            },
        });
    Ok(())
}

/// Whoever deletes a slice may be removing its Service's selector too, and a slice that is made
/// again just then would stay for good. So this waits as long as upstream does.
fn service_of_deleted_slice() -> impl Handler<EndpointSlice> {
    handler::from_fn(|event: &Event<EndpointSlice>, queue| {
        if let Event::Delete(slice) = event
            && let Some(service) = slices::service_of(slice, MANAGER)
        {
            queue.add_after(service, Duration::from_secs(1));
        }
    })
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
        if nodes::changes_state(event) {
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
    nodes: CachedNodes,
    zones: Arc<Zones>,
    publisher: Publisher,
}

enum ObservedService {
    Selecting(Snapshot),
    /// All that there is to know is in the memory's ledger.
    Tracked,
    WithoutSelector(Vec<Ref<EndpointSlice>>, ListedPods),
}

struct Snapshot {
    service: Ref<Service>,
    pods: Vec<Ref<Pod>>,
    nodes: PodNodes,
    slices: Vec<Ref<EndpointSlice>>,
    /// The zones' shares, if the Service asks for hints in proportion to them.
    shares: Option<Arc<Shares>>,
}

#[derive(Default, PartialEq)]
struct Memory {
    reported: Reported,
    tracked: Option<Box<Tracked>>,
}

/// A large Service's ledger, and what keeps it up to date.
struct Tracked {
    ledger: Ledger,
    pods: Tracker<Pod>,
    slices: Tracker<EndpointSlice>,
    /// [`CachedNodes::changes`] when the ledger's nodes were last known to be right.
    node_changes: u64,
}

impl PartialEq for Tracked {
    fn eq(&self, other: &Self) -> bool {
        self.pods == other.pods
    }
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
        pods.sort_unstable_by(|a, b| a.meta.name().cmp(b.meta.name()));
        let mut nodes = PodNodes::default();
        for pod in &pods {
            nodes.learn(&pod.node, &self.nodes);
        }
        let shares = hints::is_proportional(&service.meta).then(|| self.zones.shares());
        Some(ObservedService::Selecting(Snapshot {
            slices,
            service,
            pods,
            nodes,
            shares,
        }))
    }

    fn observe_changes(&self, key: &Key, memory: &mut Memory) -> Option<ObservedService> {
        let tracked = memory.tracked.take();
        memory.tracked = tracked.and_then(|tracked| self.catch_up(key, tracked));
        if memory.tracked.is_none() {
            match self.observe(key)? {
                // One pod may change the proportional hints of any other.
                ObservedService::Selecting(it) if it.pods.len() >= LARGE && it.shares.is_none() => {
                    memory.tracked = self.track(it.service);
                }
                observed => return Some(observed),
            }
        }
        Some(ObservedService::Tracked)
    }

    /// There is no status to write, and a write's own event brings the key back.
    fn follows_up(&self) -> bool {
        false
    }

    fn plan(&self, observed: &ObservedService, memory: &mut Memory, plan: &mut Plan) {
        let reported = &mut memory.reported;
        match observed {
            ObservedService::Selecting(snapshot) => {
                self.publisher.plan_all(snapshot, reported, plan)
            }
            ObservedService::Tracked => {
                if let Some(Tracked { ledger, .. }) = memory.tracked.as_deref_mut()
                    && !self.publisher.plan_changes(ledger, reported, plan)
                {
                    self.publisher.plan_all(&ledger.snapshot(), reported, plan);
                }
            }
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
    /// Starts a ledger, in which every pod is pending.
    fn track(&self, service: Ref<Service>) -> Option<Box<Tracked>> {
        let key = service.meta.key();
        let node_changes = self.nodes.changes();
        let selector = service.selector.as_ref()?;
        let (pods, pod_tracker) = self.by_labels.track(&key.namespace, selector);
        let (slices, slice_tracker) = self.slices.track(&key);
        let mut ledger = Ledger::new(service);
        for pod in pods {
            ledger.set_pod(pod.meta.name(), Some(pod.clone()), &self.nodes);
        }
        for slice in slices {
            ledger.set_slice(slice.meta.name(), Some(slice.clone()));
        }
        Some(Box::new(Tracked {
            ledger,
            pods: pod_tracker,
            slices: slice_tracker,
            node_changes,
        }))
    }

    /// Applies the changes since the last plan. Returns `None` if the Service or one of its nodes
    /// has changed, or if it has become small.
    fn catch_up(&self, key: &Key, mut tracked: Box<Tracked>) -> Option<Box<Tracked>> {
        let ledger = &mut tracked.ledger;
        if !Arc::ptr_eq(&self.services.get(key)?, &ledger.service) {
            return None;
        }
        let node_changes = self.nodes.changes();
        if node_changes != tracked.node_changes && !ledger.nodes.agree_with(&self.nodes) {
            return None;
        }
        tracked.node_changes = node_changes;
        for (name, pod) in super::newest(&tracked.pods) {
            ledger.set_pod(&name, pod, &self.nodes);
        }
        for (name, slice) in super::newest(&tracked.slices) {
            ledger.set_slice(&name, slice);
        }
        (ledger.pod_count() >= SMALL).then_some(tracked)
    }
}

fn slice_labels(service: &Object<Service>) -> Map {
    let labels = super::with_headless_label(service.meta.labels(), service);
    slices::labels(&labels, service.meta.name(), MANAGER)
}

fn failure(service: &Object<Service>, cause: &str) -> Notice {
    let message = format!(
        "Error updating Endpoint Slices for Service {}: {cause}",
        service.meta.key()
    );
    Notice::warning(service, "FailedToUpdateEndpointSlices", message)
}
