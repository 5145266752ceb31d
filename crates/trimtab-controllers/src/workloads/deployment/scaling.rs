//! A change of `replicas`. In mid-rollout it is spread over the ReplicaSets in proportion to their sizes.

use std::cmp::Reverse;

use trimtab_runtime::plan::Plan;

use super::sets::{DESIRED_REPLICAS, MAX_REPLICAS, Rollout, Set};
use crate::views::deployment::StrategyKind;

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
    let saturated = |new: &&Set<'_>| {
        new.replicas() == wanted && new.available_at(wanted) == wanted && !is_outdated(rollout, new)
    };
    let stands_alone = rollout.new.is_none() && active.len() == 1;
    let sizes = match (active.as_slice(), rollout.new.as_ref().filter(saturated)) {
        ([], _) => rollout
            .all()
            .last()
            .map(|latest| (latest, wanted))
            .into_iter()
            .collect(),
        ([only], _) => vec![(*only, wanted)],
        (_, Some(_)) => rollout.old.iter().map(|set| (set, 0)).collect(),
        _ if rollout.deployment.spec.strategy.kind == StrategyKind::RollingUpdate => {
            in_proportion(rollout, active)
        }
        _ => active
            .into_iter()
            .map(|set| (set, set.replicas()))
            .collect(),
    };
    let taken = rollout.reserved + rollout.all().map(Set::footprint).sum::<i64>();
    let mut room = i64::from(rollout.deployment.ceiling()) - taken;
    let reason = format!("the Deployment wants {wanted} pods");
    for (set, share) in sizes {
        // Pods that are yet to be deleted take up room. The rollout, or the next plan, makes up for what is cut here.
        let limit = i32::try_from(set.footprint() + room.max(0)).unwrap_or(i32::MAX);
        let size = share.min(limit);
        room -= (i64::from(size) - set.footprint()).max(0);
        if size < share && stands_alone {
            // The new ReplicaSet may be refused, and then no rollout makes up for it. So scaling stays due.
            plan.write(rollout.resize_with(set, size, set.meta.annotations().clone(), &reason));
            plan.wait(
                format!("room for {wanted} pods within maxSurge"),
                [set.reference()],
            );
        } else if size != set.replicas() || is_outdated(rollout, set) {
            // An outdated record is renewed even if the size stays. Otherwise scaling would be due for ever.
            plan.write(rollout.resize(set, size, &reason));
        }
    }
}

fn in_proportion<'a, 'b>(
    rollout: &Rollout<'_>,
    mut active: Vec<&'a Set<'b>>,
) -> Vec<(&'a Set<'b>, i32)> {
    let deployment = rollout.deployment;
    let allowed = if deployment.replicas() > 0 {
        i64::from(deployment.ceiling())
    } else {
        0
    };
    let mut remaining = allowed - rollout.total(|set| set.replicas());
    // The largest goes first and takes what rounding leaves. Among equals, new ones grow and old ones shrink first.
    active
        .sort_by(|a, b| (a.meta.created(), a.meta.name()).cmp(&(b.meta.created(), b.meta.name())));
    if remaining > 0 {
        active.reverse();
    }
    active.sort_by_key(|set| Reverse(set.replicas()));
    let mut sizes: Vec<i64> = Vec::new();
    for set in &active {
        let size = i64::from(set.replicas());
        let before = set
            .annotation::<i32>(MAX_REPLICAS)
            .filter(|most| *most > 0)
            .unwrap_or(deployment.status.replicas);
        let fair = match i64::from(before) {
            _ if allowed == 0 => 0,
            0 => size,
            before => (size * allowed + before / 2) / before,
        };
        let change = match remaining.signum() {
            1 => (fair - size).min(remaining),
            -1 => (fair - size).max(remaining),
            _ => 0,
        };
        remaining -= change;
        sizes.push(size + change);
    }
    for largest in sizes.first_mut() {
        *largest += remaining;
    }
    active
        .into_iter()
        .zip(sizes)
        .map(|(set, size)| (set, i32::try_from(size.max(0)).unwrap_or(i32::MAX)))
        .collect()
}
