//! RollingUpdate: grow the new ReplicaSet as far as `maxSurge` allows, and shrink the old ones as
//! far as `maxUnavailable` allows.

use trimtab_runtime::{
    internal::PlanExt,
    plan::{Plan, Step, Write},
};

use super::{
    revisions,
    sets::{Rollout, Set},
};

pub(super) fn step(plan: &mut Plan, rollout: &Rollout<'_>) {
    let wanted = rollout.deployment.replicas();
    let size = rollout.room_for(rollout.new.as_ref()).min(wanted);
    let Some(new) = &rollout.new else {
        return plan.write(revisions::create_new_set(rollout, size));
    };
    let reason = || format!("there is room for {size} of the {wanted} pods of the new template");
    let resize = (size != new.replicas()).then(|| rollout.resize(new, size, reason()));
    let shrinks = shrink_old(rollout, new);
    if !shrinks.is_empty() {
        plan.causes_urgent_writes();
    }
    // No old pod goes while the new ReplicaSet is not allowed to grow.
    plan.write(Step::sequence([Step::all(resize), Step::all(shrinks)]));
    if plan.steps().is_empty() {
        explain_wait(plan, rollout, new);
    }
}

/// Takes unavailable pods from the old ReplicaSets first, and then the available ones that can be
/// spared. In both passes the oldest ReplicaSet goes first.
fn shrink_old(rollout: &Rollout<'_>, new: &Set<'_>) -> Vec<Write> {
    let min_available = i64::from(rollout.deployment.min_available());
    let new_size = new.replicas().min(rollout.deployment.replicas());
    let new_available = i64::from(new.available_at(new_size));
    let mut old_replicas = 0;
    let mut old_available = 0;
    for set in &rollout.old {
        old_replicas += i64::from(set.replicas());
        old_available += i64::from(set.available_at(set.replicas()));
    }
    // How many old pods may go in all. Those that are unavailable count as if they were available,
    // since they may recover, and are worth more than new pods that have never worked.
    let mut removable = old_replicas + new_available - min_available;
    // How many of those may be available ones.
    let mut spare = old_available + new_available - min_available;

    let mut sizes: Vec<i32> = rollout.old.iter().map(|set| set.replicas()).collect();
    for (set, size) in rollout.old.iter().zip(&mut sizes) {
        let removed = at_most(*size - set.smallest_harmless_size(), removable);
        *size -= removed;
        removable -= i64::from(removed);
    }
    for size in &mut sizes {
        let removed = at_most(*size, spare.min(removable));
        *size -= removed;
        spare -= i64::from(removed);
        removable -= i64::from(removed);
    }

    let reason = format!("it is old, and {min_available} pods stay available");
    rollout
        .old
        .iter()
        .zip(sizes)
        .filter(|(set, size)| *size < set.replicas())
        .map(|(set, size)| rollout.resize(set, size, &reason))
        .collect()
}

/// The smaller of the two, but not below zero.
fn at_most(wanted: i32, limit: i64) -> i32 {
    i32::try_from(limit.min(wanted.into()).max(0)).unwrap_or(0)
}

/// Says what a rollout that can take no step waits for.
fn explain_wait(plan: &mut Plan, rollout: &Rollout<'_>, new: &Set<'_>) {
    let deployment = rollout.deployment;
    let lacks_available_pods = |set: &&Set<'_>| set.available_at(set.replicas()) < set.replicas();
    let lingering: Vec<_> = rollout
        .old
        .iter()
        .filter(|set| set.footprint() > set.replicas().into())
        .collect();
    if !lingering.is_empty() && new.replicas() < deployment.replicas() {
        let reason = format!(
            "old pods to be deleted, since maxSurge ({}) is used up",
            deployment.max_surge
        );
        plan.wait(reason, lingering.into_iter().map(Set::reference));
    } else if rollout.old.iter().any(|set| set.replicas() > 0) {
        let reason = format!(
            "more pods to become available, since maxUnavailable ({}) is used up",
            deployment.max_unavailable
        );
        let sets = rollout.new.iter().chain(&rollout.old);
        plan.wait(
            reason,
            sets.filter(lacks_available_pods).map(Set::reference),
        );
    } else if lacks_available_pods(&new) {
        plan.wait("its pods to become available", [new.reference()]);
    }
}
