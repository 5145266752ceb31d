//! The names of a set's pods and claims. The set `db` with the claim template `data` has the pod
//! `db-0` with the claim `data-db-0`, and so on.

use trimtab_api::{Key, Meta, Str};
use trimtab_runtime::view::Object;

use crate::views::statefulset::{ClaimTemplate, StatefulSet};

/// The labels by which a Service can pick one pod.
pub(super) const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub(super) const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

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

/// Whether the claim's name is that of some ordinal of the set.
pub(super) fn is_claim_of(set: &Object<StatefulSet>, claim: &Meta) -> bool {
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
        .any(|pod| ordinal(set, pod).is_some())
}

/// The key of a pod or a claim, without the last part of its name.
pub(super) fn without_ordinal(object: &Meta) -> Option<Key> {
    let (prefix, _) = object.name().rsplit_once('-')?;
    Some(Key::new(object.namespace(), prefix))
}
