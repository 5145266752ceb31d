//! Binds claims to volumes, and releases volumes whose claim is gone.
//!
//! A binding is two pointers and takes four writes: the volume's `claimRef`, its phase, the claim's `volumeName`, its
//! status. The first is conditional on the volume's version and decides who gets it. Each of the others is sent only
//! after those before it, and follows from the objects alone, so a restart carries on where a crash left off.

mod bind;
mod claim;
#[cfg(test)]
mod crash_tests;
mod fit;
mod metrics;
#[cfg(test)]
mod tests;
mod volume;

use std::time::Duration;

use trimtab_api::{Key, Str, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Plan, Planner},
    predicate,
    queue::Backoff,
    view::Object,
};

use super::{
    census, claim_of, claims_of,
    in_tree::{Need, UNSUPPORTED, Unsupported},
    keys, pods_by_claim, volume_of,
};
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
    let classes = setup.informer::<StorageClass>();
    let pods = setup.informer::<Pod>();
    let client = setup.client(NAMES)?;
    let by_claim = volumes.index(claim_of);
    let by_volume = claims.index(volume_of);
    let searching = claims.index(|claim| {
        claim
            .volume_name
            .is_empty()
            .then(|| fit::wanted_class(claim))
    });

    let interested = {
        let searching = searching.clone();
        move |volume: &Object<Volume>| {
            let mut claims = by_volume.get(&volume.meta.key());
            if fit::is_free(volume) {
                let of_its_class = searching.get(class_of(volume));
                claims.extend(
                    of_its_class
                        .into_iter()
                        .filter(|claim| fit::mismatch(volume, claim).is_none()),
                );
            }
            keys(claims).into_iter().chain(claim_of(volume))
        }
    };
    let of_the_class = move |class: &Object<StorageClass>| {
        let open = if is_default(class) {
            searching.get(&Str::default())
        } else {
            Vec::new()
        };
        keys([searching.get(class.meta.name()), open].concat())
    };
    let unscheduled =
        predicate::on_object(|pod: &Object<Pod>| pod.node.is_empty() && pod.claims.is_some());
    let planner = Claims {
        claims: claims.clone(),
        volumes: volumes.clone(),
        by_claim: by_claim.clone(),
        free: volumes.index(|volume| fit::is_free(volume).then(|| class_of(volume).clone())),
        defaults: classes.index(|class| is_default(class).then_some(())),
        classes: classes.clone(),
        users: pods_by_claim(&pods),
        options: setup.options.volume_binder.clone(),
    };
    let in_tree = |class: &Object<StorageClass>| {
        Need::to_provision(&class.provisioner).map(Need::labels::<StorageClass>)
    };
    // Go looks at every claim and volume again in each sync period.
    let period = Some(setup.options.volume_binder.sync_period).filter(|period| !period.is_zero());
    let backoff = || {
        period.map_or_else(Backoff::default, |period| {
            Backoff::new(Duration::from_millis(5), period)
        })
    };
    // One worker, so that claims are served in the order of their arrival.
    metrics::count(setup.manager.controller(NAMES.queue), &claims, &volumes)
        .client(client.clone())
        .rate_limiter(backoff())
        .for_(&claims)
        .watches(&volumes, handler::map(interested))
        .watches(&classes, handler::map(of_the_class))
        .watches(
            pods.when(unscheduled.and(predicate::on_update(|_, _| false))),
            handler::map(claims_of),
        )
        .feeds(census::of(&classes, &UNSUPPORTED, in_tree))
        .plan(planner);

    (setup.manager.controller("volumes").client(client.clone()))
        .rate_limiter(backoff())
        .for_(&volumes)
        .watches(
            &claims,
            handler::map(move |claim: &Object<VolumeClaim>| keys(by_claim.get(&claim.meta.key()))),
        )
        .plan(Volumes {
            volumes: volumes.clone(),
            claims,
        });
    Unsupported::start(
        setup.manager.controller("volumes_in_tree").client(client),
        &volumes,
        Need::to_reclaim,
    );
    Ok(())
}

struct Claims {
    claims: Informer<VolumeClaim>,
    volumes: Informer<Volume>,
    by_claim: Index<Volume, Key>,
    /// By class.
    free: Index<Volume, Str>,
    classes: Informer<StorageClass>,
    defaults: Index<StorageClass, ()>,
    users: Index<Pod, Key>,
    options: VolumeBinder,
}

impl Planner for Claims {
    type Key = Key;
    type Snapshot = claim::Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<claim::Snapshot> {
        let claim = self.claims.get(key)?;
        if let Some(named) = volume_of(&claim) {
            return Some(claim::Snapshot::new(
                claim,
                Vec::from_iter(self.volumes.try_get(&named).ok()?),
            ));
        }
        let class = fit::wanted_class(&claim);
        Some(claim::Snapshot {
            volumes: [self.by_claim.get(key), self.free.get(&class)].concat(),
            class: self.classes.try_get(&Key::cluster(class)).ok()?,
            defaults: self.defaults.get(&()),
            pods: self.users.get(key),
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

struct Volumes {
    volumes: Informer<Volume>,
    claims: Informer<VolumeClaim>,
}

impl Planner for Volumes {
    type Key = Key;
    type Snapshot = volume::Snapshot;
    /// The claim whose absence is being confirmed.
    type Memory = Uid;

    fn observe(&self, key: &Key) -> Option<volume::Snapshot> {
        let volume = self.volumes.get(key)?;
        let claim = claim_of(&volume)
            .map(|key| self.claims.try_get(&key))
            .transpose()
            .ok()?
            .flatten();
        Some(volume::Snapshot { volume, claim })
    }

    fn plan(&self, snapshot: &volume::Snapshot, doubted: &mut Uid, plan: &mut Plan) {
        if let Err(error) = volume::decide(snapshot, doubted, plan) {
            plan.fail(format!("cannot read the volume's annotations: {error}"));
        }
    }
}
