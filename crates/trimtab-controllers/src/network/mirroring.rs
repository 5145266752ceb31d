//! Mirrors the hand-made Endpoints of a Service without a selector into EndpointSlices.

use trimtab_api::{DecodeError, Key};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Delete, Plan, Planner, Step},
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use super::{
    LEADER, TRIGGER_TIME,
    packing::{self, EndpointGroups},
    slices::{self, Slices},
    subsets,
};
use crate::{
    setup::{Names, Setup},
    views::{
        endpoint_slice::{AddressType, Conditions, Endpoint, EndpointSlice, Port},
        endpoints::{Address, Endpoints, Subset, Target},
        ip,
        service::Service,
    },
};

const NAMES: Names = Names {
    queue: "endpoint_slice_mirroring",
    account: "endpointslicemirroring-controller",
    component: "endpoint-slice-mirroring-controller",
};
const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP: &str = "endpointslice.kubernetes.io/skip-mirror";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let services = setup.informer::<Service>();
    let endpoints = setup.informer::<Endpoints>();
    let slices = setup.informer::<EndpointSlice>();
    let options = &setup.options.mirroring;
    let its_service = |slice: &Object<EndpointSlice>| slices::service_of(slice, MANAGER);
    let cached_services = services.clone();
    let batch_period = options.batch_period;
    let if_mirrored = handler::from_fn(move |event: &Event<Endpoints>, queue| {
        let key = event.object().meta.key();
        if cached_services
            .get(&key)
            .is_some_and(|service| service.spec.selector.is_empty())
        {
            queue.add_after(key, batch_period);
        }
    });
    setup
        .controller(NAMES)?
        .workers(options.workers)
        .rate_limiter(super::backoff())
        .for_(&services)
        .watches(&endpoints, if_mirrored)
        .watches(&slices, handler::map(its_service))
        .plan(SliceMirror {
            services,
            endpoints,
            slices: slices.index(its_service),
            limit: options.max_endpoints_per_subset,
        });
    Ok(())
}

struct SliceMirror {
    services: Informer<Service>,
    endpoints: Informer<Endpoints>,
    slices: Index<EndpointSlice, Key>,
    limit: usize,
}

impl Planner for SliceMirror {
    type Key = Key;
    /// The Endpoints, if they are to be mirrored, and the mirrors.
    type Snapshot = (Option<Ref<Endpoints>>, Vec<Ref<EndpointSlice>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let manual = self
            .services
            .get(key)
            .is_some_and(|service| service.spec.selector.is_empty());
        let is_mirrored = |endpoints: &Ref<Endpoints>| {
            let skip = endpoints.meta.labels().get(SKIP);
            manual && skip.is_none_or(|skip| skip != "true")
        };
        let endpoints = self.endpoints.get(key).filter(is_mirrored);
        let slices = self.slices.get(key);
        (endpoints.is_some() || !slices.is_empty()).then_some((endpoints, slices))
    }

    /// There is no status to write, and a write's own event brings the key back.
    fn follows_up(&self) -> bool {
        false
    }

    fn plan(&self, (endpoints, slices): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        match endpoints {
            None => remove(slices, plan),
            Some(endpoints) => {
                if let Err(error) = self.mirror(endpoints, slices, plan) {
                    plan.fail(format!(
                        "cannot read its Endpoints or their mirrors: {error}"
                    ));
                }
            }
        }
    }
}

fn remove(slices: &[Ref<EndpointSlice>], plan: &mut Plan) {
    let reason = "its Service has no hand-made Endpoints to mirror";
    let slices = slices.iter().filter(|slice| !slice.meta.is_deleting());
    plan.write(Step::all(slices.map(|slice| {
        Delete::of(EndpointSlice::KIND, &slice.meta).because(reason)
    })));
}

impl SliceMirror {
    fn mirror(
        &self,
        endpoints: &Ref<Endpoints>,
        slices: &[Ref<EndpointSlice>],
        plan: &mut Plan,
    ) -> Result<(), DecodeError> {
        let (subsets, annotations) = endpoints.content()?;
        if annotations.get(LEADER).is_some() {
            remove(slices, plan);
            return Ok(());
        }
        let slices = Slices::read(Endpoints::KIND, &endpoints.meta, slices)?;
        let wanted = self.wanted(endpoints, &subsets::repack(subsets::offers(&subsets)), plan);
        let mut desired = packing::pack(&slices.contents(), wanted, self.limit);
        for slice in &mut desired {
            for endpoint in &mut slice.content.endpoints {
                endpoint.hints = None;
            }
        }
        let labels = slices::labels(endpoints.meta.labels(), endpoints.meta.name(), MANAGER);
        let annotations = annotations.without(TRIGGER_TIME).without(LAST_APPLIED);
        plan.write(slices.writes(&desired, &labels, |_| annotations.clone(), None));
        Ok(())
    }

    fn wanted(
        &self,
        endpoints: &Ref<Endpoints>,
        subsets: &[Subset],
        plan: &mut Plan,
    ) -> EndpointGroups {
        let mut wanted = EndpointGroups::new();
        let mut invalid = 0;
        let mut excess = 0;
        for subset in subsets {
            let ports = subset.ports.iter().cloned().map(|port| Port {
                name: port.name,
                protocol: port.protocol,
                number: Some(port.number),
                app_protocol: port.app_protocol,
            });
            let mut ports: Vec<_> = ports.collect();
            ports.sort();
            let valid: Vec<_> = subsets::addresses(subset)
                .filter_map(|(it, ready)| endpoint(it, ready))
                .collect();
            invalid += subsets::addresses(subset).count() - valid.len();
            excess += valid.len().saturating_sub(self.limit);
            for (family, endpoint) in valid.into_iter().take(self.limit) {
                wanted
                    .entry((family, ports.clone()))
                    .or_default()
                    .push(endpoint);
            }
        }
        if invalid > 0 {
            let message =
                format!("Skipped {invalid} invalid IP addresses when mirroring to EndpointSlices");
            plan.notice(Notice::warning(endpoints, "InvalidIPAddress", message));
        }
        if excess > 0 {
            let message = format!(
                "A max of {} addresses can be mirrored to EndpointSlices per Endpoints subset. \
                 {excess} addresses were skipped",
                self.limit
            );
            plan.notice(Notice::warning(
                endpoints,
                "TooManyAddressesToMirror",
                message,
            ));
        }
        wanted
    }
}

fn endpoint(address: &Address, ready: bool) -> Option<(AddressType, Endpoint)> {
    let ip = ip::parse(&address.ip)?;
    let endpoint = Endpoint {
        addresses: vec![ip.to_string()],
        conditions: Conditions {
            ready: Some(ready),
            ..Conditions::default()
        },
        hostname: (!address.hostname.is_empty()).then(|| address.hostname.clone()),
        target: address.target.clone().map(|target| Target {
            resource_version: Default::default(),
            ..target
        }),
        node: address.node.clone(),
        ..Endpoint::default()
    };
    let family = if ip.is_ipv4() {
        AddressType::V4
    } else {
        AddressType::V6
    };
    Some((family, endpoint))
}
