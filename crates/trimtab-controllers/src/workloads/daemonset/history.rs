//! A set's ControllerRevisions, and which of them a pod has.

use trimtab_api::{Str, collections::HashSet};
use trimtab_runtime::{
    history::{self, Summary},
    plan::Plan,
    view::{Object, Ref},
};

use super::{
    GENERATION_LABEL, State,
    hash::{self, TypeChanges},
};
use crate::{
    views::{
        daemonset::{DaemonSet, TEMPLATE_GENERATION},
        pod::Pod,
        statefulset::UpdateKind,
    },
    workloads::revisions::{self, KnownRevision, LatestRevision, Parent, REVISION_LABEL},
};

/// The revision of the set's template. `None` means that the plan has to find or create it first.
pub(super) fn latest(
    plan: &mut Plan,
    set: &Object<DaemonSet>,
    revisions: &[Ref<Summary>],
    known: &mut KnownRevision,
    type_changes: TypeChanges,
) -> Option<LatestRevision> {
    let parent = Parent {
        object: set,
        selector: &set.spec.selector,
        template: &set.spec.template,
        collision_count: set.status.collision_count,
        revisions,
    };
    known.find_or_record(plan, &parent, |revision, template| {
        revision.hashed_by(REVISION_LABEL, hash::hasher(template, type_changes))
    })
}

/// Whether the pod has the set's present template. Either of its two labels can prove that.
pub(super) fn is_updated(
    set: &Object<DaemonSet>,
    latest: &LatestRevision,
    pod: &Object<Pod>,
) -> bool {
    is_of_present_generation(set, pod) || has_hash_of(latest, pod)
}

pub(super) fn is_of_present_generation(set: &Object<DaemonSet>, pod: &Object<Pod>) -> bool {
    let present = set.meta.annotations().get(TEMPLATE_GENERATION);
    present.is_some() && present == pod.meta.labels().get(GENERATION_LABEL)
}

pub(super) fn has_hash_of(latest: &LatestRevision, pod: &Object<Pod>) -> bool {
    pod.meta
        .labels()
        .get(REVISION_LABEL)
        .is_some_and(|hash| *hash == latest.hash || latest.equivalents.contains(hash))
}

/// The value of the label by which pods name this revision.
fn hash_of(revision: &Object<Summary>) -> &Str {
    revision
        .meta
        .labels()
        .get(REVISION_LABEL)
        .unwrap_or(revision.meta.name())
}

fn hashes_of<'a>(pods: impl IntoIterator<Item = &'a Ref<Pod>>) -> HashSet<&'a Str> {
    pods.into_iter()
        .filter_map(|pod| pod.meta.labels().get(REVISION_LABEL))
        .collect()
}

/// The revisions of the pods that a rolling update is to replace.
pub(super) fn being_replaced<'a>(
    set: &Object<DaemonSet>,
    latest: &LatestRevision,
    pods: &[Ref<Pod>],
    revisions: &'a [Ref<Summary>],
) -> Vec<&'a Ref<Summary>> {
    if set.spec.strategy.kind != UpdateKind::RollingUpdate {
        return Vec::new();
    }
    let hashes = hashes_of(pods.iter().filter(|pod| !is_updated(set, latest, pod)));
    revisions
        .iter()
        .filter(|revision| hashes.contains(hash_of(revision)))
        .collect()
}

/// Deletes the revisions beyond `revisionHistoryLimit`. Old revisions that pods still have count
/// against the limit, but stay.
pub(super) fn truncate(
    plan: &mut Plan,
    state: &State<'_>,
    pods: &[Ref<Pod>],
    revisions: &[Ref<Summary>],
) {
    let hashes = hashes_of(pods);
    let (in_use, unused): (Vec<_>, Vec<_>) = revisions
        .iter()
        .filter(|revision| *revision.meta.name() != state.latest.name)
        .partition(|revision| hashes.contains(hash_of(revision)));
    let keep = revisions::history_limit(state.set.spec.history_limit).saturating_sub(in_use.len());
    let unused = unused
        .iter()
        .map(|revision| (&revision.meta, revision.number));
    history::truncate(plan, unused, keep);
}
