//! The names of a set's pods and claims. The set `db` with the claim template `data` has the pod
//! `db-0` with the claim `data-db-0`, and so on.

use trimtab_api::{Key, Meta, Str};
use trimtab_runtime::view::Object;

use crate::{
    views::{
        pod::Pod,
        statefulset::{ClaimTemplate, StatefulSet},
    },
    workloads::revisions::REVISION_LABEL,
};

/// The labels by which a Service can pick one pod.
pub(super) const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub(super) const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

/// The name of the revision that a pod was made from.
pub(super) fn revision_of(pod: &Object<Pod>) -> &str {
    pod.meta
        .labels()
        .get(REVISION_LABEL)
        .map_or("", Str::as_str)
}

pub(super) fn pod(set: &Object<StatefulSet>, ordinal: i32) -> Str {
    format!("{}-{ordinal}", set.meta.name()).into()
}

/// The ordinal in a pod's name. Only the usual spelling counts, so that `db-1` and `db-01` are
/// never two pods of one ordinal.
pub(super) fn ordinal(set: &Object<StatefulSet>, pod: &str) -> Option<i32> {
    let digits = pod
        .strip_prefix(set.meta.name().as_str())?
        .strip_prefix('-')?;
    if digits != "0" && !digits.starts_with(|first| matches!(first, '1'..='9')) {
        return None;
    }
    digits.parse().ok()
}

/// The ordinal of a pod that belongs to the set, by its name and its labels.
pub(super) fn ordinal_of_member(set: &Object<StatefulSet>, pod: &Meta) -> Option<i32> {
    ordinal(set, pod.name()).filter(|_| set.spec.selector.matches(pod.labels()))
}

/// The name of each claim of an ordinal, with its template.
pub(super) fn claims(
    set: &Object<StatefulSet>,
    ordinal: i32,
) -> impl Iterator<Item = (&ClaimTemplate, Str)> {
    let name = move |template: &ClaimTemplate| {
        format!("{}-{}-{ordinal}", template.meta.name, set.meta.name()).into()
    };
    set.spec
        .claim_templates
        .iter()
        .map(move |template| (template, name(template)))
}

/// The names of the set's claims without their ordinals.
pub(super) fn claim_prefixes(set: &Object<StatefulSet>) -> Vec<Key> {
    let prefix = |template: &ClaimTemplate| format!("{}-{}", template.meta.name, set.meta.name());
    set.spec
        .claim_templates
        .iter()
        .map(|template| Key::new(set.meta.namespace(), prefix(template)))
        .collect()
}

/// The ordinal of the set that has a claim of this name.
pub(super) fn ordinal_of_claim(set: &Object<StatefulSet>, claim: &Meta) -> Option<i32> {
    let pod = |template: &ClaimTemplate| {
        claim
            .name()
            .strip_prefix(template.meta.name.as_str())?
            .strip_prefix('-')
    };
    set.spec
        .claim_templates
        .iter()
        .filter_map(pod)
        .find_map(|pod| ordinal(set, pod))
}

/// The key of a pod or a claim, without the last part of its name.
pub(super) fn without_ordinal(object: &Meta) -> Option<Key> {
    let (prefix, _) = object.name().rsplit_once('-')?;
    Some(Key::new(object.namespace(), prefix))
}
