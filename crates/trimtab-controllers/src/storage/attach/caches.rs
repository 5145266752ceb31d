//! The caches and indexes that lead from any object to the volumes that it bears on, and back.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_api::{Key, Str, collections::HashSet};
use trimtab_runtime::{
    cache::{Index, Informer},
    handler::{self, Handler},
    source::Event,
    view::{Object, Ref},
};

use super::{
    id::VolumeId,
    location::{VolumeLocation, is_managed, is_out_of_service},
};
use crate::{
    setup::Setup,
    storage::{claim_of, claims_of, has_stopped, mounts, pods_by_claim, volume_of},
    views::{
        node::Node,
        pod::{self, Pod},
        storage::{Attachment, CsiDriver},
        volume::Volume,
        volume_claim::{BIND_COMPLETED, Phase, VolumeClaim},
    },
};

pub struct AttachCaches {
    pub pods: Informer<Pod>,
    pub claims: Informer<VolumeClaim>,
    pub volumes: Informer<Volume>,
    pub attachments: Informer<Attachment>,
    pub drivers: Informer<CsiDriver>,
    pub nodes: Informer<Node>,
    pods_by_claim: Index<Pod, Key>,
    pods_by_node: Index<Pod, Str>,
    claims_by_volume: Index<VolumeClaim, Key>,
    volumes_by_id: Index<Volume, VolumeId>,
    volumes_by_claim: Index<Volume, Key>,
    volumes_by_driver: Index<Volume, Str>,
    attachments_by_volume: Index<Attachment, Str>,
    attachments_by_node: Index<Attachment, Str>,
    nodes_by_volume: Index<Node, VolumeId>,
}

fn listed_on(node: &Object<Node>) -> Vec<VolumeId> {
    node.volumes_attached
        .iter()
        .filter_map(|listed| VolumeId::parse(&listed.name))
        .collect()
}

fn mounted_on(node: &Object<Node>) -> Vec<VolumeId> {
    node.volumes_in_use
        .iter()
        .filter_map(VolumeId::parse)
        .collect()
}

/// The volumes that have entered or left one of the node's two lists.
fn changed_in_lists(old: &Object<Node>, new: &Object<Node>) -> Vec<VolumeId> {
    let mut changed = Vec::new();
    if old.volumes_attached != new.volumes_attached || old.volumes_in_use != new.volumes_in_use {
        for list in [listed_on, mounted_on] {
            let before: HashSet<_> = list(old).into_iter().collect();
            let after: HashSet<_> = list(new).into_iter().collect();
            changed.extend(before.symmetric_difference(&after).cloned());
        }
    }
    changed
}

/// A pod that uses a volume.
struct VolumeUser {
    pod: Ref<Pod>,
    /// Whether its claim and the volume are properly bound to each other.
    is_bound: bool,
}

fn ids(volumes: impl IntoIterator<Item = Ref<Volume>>) -> Vec<VolumeId> {
    volumes
        .into_iter()
        .filter_map(|volume| VolumeId::of(&volume))
        .collect()
}

impl AttachCaches {
    pub fn new(setup: &Setup<'_>) -> Arc<Self> {
        let pods = setup.informer::<Pod>();
        let claims = setup.informer::<VolumeClaim>();
        let volumes = setup.informer::<Volume>();
        let nodes = setup.informer::<Node>();
        let attachments = setup.informer::<Attachment>();
        Arc::new(Self {
            pods_by_claim: pods_by_claim(&pods),
            pods_by_node: pod::by_node(&pods),
            claims_by_volume: claims.index(volume_of),
            volumes_by_id: volumes.index(VolumeId::of),
            volumes_by_claim: volumes.index(claim_of),
            volumes_by_driver: volumes
                .index(|volume| volume.csi.as_ref().map(|csi| csi.driver.clone())),
            attachments_by_volume: attachments
                .index(|attachment| Some(attachment.spec.source.volume.clone())),
            attachments_by_node: attachments.index(|attachment| Some(attachment.spec.node.clone())),
            nodes_by_volume: nodes.index(listed_on),
            drivers: setup.informer(),
            pods,
            claims,
            volumes,
            attachments,
            nodes,
        })
    }

    /// A handler that enqueues the volumes that `ids` finds for an object.
    pub fn handler<V: 'static>(
        self: &Arc<Self>,
        ids: fn(&Self, &Object<V>) -> Vec<VolumeId>,
    ) -> impl Handler<V, VolumeId> + use<V> {
        let caches = self.clone();
        handler::map(move |object: &Object<V>| ids(&caches, object))
    }

    pub fn of_pod(&self, pod: &Object<Pod>) -> Vec<VolumeId> {
        let behind = |key: &Key| match self.claims.get(key) {
            Some(claim) => self.of_claim(&claim),
            None => ids(self.volumes_by_claim.get(key)),
        };
        claims_of(pod).iter().flat_map(behind).collect()
    }

    pub fn of_claim(&self, claim: &Object<VolumeClaim>) -> Vec<VolumeId> {
        let named = volume_of(claim).and_then(|key| self.volumes.get(&key));
        let pointing_at_it = self.volumes_by_claim.get(&claim.meta.key());
        ids(pointing_at_it.into_iter().chain(named))
    }

    pub fn of_attachment(&self, attachment: &Object<Attachment>) -> Vec<VolumeId> {
        let volume = Key::cluster(&attachment.spec.source.volume);
        ids(self.volumes.get(&volume))
    }

    pub fn of_driver(&self, driver: &Object<CsiDriver>) -> Vec<VolumeId> {
        ids(self.volumes_by_driver.get(driver.meta.name()))
    }

    /// The volumes that a node's change bears on.
    pub fn touched_by(&self, event: &Event<Node>) -> Vec<VolumeId> {
        let node = event.object();
        if let Some(old) = event.old()
            && old.ready() == node.ready()
            && is_out_of_service(old) == is_out_of_service(node)
            && is_managed(old) == is_managed(node)
        {
            return changed_in_lists(old, node);
        }
        let mut touched: Vec<_> = event.versions().flat_map(|node| listed_on(node)).collect();
        for attachment in self.attachments_by_node.get(node.meta.name()) {
            touched.extend(self.of_attachment(&attachment));
        }
        for pod in self.pods_by_node.get(node.meta.name()) {
            touched.extend(self.of_pod(&pod));
        }
        touched
    }

    /// Every node that has the volume or wants it. `None` if one of the objects cannot be read.
    pub fn locations(&self, id: &VolumeId) -> Option<Vec<VolumeLocation>> {
        let driver = self
            .drivers
            .try_get(&Key::cluster(id.driver_and_handle().0))
            .ok()?;
        let attachable = driver.is_none_or(|driver| driver.spec.attach_required != Some(false));
        let mut locations = BTreeMap::<Str, VolumeLocation>::new();
        for node in self.nodes_by_volume.get(id) {
            locations.entry(node.meta.name().clone()).or_default();
        }
        for volume in self.volumes_by_id.get(id) {
            for attachment in self.attachments_by_volume.get(volume.meta.name()) {
                locations.entry(attachment.spec.node.clone()).or_default();
            }
            if !attachable {
                continue;
            }
            for VolumeUser { pod, is_bound } in self.users(&volume) {
                if pod.node.is_empty() || has_stopped(&pod) {
                    continue;
                }
                let location = locations.entry(pod.node.clone()).or_default();
                if is_bound && location.volume.is_none() {
                    location.volume = Some(volume.clone());
                }
                location.users.push(pod);
            }
        }
        for (name, location) in &mut locations {
            location.name = name.clone();
            location.node = self.nodes.try_get(&Key::cluster(name)).ok()?;
            location.attachment = self.attachments.try_get(&id.attachment(name)).ok()?;
            if let Some(attachment) = &location.attachment {
                location.source = self
                    .volumes
                    .try_get(&Key::cluster(&attachment.spec.source.volume))
                    .ok()?;
            }
            location
                .users
                .sort_by_key(|pod| (pod.meta.created(), pod.meta.key()));
        }
        let mut locations: Vec<_> = locations.into_values().collect();
        locations.sort_by_key(|location| location.users.first().map(|pod| pod.meta.created()));
        Some(locations)
    }

    /// The pods that use a volume. Those whose binding is broken count too, so that their volume is
    /// never detached under them.
    fn users(&self, volume: &Ref<Volume>) -> Vec<VolumeUser> {
        let mut users = Vec::new();
        for claim in self.claims_by_volume.get(&volume.meta.key()) {
            let is_bound = claim.status.phase == Phase::Bound && volume.is_bound_to(&claim.meta);
            if !is_bound && claim.meta.annotations().get(BIND_COMPLETED).is_none() {
                continue;
            }
            for pod in self.pods_by_claim.get(&claim.meta.key()) {
                if mounts(&pod, &claim.meta) {
                    users.push(VolumeUser { pod, is_bound });
                }
            }
        }
        if let Some(vanished) = claim_of(volume)
            && self.claims.meta(&vanished).is_none()
        {
            for pod in self.pods_by_claim.get(&vanished) {
                users.push(VolumeUser {
                    pod,
                    is_bound: false,
                });
            }
        }
        users
    }
}
