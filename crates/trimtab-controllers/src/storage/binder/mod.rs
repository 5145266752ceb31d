//! Binds claims to volumes, and releases volumes whose claim is gone.
//!
//! A binding is two pointers and takes four writes: the volume's `claimRef`, its phase, the claim's
//! `volumeName`, its status. The first is conditional on the volume's version and decides who gets
//! it. Each of the others is sent only after those before it, and follows from the objects alone,
//! so a restart carries on where a crash left off.
//!
//! One controller plans claims ([`claim`]), another plans volumes ([`volume`]), and a third those
//! that have been released ([`reclaim`]).

mod bind;
mod claim;
mod fit;
mod folders;
mod marks;
mod metrics;
mod provision;
mod reclaim;
#[cfg(test)]
mod tests;
mod volume;
mod volume_events;

use trimtab_api::{Key, Str, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    client::Client,
    handler,
    plan::{Plan, Planner},
    predicate,
    queue::Backoff,
    view::Object,
};

use self::reclaim::{Reclaimer, Scrubbers};
use super::{claim_of, claims_of, keys, pods_by_claim, volume_of};
use crate::{
    options::VolumeBinder,
    setup::{Names, Setup},
    views::{
        pod::Pod,
        storage::{StorageClass, is_default},
        volume::{Volume, class_of},
        volume_claim::VolumeClaim,
    },
};

const NAMES: Names = Names {
    queue: "claims",
    account: "persistent-volume-binder",
    component: "persistentvolume-controller",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let claims = setup.informer::<VolumeClaim>();
    let volumes = setup.informer::<Volume>();
    let client = setup.client(NAMES)?;
    let by_claim = volumes.index(claim_of);
    start_claims(setup, client.clone(), by_claim.clone());

    let its_volumes = move |claim: &Object<VolumeClaim>| keys(by_claim.get(&claim.meta.key()));
    setup
        .manager
        .controller("volumes")
        .client(client.clone())
        .rate_limiter(backoff(&setup.options.volume_binder))
        .for_(&volumes)
        .watches(&claims, handler::map(its_volumes))
        .plan(VolumeReleaser {
            volumes: volumes.clone(),
            claims: claims.clone(),
        });

    let options = &setup.options.volume_binder;
    let scrubbers = Scrubbers::load(options, &setup.features)?;
    let reclaimer = Reclaimer::new(&volumes, &claims, &setup.informer(), scrubbers, options);
    let controller = setup.manager.controller("released_volumes").client(client);
    reclaimer.start(controller.rate_limiter(backoff(options)));
    Ok(())
}

fn start_claims(setup: &mut Setup<'_>, client: Client, by_claim: Index<Volume, Key>) {
    let claims = setup.informer::<VolumeClaim>();
    let volumes = setup.informer::<Volume>();
    let classes = setup.informer::<StorageClass>();
    let pods = setup.informer::<Pod>();
    // The claims that name no volume yet, by the class that they want.
    let searching = claims.index(|claim| {
        claim
            .volume_name
            .is_empty()
            .then(|| fit::wanted_class(claim))
    });

    let claims_for_volume = volume_events::their_claims(&claims, searching.clone());
    let claims_of_class = move |class: &Object<StorageClass>| {
        let without_class = if is_default(class) {
            searching.get(&Str::default())
        } else {
            Vec::new()
        };
        keys([searching.get(class.meta.name()), without_class].concat())
    };
    let unscheduled =
        predicate::on_object(|pod: &Object<Pod>| pod.node.is_empty() && pod.claims.is_some());
    let created_or_deleted = predicate::on_update(|_, _| false);
    let planner = ClaimBinder {
        claims: claims.clone(),
        volumes: volumes.clone(),
        by_claim,
        free: volumes.index(|volume| fit::is_free(volume).then(|| class_of(volume).clone())),
        defaults: classes.index(|class| is_default(class).then_some(())),
        classes: classes.clone(),
        users: pods_by_claim(&pods),
        options: setup.options.volume_binder.clone(),
        has_attributes_classes: setup.features.volume_attributes_classes,
    };
    // One worker, so that claims are served in the order of their arrival.
    metrics::count(setup.manager.controller(NAMES.queue), &claims, &volumes)
        .client(client.clone())
        .rate_limiter(backoff(&setup.options.volume_binder))
        .for_(&claims)
        .watches(&volumes, claims_for_volume)
        .watches(&classes, handler::map(claims_of_class))
        .watches(
            pods.when(unscheduled.and(created_or_deleted)),
            handler::map(claims_of),
        )
        .plan(planner);
}

/// Upstream looks at every claim and volume again in each sync period, so no retry waits longer.
fn backoff(options: &VolumeBinder) -> Backoff {
    if options.sync_period.is_zero() {
        Backoff::default()
    } else {
        Backoff::up_to(options.sync_period)
    }
}

struct ClaimBinder {
    claims: Informer<VolumeClaim>,
    volumes: Informer<Volume>,
    by_claim: Index<Volume, Key>,
    /// The free volumes, by class.
    free: Index<Volume, Str>,
    classes: Informer<StorageClass>,
    defaults: Index<StorageClass, ()>,
    users: Index<Pod, Key>,
    options: VolumeBinder,
    has_attributes_classes: bool,
}

impl Planner for ClaimBinder {
    type Key = Key;
    type Snapshot = claim::Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<claim::Snapshot> {
        let claim = self.claims.get(key)?;
        if let Some(named) = volume_of(&claim) {
            return Some(claim::Snapshot::new(
                claim,
                Vec::from_iter(self.volumes.try_get(&named).ok()?),
                self.has_attributes_classes,
            ));
        }
        let class = fit::wanted_class(&claim);
        Some(claim::Snapshot {
            volumes: [self.by_claim.get(key), self.free.get(&class)].concat(),
            class: self.classes.try_get(&Key::cluster(class)).ok()?,
            defaults: self.defaults.get(&()),
            pods: self.users.get(key),
            has_attributes_classes: self.has_attributes_classes,
            claim,
        })
    }

    fn plan(&self, snapshot: &claim::Snapshot, (): &mut (), plan: &mut Plan) {
        if let Err(error) = claim::decide(snapshot, &self.options, plan) {
            plan.fail(format!(
                "cannot read the annotations of the claim or its volume: {error}"
            ));
        }
    }
}

struct VolumeReleaser {
    volumes: Informer<Volume>,
    claims: Informer<VolumeClaim>,
}

impl Planner for VolumeReleaser {
    type Key = Key;
    type Snapshot = volume::Snapshot;
    /// The claim whose absence is being confirmed.
    type Memory = Uid;

    fn observe(&self, key: &Key) -> Option<volume::Snapshot> {
        let volume = self.volumes.get(key)?;
        let claim = match claim_of(&volume) {
            Some(key) => self.claims.try_get(&key).ok()?,
            None => None,
        };
        Some(volume::Snapshot { volume, claim })
    }

    fn plan(&self, snapshot: &volume::Snapshot, confirming: &mut Uid, plan: &mut Plan) {
        if let Err(error) = volume::decide(snapshot, confirming, plan) {
            plan.fail(format!("cannot read the volume's annotations: {error}"));
        }
    }
}
