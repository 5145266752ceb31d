//! Keeps the usage in each ResourceQuota's status true.
//!
//! Admission adds to the usage before an object exists, and a count at that moment would give the
//! amount away again. So usage is lowered when it may have fallen, and on a timer, but never
//! because of a create or of admission's write ([`full_counts`]).
//!
//! A change has only the quotas counted that it concerns ([`interests`]), and those that are
//! [`unconfirmed`]. The quotas of a large namespace share running sums of its pods ([`tracking`]).

mod caches;
mod counting;
mod devices;
mod full_counts;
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

use std::time::Duration;

use trimtab_api::{Key, Str, Time};
use trimtab_runtime::{
    Result,
    plan::{Outcome, Plan, Planner, Update},
};

use self::{
    caches::{QuotaCaches, Snapshot},
    counting::{Usage, count_usage},
    full_counts::{CREATE_TIME, Count, Lowerable, Planned},
    tracking::{SharedSums, TrackedNamespaces},
};
pub use self::{holdings::Holdings, usage::counted_resource};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::Pod,
        resource_quota::{STATUS, Status},
    },
};

const NAMES: Names = Names {
    queue: "resourcequota_primary",
    account: "resourcequota-controller",
    component: "resourcequota-controller",
};
/// In a burst of deletions the first status is written at once, and the others at this pace.
const WINDOW: Duration = Duration::from_millis(200);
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

#[derive(Default, PartialEq)]
struct Memory {
    sums: Option<SharedSums>,
    /// Without memory, as after a restore of etcd, the count is a full one.
    has_counted: bool,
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
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        self.caches.observe(key, Count::default(), || None)
    }

    fn observe_changes(&self, key: &Key, memory: &mut Memory) -> Option<Snapshot> {
        let full_counts = &self.caches.full_counts;
        if !memory.has_counted {
            full_counts.forget(key);
            memory.has_counted = true;
        }
        // Both come before the caches are read, so that no later change is forgotten.
        let count = full_counts.begin(key, Time::now());
        if count.lowerable == Lowerable::All {
            self.caches.unconfirmed.remove(key);
        }
        let mut shared = None;
        let snapshot = self.caches.observe(key, count, || {
            shared = self.share_sums(&key.namespace);
            shared.as_ref().map(SharedSums::catch_up)
        });
        memory.sums = shared;
        if snapshot.is_none() {
            full_counts.forget(key);
        }
        snapshot
    }

    fn reconciled(&self, key: &Key, outcomes: &[Outcome], failed: bool, _: Duration) {
        let has_written = outcomes.iter().any(|outcome| outcome.result.is_ok());
        self.caches.full_counts.end(key, has_written);
        if failed && let Some(quota) = self.caches.quotas.get(key) {
            watches::note_unconfirmed(&self.caches, &quota);
        }
    }

    fn plan(&self, snapshot: &Snapshot, _: &mut Memory, plan: &mut Plan) {
        let key = snapshot.quota.meta.key();
        if !self.period.is_zero() {
            plan.wake_in(self.period);
        }
        let planned = decide(snapshot, plan);
        self.caches.full_counts.note_plan(&key, planned);
        // What could not be counted stays as it is, and may be wrong.
        if !plan.waits().is_empty() {
            watches::note_unconfirmed(&self.caches, &snapshot.quota);
        }
    }
}

fn decide(snapshot: &Snapshot, plan: &mut Plan) -> Planned {
    let quota = &snapshot.quota;
    let is_new = quota.status.hard != quota.spec.hard;
    let may_lower = |limit: &Str| is_new || snapshot.count.lowerable.includes(limit);
    let Usage {
        mut used,
        mut uncounted,
    } = count_usage(snapshot, plan);
    uncounted.retain(may_lower);
    for (limit, charged) in &quota.status.used {
        if !may_lower(limit) && used.get(limit).is_some_and(|counted| counted < charged) {
            used.insert(limit.clone(), *charged);
        }
    }
    // A count may have missed a create under way. Admission has charged it to no new limit, and a
    // lower usage has given its charge away.
    let may_be_low = is_new || usage::has_fallen(&quota.status.used, &used);
    let recount = may_be_low.then(|| plan.now() + CREATE_TIME);
    let planned = Planned {
        changes_status: is_new || used != quota.status.used,
        uncounted,
        recount,
        next_full: plan.wake(),
    };
    for time in recount.into_iter().chain(snapshot.count.next) {
        plan.wake_at(time);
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
    planned
}
