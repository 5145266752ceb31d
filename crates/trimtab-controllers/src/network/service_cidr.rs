//! Marks ServiceCIDRs ready, and keeps one that is being deleted for as long as an address lies in
//! it and in no other.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde_json::json;
use trimtab_api::{Key, Kind, Map, Str, Time};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Patch, Plan, Planner, Read},
    source::Event,
    view::{Metadata, Object, Ref, View},
};

use crate::{
    conditions::{Conditions, FALSE, Standard, TRUE},
    setup::{Names, Setup},
    views::{ip, service_cidr::ServiceCidr},
};

const NAMES: Names = Names {
    queue: "ipaddresses",
    account: "service-cidrs-controller",
    component: "service-cidr-controller",
};
const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
const IP_ADDRESS: Kind = Kind::cluster("networking.k8s.io/v1", "IPAddress", "ipaddresses");
/// Every API server has to learn of the deletion, and stop giving out addresses.
const PROPAGATION_DELAY: Duration = Duration::from_secs(10);
const BATCH_PERIOD: Duration = Duration::from_secs(1);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let ranges = setup.informer::<ServiceCidr>();
    let addresses = setup.manager.cluster().cache().any_informer(&IP_ADDRESS);
    let by_deletion = ranges.index(|range| Some(range.meta.is_deleting()));
    let leaving = |index: Index<ServiceCidr, bool>| {
        move || index.get(&true).into_iter().map(|range| range.meta.key())
    };
    let on_range = leaving(by_deletion.clone());
    let on_address = leaving(by_deletion);
    let released = handler::from_fn(move |event: &Event<Metadata>, queue| {
        if matches!(event, Event::Delete(_)) {
            for key in on_address() {
                queue.add_after(key, BATCH_PERIOD);
            }
        }
    });
    setup
        .controller(NAMES)?
        .workers(5)
        .for_(&ranges)
        .watches(&ranges, handler::map(move |_| on_range()))
        .watches(&addresses, released)
        .plan(Ranges(ranges));
    Ok(())
}

struct Ranges(Informer<ServiceCidr>);

impl Planner for Ranges {
    type Key = Key;
    type Snapshot = Ref<ServiceCidr>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        self.0.get(key)
    }

    fn plan(&self, range: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let has_finalizer = range.meta.has_finalizer(FINALIZER);
        match range.meta.deleted() {
            None => {
                if !has_finalizer {
                    let mut finalizers = other_finalizers(range);
                    finalizers.push(FINALIZER);
                    let patch = set_finalizers(range, &finalizers);
                    plan.write(patch.because("it has to outlast the addresses in it"));
                }
                report(range, TRUE, "", "Kubernetes Service CIDR is ready", plan);
            }
            Some(deleted) if has_finalizer => finalize(range, deleted, plan),
            Some(_) => {}
        }
    }
}

fn other_finalizers(range: &Object<ServiceCidr>) -> Vec<&str> {
    let finalizers = range.meta.finalizers().iter().map(Str::as_str);
    finalizers.filter(|it| *it != FINALIZER).collect()
}

fn set_finalizers(range: &Object<ServiceCidr>, finalizers: &[&str]) -> Patch {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    Patch::merge(ServiceCidr::KIND, &range.meta, patch).if_unchanged()
}

/// Removes the finalizer once no address depends on the range.
fn finalize(range: &Object<ServiceCidr>, deleted: Time, plan: &mut Plan) {
    let allocated = Map::from_iter([("ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io")]);
    let Some(answer) = plan.read(Read::list(IP_ADDRESS, &Str::default()).labels(allocated.into()))
    else {
        return;
    };
    let Ok(addresses) = answer.objects() else {
        return;
    };
    let Some(staying) = staying(plan) else { return };
    let depends = |address| gives_out(&range.ranges, address) && !gives_out(&staying, address);
    let dependents = addresses
        .iter()
        .map(|it| &it.meta)
        .filter(|it| ip::parse(it.name()).is_some_and(depends));
    let dependents: Vec<_> = dependents
        .map(|address| (IP_ADDRESS, address.key()))
        .collect();
    if let Some((_, first)) = dependents.first() {
        let reason = format!(
            "the Services with addresses in it, such as {first}, to go or to get another range"
        );
        plan.wait(reason, dependents);
        let message = "There are still IPAddresses referencing the ServiceCIDR, please remove them \
                       or create a new ServiceCIDR";
        report(range, FALSE, "Terminating", message, plan);
    } else if plan.now() < deleted + PROPAGATION_DELAY {
        plan.wait(
            "every API server to learn of its deletion, which is given ten seconds",
            [],
        );
        plan.wake_at(deleted + PROPAGATION_DELAY);
    } else {
        let patch = set_finalizers(range, &other_finalizers(range));
        plan.write(patch.because("no address depends on it"));
    }
}

/// The ranges that are not being deleted. They are read live, since one may be the reason to let
/// another go.
fn staying(plan: &mut Plan) -> Option<Vec<IpNet>> {
    let answer =
        plan.read(Read::list(ServiceCidr::KIND, &Str::default()).format(ServiceCidr::FORMAT))?;
    let staying = answer
        .objects()
        .ok()?
        .iter()
        .filter(|live| !live.meta.is_deleting());
    Some(
        staying
            .filter_map(|live| live.view::<ServiceCidr>().ok())
            .flat_map(|it| it.ranges.clone())
            .collect(),
    )
}

/// A range's first address is never given out, nor the last of an IPv4 range.
fn gives_out(ranges: &[IpNet], address: IpAddr) -> bool {
    ranges.iter().any(|range| {
        range.contains(&address)
            && address != range.network()
            && (address.is_ipv6() || address != range.broadcast())
    })
}

/// Sets the `Ready` condition.
fn report(range: &Object<ServiceCidr>, status: &str, reason: &str, message: &str, plan: &mut Plan) {
    if range
        .conditions
        .find("Ready")
        .is_some_and(|ready| ready.status == status && ready.reason == reason)
    {
        return;
    }
    let ready = Standard {
        kind: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition: Some(plan.now()),
        ..Standard::default()
    };
    let patch = Patch::strategic(
        ServiceCidr::KIND,
        &range.meta,
        json!({"status": {"conditions": [ready]}}),
    );
    plan.status(patch.subresource("status").because(message));
}
