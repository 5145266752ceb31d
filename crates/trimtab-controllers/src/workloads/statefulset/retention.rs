//! `persistentVolumeClaimRetentionPolicy`. The controller deletes no claim itself. It makes the set
//! or a pod the claim's owner, and the garbage collector deletes the claim along with that.

use trimtab_api::{Owner, Str, collections::HashSet, meta::OWNERS};
use trimtab_runtime::{
    plan::{Plan, Update, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    Snapshot, State,
    claims::{self, is_controller},
    names,
};
use crate::views::{
    pod::Pod,
    statefulset::{RetentionPolicy, StatefulSet},
    volume_claim::VolumeClaim,
};

/// What is to become of a pod.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    /// Its ordinal is wanted.
    Stays,
    /// It is surplus, but the scale-down waits. That may yet be taken back, and the pod may be lost
    /// for another reason meanwhile. So it is not given its claims, but keeps those that it has.
    MayLeave,
    /// It is surplus, and the scale-down goes ahead.
    Leaves,
}

/// The updates that give a pod's claims the owner that the policy calls for.
pub(super) fn update_owners(
    state: &State<'_>,
    ordinal: i32,
    pod: &Object<Pod>,
    outlook: Outlook,
) -> Vec<Write> {
    claims::existing(state.set, state.census, ordinal)
        .filter_map(|claim| update_owner(state.set, pod, outlook, claim))
        .collect()
}

pub(super) fn update_owner(
    set: &Object<StatefulSet>,
    pod: &Object<Pod>,
    outlook: Outlook,
    claim: &Ref<VolumeClaim>,
) -> Option<Write> {
    // The references to the set or the pod, and all the others.
    let mut ours = Vec::new();
    let mut owners = Vec::new();
    for owner in claim.meta.owners().iter() {
        let named = if owner.is(&StatefulSet::KIND) && owner.name == *set.meta.name() {
            &set.meta
        } else if owner.is(&Pod::KIND) && owner.name == *pod.meta.name() {
            &pod.meta
        } else {
            owners.push(owner.clone());
            continue;
        };
        if owner.uid != *named.uid() {
            // It names an earlier set or pod, and so is the garbage collector's business.
            return None;
        }
        ours.push(owner);
    }

    let policy = &set.spec.retention;
    let pod_takes_it = match outlook {
        Outlook::Stays => false,
        Outlook::MayLeave => ours.iter().any(|owner| owner.uid == *pod.meta.uid()),
        Outlook::Leaves => true,
    };
    let mut wanted = if pod_takes_it && policy.when_scaled == RetentionPolicy::Delete {
        Some(Owner::controlling(&Pod::KIND, &pod.meta))
    } else if policy.when_deleted == RetentionPolicy::Delete {
        Some(Owner::controlling(&StatefulSet::KIND, &set.meta))
    } else {
        None
    };
    let has_other_controller = wanted.is_some() && owners.iter().any(is_controller);
    if has_other_controller {
        wanted = None;
    }
    let is_up_to_date = match &wanted {
        Some(wanted) => matches!(ours[..], [only] if only.uid == wanted.uid && is_controller(only)),
        None => ours.is_empty(),
    };
    if is_up_to_date {
        return None;
    }

    let leads_to_deletion = wanted.is_some();
    owners.extend(wanted);
    let write = Update::of(claim)
        .set(OWNERS, owners.into())
        .because("the retention policy calls for another owner")
        .destructive_if(leads_to_deletion);
    if !has_other_controller {
        return Some(write);
    }
    let message = format!(
        "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a managing \
         controller, the retention policy is ignored for this claim",
        claim.meta.name()
    );
    Some(write.on_success(Notice::warning(set, "ConflictingController", message)))
}

/// Takes the set off the claims that are to outlive it, whether or not their ordinals have a pod.
///
/// The reverse is done only for the claims of a pod, by [`update_owners`]. A claim without a pod
/// may be anybody's, and its name alone is no reason to have it deleted.
pub(super) fn release(plan: &mut Plan, snapshot: &Snapshot) {
    let set = &snapshot.set;
    if set.spec.retention.when_deleted == RetentionPolicy::Delete {
        return;
    }
    let is_the_set = |owner: &Owner| owner.uid == *set.meta.uid();
    let owned: Vec<_> = snapshot
        .wrongly_owned
        .iter()
        .filter(|claim| names::ordinal_of_claim(set, &claim.meta).is_some())
        .collect();
    if owned.is_empty() {
        return;
    }
    let planned: HashSet<Str> = plan
        .writes()
        .into_iter()
        .filter(|write| *write.kind() == VolumeClaim::KIND)
        .map(|write| write.key().name.clone())
        .collect();
    for claim in owned {
        if planned.contains(claim.meta.name()) {
            continue;
        }
        let mut others = claim.meta.owners().to_vec();
        others.retain(|owner| !is_the_set(owner));
        let update = Update::of(claim).set(OWNERS, others.into());
        plan.write(update.because("the retention policy keeps it"));
    }
}
