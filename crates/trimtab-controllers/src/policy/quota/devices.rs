//! What ResourceClaims take of a quota.
//!
//! A device can be had by a claim, or by a container's request for an extended resource. So that
//! neither way escapes a limit on the other, a claim is also charged to the extended resources that
//! stand for its class.

use std::collections::BTreeMap;

use trimtab_api::{
    Str, Time, Uid,
    collections::HashMap,
    quantity::{Format, Quantity},
};
use trimtab_runtime::view::{Object, Ref};

use super::{pods, rules::Rules};
use crate::views::{
    pod::Pod,
    pod_resources::{Amounts, Resources, add},
    resource_claim::{FOR_EXTENDED_RESOURCES, ResourceClaim},
};

const DEVICES: &str = ".deviceclass.resource.k8s.io/devices";
const CLAIM_COUNT: &str = "count/resourceclaims.resource.k8s.io";
/// The most devices that one claim can be given.
const ALL_DEVICES: i64 = 32;

/// The extended resource of each device class that names one.
pub type ExtendedResources = BTreeMap<Str, Str>;

/// Whether a limit of this name is on claims alone.
pub fn is_of_device_claims(name: &str) -> bool {
    name.ends_with(DEVICES)
}

/// Whether a limit of this name may be on both pods and claims.
pub fn is_of_extended_resource(name: &str) -> bool {
    pods::is_of_class_resource(name)
        || name
            .strip_prefix("requests.")
            .is_some_and(pods::is_extended)
}

/// Whether a quota with these limits counts claims. The test is that of admission, for which a
/// class without an extended resource of its own is no reason.
pub fn are_counted(limits: &Amounts, extended: Option<&ExtendedResources>) -> bool {
    let stands_for_class = |limit: &str, extended: &ExtendedResources| {
        let Some(resource) = limit.strip_prefix("requests.") else {
            return false;
        };
        match resource.strip_prefix(pods::CLASS_RESOURCE) {
            Some(class) => extended.contains_key(class),
            None => extended.values().any(|name| name == resource),
        }
    };
    limits.keys().any(|limit| {
        is_of_device_claims(limit)
            || extended.is_some_and(|it| limit == CLAIM_COUNT || stands_for_class(limit, it))
    })
}

/// What claims use of the limits on device classes.
pub fn usage(claims: &[Ref<ResourceClaim>]) -> Amounts {
    let mut used = Amounts::new();
    for claim in claims {
        let devices = by_class(claim).into_iter();
        let named = devices.map(|(class, count)| (format!("{class}{DEVICES}").into(), count));
        add(&mut used, named);
    }
    used
}

/// What claims use of the limits on extended resources, beyond what `pods` are charged for them.
pub fn extended_usage(
    claims: &[Ref<ResourceClaim>],
    pods: &[Ref<Pod>],
    extended: &ExtendedResources,
    rules: Rules,
    now: Time,
) -> Amounts {
    let payers = payers(claims, pods, now);
    let mut used = Amounts::new();
    for claim in claims {
        let mut wanted = Amounts::new();
        for (class, count) in by_class(claim) {
            let implicit = Str::from(format!("{}{class}", pods::CLASS_RESOURCE));
            let explicit = extended.get(&class).cloned();
            let resources = [implicit].into_iter().chain(explicit);
            add(&mut wanted, resources.map(|resource| (resource, count)));
        }
        let paid = payers
            .get(claim.meta.uid())
            .map_or_else(Amounts::new, |pod| {
                Resources::of_pod(&pod.shared_spec, &pod.resource_state, rules.pods).requests
            });
        for (resource, count) in wanted {
            let rest = count - paid.get(&resource).copied().unwrap_or_default();
            let limit = format!("requests.{resource}").into();
            add(&mut used, [(limit, rest.max(Quantity::default()))]);
        }
    }
    used
}

/// By the uid of each claim that the scheduler made for a pod's extended resources: that pod, if it
/// is charged for them. A pod pays for one claim only, the one that its status names or else its
/// first.
fn payers<'a>(
    claims: &'a [Ref<ResourceClaim>],
    pods: &'a [Ref<Pod>],
    now: Time,
) -> HashMap<&'a Uid, &'a Object<Pod>> {
    let mut by_owner = HashMap::<&Uid, Vec<&Ref<ResourceClaim>>>::default();
    for claim in claims {
        let mark = claim.meta.annotations().get(FOR_EXTENDED_RESOURCES);
        if let Some(owner) = claim.meta.controller()
            && mark.is_some_and(|mark| mark == "true")
        {
            by_owner.entry(&owner.uid).or_default().push(claim);
        }
    }
    let paid_for = |pod: &'a Ref<Pod>| {
        let named = pod.extended_resource_claim();
        let owned = by_owner.get(pod.meta.uid())?.iter().copied();
        let claim = owned
            .filter(|claim| named.is_none_or(|name| name == claim.meta.name()))
            .min_by_key(|claim| (claim.meta.created(), claim.meta.name()))?;
        pods::holds_resources(pod, now).then_some((claim.meta.uid(), &**pod))
    };
    pods.iter().filter_map(paid_for).collect()
}

/// How many devices of each class a claim may get. Where a request has alternatives, each class is
/// charged the worst case.
fn by_class(claim: &ResourceClaim) -> Amounts {
    let mut used = Amounts::new();
    for request in &claim.requests {
        let exact = request
            .exactly
            .iter()
            .map(|it| (&it.class, &it.allocation_mode, it.count));
        let alternatives = request
            .first_available
            .iter()
            .map(|it| (&it.class, &it.allocation_mode, it.count));
        let mut worst = Amounts::new();
        for (class, mode, count) in exact.chain(alternatives) {
            let devices = match mode.as_str() {
                "ExactCount" => count,
                "All" => ALL_DEVICES,
                _ => 0,
            };
            let most = worst.entry(class.clone()).or_default();
            *most = Quantity::new(devices, Format::DecimalSi).max(*most);
        }
        add(&mut used, worst);
    }
    used
}
