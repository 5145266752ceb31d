//! A pod's name, labels, host name and volumes, and the writes that make, mend and delete one.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use trimtab_api::{Blob, NewMeta, Owner, Str, message, wire::Message};
use trimtab_runtime::{
    plan::{Create, Delete, Patch, Plan, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{State, claims};
use crate::{
    views::{
        pod::Pod,
        statefulset::{StatefulSet, UpdateKind},
        template::Template,
    },
    workloads::{
        revisions::{self, REVISION_LABEL, Recorded, RecordedMeta},
        templates::{self, with_spec_fields},
    },
};

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub(super) fn pod_name(set: &Object<StatefulSet>, ordinal: i32) -> Str {
    format!("{}-{ordinal}", set.meta.name()).into()
}

/// Only the usual spelling counts, so that `db-1` and `db-01` are never two pods of one ordinal.
pub(super) fn ordinal(set: &Object<StatefulSet>, name: &str) -> Option<i32> {
    let digits = name
        .strip_prefix(set.meta.name().as_str())?
        .strip_prefix('-')?;
    digits
        .parse()
        .ok()
        .filter(|_| digits == "0" || digits.starts_with(|first| ('1'..='9').contains(&first)))
}

message! {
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

/// What new pods are made from: the set's template, and for ordinals that an update has not reached, the old one.
pub(super) struct Source {
    meta: NewMeta,
    old: Option<(NewMeta, Arc<Recorded>)>,
    old_below: i32,
}

impl Source {
    /// `None` if the old template is needed and not at hand.
    pub fn find(
        plan: &mut Plan,
        State {
            set,
            current,
            update,
            snapshot,
            ..
        }: &State<'_>,
    ) -> Option<Self> {
        let old_below = match (set.spec.strategy.kind, &set.spec.strategy.rolling) {
            (UpdateKind::RollingUpdate, None) => set
                .ordinals()
                .start
                .saturating_add(set.status.current_replicas),
            _ => set.first_updated(),
        };
        let meta = set.spec.template.pod_meta(
            set.meta.namespace(),
            Owner::controlling(&StatefulSet::KIND, &set.meta),
        );
        if *current == update.name
            || snapshot
                .vacancies
                .first()
                .is_none_or(|(ordinal, _)| *ordinal >= old_below)
        {
            return Some(Self {
                meta,
                old: None,
                old_below,
            });
        }
        let mut recorded = revisions::read(plan, set, current)?;
        let RecordedMeta {
            labels,
            annotations,
            finalizers,
        } = std::mem::take(&mut recorded.metadata);
        let old_meta = NewMeta {
            labels,
            annotations,
            finalizers,
            ..meta.clone()
        };
        Some(Self {
            meta,
            old: Some((old_meta, Arc::new(recorded))),
            old_below,
        })
    }

    /// How many pods one plan may describe.
    pub fn most_pods(&self) -> usize {
        let old = self
            .old
            .as_ref()
            .map_or(usize::MAX, |(meta, _)| templates::most_copies(meta));
        old.min(templates::most_copies(&self.meta))
    }

    pub fn create(&self, state: &State<'_>, ordinal: i32) -> Write {
        let member = Member {
            set: state.set.clone(),
            ordinal,
        };
        let create = match self.old.as_ref().filter(|_| ordinal < self.old_below) {
            Some((meta, recorded)) => {
                let meta = member.meta(meta, &state.current);
                let recorded = recorded.clone();
                Create::json_with(Pod::KIND, meta, recorded.size, move || {
                    member.json_fields(&recorded)
                })
            }
            None => {
                let meta = member.meta(&self.meta, &state.update.name);
                templates::pod(&state.set.spec.template, meta, move |template| {
                    member.protobuf_fields(template)
                })
            }
        };
        reported(
            create.because(format!("ordinal {ordinal} has no pod")),
            state.set,
            "Create",
        )
    }
}

/// Gives a template the identity of one ordinal.
struct Member {
    set: Ref<StatefulSet>,
    ordinal: i32,
}

impl Member {
    fn name(&self) -> Str {
        pod_name(&self.set, self.ordinal)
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

    fn json_fields(&self, Recorded { spec, .. }: &Recorded) -> Value {
        let own = spec
            .get("volumes")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let own = own
            .filter(|volume| {
                !volume["name"]
                    .as_str()
                    .is_some_and(|name| self.shadows(name))
            })
            .cloned();
        let claimed = claims::names(&self.set, self.ordinal).map(
            |(template, claim)| json!({"name": template.meta.name, "persistentVolumeClaim": {"claimName": claim}}),
        );
        let mut spec = Value::from(spec.clone());
        spec["volumes"] = claimed.chain(own).collect();
        spec["hostname"] = json!(self.name());
        spec["subdomain"] = json!(self.set.spec.service_name);
        Value::from_iter([("spec", spec)])
    }

    fn protobuf_fields(&self, template: &Template) -> Bytes {
        with_spec_fields(template, |own: Identity| {
            let own = own
                .volumes
                .into_iter()
                .filter(|it| !Volume::decode(it).is_ok_and(|it| self.shadows(&it.name)));
            let claimed = claims::names(&self.set, self.ordinal).map(|(template, name)| {
                let source = VolumeSource {
                    claim: ClaimSource { name },
                };
                Blob::new(
                    &Volume {
                        name: template.meta.name.clone(),
                        source,
                    }
                    .encode(),
                )
            });
            Identity {
                volumes: claimed.chain(own).collect(),
                hostname: self.name(),
                subdomain: self.set.spec.service_name.clone(),
            }
        })
    }
}

pub(super) fn delete(set: &Object<StatefulSet>, pod: &Object<Pod>, reason: &str) -> Write {
    reported(
        Delete::of(Pod::KIND, &pod.meta).because(reason),
        set,
        "Delete",
    )
}

/// Restores the labels by which a Service picks this one pod.
pub(super) fn repair(set: &Object<StatefulSet>, ordinal: i32, pod: &Object<Pod>) -> Option<Write> {
    let name = pod.meta.name();
    (pod.meta.labels().get(NAME_LABEL) != Some(name) && !pod.meta.is_deleting()).then(|| {
        let patch =
            json!({"metadata": {"labels": {NAME_LABEL: name, INDEX_LABEL: ordinal.to_string()}}});
        reported(
            Patch::merge(Pod::KIND, &pod.meta, patch).because("it lacks the label with its name"),
            set,
            "Update",
        )
    })
}

/// A write to a pod, with Go's events.
fn reported(write: Write, set: &Object<StatefulSet>, verb: &str) -> Write {
    let what = format!(
        "{} Pod {} in StatefulSet {}",
        verb.to_lowercase(),
        write.key().name,
        set.meta.name()
    );
    write
        .on_success(Notice::normal(
            set,
            &format!("Successful{verb}"),
            format!("{what} successful"),
        ))
        .on_failure(Notice::warning(
            set,
            &format!("Failed{verb}"),
            format!("{what} failed error: "),
        ))
}
