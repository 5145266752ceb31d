//! The pod of one ordinal: a template, with that ordinal's name, labels, host name and volumes.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use trimtab_api::{Blob, NewMeta, Owner, Str, message, wire::Message};
use trimtab_runtime::{
    plan::{Create, Plan},
    view::Ref,
};

use super::{
    State,
    names::{self, INDEX_LABEL, NAME_LABEL},
};
use crate::{
    views::{
        pod::Pod,
        statefulset::{StatefulSet, UpdateKind},
        template::Template,
    },
    workloads::{
        revisions::{self, REVISION_LABEL, RecordedTemplate},
        templates::{self, with_spec_fields},
    },
};

message! {
    /// The parts of a pod's spec that its ordinal changes.
    struct Identity {
        1 => volumes: Vec<Blob>,
        16 => hostname: Str,
        17 => subdomain: Str,
    }

    struct Volume {
        1 => name: Str,
        2 => source: VolumeSource,
    }

    struct VolumeSource {
        10 => claim: ClaimSource,
    }

    struct ClaimSource {
        1 => name: Str,
    }
}

/// What new pods are made from: the set's template, and for ordinals that an update has not
/// reached, that of the current revision.
pub(super) struct PodTemplates {
    meta: NewMeta,
    /// `None` if no missing pod needs it.
    old: Option<OldTemplate>,
}

struct OldTemplate {
    /// It is for the ordinals below this one.
    below: i32,
    meta: NewMeta,
    recorded: Arc<RecordedTemplate>,
}

impl PodTemplates {
    /// `None` if the old template is needed and has yet to be read.
    pub fn find(plan: &mut Plan, state: &State<'_>) -> Option<Self> {
        let set = state.set;
        let owner = Owner::controlling(&StatefulSet::KIND, &set.meta);
        let meta = set.spec.template.pod_meta(set.meta.namespace(), owner);
        let strategy = &set.spec.strategy;
        let below = if strategy.kind == UpdateKind::RollingUpdate && strategy.rolling.is_none() {
            // Without a partition, the status says how far the update has got.
            set.ordinals()
                .start
                .saturating_add(set.status.current_replicas)
        } else {
            set.first_updated()
        };
        let lowest_missing = state.snapshot.missing.first();
        if state.current == state.update.name
            || lowest_missing.is_none_or(|pod| pod.ordinal >= below)
        {
            return Some(Self { meta, old: None });
        }
        let mut recorded = revisions::read(plan, set, &state.current)?;
        let recorded_meta = std::mem::take(&mut recorded.metadata);
        let old = OldTemplate {
            below,
            meta: NewMeta {
                labels: recorded_meta.labels,
                annotations: recorded_meta.annotations,
                finalizers: recorded_meta.finalizers,
                ..meta.clone()
            },
            recorded: Arc::new(recorded),
        };
        Some(Self {
            meta,
            old: Some(old),
        })
    }

    pub fn max_pods_per_plan(&self) -> usize {
        let most = templates::max_pods_per_plan(&self.meta);
        match &self.old {
            Some(old) => most.min(templates::max_pods_per_plan(&old.meta)),
            None => most,
        }
    }

    pub fn pod(&self, state: &State<'_>, ordinal: i32) -> Create {
        let member = Member {
            set: state.set.clone(),
            ordinal,
        };
        if let Some(old) = &self.old
            && ordinal < old.below
        {
            // A revision holds its template as JSON, so the pod is sent as JSON.
            let meta = member.meta(&old.meta, &state.current);
            let recorded = old.recorded.clone();
            return Create::json_with(Pod::KIND, meta, recorded.size, move || {
                member.json_fields(&recorded)
            });
        }
        let meta = member.meta(&self.meta, &state.update.name);
        templates::pod(&state.set.spec.template, meta, move |template| {
            member.protobuf_fields(template)
        })
    }
}

/// Gives a template the identity of one ordinal.
struct Member {
    set: Ref<StatefulSet>,
    ordinal: i32,
}

impl Member {
    fn name(&self) -> Str {
        names::pod(&self.set, self.ordinal)
    }

    fn meta(&self, usual: &NewMeta, revision: &Str) -> NewMeta {
        let labels = usual
            .labels
            .with(NAME_LABEL, self.name())
            .with(INDEX_LABEL, self.ordinal.to_string());
        NewMeta {
            name: self.name(),
            labels: labels.with(REVISION_LABEL, revision),
            ..usual.clone()
        }
    }

    /// Whether a claim takes the place of the template's volume of this name.
    fn shadows(&self, volume: &str) -> bool {
        self.set
            .spec
            .claim_templates
            .iter()
            .any(|template| template.meta.name == volume)
    }

    fn json_fields(&self, recorded: &RecordedTemplate) -> Value {
        let mut volumes = Vec::new();
        for (template, claim) in names::claims(&self.set, self.ordinal) {
            let source = json!({"claimName": claim});
            volumes.push(json!({"name": template.meta.name, "persistentVolumeClaim": source}));
        }
        if let Some(Value::Array(own)) = recorded.spec.get("volumes") {
            let is_shadowed = |volume: &Value| {
                volume["name"]
                    .as_str()
                    .is_some_and(|name| self.shadows(name))
            };
            volumes.extend(own.iter().filter(|volume| !is_shadowed(volume)).cloned());
        }
        let mut spec = Value::from(recorded.spec.clone());
        spec["volumes"] = volumes.into();
        spec["hostname"] = json!(self.name());
        spec["subdomain"] = json!(self.set.spec.service_name);
        Value::from_iter([("spec", spec)])
    }

    fn protobuf_fields(&self, template: &Template) -> Bytes {
        let mut volumes = Vec::new();
        for (template, name) in names::claims(&self.set, self.ordinal) {
            let volume = Volume {
                name: template.meta.name.clone(),
                source: VolumeSource {
                    claim: ClaimSource { name },
                },
            };
            volumes.push(Blob::new(&volume.encode()));
        }
        let is_shadowed =
            |bytes: &Blob| Volume::decode(bytes).is_ok_and(|volume| self.shadows(&volume.name));
        with_spec_fields(template, |own: Identity| {
            volumes.extend(
                own.volumes
                    .into_iter()
                    .filter(|volume| !is_shadowed(volume)),
            );
            Identity {
                volumes,
                hostname: self.name(),
                subdomain: self.set.spec.service_name.clone(),
            }
        })
    }
}
