//! What Services, volume claims and plain objects take of a quota.

use trimtab_api::{
    Str,
    quantity::{Format, Quantity},
    selector::Operator,
};
use trimtab_runtime::view::Object;

use super::rules::Rules;
use crate::views::{
    pod_resources::Amounts,
    resource_quota::{Scope, ScopeTerm},
    service::{Service, ServiceKind},
    volume_claim::{VolumeClaim, class_of, storage},
};

const CLAIMS: &str = "persistentvolumeclaims";
const STORAGE: &str = "requests.storage";
const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";

pub fn count(objects: usize) -> Quantity {
    Quantity::new(objects as i64, Format::DecimalSi)
}

/// The plural and the group of the objects whose number a limit bounds.
pub fn counted_resource(name: &str) -> Option<(&str, &str)> {
    let is_short = [
        "configmaps",
        "replicationcontrollers",
        "resourcequotas",
        "secrets",
    ]
    .contains(&name);
    let resource = if is_short {
        name
    } else {
        name.strip_prefix("count/")?
    };
    Some(resource.split_once('.').unwrap_or((resource, "")))
}

/// Whether the name of a class, or the lack of one, meets a term.
pub fn is_among(class: Option<&Str>, term: &ScopeTerm) -> bool {
    let listed = class.is_some_and(|class| term.values.contains(class));
    match term.operator {
        Operator::In => listed,
        Operator::NotIn => !listed,
        Operator::Exists => class.is_some(),
        Operator::DoesNotExist => class.is_none(),
        _ => false,
    }
}

pub fn is_of_services(name: &str) -> bool {
    ["services", "services.nodeports", "services.loadbalancers"].contains(&name)
}

pub fn of_service(Service { spec, .. }: &Service) -> Amounts {
    let node_ports = match (spec.kind, spec.allocates_node_ports) {
        (ServiceKind::LoadBalancer, Some(false)) => {
            spec.ports.iter().filter(|port| port.node_port != 0).count()
        }
        (ServiceKind::LoadBalancer | ServiceKind::NodePort, _) => spec.ports.len(),
        _ => 0,
    };
    let balancers = usize::from(spec.kind == ServiceKind::LoadBalancer);
    let used = [
        ("services", 1),
        ("services.nodeports", node_ports),
        ("services.loadbalancers", balancers),
    ];
    used.into_iter()
        .map(|(name, number)| (name.into(), count(number)))
        .collect()
}

pub fn is_of_volume_claims(name: &str) -> bool {
    let within_class = name
        .rsplit_once(STORAGE_CLASS)
        .map_or(name, |(_, name)| name);
    [CLAIMS, STORAGE].contains(&within_class) || name == "count/persistentvolumeclaims"
}

pub fn claim_meets(claim: &VolumeClaim, terms: &[ScopeTerm], rules: Rules) -> bool {
    let is_met = |term| match claim.attributes_classes().next() {
        None => is_among(None, term),
        Some(_) => claim
            .attributes_classes()
            .any(|class| is_among(Some(class), term)),
    };
    terms.iter().all(|term| {
        rules.has_attributes_scope && term.scope == Scope::VolumeAttributesClass && is_met(term)
    })
}

/// A claim that was lowered after a failed expansion still holds what was allocated to it.
pub fn of_volume_claim(claim: &Object<VolumeClaim>, rules: Rules) -> Amounts {
    let mut size = claim.requested();
    if rules.counts_allocated_storage {
        size = storage(&claim.allocated).max(size);
    }
    let size = Quantity::new(size.value(), size.format());
    let class = class_of(claim)
        .filter(|class| !class.is_empty())
        .map(|class| format!("{class}{STORAGE_CLASS}"));
    let used = [String::new()].into_iter().chain(class).flat_map(|prefix| {
        [(CLAIMS, count(1)), (STORAGE, size)]
            .map(|(name, amount)| (format!("{prefix}{name}").into(), amount))
    });
    used.chain([("count/persistentvolumeclaims".into(), count(1))])
        .collect()
}

/// Whether any amount is less than before. One that is missing is zero.
pub fn has_fallen(before: &Amounts, after: &Amounts) -> bool {
    let mut amounts = before.iter();
    amounts.any(|(name, amount)| after.get(name).copied().unwrap_or_default() < *amount)
}
