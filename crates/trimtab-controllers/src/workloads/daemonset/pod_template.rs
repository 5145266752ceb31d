//! The pod that a DaemonSet creates for one node.

use bytes::Bytes;
use trimtab_api::{
    Blob, DecodeError, NewMeta, Owner, Str,
    wire::{self, Message, Path},
};
use trimtab_runtime::{plan::Create, view::Object};

use super::{GENERATION_LABEL, placement::Constraints};
use crate::{
    views::{
        affinity::{NodeSelector, REQUIRED_NODES},
        daemonset::{DaemonSet, TEMPLATE_GENERATION},
        node::Toleration,
        pod::Pod,
        template::Template,
    },
    workloads::{revisions::REVISION_LABEL, templates},
};

const TOLERATIONS: Path<Vec<Blob>> = Path::new("tolerations", &[22]);

/// What the set's new pods have in common.
pub(super) struct PodTemplate<'a> {
    template: &'a Template,
    meta: NewMeta,
}

impl<'a> PodTemplate<'a> {
    pub fn of(set: &'a Object<DaemonSet>, hash: &Str) -> Self {
        let template = &set.spec.template;
        let mut meta = template.pod_meta(
            set.meta.namespace(),
            Owner::controlling(&DaemonSet::KIND, &set.meta),
        );
        meta.labels = meta.labels.with(REVISION_LABEL, hash);
        if let Some(generation) = set.meta.annotations().get(TEMPLATE_GENERATION) {
            meta.labels = meta.labels.with(GENERATION_LABEL, generation);
        }
        Self { template, meta }
    }

    /// How many pods one plan may hold.
    pub fn max_pods_per_plan(&self) -> usize {
        templates::max_pods_per_plan(&self.meta)
    }

    pub fn pod(&self, node: &Str) -> Create {
        let spec = self.template.spec.clone();
        let pinned_to = node.clone();
        let fields = move || pod_fields(&spec, &pinned_to);
        Create::protobuf_with(Pod::KIND, self.meta.clone(), self.template.size(), fields).slot(node)
    }
}

/// The template's spec with the automatic tolerations, and pinned to `node`. It is the scheduler
/// that binds the pod, but this affinity leaves it only one choice.
fn pod_fields(spec: &[u8], node: &Str) -> Result<Bytes, DecodeError> {
    let spec = TOLERATIONS.set(spec, &tolerations(spec)?)?;
    let spec = REQUIRED_NODES.set(&spec, &Some(NodeSelector::only(node)))?;
    let mut fields = Vec::new();
    wire::put_bytes(2, &spec, &mut fields);
    Ok(fields.into())
}

/// The template's own tolerations as the server sent them, and the automatic ones. An automatic one
/// replaces an own one that differs from it only by a time limit.
fn tolerations(spec: &[u8]) -> Result<Vec<Blob>, DecodeError> {
    let constraints = Constraints::decode(spec)?;
    let mut tolerations = TOLERATIONS.get(spec)?;
    for automatic in constraints.automatic_tolerations() {
        let encoded = Blob::new(&automatic.encode());
        let mut replaced = false;
        for (own, bytes) in constraints.tolerations.iter().zip(&mut tolerations) {
            let without_limit = Toleration {
                seconds: None,
                ..own.clone()
            };
            if without_limit == automatic {
                *bytes = encoded.clone();
                replaced = true;
            }
        }
        if !replaced {
            tolerations.push(encoded);
        }
    }
    Ok(tolerations)
}
