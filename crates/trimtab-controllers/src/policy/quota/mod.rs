//! Keeps the usage in each ResourceQuota's status true.
//!
//! Admission adds to the usage before an object exists, and a count at that moment would give the
//! amount away again. So usage is counted when it may have fallen, and on a timer, but never
//! because of a create or of admission's write.
//!
//! A change has only the quotas counted that it concerns ([`interests`]), and those that are
//! [`unconfirmed`]. The quotas of a large namespace share running sums of its pods ([`tracking`]).

mod caches;
mod devices;
mod holdings;
mod interests;
mod pod_sums;
mod pods;
mod rules;
#[cfg(test)]
mod tests;
mod tracking;
mod unconfirmed;
mod usage;
mod watches;

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, Str, quantity::Quantity};
use trimtab_runtime::{
    Result,
    internal::LiveExt,
    plan::{Outcome, Plan, Planner, Read, Update},
    view::{Format, Ref, Typed},
};

use self::{
    caches::{NamespaceObjects, Pods, QuotaCaches, Snapshot},
    pod_sums::PodSums,
    tracking::{SharedSums, TrackedNamespaces},
    usage::count,
};
pub use self::{holdings::Holdings, usage::counted_resource};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::Pod,
        pod_resources::{Amounts, add},
        resource_quota::{STATUS, ScopeTerm, Status},
    },
};

const NAMES: Names = Names {
    queue: "resourcequota_primary",
    account: "resourcequota-controller",
    component: "resourcequota-controller",
};
/// In a burst of deletions the first status is written at once, and the others at this pace.
const WINDOW: Duration = Duration::from_millis(200);
/// A count that lowered the usage may have missed a create under way. By this time that is in the
/// cache.
const RECOUNT_DELAY: Duration = Duration::from_secs(3);
/// A namespace's sums are kept once its pods, times its quotas, are this many. Below, summing costs
/// little beside the rest of a reconcile.
const LARGE: usize = 32;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let caches = QuotaCaches::new(setup);
    let options = &setup.options.resource_quota;
    let controller = watches::watch(setup.controller(NAMES)?, &caches).workers(options.workers);
    controller.plan(Quotas::new(caches, options.sync_period));
    Ok(())
}

struct Quotas {
    caches: QuotaCaches,
    tracked: TrackedNamespaces,
    period: Duration,
}

impl Quotas {
    fn new(caches: QuotaCaches, period: Duration) -> Self {
        Self {
            caches,
            tracked: TrackedNamespaces::default(),
            period,
        }
    }

    /// `None` for a small namespace.
    fn share_sums(&self, namespace: &Str) -> Option<SharedSums> {
        let pods = self.caches.pods.by_namespace();
        let quotas = self.caches.interests.count(namespace, &Pod::KIND);
        let is_large = pods.count(namespace).saturating_mul(quotas) >= LARGE;
        is_large.then(|| self.tracked.share(namespace, &pods, self.caches.rules.pods))
    }
}

impl Planner for Quotas {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Option<SharedSums>;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        self.caches.observe(key, || None)
    }

    fn observe_changes(&self, key: &Key, memory: &mut Self::Memory) -> Option<Snapshot> {
        // Before the quota is read, so that no later write to it is forgotten.
        self.caches.unconfirmed.remove(key);
        let mut shared = None;
        let snapshot = self.caches.observe(key, || {
            shared = self.share_sums(&key.namespace);
            shared.as_ref().map(SharedSums::catch_up)
        });
        *memory = shared;
        snapshot
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        if failed && let Some(quota) = self.caches.quotas.get(key) {
            watches::note_unconfirmed(&self.caches, &quota);
        }
    }

    fn plan(&self, snapshot: &Snapshot, _: &mut Self::Memory, plan: &mut Plan) {
        if !self.period.is_zero() {
            plan.wake_in(self.period);
        }
        decide(snapshot, plan);
        // What could not be counted stays as it is, and may be wrong.
        if !plan.waits().is_empty() {
            watches::note_unconfirmed(&self.caches, &snapshot.quota);
        }
    }
}

fn decide(snapshot: &Snapshot, plan: &mut Plan) {
    let quota = &snapshot.quota;
    let terms = quota.spec.terms();
    let totals = add_up(snapshot, &terms, plan);
    let mut used = Amounts::new();
    for name in quota.spec.hard.keys() {
        let amount = totals
            .get(name)
            .or_else(|| count_objects(snapshot, name, &terms, plan));
        if amount.is_none() {
            plan.wait(format!("a kind that it can count for {name}"), []);
        }
        // What cannot be counted now stays as it is.
        if let Some(amount) = amount.or(quota.status.used.get(name).copied()) {
            used.insert(name.clone(), amount);
        }
    }
    let has_fallen = |(name, amount): (&Str, &Quantity)| quota.status.used.get(name) > Some(amount);
    // Admission has charged nothing to a new limit, and a cache may still lack the latest objects.
    let is_new = quota.status.hard != quota.spec.hard;
    if is_new || used.iter().any(has_fallen) {
        plan.wake_in(RECOUNT_DELAY);
    }
    let update = Update::of(quota).subresource("status").merge(
        STATUS,
        Status {
            hard: quota.spec.hard.clone(),
            used,
        },
    );
    plan.status(
        update
            .because("its status shows its limits and what the namespace uses")
            .coalesced(WINDOW),
    );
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
