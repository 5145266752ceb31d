//! Carries out the reclaim policy of a released volume, or says who else is to.

mod delete;
mod recycle;
mod scrubber;
mod snapshot;
#[cfg(test)]
mod tests;

use trimtab_api::{DecodeError, Key, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    controller::Builder,
    handler,
    plan::{Plan, Planner},
    predicate,
    view::{Object, Ref},
};

pub use self::scrubber::Scrubbers;
use self::{
    recycle::{Recycling, Scrubbing},
    snapshot::Snapshot,
};
use super::bind::{fail, is_surplus};
use crate::{
    options::VolumeBinder,
    storage::{claim_of, has_stopped, keys, pods_by_claim},
    views::{
        pod::Pod,
        volume::{ReclaimPolicy, Volume},
        volume_claim::{MIGRATED_TO, VolumeClaim},
    },
};

/// Deleting a large folder takes long, and should not hold up the other volumes.
const WORKERS: usize = 4;

pub struct Reclaimer {
    volumes: Informer<Volume>,
    claims: Informer<VolumeClaim>,
    pods: Informer<Pod>,
    users: Index<Pod, Key>,
    scrubbers: Scrubbers,
    options: VolumeBinder,
}

/// What the reclaimer knows of one release of a volume.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    /// The claim that the volume was released from, while it is being recycled.
    claim: Uid,
    recycling: Recycling,
}

impl Reclaimer {
    pub fn new(
        volumes: &Informer<Volume>,
        claims: &Informer<VolumeClaim>,
        pods: &Informer<Pod>,
        scrubbers: Scrubbers,
        options: &VolumeBinder,
    ) -> Self {
        Self {
            volumes: volumes.clone(),
            claims: claims.clone(),
            pods: pods.clone(),
            users: pods_by_claim(pods),
            scrubbers,
            options: options.clone(),
        }
    }

    pub fn start(self, controller: Builder<'_>) {
        let released = predicate::on_object(|volume: &Object<Volume>| volume.is_released());
        let by_claim = self.volumes.index(claim_of);
        let its_volumes = move |claim: &Object<VolumeClaim>| {
            let mut volumes = by_claim.get(&claim.meta.key());
            volumes.retain(|volume| volume.is_released());
            keys(volumes)
        };
        controller
            .workers(WORKERS)
            .for_(self.volumes.when(released))
            .watches(&self.claims, handler::map(its_volumes))
            .watches(&self.pods, handler::map(scrubber::volume_of))
            .plan(self);
    }
}

impl Planner for Reclaimer {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let volume = self.volumes.try_get(key).ok()?;
        let claim_key = volume.as_ref().and_then(|volume| claim_of(volume));
        let mut claim = None;
        let mut users = Vec::new();
        if let Some(key) = &claim_key {
            claim = self.claims.try_get(key).ok()?;
            users = self.users.get(key);
            users.retain(|pod| !has_stopped(pod));
        }
        let pod_keys = self.scrubbers.pod_keys(&key.name);
        Some(Snapshot {
            volume: volume.filter(|volume| is_due(volume, claim.as_ref())),
            has_namesake: claim.is_some(),
            users,
            recycler_pods: pod_keys.filter_map(|key| self.pods.get(&key)).collect(),
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        if let Err(error) = decide(snapshot, &self.scrubbers, &self.options, memory, plan) {
            plan.fail(format!("cannot read the volume: {error}"));
        }
    }
}

/// Whether the volume has been released, and no claim can come back to it.
fn is_due(volume: &Object<Volume>, claim: Option<&Ref<VolumeClaim>>) -> bool {
    let was_bound = volume.spec.claim.as_ref().is_some_and(|it| it.has_uid());
    let is_left = match claim.filter(|claim| volume.is_bound_to(&claim.meta)) {
        None => true,
        Some(claim) => {
            let has_another =
                !claim.volume_name.is_empty() && claim.volume_name != *volume.meta.name();
            has_another && is_surplus(volume)
        }
    };
    volume.is_released() && was_bound && is_left
}

fn decide(
    snapshot: &Snapshot,
    scrubbers: &Scrubbers,
    options: &VolumeBinder,
    memory: &mut Memory,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let volume = snapshot.volume.as_ref();
    let reference = volume.and_then(|volume| volume.spec.claim.as_ref());
    let claim = reference.map(|it| it.uid.clone()).unwrap_or_default();
    let is_migrated = volume.is_some_and(|volume| {
        let driver = volume.meta.annotations().get(MIGRATED_TO);
        driver.is_some_and(|driver| !driver.is_empty())
    });
    let is_recycled =
        !is_migrated && volume.is_some_and(|it| it.spec.reclaim == ReclaimPolicy::Recycle);
    if memory.claim != claim || !is_recycled {
        if !recycle::call_off(snapshot, &mut memory.recycling, plan) {
            return Ok(());
        }
        memory.claim = if is_recycled { claim } else { Uid::default() };
    }
    let Some(volume) = volume else {
        return Ok(());
    };
    match volume.spec.reclaim {
        ReclaimPolicy::Retain => plan.wait(
            "an administrator to delete it or to remove its claimRef",
            [],
        ),
        _ if is_migrated => plan.wait("its driver to reclaim it", []),
        ReclaimPolicy::Delete => delete::delete(volume, options, plan)?,
        ReclaimPolicy::Recycle => {
            let scrubbing = Scrubbing {
                volume,
                snapshot,
                scrubbers,
                options,
            };
            scrubbing.decide(&mut memory.recycling, plan)?;
        }
        _ => {
            let message = "Volume has unrecognized PersistentVolumeReclaimPolicy";
            fail(volume, "VolumeUnknownReclaimPolicy", message, plan);
        }
    }
    Ok(())
}
