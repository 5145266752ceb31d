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
    location::{VolumeLocation, is_managed, is_out_of_service},
    portworx,
};
use crate::{
    setup::Setup,
    storage::{
        attachable::{Attachable, driver_of, id_of},
        claim_of, claims_of, has_stopped, mounts, pods_by_claim,
        volume_id::VolumeId,
        volume_of,
    },
    views::{
        node::Node,
        pod::{self, Pod},
        storage::{Attachment, CsiDriver, CsiNode},
        volume::{Plugin, Volume},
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
    pub csi_nodes: Option<Informer<CsiNode>>,
    pods_by_claim: Index<Pod, Key>,
    /// By the volumes that are written inside them, and by the drivers of those.
    pods_by_volume: Index<Pod, VolumeId>,
    pods_by_driver: Index<Pod, Str>,
    pods_by_node: Index<Pod, Str>,
    claims_by_volume: Index<VolumeClaim, Key>,
    volumes_by_id: Index<Volume, VolumeId>,
    volumes_by_claim: Index<Volume, Key>,
    volumes_by_driver: Index<Volume, Str>,
    attachments_by_volume: Index<Attachment, Str>,
    inline_attachments: Index<Attachment, VolumeId>,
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
    /// `None` if its claim and the volume are not properly bound to each other.
    volume: Option<Attachable>,
}

fn inline_volumes(pod: &Object<Pod>) -> impl Iterator<Item = Attachable> {
    let volumes = pod.volumes().iter();
    volumes.filter_map(|volume| Attachable::of_inline(volume, &pod.meta))
}

fn inline_ids(pod: &Object<Pod>) -> Vec<VolumeId> {
    inline_volumes(pod).map(|volume| volume.id).collect()
}

/// The volume of an attachment that names no PersistentVolume.
fn inline_id(attachment: &Object<Attachment>) -> Option<VolumeId> {
    let csi = &attachment.spec.source.inline.as_ref()?.source.csi;
    Some(VolumeId::csi(&csi.driver, &csi.handle))
}

fn ids(volumes: impl IntoIterator<Item = Ref<Volume>>) -> Vec<VolumeId> {
    volumes
        .into_iter()
        .filter_map(|volume| id_of(&volume))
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
            pods_by_volume: pods.index(inline_ids),
            pods_by_driver: pods
                .index(|pod| inline_ids(pod).into_iter().filter_map(|id| id.driver())),
            pods_by_node: pod::by_node(&pods),
            claims_by_volume: claims.index(volume_of),
            volumes_by_id: volumes.index(id_of),
            volumes_by_claim: volumes.index(claim_of),
            volumes_by_driver: volumes.index(driver_of),
            attachments_by_volume: attachments
                .index(|attachment| Some(attachment.spec.source.volume.clone())),
            inline_attachments: attachments.index(inline_id),
            attachments_by_node: attachments.index(|attachment| Some(attachment.spec.node.clone())),
            nodes_by_volume: nodes.index(listed_on),
            drivers: setup.informer(),
            csi_nodes: portworx::csi_nodes(setup),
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
        let claims = claims_of(pod);
        claims
            .iter()
            .flat_map(behind)
            .chain(inline_ids(pod))
            .collect()
    }

    pub fn of_claim(&self, claim: &Object<VolumeClaim>) -> Vec<VolumeId> {
        let named = volume_of(claim).and_then(|key| self.volumes.get(&key));
        let pointing_at_it = self.volumes_by_claim.get(&claim.meta.key());
        ids(pointing_at_it.into_iter().chain(named))
    }

    pub fn of_attachment(&self, attachment: &Object<Attachment>) -> Vec<VolumeId> {
        if let Some(id) = inline_id(attachment) {
            return vec![id];
        }
        let volume = Key::cluster(&attachment.spec.source.volume);
        ids(self.volumes.get(&volume))
    }

    pub fn of_driver(&self, driver: &Object<CsiDriver>) -> Vec<VolumeId> {
        let mut all = ids(self.volumes_by_driver.get(driver.meta.name()));
        for pod in self.pods_by_driver.get(driver.meta.name()) {
            all.extend(inline_ids(&pod));
        }
        all
    }

    /// The volumes of a node's pods.
    pub fn wanted_on(&self, node: &Str) -> Vec<VolumeId> {
        let pods = self.pods_by_node.get(node);
        pods.iter().flat_map(|pod| self.of_pod(pod)).collect()
    }

    /// Whether the volume has an attachment for the node, or needs none and is listed there.
    pub fn is_attached(&self, id: &VolumeId, node: &Str) -> bool {
        match id.attachment(node) {
            Some(key) => self.attachments.meta(&key).is_some(),
            None => self
                .nodes_by_volume
                .get(id)
                .iter()
                .any(|it| it.meta.name() == node),
        }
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
        touched.extend(self.wanted_on(node.meta.name()));
        touched
    }

    /// Every node that has the volume or wants it. `None` if one of the objects cannot be read.
    pub fn locations(&self, id: &VolumeId) -> Option<Vec<VolumeLocation>> {
        let driver = match id.driver() {
            Some(name) => self.drivers.try_get(&Key::cluster(name)).ok()?,
            None => None,
        };
        let volumes = self.volumes_by_id.get(id);
        let mut locations = BTreeMap::<Str, VolumeLocation>::new();
        for node in self.nodes_by_volume.get(id) {
            locations.entry(node.meta.name().clone()).or_default();
        }
        let attachments = volumes
            .iter()
            .flat_map(|volume| self.attachments_by_volume.get(volume.meta.name()));
        for attachment in attachments.chain(self.inline_attachments.get(id)) {
            locations.entry(attachment.spec.node.clone()).or_default();
        }
        if driver.is_none_or(|driver| driver.spec.attach_required != Some(false)) {
            for VolumeUser { pod, volume } in self.users(id, &volumes) {
                let location = locations.entry(pod.node.clone()).or_default();
                if location.volume.is_none() {
                    location.volume = volume.filter(|volume| {
                        volume.plugin != Plugin::Portworx
                            || portworx::is_migrated_on(self.csi_nodes.as_ref(), &pod.node)
                    });
                }
                location.users.push(pod);
            }
        }
        for (name, location) in &mut locations {
            location.name = name.clone();
            location.node = self.nodes.try_get(&Key::cluster(name)).ok()?;
            if let Some(key) = id.attachment(name) {
                location.attachment = self.attachments.try_get(&key).ok()?;
            }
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

    /// The pods that use a volume, through a claim or from inside.
    fn users(&self, id: &VolumeId, volumes: &[Ref<Volume>]) -> Vec<VolumeUser> {
        let mut users: Vec<_> = volumes
            .iter()
            .flat_map(|it| self.users_by_claim(it))
            .collect();
        for pod in self.pods_by_volume.get(id) {
            let volume = inline_volumes(&pod).find(|volume| volume.id == *id);
            users.push(VolumeUser { pod, volume });
        }
        users.retain(|user| !user.pod.node.is_empty() && !has_stopped(&user.pod));
        users
    }

    /// The pods whose claim has a volume. Those whose binding is broken count too, so that their volume is
    /// never detached under them.
    fn users_by_claim(&self, volume: &Ref<Volume>) -> Vec<VolumeUser> {
        let attachable = Attachable::of_volume(volume);
        let mut users = Vec::new();
        for claim in self.claims_by_volume.get(&volume.meta.key()) {
            let is_bound = claim.status.phase == Phase::Bound && volume.is_bound_to(&claim.meta);
            if !is_bound && claim.meta.annotations().get(BIND_COMPLETED).is_none() {
                continue;
            }
            for pod in self.pods_by_claim.get(&claim.meta.key()) {
                if mounts(&pod, &claim.meta) {
                    let volume = attachable.clone().filter(|_| is_bound);
                    users.push(VolumeUser { pod, volume });
                }
            }
        }
        if let Some(vanished) = claim_of(volume)
            && self.claims.meta(&vanished).is_none()
        {
            for pod in self.pods_by_claim.get(&vanished) {
                users.push(VolumeUser { pod, volume: None });
            }
        }
        users
    }
}
