//! The ways from any object to the volumes that it bears on, and back.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_api::{Key, Str, collections::HashSet};
use trimtab_runtime::{
    cache::{Index, Informer},
    handler::{self, Handler},
    source::Event,
    view::{Object, Ref},
};

use super::{Site, VolumeId, detaching};
use crate::{
    setup::Setup,
    storage::{claim_of, claims_of, is_over, mounts, pods_by_claim, volume_of},
    views::{
        node::{CONTROLLER_ATTACHES, Node},
        pod::{self, Pod},
        storage::{Attachment, CsiDriver},
        volume::Volume,
        volume_claim::{BIND_COMPLETED, Phase, VolumeClaim},
    },
};

pub struct World {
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

fn ids(volumes: impl IntoIterator<Item = Ref<Volume>>) -> Vec<VolumeId> {
    volumes
        .into_iter()
        .filter_map(|volume| VolumeId::of(&volume))
        .collect()
}

impl World {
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

    pub fn handler<V: 'static>(
        self: &Arc<Self>,
        ids: fn(&Self, &Object<V>) -> Vec<VolumeId>,
    ) -> impl Handler<V, VolumeId> + use<V> {
        let world = self.clone();
        handler::map(move |object: &Object<V>| ids(&world, object))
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
        ids(self
            .volumes_by_claim
            .get(&claim.meta.key())
            .into_iter()
            .chain(named))
    }

    pub fn of_attachment(&self, attachment: &Object<Attachment>) -> Vec<VolumeId> {
        ids(self
            .volumes
            .get(&Key::cluster(&attachment.spec.source.volume)))
    }

    pub fn of_driver(&self, driver: &Object<CsiDriver>) -> Vec<VolumeId> {
        ids(self.volumes_by_driver.get(driver.meta.name()))
    }

    pub fn touched_by(&self, event: &Event<Node>) -> Vec<VolumeId> {
        let node = event.object();
        let standing = |node: &Object<Node>| {
            (
                node.ready(),
                detaching::is_out_of_service(node),
                node.meta.annotations().get(CONTROLLER_ATTACHES).is_some(),
            )
        };
        let mut touched = Vec::new();
        if let Some(old) = event.old().filter(|old| standing(old) == standing(node)) {
            if old.volumes_attached != node.volumes_attached
                || old.volumes_in_use != node.volumes_in_use
            {
                for list in [listed_on, mounted_on] {
                    let [before, after] =
                        [old, node].map(|node| HashSet::<_>::from_iter(list(node)));
                    touched.extend(before.symmetric_difference(&after).cloned());
                }
            }
            return touched;
        }
        touched.extend(event.versions().flat_map(|node| listed_on(node)));
        touched.extend(
            self.attachments_by_node
                .get(node.meta.name())
                .iter()
                .flat_map(|it| self.of_attachment(it)),
        );
        touched.extend(
            self.pods_by_node
                .get(node.meta.name())
                .iter()
                .flat_map(|pod| self.of_pod(pod)),
        );
        touched
    }

    /// Every node that has the volume or wants it. `None` if one of the objects cannot be read.
    pub fn sites(&self, id: &VolumeId) -> Option<Vec<Site>> {
        let driver = self
            .drivers
            .try_get(&Key::cluster(id.driver_and_handle().0))
            .ok()?;
        let attachable = driver.is_none_or(|driver| driver.spec.attach_required != Some(false));
        let mut sites = BTreeMap::<Str, Site>::new();
        for node in self.nodes_by_volume.get(id) {
            sites.entry(node.meta.name().clone()).or_default();
        }
        for volume in self.volumes_by_id.get(id) {
            for attachment in self.attachments_by_volume.get(volume.meta.name()) {
                sites.entry(attachment.spec.node.clone()).or_default();
            }
            let users = if attachable {
                self.users(&volume)
            } else {
                Vec::new()
            };
            for (pod, bound) in users
                .into_iter()
                .filter(|(pod, _)| !pod.node.is_empty() && !is_over(pod))
            {
                let site = sites.entry(pod.node.clone()).or_default();
                site.volume = site.volume.take().or_else(|| bound.then(|| volume.clone()));
                site.users.push(pod);
            }
        }
        for (name, site) in &mut sites {
            site.name = name.clone();
            site.node = self.nodes.try_get(&Key::cluster(name)).ok()?;
            site.attachment = self.attachments.try_get(&id.attachment(name)).ok()?;
            if let Some(attachment) = &site.attachment {
                site.source = self
                    .volumes
                    .try_get(&Key::cluster(&attachment.spec.source.volume))
                    .ok()?;
            }
            site.users
                .sort_by_key(|pod| (pod.meta.created(), pod.meta.key()));
        }
        let mut sites: Vec<_> = sites.into_values().collect();
        sites.sort_by_key(|site| site.users.first().map(|pod| pod.meta.created()));
        Some(sites)
    }

    /// The pods that use a volume, and whether their binding is whole. A broken one never detaches a pod's volume.
    fn users(&self, volume: &Ref<Volume>) -> Vec<(Ref<Pod>, bool)> {
        let mut users = Vec::new();
        for claim in self.claims_by_volume.get(&volume.meta.key()) {
            let bound = claim.status.phase == Phase::Bound && volume.is_bound_to(&claim.meta);
            if bound || claim.meta.annotations().get(BIND_COMPLETED).is_some() {
                let pods = self.pods_by_claim.get(&claim.meta.key()).into_iter();
                users.extend(
                    pods.filter(|pod| mounts(pod, &claim.meta))
                        .map(|pod| (pod, bound)),
                );
            }
        }
        if let Some(vanished) = claim_of(volume).filter(|key| self.claims.meta(key).is_none()) {
            users.extend(
                self.pods_by_claim
                    .get(&vanished)
                    .into_iter()
                    .map(|pod| (pod, false)),
            );
        }
        users
    }
}
