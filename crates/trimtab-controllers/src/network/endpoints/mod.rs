//! Keeps the Endpoints of each Service that has a selector.
//!
//! [`publish`](mod@publish) plans them in full. A large Service has a [`ledger`] of its pods, and
//! [`edits`] changes only the entries that differ.

mod by_hand;
mod edits;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod publish;

use std::sync::Arc;

use trimtab_api::{Key, Meta};
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex, Tracker},
    internal::BuilderExt,
    plan::{Delete, Plan, Planner, Read},
    queue::Queue,
    view::Ref,
};

use self::{ledger::Ledger, publish::publish};
use super::{
    LARGE, SMALL, backends,
    leftovers::{self, ListedPods},
};
use crate::{
    setup::{Names, Setup},
    views::{endpoints::Endpoints, pod::Pod, service::Service},
};

const NAMES: Names = Names {
    queue: "endpoint",
    account: "endpoint-controller",
    component: "endpoint-controller",
};
const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let services = setup.informer::<Service>();
    let pods = setup.informer::<Pod>();
    let endpoints = setup.informer::<Endpoints>();
    let options = &setup.options.endpoints;
    let cached_services = services.clone();
    let all = endpoints.clone();
    // Endpoints may be made by hand ahead of their Service, so only a Service's deletion, or a
    // start, removes any.
    let abandoned = move |queue: Queue<Key>| {
        for meta in all.metas() {
            if is_ours(&meta) && cached_services.meta(&meta.key()).is_none() {
                queue.add(meta.key());
            }
        }
        std::future::ready(())
    };
    let all = endpoints.clone();
    let has_leftovers = move |key: &Key| all.meta(key).is_some_and(|meta| is_ours(&meta));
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
            leftovers::their_former_services(&services, has_leftovers),
        )
        .watches(&endpoints, by_hand::their_service(&services, &pods))
        .feeds(abandoned)
        .changes_only(&pods)
        .plan(EndpointsPublisher {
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

struct EndpointsPublisher {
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
    WithoutSelector(Ref<Endpoints>, ListedPods),
    WithoutService(Ref<Endpoints>),
    /// All that there is to know is in the memory's ledger.
    Tracked,
}

/// A large Service's ledger, and what keeps it up to date.
struct Tracked {
    ledger: Ledger,
    pods: Tracker<Pod>,
}

impl PartialEq for Tracked {
    fn eq(&self, other: &Self) -> bool {
        self.pods == other.pods
    }
}

impl Planner for EndpointsPublisher {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Option<Box<Tracked>>;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let endpoints = self.endpoints.get(key);
        let Some(service) = self.services.get(key) else {
            return endpoints.map(Snapshot::WithoutService);
        };
        let Some(selector) = &service.selector else {
            let endpoints = endpoints.filter(|endpoints| is_ours(&endpoints.meta))?;
            let listed = ListedPods::in_endpoints(&endpoints, &self.pods);
            return Some(Snapshot::WithoutSelector(endpoints, listed));
        };
        let pods = self.by_labels.select(&key.namespace, selector);
        Some(Snapshot::Selecting {
            service,
            pods,
            endpoints,
        })
    }

    fn observe_changes(&self, key: &Key, memory: &mut Self::Memory) -> Option<Snapshot> {
        *memory = memory
            .take()
            .and_then(|tracked| self.catch_up(key, tracked));
        if memory.is_none() {
            match self.observe(key)? {
                Snapshot::Selecting { service, pods, .. } if pods.len() >= LARGE => {
                    *memory = self.track(service);
                }
                snapshot => return Some(snapshot),
            }
        }
        Some(Snapshot::Tracked)
    }

    /// There is no status to write, and a write's own event brings the key back.
    fn follows_up(&self) -> bool {
        false
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Self::Memory, plan: &mut Plan) {
        match snapshot {
            Snapshot::Tracked => {
                if let Some(Tracked { ledger, .. }) = memory.as_deref_mut()
                    && edits::plan_changes(ledger, plan).is_none()
                {
                    let pods: Vec<_> = ledger.pods.values().cloned().collect();
                    publish(&ledger.service, &pods, ledger.endpoints.as_ref(), plan);
                }
            }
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

impl EndpointsPublisher {
    /// Starts a ledger, in which every listed pod is pending.
    fn track(&self, service: Ref<Service>) -> Option<Box<Tracked>> {
        let key = service.meta.key();
        let selector = service.selector.as_ref()?;
        let (pods, tracker) = self.by_labels.track(&key.namespace, selector);
        let mut ledger = Ledger::new(service);
        ledger.set_endpoints(self.endpoints.get(&key));
        for pod in pods {
            ledger.set_pod(pod.meta.name(), Some(pod.clone()));
        }
        Some(Box::new(Tracked {
            ledger,
            pods: tracker,
        }))
    }

    /// Applies the changes since the last plan. Returns `None` if the Service has changed, or has
    /// become small.
    fn catch_up(&self, key: &Key, mut tracked: Box<Tracked>) -> Option<Box<Tracked>> {
        let ledger = &mut tracked.ledger;
        if !Arc::ptr_eq(&self.services.get(key)?, &ledger.service) {
            return None;
        }
        for (name, pod) in super::newest(&tracked.pods) {
            ledger.set_pod(&name, pod);
        }
        ledger.set_endpoints(self.endpoints.get(key));
        (ledger.pods.len() >= SMALL).then_some(tracked)
    }
}
