//! A change of `replicas`. In mid-rollout it is spread over the ReplicaSets in proportion to their
//! sizes.

use std::cmp::Reverse;

use trimtab_runtime::plan::Plan;

use super::{
    annotations::MAX_REPLICAS,
    sets::{Rollout, Set, oldest_first},
};
use crate::views::{deployment::StrategyKind, replicaset::DESIRED_REPLICAS};

/// Whether the set has pods, and was sized for another `replicas` than the Deployment has now.
fn is_outdated(rollout: &Rollout<'_>, set: &Set<'_>) -> bool {
    let recorded = set
        .annotation::<i32>(DESIRED_REPLICAS)
        .filter(|desired| *desired >= 0);
    set.replicas() > 0 && recorded.is_some_and(|desired| desired != rollout.deployment.replicas())
}

pub(super) fn is_due(rollout: &Rollout<'_>) -> bool {
    rollout.all().any(|set| is_outdated(rollout, set))
}

pub(super) fn scale(plan: &mut Plan, rollout: &Rollout<'_>) {
    let wanted = rollout.deployment.replicas();
    let active: Vec<_> = rollout.all().filter(|set| set.replicas() > 0).collect();
    let stands_alone = rollout.new.is_none() && active.len() == 1;
    let taken = rollout.reserved + rollout.all().map(Set::footprint).sum::<i64>();
    let mut room = i64::from(rollout.deployment.max_pods()) - taken;
    let reason = format!("the Deployment wants {wanted} pods");
    for (set, share) in shares(rollout, active) {
        // Pods that are yet to be deleted take up room. The rollout, or the next plan, makes up for
        // the pods that a set does not get here.
        let limit = i32::try_from(set.footprint() + room.max(0)).unwrap_or(i32::MAX);
        let size = share.min(limit);
        room -= (i64::from(size) - set.footprint()).max(0);
        if size < share && stands_alone {
            // The new ReplicaSet may be refused, and then no rollout makes up for it. So the set
            // keeps its outdated annotations, and scaling stays due.
            let outdated = set.meta.annotations().clone();
            plan.write(rollout.resize_with(set, size, outdated, &reason));
            plan.wait(
                format!("room for {wanted} pods within maxSurge"),
                [set.reference()],
            );
        } else if size != set.replicas() || is_outdated(rollout, set) {
            // The annotations are renewed even if the size stays. Otherwise scaling would be due
            // for ever.
            plan.write(rollout.resize(set, size, &reason));
        }
    }
}

/// The size that each set should have. `active` are those that have pods.
fn shares<'a, 'b>(rollout: &'a Rollout<'b>, active: Vec<&'a Set<'b>>) -> Vec<(&'a Set<'b>, i32)> {
    let wanted = rollout.deployment.replicas();
    if active.len() <= 1 {
        let only = active.first().copied().or(rollout.all().last());
        return only.map(|set| (set, wanted)).into_iter().collect();
    }
    let new_is_complete = rollout.new.as_ref().is_some_and(|new| {
        new.replicas() == wanted && new.available_at(wanted) == wanted && !is_outdated(rollout, new)
    });
    if new_is_complete {
        rollout.old.iter().map(|set| (set, 0)).collect()
    } else if rollout.deployment.spec.strategy.kind == StrategyKind::RollingUpdate {
        in_proportion(rollout, active)
    } else {
        active
            .into_iter()
            .map(|set| (set, set.replicas()))
            .collect()
    }
}

/// Each set keeps the fraction of `replicas` plus `maxSurge` that it had.
fn in_proportion<'a, 'b>(
    rollout: &Rollout<'_>,
    mut active: Vec<&'a Set<'b>>,
) -> Vec<(&'a Set<'b>, i32)> {
    let deployment = rollout.deployment;
    let allowed = if deployment.replicas() > 0 {
        i64::from(deployment.max_pods())
    } else {
        0
    };
    let mut remaining = allowed - rollout.total(|set| set.replicas());
    // The largest goes first and takes what rounding leaves. Among equals, new ones grow and old
    // ones shrink first.
    active.sort_by(|a, b| oldest_first(a, b));
    if remaining > 0 {
        active.reverse();
    }
    active.sort_by_key(|set| Reverse(set.replicas()));
    let mut sizes: Vec<i64> = Vec::new();
    for set in &active {
        let size = i64::from(set.replicas());
        let allowed_before = set
            .annotation::<i32>(MAX_REPLICAS)
            .filter(|most| *most > 0)
            .unwrap_or(deployment.status.replicas);
        let allowed_before = i64::from(allowed_before);
        let fair = if allowed == 0 {
            0
        } else if allowed_before == 0 {
            size
        } else {
            // Rounded to the nearest pod.
            (size * allowed + allowed_before / 2) / allowed_before
        };
        let change = match remaining.signum() {
            1 => (fair - size).min(remaining),
            -1 => (fair - size).max(remaining),
            _ => 0,
        };
        remaining -= change;
        sizes.push(size + change);
    }
    if let Some(largest) = sizes.first_mut() {
        *largest += remaining;
    }
    active
        .into_iter()
        .zip(sizes)
        .map(|(set, size)| (set, i32::try_from(size.max(0)).unwrap_or(i32::MAX)))
        .collect()
}
