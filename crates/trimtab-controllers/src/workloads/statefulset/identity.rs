//! A pod's name, labels, host name and volumes, and the writes that make, mend and delete one.

use serde_json::{Value, json};
use trimtab_api::{Blob, NewMeta, Owner, Str, message, wire::Message};
use trimtab_runtime::{
    plan::{Create, Delete, Patch, Plan, Write},
    record::Notice,
    view::Object,
};

use super::{State, claims};
use crate::{
    views::{
        pod::Pod,
        statefulset::{StatefulSet, UpdateKind},
    },
    workloads::{
        revisions::{self, REVISION_LABEL, Recorded},
        templates::with_spec_fields,
    },
};

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub(super) fn pod_name(set: &Object<StatefulSet>, ordinal: i32) -> Str {
    format!("{}-{ordinal}", set.meta.name()).into()
}

/// Only the usual spelling counts, so that `db-1` and `db-01` are never two pods of one ordinal.
pub(super) fn ordinal(set: &Object<StatefulSet>, name: &str) -> Option<i32> {
    let digits = name.strip_prefix(set.meta.name().as_str())?.strip_prefix('-')?;
    digits.parse().ok().filter(|_| digits == "0" || digits.starts_with(|first| ('1'..='9').contains(&first)))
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
    old: Option<Recorded>,
    old_below: i32,
}

impl Source {
    /// `None` if the old template is needed and not at hand.
    pub fn find(plan: &mut Plan, State { set, current, update, snapshot, .. }: &State<'_>) -> Option<Self> {
        let old_below = match (set.spec.strategy.kind, &set.spec.strategy.rolling) {
            (UpdateKind::RollingUpdate, None) => set.ordinals().start.saturating_add(set.status.current_replicas),
            _ => set.first_updated(),
        };
        if *current == update.name || snapshot.vacancies.first().is_none_or(|(ordinal, _)| *ordinal >= old_below) {
            return Some(Self { old: None, old_below });
        }
        Some(Self { old: Some(revisions::read(plan, set, current)?), old_below })
    }

    pub fn create(&self, state: &State<'_>, ordinal: i32) -> Write {
        let (set, name) = (state.set, pod_name(state.set, ordinal));
        let claims: Vec<_> =
            claims::names(set, ordinal).map(|(template, claim)| (&template.meta.name, claim)).collect();
        let is_shadowed = |volume: &str| claims.iter().any(|(name, _)| *name == volume);
        let usual = set.spec.template.pod_meta(set.meta.namespace(), Owner::controlling(&StatefulSet::KIND, &set.meta));
        let identified = |meta: NewMeta, revision: &Str| {
            let labels = meta.labels.with(NAME_LABEL, &name).with(INDEX_LABEL, ordinal.to_string());
            NewMeta { name: name.clone(), labels: labels.with(REVISION_LABEL, revision), ..meta }
        };
        let create = match self.old.as_ref().filter(|_| ordinal < self.old_below) {
            Some(Recorded { metadata, spec }) => {
                let own = spec.get("volumes").and_then(Value::as_array).into_iter().flatten();
                let own = own.filter(|volume| !volume["name"].as_str().is_some_and(is_shadowed)).cloned();
                let claimed = claims
                    .iter()
                    .map(|(name, claim)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
                let mut spec = Value::from(spec.clone());
                spec["volumes"] = claimed.chain(own).collect();
                (spec["hostname"], spec["subdomain"]) = (json!(name), json!(set.spec.service_name));
                let (labels, annotations) = (metadata.labels.clone(), metadata.annotations.clone());
                let meta = NewMeta { labels, annotations, finalizers: metadata.finalizers.clone(), ..usual };
                Create::json(Pod::KIND, identified(meta, &state.current), json!({"spec": spec}))
            }
            None => {
                let fields = with_spec_fields(&set.spec.template, |own: Identity| {
                    let own =
                        own.volumes.into_iter().filter(|it| !Volume::decode(it).is_ok_and(|it| is_shadowed(&it.name)));
                    let claimed = claims.iter().map(|(name, claim)| {
                        let source = VolumeSource { claim: ClaimSource { name: claim.clone() } };
                        Blob::new(&Volume { name: (*name).clone(), source }.encode())
                    });
                    Identity {
                        volumes: claimed.chain(own).collect(),
                        hostname: name.clone(),
                        subdomain: set.spec.service_name.clone(),
                    }
                });
                Create::protobuf(Pod::KIND, identified(usual, &state.update.name), fields)
            }
        };
        reported(create.because(format!("ordinal {ordinal} has no pod")), set, "Create")
    }
}

pub(super) fn delete(set: &Object<StatefulSet>, pod: &Object<Pod>, reason: &str) -> Write {
    reported(Delete::of(Pod::KIND, &pod.meta).because(reason), set, "Delete")
}

/// Restores the labels by which a Service picks this one pod.
pub(super) fn repair(set: &Object<StatefulSet>, ordinal: i32, pod: &Object<Pod>) -> Option<Write> {
    let name = pod.meta.name();
    (pod.meta.labels().get(NAME_LABEL) != Some(name) && !pod.meta.is_deleting()).then(|| {
        let patch = json!({"metadata": {"labels": {NAME_LABEL: name, INDEX_LABEL: ordinal.to_string()}}});
        reported(Patch::merge(Pod::KIND, &pod.meta, patch).because("it lacks the label with its name"), set, "Update")
    })
}

/// A write to a pod, with Go's events.
fn reported(write: Write, set: &Object<StatefulSet>, verb: &str) -> Write {
    let what = format!("{} Pod {} in StatefulSet {}", verb.to_lowercase(), write.key().name, set.meta.name());
    write
        .on_success(Notice::normal(set, &format!("Successful{verb}"), format!("{what} successful")))
        .on_failure(Notice::warning(set, &format!("Failed{verb}"), format!("{what} failed error: ")))
}
