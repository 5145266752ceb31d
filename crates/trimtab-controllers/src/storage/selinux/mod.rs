//! Warns pods that share a volume with different SELinux labels or policies. A volume is mounted
//! with one label for a whole node, so only one of them could run there.

mod conflicts;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use trimtab_api::{Key, Str, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    metrics::Gauges,
    plan::{Plan, Planner},
    predicate,
    record::Notice,
    view::{Object, Ref},
};

use self::conflicts::Labelling;
use super::{
    attachable::{Attachable, driver_of, id_of},
    claim_of,
    gauges::{Presence, Series},
    volume_id::VolumeId,
    volume_of,
};
use crate::{
    setup::{Names, Setup},
    views::{
        selinux_pod::{Mount, SelinuxPod},
        storage::CsiDriver,
        volume::Volume,
        volume_claim::{Phase, VolumeClaim},
    },
};

const NAMES: Names = Names {
    queue: "selinux_warning",
    account: "selinux-warning-controller",
    component: "selinux_warning",
};
/// Upstream's longest backoff, at which it repeats the warning about a pod's own labels.
const REPEAT: Duration = Duration::from_secs(1000);

static CONFLICTS: LazyLock<Gauges<7>> = LazyLock::new(|| {
    Gauges::new(
        "selinux_warning_controller_selinux_volume_conflict",
        "Two pods that use one volume with different SELinux labels or policies",
        [
            "property",
            "pod1_namespace",
            "pod1_name",
            "pod1_value",
            "pod2_namespace",
            "pod2_name",
            "pod2_value",
        ],
    )
});

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    if !setup.features.selinux_mount_labels {
        // No volume is mounted with a label, so none can be in conflict.
        return Ok(());
    }
    let client = setup.client(NAMES)?;
    let pods = setup.informer::<SelinuxPod>();
    let caches = Arc::new(Caches::new(setup, &pods));
    let changed = || predicate::on_update(|old: &Object<SelinuxPod>, new| **old != **new);
    let of_pod = {
        let caches = caches.clone();
        move |pod: &Object<SelinuxPod>| caches.of_pod(pod)
    };
    let of_claim = {
        let caches = caches.clone();
        move |claim: &Object<VolumeClaim>| caches.of_claim(claim)
    };
    let of_driver = {
        let caches = caches.clone();
        move |driver: &Object<CsiDriver>| caches.of_driver(driver.meta.name())
    };
    setup
        .manager
        .controller_of(NAMES.queue)
        .client(client.clone())
        .watches(pods.when(changed()), handler::map(of_pod))
        .watches(&caches.claims, handler::map(of_claim))
        .watches(&caches.volumes, handler::map(id_of))
        .watches(&caches.drivers, handler::map(of_driver))
        .plan(SharedVolumes {
            caches: caches.clone(),
            metric: Presence::new(&CONFLICTS),
            unlabelled_is_recursive: setup.features.unlabelled_is_recursive,
        });

    let is_ambiguous = predicate::on_object(|pod: &Object<SelinuxPod>| !pod.ambiguous.is_empty());
    setup
        .manager
        .controller("selinux_warning_pods")
        .client(client)
        .for_(pods.when(is_ambiguous.and(changed())))
        .plan(AmbiguousMounts { pods });
    Ok(())
}

struct Caches {
    claims: Informer<VolumeClaim>,
    volumes: Informer<Volume>,
    drivers: Informer<CsiDriver>,
    pods_by_claim: Index<SelinuxPod, Key>,
    pods_by_volume: Index<SelinuxPod, VolumeId>,
    pods_by_driver: Index<SelinuxPod, Str>,
    volumes_by_id: Index<Volume, VolumeId>,
    volumes_by_driver: Index<Volume, Str>,
}

fn claims_of(pod: &Object<SelinuxPod>) -> Vec<Key> {
    let mounts = pod.mounts.iter();
    mounts.filter_map(|it| it.volume.claim(&pod.meta)).collect()
}

fn inline_volumes_of(pod: &Object<SelinuxPod>) -> Vec<VolumeId> {
    let id = |mount: &Mount| Some(Attachable::of_inline(&mount.volume, &pod.meta)?.id);
    pod.mounts.iter().filter_map(id).collect()
}

impl Caches {
    fn new(setup: &Setup<'_>, pods: &Informer<SelinuxPod>) -> Self {
        let volumes = setup.informer::<Volume>();
        Self {
            pods_by_claim: pods.index(claims_of),
            pods_by_volume: pods.index(inline_volumes_of),
            pods_by_driver: pods.index(|pod| {
                inline_volumes_of(pod)
                    .into_iter()
                    .filter_map(|id| id.driver())
            }),
            volumes_by_id: volumes.index(id_of),
            volumes_by_driver: volumes.index(driver_of),
            claims: setup.informer(),
            drivers: setup.informer(),
            volumes,
        }
    }

    fn of_pod(&self, pod: &Object<SelinuxPod>) -> Vec<VolumeId> {
        let mut ids = inline_volumes_of(pod);
        for claim in claims_of(pod).iter().filter_map(|key| self.claims.get(key)) {
            ids.extend(self.of_claim(&claim));
        }
        ids
    }

    fn of_claim(&self, claim: &Object<VolumeClaim>) -> Option<VolumeId> {
        let volume = self.volumes.get(&volume_of(claim)?)?;
        id_of(&volume)
    }

    fn of_driver(&self, driver: &Str) -> Vec<VolumeId> {
        let volumes = self.volumes_by_driver.get(driver);
        let pods = self.pods_by_driver.get(driver);
        let inline = pods.iter().flat_map(|pod| inline_volumes_of(pod));
        volumes
            .iter()
            .filter_map(|it| id_of(it))
            .chain(inline)
            .collect()
    }

    /// Other volumes are relabelled file by file for every pod, which is no conflict.
    fn is_mounted_with_label(&self, id: &VolumeId) -> bool {
        id.driver().is_none_or(|name| {
            let driver = self.drivers.get(&Key::cluster(name));
            driver.is_some_and(|driver| driver.spec.selinux_mount)
        })
    }

    fn users(
        &self,
        id: &VolumeId,
        unlabelled_is_recursive: bool,
    ) -> Vec<(Ref<SelinuxPod>, Labelling)> {
        let mut users = Vec::new();
        let mut add = |pod: &Ref<SelinuxPod>, is_it: &dyn Fn(&Mount) -> bool| {
            if let Some(mount) = pod.mounts.iter().find(|mount| is_it(mount)) {
                let labelling = Labelling::new(pod, mount.label.as_ref(), unlabelled_is_recursive);
                users.push((pod.clone(), labelling));
            }
        };
        for pod in self.pods_by_volume.get(id) {
            add(&pod, &|mount| {
                Attachable::of_inline(&mount.volume, &pod.meta).is_some_and(|it| it.id == *id)
            });
        }
        for volume in self.volumes_by_id.get(id) {
            let Some(claim) = self.bound_claim(&volume) else {
                continue;
            };
            for pod in self.pods_by_claim.get(&claim.meta.key()) {
                add(&pod, &|mount| mount.volume.uses(&claim.meta, &pod.meta));
            }
        }
        users
    }

    fn bound_claim(&self, volume: &Object<Volume>) -> Option<Ref<VolumeClaim>> {
        let claim = self.claims.get(&claim_of(volume)?)?;
        let is_bound = claim.status.phase == Phase::Bound
            && claim.volume_name == *volume.meta.name()
            && volume.is_bound_to(&claim.meta);
        is_bound.then_some(claim)
    }
}

/// Reports the conflicts between the pods of one volume.
struct SharedVolumes {
    caches: Arc<Caches>,
    metric: Presence<7>,
    unlabelled_is_recursive: bool,
}

/// The conflicts that have been reported, by their pods and their labels. Each is in the metric
/// for as long as it is here.
type Reported = BTreeMap<([Uid; 2], [Str; 7]), Series<7>>;

impl Planner for SharedVolumes {
    type Key = VolumeId;
    type Snapshot = Vec<(Ref<SelinuxPod>, Labelling)>;
    type Memory = Reported;

    fn observe(&self, id: &VolumeId) -> Option<Self::Snapshot> {
        let caches = &self.caches;
        caches
            .is_mounted_with_label(id)
            .then(|| caches.users(id, self.unlabelled_is_recursive))
    }

    fn plan(&self, users: &Self::Snapshot, reported: &mut Reported, plan: &mut Plan) {
        let mut earlier = std::mem::take(reported);
        for conflict in conflicts::among(users) {
            let pods = [conflict.pod, conflict.other].map(|pod| pod.meta.uid().clone());
            let key = (pods, conflict.labels());
            if reported.contains_key(&key) {
                continue;
            }
            let series = earlier.remove(&key).unwrap_or_else(|| {
                plan.notice(conflict.notice());
                self.metric.show(conflict.labels())
            });
            reported.insert(key, series);
        }
    }
}

/// Reports the pods whose own containers disagree about a volume's label.
struct AmbiguousMounts {
    pods: Informer<SelinuxPod>,
}

impl Planner for AmbiguousMounts {
    type Key = Key;
    type Snapshot = Ref<SelinuxPod>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Ref<SelinuxPod>> {
        self.pods.get(key).filter(|pod| !pod.ambiguous.is_empty())
    }

    fn plan(&self, pod: &Ref<SelinuxPod>, (): &mut (), plan: &mut Plan) {
        for volume in pod.ambiguous.iter() {
            let message = format!(
                "Volume {:?} is mounted twice with different SELinux labels inside this pod",
                volume.as_str()
            );
            plan.notice(Notice::warning(pod, "MultipleSELinuxLabels", message));
        }
        plan.wake_in(REPEAT);
    }
}
