//! A set's ControllerRevisions. The *update* revision holds its template, and the *current* one
//! the template that it had before the update began.

use trimtab_api::Str;
use trimtab_runtime::{
    history::{self, Summary},
    plan::Plan,
    view::{Object, Ref},
};

use super::census::Census;
use crate::{
    views::statefulset::{StatefulSet, UpdateKind},
    workloads::revisions::{self, KnownRevision, LatestRevision, Parent},
};

/// `None` means that the plan has to find or create it first.
pub(super) fn update_revision(
    plan: &mut Plan,
    set: &Object<StatefulSet>,
    revisions: &[Ref<Summary>],
    known: &mut KnownRevision,
) -> Option<LatestRevision> {
    let collision_count = set.status.collision_count.or(Some(0));
    let parent = Parent {
        object: set,
        selector: &set.spec.selector,
        template: &set.spec.template,
        collision_count,
        revisions,
    };
    let reported = LatestRevision {
        name: set.status.update_revision.clone(),
        collision_count,
        ..LatestRevision::default()
    };
    if set.meta.is_deleting() {
        return Some(reported);
    }
    // The status names the revision of the generation that it describes, so a set at rest costs no
    // reads.
    if set.status.observed_generation == set.meta.generation() && *known == KnownRevision::default()
    {
        known.remember(&parent, reported);
    }
    known.find_or_record(plan, &parent, |revision, _| revision)
}

/// The revision that the status names as current. If there is none, it is the update revision.
pub(super) fn current_revision(
    set: &StatefulSet,
    update: &LatestRevision,
    revisions: &[Ref<Summary>],
) -> Str {
    let reported = &set.status.current_revision;
    if revisions
        .iter()
        .any(|revision| revision.meta.name() == reported)
    {
        reported.clone()
    } else {
        update.name.clone()
    }
}

/// The revisions of the pods that a rolling update is to replace.
pub(super) fn being_replaced<'a>(
    set: &Object<StatefulSet>,
    update: &LatestRevision,
    census: &Census,
    revisions: &'a [Ref<Summary>],
) -> Vec<&'a Ref<Summary>> {
    if set.spec.strategy.kind != UpdateKind::RollingUpdate || set.meta.is_deleting() {
        return Vec::new();
    }
    let has_pods_to_update = |name: &Str| {
        let pods = census.tally().revisions.get(name);
        let highest = pods.and_then(|pods| pods.ordinals.last());
        *name != update.name && highest.is_some_and(|ordinal| *ordinal >= set.first_updated())
    };
    revisions
        .iter()
        .filter(|revision| has_pods_to_update(revision.meta.name()))
        .collect()
}

/// Deletes the revisions beyond `revisionHistoryLimit`. Those in use do not count, and stay.
pub(super) fn truncate(
    plan: &mut Plan,
    set: &StatefulSet,
    revisions: &[Ref<Summary>],
    is_in_use: impl Fn(&Str) -> bool,
) {
    let unused = revisions
        .iter()
        .filter(|revision| !is_in_use(revision.meta.name()))
        .map(|revision| (&revision.meta, revision.number));
    let keep = revisions::history_limit(set.spec.history_limit);
    history::truncate(plan, unused, keep);
}
