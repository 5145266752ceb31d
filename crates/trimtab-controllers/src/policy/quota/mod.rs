//! Keeps the usage in each ResourceQuota's status true.
//!
//! Admission adds to it before an object exists, and a count at that moment would give the amount away again. So
//! usage is counted when it may have fallen, and on a timer, but never because of a create or of admission's write.

mod caches;
mod pods;
#[cfg(test)]
mod tests;
mod usage;
mod wakes;

use std::time::Duration;

use trimtab_api::{Key, Str, quantity::Quantity};
use trimtab_runtime::{
    Result,
    plan::{Plan, Planner, Read, Update},
    view::{Format, Ref, Typed},
};

use self::{
    caches::{Caches, Objects, Snapshot},
    usage::count,
};
use crate::{
    setup::{Names, Setup},
    views::{
        pod_resources::{Amounts, add},
        resource_quota::{STATUS, Status},
    },
};

const NAMES: Names = Names {
    queue: "resourcequota_primary",
    account: "resourcequota-controller",
    component: "resourcequota-controller",
};
/// The first release of a burst is written at once, and the others at this pace.
const WINDOW: Duration = Duration::from_millis(200);
/// A count that lowered the usage may have missed a create under way. By this time that is in the cache.
const SECOND_LOOK: Duration = Duration::from_secs(3);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let caches = Caches::new(setup);
    let options = &setup.options.resource_quota;
    let controller = wakes::watch(setup.controller(NAMES)?, &caches).workers(options.workers);
    controller.plan(Quotas {
        caches,
        period: options.sync_period,
    });
    Ok(())
}

struct Quotas {
    caches: Caches,
    period: Duration,
}

impl Planner for Quotas {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        self.caches.observe(key)
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        if !self.period.is_zero() {
            plan.wake_in(self.period);
        }
        decide(snapshot, plan);
    }
}

fn decide(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot {
        quota,
        pods,
        services,
        volume_claims,
        device_claims,
        counts,
    } = snapshot;
    let namespace = quota.meta.namespace();
    let terms = quota.spec.terms();
    let mut found = Amounts::new();
    let mut counted: Vec<fn(&str) -> bool> = Vec::new();
    if let Some(pods) = objects(pods, namespace, plan) {
        add(&mut found, pods::usage(&pods, &terms, plan));
        counted.push(pods::is_theirs);
    }
    if let Some(claims) = objects(volume_claims, namespace, plan) {
        let in_scope = claims
            .iter()
            .filter(|claim| usage::claim_meets(claim, &terms));
        add(
            &mut found,
            in_scope.flat_map(|claim| usage::of_volume_claim(claim)),
        );
        counted.push(usage::is_of_volume_claims);
    }
    // No scope takes objects of any other kind.
    if let Some(services) = objects(services, namespace, plan) {
        add(
            &mut found,
            services
                .iter()
                .filter(|_| terms.is_empty())
                .flat_map(|it| usage::of_service(it)),
        );
        counted.push(usage::is_of_services);
    }
    if let Some(claims) = objects(device_claims, namespace, plan) {
        add(
            &mut found,
            claims
                .iter()
                .filter(|_| terms.is_empty())
                .flat_map(|it| usage::of_device_claim(it)),
        );
        counted.push(usage::is_of_device_claims);
    }
    let plain_count = |name: &Str, plan: &mut Plan| -> Option<Quantity> {
        let (kind, cached) = counts.get(name)?;
        let listed = |plan: &mut Plan| {
            Some(
                plan.read(Read::list(kind.clone(), namespace))?
                    .objects()
                    .ok()?
                    .len(),
            )
        };
        Some(count(if terms.is_empty() {
            cached.or_else(|| listed(plan))?
        } else {
            0
        }))
    };

    let mut used = Amounts::new();
    for name in quota.spec.hard.keys() {
        let amount = match counted.iter().any(|is_theirs| is_theirs(name)) {
            true => Some(found.get(name).copied().unwrap_or_default()),
            false => plain_count(name, plan),
        };
        if amount.is_none() {
            plan.wait(format!("a kind that it can count for {name}"), []);
        }
        // What cannot be counted now stays as it is.
        used.extend(
            amount
                .or(quota.status.used.get(name).copied())
                .map(|amount| (name.clone(), amount)),
        );
    }
    if used
        .iter()
        .any(|(name, amount)| quota.status.used.get(name) > Some(amount))
    {
        plan.wake_in(SECOND_LOOK);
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

fn objects<V: Typed>(
    objects: &Objects<V>,
    namespace: &Str,
    plan: &mut Plan,
) -> Option<Vec<Ref<V>>> {
    match objects {
        Objects::NotCounted => None,
        Objects::Cached(objects) => Some(objects.clone()),
        Objects::NotCached => {
            let answer = plan.read(Read::list(V::kind(), namespace).format(Format::Protobuf))?;
            answer
                .objects()
                .ok()?
                .iter()
                .map(|live| live.view().ok())
                .collect()
        }
    }
}
