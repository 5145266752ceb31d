//! Deployments: move pods from old ReplicaSets to the one that has the current template.
//!
//! `maxSurge` and `maxUnavailable` are kept in real pods, not in what the ReplicaSets report. An
//! old pod counts until its deletion has begun, whatever its ReplicaSet says.

mod annotations;
mod matching;
mod pending;
mod planner;
mod recreate;
mod revisions;
mod rollback;
mod rolling;
mod scaling;
mod sets;
mod status;
#[cfg(test)]
mod tests;

use trimtab_api::{Uid, collections::HashMap};
use trimtab_runtime::{
    Result, handler,
    internal::{BuilderExt, EarlyStartExt, PlanExt},
    plan::{self, Plan},
    record::Notice,
    view::{Object, Ref},
};

use self::{matching::Comparisons, pending::PendingSets, planner::Deployments, sets::Rollout};
use super::{children, pods, retries};
use crate::{
    setup::{Names, Setup},
    views::{
        deployment::{Deployment, StrategyKind},
        pod::Pod,
        replicaset::ReplicaSet,
    },
};

const NAMES: Names = Names {
    queue: "deployment",
    account: "deployment-controller",
    component: "deployment-controller",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let deployments = setup.informer::<Deployment>();
    let sets = setup.informer::<ReplicaSet>();
    let pods = setup.informer::<Pod>();
    let workers = setup.options.deployment.workers;
    let planner = Deployments::new(setup);
    let adopters = children::adopters(&deployments, |deployment| Some(&deployment.spec.selector));
    let known_sets = sets.clone();
    let its_deployment = handler::map(move |pod: &Object<Pod>| {
        let set_key = pod.meta.controller()?.key(&ReplicaSet::KIND, &pod.meta)?;
        let set = known_sets.meta(&set_key)?;
        set.controller()?.key(&Deployment::KIND, &set)
    });
    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&deployments)
        .starts_early(super::early_start::deployment)
        .owns(&sets)
        .watches(&sets, adopters)
        .watches(pods.when(pods::owner_or_health_changed()), its_deployment)
        .changes_only(&pods)
        .changes_only(&sets)
        .plan(planner);
    Ok(())
}

pub struct Snapshot {
    pub deployment: Ref<Deployment>,
    /// The ReplicaSets that it controls, and the orphans that it selects.
    pub sets: Vec<Ref<ReplicaSet>>,
    /// By the uid of their ReplicaSet.
    pub pods: HashMap<Uid, SetPods>,
    /// Whether a create of unknown outcome may yet turn into a ReplicaSet.
    pub has_pending_create: bool,
    /// The gate `DeploymentReplicaSetTerminatingReplicas`.
    pub counts_terminating: bool,
}

/// The pods of one ReplicaSet.
pub struct SetPods {
    /// How many creates are under way or of unknown outcome.
    pub pending_creates: usize,
    pub existing: Vec<Ref<Pod>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    comparisons: Comparisons,
    pending: PendingSets,
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let deployment = &snapshot.deployment;
    let observed = deployment.status.observed_generation;
    super::warn_of_unknown_field(plan, deployment, deployment.unknown_field, observed);
    if deployment.spec.selector.is_empty() {
        let message = "This deployment is selecting all pods. A non-empty selector is required.";
        plan.notice(Notice::warning(deployment, "SelectingAll", message));
        return status::acknowledge(plan, deployment);
    }
    let claimed = plan::claim(plan, deployment, &snapshot.sets, |set| {
        deployment.spec.selector.matches(set.meta.labels())
    });
    let Some(rollout) = Rollout::new(plan, snapshot, claimed.owned, memory) else {
        return;
    };
    if deployment.meta.is_deleting() || !claimed.settled {
        return status::counts_only(plan, &rollout);
    }

    plan.while_unchanged(deployment);
    plan.share_budget(ReplicaSet::KIND);
    let paused = deployment.spec.paused;
    let rollback = rollback::requested(deployment);
    if let Some(revision) = rollback
        && !paused
    {
        return rollback::roll_back(plan, &rollout, revision);
    }
    if let Some(write) = revisions::refresh_new_set(&rollout) {
        plan.write(write);
    } else if paused || scaling::is_due(&rollout) {
        scaling::scale(plan, &rollout);
    } else {
        roll_out(plan, &rollout);
    }
    memory.pending.note_planned_creates(plan);

    let complete = status::report(plan, &rollout);
    if complete || (paused && rollback.is_none()) {
        revisions::prune(plan, &rollout);
    }
}

fn roll_out(plan: &mut Plan, rollout: &Rollout<'_>) {
    match rollout.deployment.spec.strategy.kind {
        StrategyKind::Recreate => recreate::step(plan, rollout),
        StrategyKind::RollingUpdate => rolling::step(plan, rollout),
        StrategyKind::Unset | StrategyKind::Other => {
            let message = "The strategy is not one that trimtab knows";
            plan.notice(Notice::warning(rollout.deployment, "UnknownField", message));
        }
    }
}
