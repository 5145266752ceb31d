//! RollingUpdate: grow the new ReplicaSet up to the ceiling, and shrink the old ones down to the floor.

use trimtab_runtime::plan::{Plan, Step, Write};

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
    // No old pod goes while the new ReplicaSet is not allowed to grow.
    plan.write(Step::sequence([
        Step::all(resize),
        Step::all(shrink_old(rollout, new)),
    ]));
    if plan.steps().is_empty() {
        explain(plan, rollout, new);
    }
}

fn shrink_old(rollout: &Rollout<'_>, new: &Set<'_>) -> Vec<Write> {
    let floor = i64::from(rollout.deployment.floor());
    let new_available = new.available_at(new.replicas().min(rollout.deployment.replicas()));
    // Even old pods that are unhealthy now are worth more than new ones that have not proved themselves.
    let mut budget = rollout
        .old
        .iter()
        .map(|set| i64::from(set.replicas()))
        .sum::<i64>()
        + i64::from(new_available)
        - floor;
    let available = rollout
        .old
        .iter()
        .map(|set| i64::from(set.available_at(set.replicas())))
        .sum::<i64>();
    let mut spare = available + i64::from(new_available) - floor;
    let mut sizes: Vec<i32> = rollout.old.iter().map(|set| set.replicas()).collect();
    let take =
        |wanted: i32, limit: i64| i32::try_from(limit.clamp(0, wanted.max(0).into())).unwrap_or(0);
    for (set, size) in rollout.old.iter().zip(&mut sizes) {
        let free = take(*size - set.smallest_harmless_size(), budget);
        *size = *size - free;
        budget = budget - i64::from(free);
    }
    for size in &mut sizes {
        let taken = take(*size, spare.min(budget));
        *size = *size - taken;
        spare = spare - i64::from(taken);
        budget = budget - i64::from(taken);
    }
    let shrunk = rollout
        .old
        .iter()
        .zip(sizes)
        .filter(|(set, size)| *size < set.replicas());
    shrunk
        .map(|(set, size)| {
            rollout.resize(
                set,
                size,
                format!("it is old, and {floor} pods stay available"),
            )
        })
        .collect()
}

fn explain(plan: &mut Plan, rollout: &Rollout<'_>, new: &Set<'_>) {
    let deployment = rollout.deployment;
    let lacking = |set: &&Set<'_>| set.available_at(set.replicas()) < set.replicas();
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
        plan.wait(
            reason,
            rollout
                .new
                .iter()
                .chain(&rollout.old)
                .filter(lacking)
                .map(Set::reference),
        );
    } else if lacking(&new) {
        plan.wait("its pods to become available", [new.reference()]);
    }
}
