//! Recreate: no pod of the new template starts until every old one has ended.

use trimtab_runtime::plan::{Plan, Step};

use super::{
    revisions,
    sets::{Rollout, Set},
};
use crate::workloads::pods;

pub(super) fn step(plan: &mut Plan, rollout: &Rollout<'_>) {
    stop_old(plan, rollout);
    let running: Vec<_> = rollout
        .old
        .iter()
        .flat_map(|set| set.pods)
        .filter(|pod| !pod.has_ended())
        .collect();
    // The status counts too, in case another manager runs the ReplicaSets and our pod watch lags.
    let may_have_pods = |set: &Set<'_>| set.footprint() > 0 || set.status.replicas > 0;
    if running.is_empty() && !rollout.old.iter().any(may_have_pods) {
        start_new(plan, rollout);
    } else {
        let reason = format!(
            "{} old pods to end, since the strategy is Recreate",
            running.len()
        );
        plan.wait(reason, running.into_iter().map(pods::reference));
    }
}

fn stop_old(plan: &mut Plan, rollout: &Rollout<'_>) {
    let stops: Vec<_> = rollout
        .old
        .iter()
        .filter(|set| set.replicas() > 0)
        .map(|set| rollout.resize(set, 0, "it is old, and the strategy is Recreate"))
        .collect();
    // The old pods stay while the ReplicaSet that is to replace them would be refused.
    let needs_dry_run = rollout.new.is_none() && !stops.is_empty();
    let dry_run = needs_dry_run.then(|| revisions::dry_run_new_set(rollout));
    plan.write(Step::sequence([Step::all(dry_run), Step::all(stops)]));
}

fn start_new(plan: &mut Plan, rollout: &Rollout<'_>) {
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
