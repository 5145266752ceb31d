//! The annotations that the controller keeps on a Deployment and its ReplicaSets.

use trimtab_api::Map;

use crate::views::replicaset::DESIRED_REPLICAS;

/// A ReplicaSet's place in the history. The Deployment has that of its new ReplicaSet.
pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
/// The revisions that a ReplicaSet had before a rollback made it the new one again.
pub(super) const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
/// The Deployment's `replicas` plus `maxSurge` when a ReplicaSet was last resized.
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
/// How an old client asks for a rollback.
pub(super) const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// A digest of the template that a ReplicaSet was made from. It is set only where admission keeps
/// changing that template, so that the ReplicaSet can still be recognised.
pub(super) const MADE_FROM: &str = "trimtab.dev/made-from";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether an annotation belongs to one object alone, and is not copied between a Deployment and
/// its ReplicaSets.
pub(super) fn is_private(key: &str) -> bool {
    matches!(
        key,
        LAST_APPLIED
            | REVISION
            | REVISION_HISTORY
            | DESIRED_REPLICAS
            | MAX_REPLICAS
            | ROLLBACK_TO
            | MADE_FROM
    )
}

/// `own`, with all of `other` that is not private on top.
pub(super) fn inherit(own: &Map, other: &Map) -> Map {
    let shared = other.filter(|key| !is_private(key));
    if own.contains_all(&shared) {
        return own.clone();
    }
    own.entries()
        .iter()
        .chain(shared.entries())
        .cloned()
        .collect()
}
