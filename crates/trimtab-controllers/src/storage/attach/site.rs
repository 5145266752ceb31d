use serde_json::json;
use trimtab_api::{Key, Kind, Str};
use trimtab_runtime::{
    plan::{Patch, Write},
    view::Ref,
};

use super::VolumeId;
use crate::views::{
    node::{AttachedVolume, CONTROLLER_ATTACHES, Node},
    pod::Pod,
    storage::Attachment,
    volume::Volume,
};

/// One volume on one node.
#[derive(Default)]
pub struct Site {
    /// The node's name.
    pub name: Str,
    pub node: Option<Ref<Node>>,
    pub attachment: Option<Ref<Attachment>>,
    /// The PersistentVolume that the attachment names.
    pub source: Option<Ref<Volume>>,
    /// The pods that keep the volume here, oldest first.
    pub users: Vec<Ref<Pod>>,
    /// The volume to attach, if the claim of one of those is properly bound to it.
    pub volume: Option<Ref<Volume>>,
}

impl Site {
    /// Not so if the kubelet attaches for itself, or if Go's manager made the attachment for an in-tree volume.
    pub fn is_ours(&self) -> bool {
        self.node
            .as_ref()
            .is_none_or(|node| node.meta.annotations().get(CONTROLLER_ATTACHES).is_some())
            && self
                .attachment
                .as_ref()
                .is_none_or(|attachment| !attachment.spec.source.volume.is_empty())
            && self
                .source
                .as_ref()
                .is_none_or(|source| source.csi.is_some())
    }

    pub fn is_listed(&self, id: &VolumeId) -> bool {
        self.node
            .iter()
            .flat_map(|node| node.volumes_attached.iter())
            .any(|listed| listed.name == *id.name())
    }

    /// `None` if the node is gone.
    pub fn is_mounted(&self, id: &VolumeId) -> Option<bool> {
        self.node
            .as_ref()
            .map(|node| node.volumes_in_use.contains(id.name()))
    }

    /// Whether the volume is attached here, or may be.
    pub fn holds(&self, id: &VolumeId) -> bool {
        self.attachment.is_some() || self.is_listed(id)
    }

    pub fn node_key(&self) -> (Kind, Key) {
        (Node::KIND, Key::cluster(&self.name))
    }

    /// Puts the volume into the node's `volumesAttached` or takes it out, if the node is still as it was seen.
    pub fn list(&self, id: &VolumeId, listed: bool, reason: &str) -> Option<Write> {
        let node = self
            .node
            .as_ref()
            .filter(|_| self.is_listed(id) != listed)?;
        let ours = listed.then(|| AttachedVolume {
            name: id.name().clone(),
            device_path: Str::default(),
        });
        let all: Vec<_> = node
            .volumes_attached
            .iter()
            .filter(|it| it.name != *id.name())
            .chain(&ours)
            .collect();
        let patch = Patch::merge(
            Node::KIND,
            &node.meta,
            json!({"status": {"volumesAttached": all}}),
        );
        Some(patch.subresource("status").if_unchanged().because(reason))
    }
}
