//! Counts what a namespace uses of each limit of a quota.

use std::sync::Arc;

use trimtab_api::{Str, quantity::Quantity};
use trimtab_runtime::{
    internal::LiveExt,
    plan::{Plan, Read},
    view::{Format, Ref, Typed},
};

use super::{
    caches::{NamespaceObjects, Pods, Snapshot},
    devices,
    pod_sums::PodSums,
    pods,
    usage::{self, count},
};
use crate::views::{
    pod::Pod,
    pod_resources::{Amounts, add},
    resource_quota::ScopeTerm,
};

pub struct Usage {
    pub used: Amounts,
    /// The limits that cannot be counted now. Their usage stays as it is.
    pub uncounted: Vec<Str>,
}

pub fn count_usage(snapshot: &Snapshot, plan: &mut Plan) -> Usage {
    let quota = &snapshot.quota;
    let terms = quota.spec.terms();
    let totals = add_up(snapshot, &terms, plan);
    let mut used = Amounts::new();
    let mut uncounted = Vec::new();
    for name in quota.spec.hard.keys() {
        let amount = totals
            .get(name)
            .or_else(|| count_objects(snapshot, name, &terms, plan));
        if amount.is_none() {
            plan.wait(format!("a kind that it can count for {name}"), []);
            uncounted.push(name.clone());
        }
        if let Some(amount) = amount.or(quota.status.used.get(name).copied()) {
            used.insert(name.clone(), amount);
        }
    }
    Usage { used, uncounted }
}

/// What the kinds with rules of their own use: pods, Services, and claims for volumes and devices.
#[derive(Default)]
struct UsageTotals {
    amounts: Amounts,
    /// For each kind that has been added up, whether a limit of a given name is on it.
    covered: Vec<fn(&str) -> bool>,
    /// Whether claims count toward extended resources, and could not be listed.
    lacks_claims: bool,
}

impl UsageTotals {
    fn get(&self, limit: &Str) -> Option<Quantity> {
        let is_partial = self.lacks_claims && devices::is_of_extended_resource(limit);
        let is_covered = !is_partial && self.covered.iter().any(|covers| covers(limit));
        is_covered.then(|| self.amounts.get(limit).copied().unwrap_or_default())
    }
}

fn add_up(snapshot: &Snapshot, terms: &[ScopeTerm], plan: &mut Plan) -> UsageTotals {
    let namespace = snapshot.quota.meta.namespace();
    let mut totals = UsageTotals::default();
    let rules = snapshot.rules;
    let (pods, sums) = match &snapshot.pods {
        Pods::Summed(sums) => (None, Some(sums.clone())),
        Pods::Each(pods) => {
            let pods = objects(pods, namespace, plan);
            let sums = pods.as_ref().map(|pods| PodSums::of(pods, rules.pods));
            (pods, sums.map(Arc::new))
        }
    };
    if let Some(sums) = sums {
        totals.amounts = sums.usage(terms, plan);
        totals.covered.push(pods::is_of_pods);
        if rules.knows_class_resources {
            totals.covered.push(pods::is_of_class_resource);
        }
    }
    if let Some(claims) = objects(&snapshot.volume_claims, namespace, plan) {
        for claim in claims
            .iter()
            .filter(|it| usage::claim_meets(it, terms, rules))
        {
            add(&mut totals.amounts, usage::of_volume_claim(claim, rules));
        }
        totals.covered.push(usage::is_of_volume_claims);
    }
    // No scope takes objects of any other kind, so a quota with a scope counts none of them.
    if let Some(services) = objects(&snapshot.services, namespace, plan) {
        if terms.is_empty() {
            for service in &services {
                add(&mut totals.amounts, usage::of_service(service));
            }
        }
        totals.covered.push(usage::is_of_services);
    }
    if terms.is_empty() {
        add_devices(snapshot, &pods.unwrap_or_default(), &mut totals, plan);
    } else if !matches!(snapshot.device_claims, NamespaceObjects::NotCounted) {
        totals.covered.push(devices::is_of_device_claims);
    }
    totals
}

fn add_devices(snapshot: &Snapshot, pods: &[Ref<Pod>], totals: &mut UsageTotals, plan: &mut Plan) {
    let namespace = snapshot.quota.meta.namespace();
    let Some(claims) = objects(&snapshot.device_claims, namespace, plan) else {
        let is_counted = !matches!(snapshot.device_claims, NamespaceObjects::NotCounted);
        totals.lacks_claims = is_counted && snapshot.extended_resources.is_some();
        return;
    };
    add(&mut totals.amounts, devices::usage(&claims));
    totals.covered.push(devices::is_of_device_claims);
    if let Some(extended) = &snapshot.extended_resources {
        let used = devices::extended_usage(&claims, pods, extended, snapshot.rules, plan.now());
        add(&mut totals.amounts, used);
    }
}

/// The usage of a limit on the mere number of objects, such as `count/deployments.apps`.
fn count_objects(
    snapshot: &Snapshot,
    limit: &Str,
    terms: &[ScopeTerm],
    plan: &mut Plan,
) -> Option<Quantity> {
    let (kind, cached) = snapshot.counts.get(limit)?;
    if !terms.is_empty() {
        return Some(count(0));
    }
    if let Some(number) = cached {
        return Some(count(*number));
    }
    let answer = plan.read(Read::list(kind.clone(), snapshot.quota.meta.namespace()))?;
    Some(count(answer.objects().ok()?.len()))
}

/// Returns `None` if the kind is not counted, or its list is pending or has failed.
fn objects<V: Typed>(
    objects: &NamespaceObjects<V>,
    namespace: &Str,
    plan: &mut Plan,
) -> Option<Vec<Ref<V>>> {
    match objects {
        NamespaceObjects::NotCounted => None,
        NamespaceObjects::Cached(objects) => Some(objects.clone()),
        NamespaceObjects::NotCached(kind) => {
            let answer = plan.read(Read::list(kind.clone(), namespace).format(Format::Protobuf))?;
            answer
                .objects()
                .ok()?
                .iter()
                .map(|live| live.view_as(kind).ok())
                .collect()
        }
    }
}
