//! Finds the quotas whose usage an object can change, without testing each of its namespace.
//!
//! Index keys are hashes. A collision only has one more quota counted.

use trimtab_api::{Kind, Str, collections::process_hash, selector::Operator};
use trimtab_runtime::{
    cache::{Index, Informer},
    view::{Object, Ref},
};

use super::{
    devices,
    pods::{self, Traits},
    usage,
};
use crate::views::{
    pod::Pod,
    pod_resources::{Accounting, Resources},
    resource_claim::ResourceClaim,
    resource_quota::{Quota, Scope, ScopeTerm},
    service::Service,
    volume_claim::VolumeClaim,
};

/// Stands for the number of pods, as a resource that every pod uses.
const ANY_POD: &str = "";

/// The scopes that can take a pod.
const POD_SCOPES: [Scope; 6] = [
    Scope::Terminating,
    Scope::NotTerminating,
    Scope::BestEffort,
    Scope::NotBestEffort,
    Scope::PriorityClass,
    Scope::CrossNamespacePodAffinity,
];

/// Something that all the pods in a quota's scopes have in common.
#[derive(Hash)]
enum Mark<'a> {
    None,
    Scope(Scope),
    PriorityClass(&'a str),
}

#[derive(Clone)]
pub struct Interests {
    index: Index<Quota, u64>,
    accounting: Accounting,
}

impl Interests {
    pub fn new(quotas: &Informer<Quota>, accounting: Accounting) -> Self {
        let index = quotas.index(|quota| [kind_keys(quota), pod_keys(quota)].concat());
        Self { index, accounting }
    }

    /// The quotas of a namespace that have a limit on objects of this kind.
    pub fn in_kind(&self, namespace: &Str, kind: &Kind) -> Vec<Ref<Quota>> {
        self.index.get(&kind_key(namespace, kind))
    }

    /// How many quotas of a namespace have a limit on objects of this kind.
    pub fn count(&self, namespace: &Str, kind: &Kind) -> usize {
        self.index.count(&kind_key(namespace, kind))
    }

    /// The quotas whose scopes take the pod, and that limit something that it uses.
    pub fn in_pod(&self, pod: &Object<Pod>) -> Vec<Ref<Quota>> {
        let traits = Traits::of(pod);
        let mut quotas = self.candidates(pod);
        quotas.retain(|quota| traits.meet_all(&quota.spec.terms()));
        quotas
    }

    /// The quotas that the pod may concern, each once.
    pub(super) fn candidates(&self, pod: &Object<Pod>) -> Vec<Ref<Quota>> {
        let traits = Traits::of(pod);
        let scopes = POD_SCOPES.into_iter().filter(|scope| traits.are_in(*scope));
        let class = Mark::PriorityClass(&pod.shared_spec.priority_class);
        let Resources { requests, limits } =
            Resources::of_pod(&pod.shared_spec, &pod.resource_state, self.accounting);
        let only_limited = limits.keys().filter(|name| !requests.contains_key(*name));
        let used = requests.keys().chain(only_limited).map(Str::as_str);
        let resources: Vec<&str> = used.chain([ANY_POD]).collect();

        let mut quotas = Vec::new();
        for mark in scopes.map(Mark::Scope).chain([class, Mark::None]) {
            for resource in &resources {
                let key = pod_key(pod.meta.namespace(), &mark, resource);
                quotas.extend(self.index.get(&key));
            }
        }
        quotas.sort_unstable_by(|a, b| a.meta.name().cmp(b.meta.name()));
        quotas.dedup_by(|a, b| a.meta.name() == b.meta.name());
        quotas
    }
}

/// Whether the quota has a limit on objects of this kind.
pub fn limits(quota: &Object<Quota>, kind: &Kind) -> bool {
    kind_keys(quota).contains(&kind_key(quota.meta.namespace(), kind))
}

fn kind_key(namespace: &str, kind: &Kind) -> u64 {
    resource_key(namespace, kind.plural(), kind.group())
}

fn resource_key(namespace: &str, plural: &str, group: &str) -> u64 {
    process_hash((namespace, plural, group))
}

fn pod_key(namespace: &str, mark: &Mark<'_>, resource: &str) -> u64 {
    process_hash((mark, namespace, resource))
}

/// A key for each kind that the quota has a limit on.
fn kind_keys(quota: &Object<Quota>) -> Vec<u64> {
    let namespace = quota.meta.namespace();
    let mut keys = Vec::new();
    for name in quota.spec.hard.keys() {
        let is_extended = devices::is_of_extended_resource(name);
        let is_of_devices = is_extended || devices::is_of_device_claims(name);
        for (kind, is_limited) in [
            (&Pod::KIND, is_extended || pods::is_of_pods(name)),
            (&Service::KIND, usage::is_of_services(name)),
            (&VolumeClaim::KIND, usage::is_of_volume_claims(name)),
            (&ResourceClaim::KIND, is_of_devices),
        ] {
            keys.extend(is_limited.then(|| kind_key(namespace, kind)));
        }
        let counted = usage::counted_resource(name);
        keys.extend(counted.map(|(plural, group)| resource_key(namespace, plural, group)));
    }
    keys
}

/// A key for each of the quota's marks with each resource of pods that it limits.
fn pod_keys(quota: &Object<Quota>) -> Vec<u64> {
    let limits = quota.spec.hard.keys();
    let mut resources: Vec<&str> = limits.filter_map(|name| pod_resource(name)).collect();
    if resources.contains(&ANY_POD) {
        resources = vec![ANY_POD];
    }
    let mut keys = Vec::new();
    for mark in marks(&quota.spec.terms()) {
        for resource in &resources {
            keys.push(pod_key(quota.meta.namespace(), &mark, resource));
        }
    }
    keys
}

/// The resource of pods that a limit is on, if any.
fn pod_resource(limit: &str) -> Option<&str> {
    if limit == "pods" || usage::counted_resource(limit) == Some(("pods", "")) {
        return Some(ANY_POD);
    }
    let sides = ["requests.", "limits."];
    let resource = sides.iter().find_map(|side| limit.strip_prefix(side));
    let is_of_pods = pods::is_of_pods(limit) || devices::is_of_extended_resource(limit);
    is_of_pods.then_some(resource.unwrap_or(limit))
}

/// Every pod that meets all `terms` has one of these marks. They come from the term that is likely
/// to take the fewest pods.
fn marks(terms: &[ScopeTerm]) -> Vec<Mark<'_>> {
    let is_on_class = |term: &ScopeTerm| term.scope == Scope::PriorityClass;
    let lists_classes = |term: &&ScopeTerm| is_on_class(term) && term.operator == Operator::In;
    if let Some(term) = terms.iter().find(lists_classes) {
        let classes = term.values.iter();
        return classes.map(|class| Mark::PriorityClass(class)).collect();
    }
    let narrowest = terms
        .iter()
        .filter(|term| !is_on_class(term) || term.operator == Operator::Exists)
        .map(|term| term.scope)
        .min_by_key(|scope| matches!(scope, Scope::NotTerminating | Scope::NotBestEffort));
    vec![narrowest.map_or(Mark::None, Mark::Scope)]
}
