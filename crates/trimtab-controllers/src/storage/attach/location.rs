//! The state of one volume on one node.

use serde_json::json;
use trimtab_api::{Key, Kind, Str};
use trimtab_runtime::{
    plan::{Patch, Write},
    view::{Object, Ref},
};

use crate::{
    storage::{attachable::Attachable, volume_id::VolumeId},
    views::{
        node::{AttachedVolume, CONTROLLER_ATTACHES, Node, OUT_OF_SERVICE},
        pod::Pod,
        storage::Attachment,
        volume::Volume,
    },
};

/// The taint alone counts here, even while the node still looks ready.
pub fn is_out_of_service(node: &Object<Node>) -> bool {
    node.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

/// Whether the node's kubelet leaves attaching to the controller.
pub fn is_managed(node: &Object<Node>) -> bool {
    node.meta.annotations().get(CONTROLLER_ATTACHES).is_some()
}

/// One volume on one node.
#[derive(Default)]
pub struct VolumeLocation {
    /// The node's name.
    pub name: Str,
    pub node: Option<Ref<Node>>,
    pub attachment: Option<Ref<Attachment>>,
    /// The PersistentVolume that the attachment names.
    pub source: Option<Ref<Volume>>,
    /// The pods that keep the volume here, oldest first.
    pub users: Vec<Ref<Pod>>,
    /// The volume to attach, if one of those has it inside, or has a claim that is properly bound
    /// to it.
    pub volume: Option<Attachable>,
}

impl VolumeLocation {
    /// False if the kubelet attaches for itself.
    pub fn is_ours(&self) -> bool {
        self.node.as_ref().is_none_or(|node| is_managed(node))
    }

    /// Whether the node has the volume in `volumesAttached`.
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

    /// Whether it has an attachment for a volume inside a pod.
    pub fn is_inline(&self) -> bool {
        self.attachment
            .iter()
            .any(|it| it.spec.source.inline.is_some())
    }

    pub fn node_key(&self) -> (Kind, Key) {
        (Node::KIND, Key::cluster(&self.name))
    }

    /// Puts the volume into the node's `volumesAttached`, unless it is there.
    pub fn list(&self, id: &VolumeId, reason: &str) -> Option<Write> {
        if self.is_listed(id) {
            return None;
        }
        let entry = AttachedVolume {
            name: id.name().clone(),
            device_path: Str::default(),
        };
        self.set_entry(id, Some(&entry), reason)
    }

    /// Takes the volume out of the node's `volumesAttached`, if it is there.
    pub fn unlist(&self, id: &VolumeId, reason: &str) -> Option<Write> {
        if !self.is_listed(id) {
            return None;
        }
        self.set_entry(id, None, reason)
    }

    /// The write succeeds only if the node is still as it was seen.
    fn set_entry(
        &self,
        id: &VolumeId,
        entry: Option<&AttachedVolume>,
        reason: &str,
    ) -> Option<Write> {
        let node = self.node.as_ref()?;
        let others = node
            .volumes_attached
            .iter()
            .filter(|it| it.name != *id.name());
        let all: Vec<_> = others.chain(entry).collect();
        let patch = Patch::merge(
            Node::KIND,
            &node.meta,
            json!({"status": {"volumesAttached": all}}),
        );
        Some(patch.subresource("status").if_unchanged().because(reason))
    }
}
