//! Quota admission for a copy that has only some of a namespace's objects.
//!
//! The others use what the real quota's status shows beyond the copied ones, and keep using it.

use std::collections::HashMap;

use serde_json::Value;
use trimtab_api::{
    Key, Kind, Str, Time,
    quantity::{Format, Quantity},
};
use trimtab_controllers::{
    features::Features,
    policy::quota::{Holdings, counted_resource},
    views::{
        pod_resources::{Amounts, add},
        resource_quota::Quota,
    },
};
use trimtab_runtime::{
    cache::Change,
    view::{Ref, Typed},
};

use super::inventory::{Contents, Inventory, view};
use crate::{
    json::{items, text},
    whatif::kinds::{CLAIM, POD, SERVICE},
};

pub struct Quotas {
    features: Features,
    /// What the objects in the copy use, by namespace.
    inside: HashMap<Str, Holdings>,
    /// What the objects outside the copy use of each quota.
    outside: HashMap<Key, Amounts>,
}

impl Quotas {
    pub fn new(features: Features) -> Self {
        Self {
            features,
            inside: HashMap::new(),
            outside: HashMap::new(),
        }
    }

    /// They must be told of each change to a pod, a claim or a Service of the copy.
    pub fn holdings(&mut self, namespace: &str) -> &mut Holdings {
        let entry = self.inside.entry(namespace.into());
        entry.or_insert_with(|| Holdings::new(self.features))
    }

    /// Call it while the copy is still as the cluster is.
    pub fn end_loading(&mut self, inventory: &Inventory) {
        for contents in inventory.values() {
            for quota in contents.quotas.values() {
                let inside = self.usage_of_all(quota, contents);
                let outside = quota.status.used.iter().map(|(name, used)| {
                    (
                        name.clone(),
                        (*used - amount(&inside, name)).max(Quantity::ZERO),
                    )
                });
                self.outside.insert(quota.meta.key(), outside.collect());
            }
        }
    }

    /// Why a quota of the namespace refuses this new object, in the server's words.
    pub fn refusal(&self, contents: &Contents, kind: &Kind, object: &Value) -> Option<String> {
        if contents.quotas.is_empty() {
            return None;
        }
        let mut new = Holdings::new(self.features);
        if *kind == POD {
            new.follow_pod(creation(object));
        } else if *kind == CLAIM {
            new.follow_claim(creation(object));
        } else if *kind == SERVICE {
            new.follow_service(creation(object));
        }
        let resource = kind.to_string();
        contents.quotas.values().find_map(|quota| {
            let name = quota.meta.name();
            let wanted = usage(quota, Some(&new), |other| i64::from(other == resource));
            let is_pod_in_scope = !amount(&wanted, "pods").is_zero();
            if let Some(unstated) = unstated(quota, object).filter(|_| is_pod_in_scope) {
                return Some(format!("failed quota: {name}: must specify {unstated}"));
            }
            let used = self.used(quota, contents);
            let used = |of: &str| amount(&used, of);
            let mut exceeded = quota.spec.hard.iter().filter(|(of, hard)| {
                !amount(&wanted, of).is_zero() && used(of) + amount(&wanted, of) > **hard
            });
            let (of, hard) = exceeded.next()?;
            Some(format!(
                "exceeded quota: {name}, requested: {of}={}, used: {of}={}, limited: {of}={hard}",
                amount(&wanted, of),
                used(of)
            ))
        })
    }

    /// What the quota's status would show now.
    pub fn used(&self, quota: &Ref<Quota>, contents: &Contents) -> Amounts {
        let mut used = self.usage_of_all(quota, contents);
        add(
            &mut used,
            self.outside
                .get(&quota.meta.key())
                .cloned()
                .unwrap_or_default(),
        );
        used
    }

    fn usage_of_all(&self, quota: &Ref<Quota>, contents: &Contents) -> Amounts {
        usage(quota, self.inside.get(quota.meta.namespace()), |resource| {
            contents.counts.get(resource).copied().unwrap_or(0)
        })
    }
}

fn creation<V: Typed>(object: &Value) -> Change<V> {
    Change {
        old: None,
        new: view(object),
    }
}

/// `count_of` gives the number of objects of a resource.
fn usage(quota: &Quota, holdings: Option<&Holdings>, count_of: impl Fn(&str) -> i64) -> Amounts {
    let used = holdings.map(|it| it.usage(&quota.spec, Time::now()));
    let mut used = used.unwrap_or_default();
    // No scope takes the objects that are merely counted.
    if quota.spec.terms().is_empty() {
        for name in quota.spec.hard.keys() {
            if let Some((plural, group)) = counted_resource(name) {
                let count = count_of(format!("{plural}.{group}").trim_end_matches('.'));
                used.insert(name.clone(), Quantity::new(count, Format::DecimalSi));
            }
        }
    }
    used
}

fn amount(amounts: &Amounts, name: &str) -> Quantity {
    amounts.get(name).copied().unwrap_or_default()
}

/// Under a limit on CPU or memory, each container must say how much it takes.
fn unstated(quota: &Quota, pod: &Value) -> Option<String> {
    if pod["spec"]["resources"].is_object() {
        return None;
    }
    quota.spec.hard.keys().find_map(|limit: &Str| {
        let (side, resource) = limit.split_once('.').unwrap_or(("requests", limit));
        if !["requests", "limits"].contains(&side) || !["cpu", "memory"].contains(&resource) {
            return None;
        }
        let containers = items(pod, "/spec/containers")
            .iter()
            .chain(items(pod, "/spec/initContainers"));
        let silent = containers.filter(|it| it["resources"][side][resource].is_null());
        let names: Vec<_> = silent.map(|it| text(it, "/name")).collect();
        (!names.is_empty()).then(|| format!("{limit} for: {}", names.join(",")))
    })
}
