//! Which nodes a DaemonSet's template fits, and the pod that is made for one.

use bytes::Bytes;
use trimtab_api::{
    Blob, DecodeError, Map, NewMeta, Owner, Str, message,
    wire::{self, Message, Path},
};
use trimtab_runtime::{plan::Create, view::Object};

use super::GENERATION_LABEL;
use crate::{
    views::{
        affinity::{NodeSelector, REQUIRED_NODES},
        daemonset::{DaemonSet, TEMPLATE_GENERATION},
        node::{NO_EXECUTE, NO_SCHEDULE, Node, Toleration},
        pod::Pod,
        template::Template,
    },
    workloads::{revisions::REVISION_LABEL, templates},
};

const TOLERATIONS: Path<Vec<Blob>> = Path::new("tolerations", &[22]);

/// A daemon is part of its node, so it tolerates the node's troubles for ever.
const TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    ("node.kubernetes.io/unreachable", NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/unschedulable", NO_SCHEDULE),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) =
    ("node.kubernetes.io/network-unavailable", NO_SCHEDULE);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The node should have a pod.
    Run,
    /// It gets none, but keeps the one that it has.
    Stay,
    /// Its pod must go.
    Leave,
    NoNode,
}

message! {
    struct Wishes {
        7 => node_selector: Map,
        10 => node_name: Str,
        11 => host_network: bool,
        22 => tolerations: Vec<Toleration>,
    }
}

impl Wishes {
    fn automatic_tolerations(&self) -> impl Iterator<Item = Toleration> + use<> {
        let tolerated = TOLERATED
            .into_iter()
            .chain(self.host_network.then_some(TOLERATED_ON_HOST_NETWORK));
        tolerated.map(|(key, effect)| Toleration {
            key: key.into(),
            operator: "Exists".into(),
            effect: effect.into(),
            ..Toleration::default()
        })
    }
}

/// `None` inside stands for a template that cannot be read, which moves no pod.
pub(super) struct Placement(Option<(Wishes, Option<NodeSelector>)>);

impl Placement {
    pub fn of(set: &DaemonSet) -> Self {
        let spec = &set.spec.template.spec;
        let wishes = Wishes::decode(spec).ok().map(|mut wishes| {
            wishes.tolerations.extend(wishes.automatic_tolerations());
            wishes
        });
        Self(wishes.zip(REQUIRED_NODES.get(spec).ok()))
    }

    pub fn fit(&self, node: &Object<Node>) -> Fit {
        let Some((wishes, required)) = &self.0 else {
            return Fit::Stay;
        };
        let selected = (wishes.node_name.is_empty() || wishes.node_name == *node.meta.name())
            && node.meta.labels().contains_all(&wishes.node_selector)
            && required
                .as_ref()
                .is_none_or(|required| required.matches(&node.meta));
        let repelled = |effect: &str| {
            let mut taints = node.taints.iter().filter(|taint| taint.effect == effect);
            taints.any(|taint| {
                !wishes
                    .tolerations
                    .iter()
                    .any(|toleration| toleration.tolerates(taint))
            })
        };
        match (selected && !repelled(NO_EXECUTE), repelled(NO_SCHEDULE)) {
            (false, _) => Fit::Leave,
            (true, true) => Fit::Stay,
            (true, false) => Fit::Run,
        }
    }
}

/// What the set's new pods have in common.
pub(super) struct Blueprint<'a> {
    template: &'a Template,
    meta: NewMeta,
}

impl<'a> Blueprint<'a> {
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

    /// How many pods one plan may describe.
    pub fn most_pods(&self) -> usize {
        templates::most_copies(&self.meta)
    }

    pub fn pod(&self, node: &Str) -> Create {
        let spec = self.template.spec.clone();
        let pinned_to = node.clone();
        let fields = move || pod_fields(&spec, &pinned_to);
        Create::protobuf_with(Pod::KIND, self.meta.clone(), self.template.size(), fields).slot(node)
    }
}

/// The scheduler binds the pod, and its affinity leaves it one choice.
fn pod_fields(spec: &[u8], node: &Str) -> Result<Bytes, DecodeError> {
    let wishes = Wishes::decode(spec)?;
    let mut tolerations = TOLERATIONS.get(spec)?;
    for automatic in wishes.automatic_tolerations() {
        let encoded = Blob::new(&automatic.encode());
        let mut replaced = false;
        for (own, place) in wishes.tolerations.iter().zip(&mut tolerations) {
            if (Toleration {
                seconds: None,
                ..own.clone()
            }) == automatic
            {
                *place = encoded.clone();
                replaced = true;
            }
        }
        tolerations.extend((!replaced).then_some(encoded));
    }
    let spec = REQUIRED_NODES.set(
        &TOLERATIONS.set(spec, &tolerations)?,
        &Some(NodeSelector::only(node)),
    )?;
    let mut fields = Vec::new();
    wire::put_bytes(2, &spec, &mut fields);
    Ok(fields.into())
}
