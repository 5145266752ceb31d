//! Recreate: no pod of the new template starts until every old one has ended.

use trimtab_runtime::plan::{Plan, Step};

use super::{revisions, sets::Rollout};
use crate::views::pod::Pod;

pub(super) fn step(plan: &mut Plan, rollout: &Rollout<'_>) {
    let active = rollout.old.iter().filter(|set| set.replicas() > 0);
    let stops: Vec<_> = active
        .map(|set| rollout.resize(set, 0, "it is old, and the strategy is Recreate"))
        .collect();
    // The old pods stay while the ReplicaSet that is to replace them would be refused.
    let trial =
        (rollout.new.is_none() && !stops.is_empty()).then(|| revisions::try_new_set(rollout));
    plan.write(Step::sequence([Step::all(trial), Step::all(stops)]));
    let running: Vec<_> = rollout
        .old
        .iter()
        .flat_map(|set| set.pods)
        .filter(|pod| !pod.has_ended())
        .collect();
    // The status counts too, for the case that another manager runs the ReplicaSets and our pod watch lags.
    if !running.is_empty()
        || rollout
            .old
            .iter()
            .any(|set| set.footprint() > 0 || set.status.replicas > 0)
    {
        let reason = format!(
            "{} old pods to end, since the strategy is Recreate",
            running.len()
        );
        return plan.wait(
            reason,
            running.iter().map(|pod| (Pod::KIND, pod.meta.key())),
        );
    }
    let wanted = rollout
        .deployment
        .replicas()
        .min(rollout.room_for(rollout.new.as_ref()));
    match &rollout.new {
        None => plan.write(revisions::create_new_set(rollout, wanted)),
        Some(new) if new.replicas() != wanted => {
            plan.write(rollout.resize(new, wanted, "no old pod is left"))
        }
        Some(new) if new.available_at(wanted) < wanted => {
            plan.wait("its pods to become available", [new.reference()])
        }
        Some(_) => {}
    }
}
