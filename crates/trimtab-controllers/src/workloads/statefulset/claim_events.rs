//! Which changes of a claim have its set planned.
//!
//! Upstream does not watch claims, and users rely on that. They take the set off a claim and then
//! delete the set, or delete a claim and then restore it. A plan between the two steps would undo
//! the first.

use std::time::Duration;

use trimtab_api::{Key, Meta};
use trimtab_runtime::{
    cache::Informer,
    handler::{self, Handler},
    queue::Queue,
    source::Event,
};

use super::names;
use crate::views::{
    pod::{Phase, Pod},
    statefulset::StatefulSet,
    volume_claim::VolumeClaim,
};

/// How long a pending pod's deleted claim stays away, unless the pod or the set changes.
const TIME_TO_RESTORE: Duration = Duration::from_secs(30);

/// A claim need not have its set as an owner, so the set is found by the claim's name.
pub(super) fn their_sets(
    sets: &Informer<StatefulSet>,
    pods: &Informer<Pod>,
) -> impl Handler<VolumeClaim> + use<> {
    let by_claim_prefix = sets.index(names::claim_prefixes);
    let pods = pods.clone();
    handler::from_fn(move |event: &Event<VolumeClaim>, queue: &Queue<Key>| {
        let claim = &event.object().meta;
        let old = event.old().map(|old| &old.meta);
        if old.is_some_and(|old| old.owners() == claim.owners()) {
            return;
        }
        let prefix = names::without_ordinal(claim);
        for set in prefix.iter().flat_map(|it| by_claim_prefix.get(it)) {
            let Some(ordinal) = names::ordinal_of_claim(&set, claim) else {
                continue;
            };
            let pod = pods.get(&Key::new(claim.namespace(), names::pod(&set, ordinal)));
            // A missing pod may be waiting for this claim to go, or to lose an owner.
            let lacks_pod = pod.is_none() && set.ordinals().contains(&ordinal);
            let is_deleted = matches!(event, Event::Delete(_));
            if lacks_pod || (!is_deleted && has_owners_to_check(old, claim)) {
                queue.add(set.meta.key());
            } else if is_deleted && pod.is_some_and(|pod| pod.phase == Phase::Pending) {
                queue.add_after(set.meta.key(), TIME_TO_RESTORE);
            }
        }
    })
}

/// Whether a claim came with owners, or has changed them without being taken off its set or pod.
fn has_owners_to_check(old: Option<&Meta>, new: &Meta) -> bool {
    match old {
        Some(old) => is_held(new) || !is_held(old),
        None => !new.owners().is_empty(),
    }
}

fn is_held(claim: &Meta) -> bool {
    let mut owners = claim.owners().iter();
    owners.any(|owner| owner.is(&StatefulSet::KIND) || owner.is(&Pod::KIND))
}
