//! Keeps the Endpoints of each Service that has a selector.

mod publish;

use trimtab_api::{Key, Meta};
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    handler,
    plan::{Delete, Plan, Planner, Read},
    queue::Queue,
    view::{Object, Ref},
};

use self::publish::publish;
use super::{
    backends,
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
    let cached_services = services.clone();
    let its_service = move |endpoints: &Object<Endpoints>| {
        cached_services
            .meta(&endpoints.meta.key())
            .map(|meta| meta.key())
    };
    let all = endpoints.clone();
    let has_leftovers = move |key: &Key| all.meta(key).is_some_and(|meta| is_ours(&meta));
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
            leftovers::their_former_services(&services, has_leftovers),
        )
        .watches(&endpoints, handler::map(its_service))
        .feeds(abandoned)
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
}

impl Planner for EndpointsPublisher {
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

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        // There is no status to write, and a write's own event brings the key back.
        if plan.is_follow_up() {
            return;
        }
        match snapshot {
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
