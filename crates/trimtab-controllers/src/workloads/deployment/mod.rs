//! Deployments: move pods from old ReplicaSets to the one that has the current template.
//!
//! Bounds are kept in real pods. An old pod counts until its deletion has begun, whatever its ReplicaSet says.

mod matching;
mod recreate;
mod revisions;
mod rollback;
mod rolling;
mod scaling;
mod sets;
mod status;
#[cfg(test)]
mod tests;
mod unsettled;

use trimtab_api::{Key, Uid, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    internal::PlanExt,
    plan::{self, Plan, Planner},
    record::Notice,
    view::{Object, Ref},
};

use self::{matching::Verdicts, sets::Rollout, unsettled::Unsettled};
use super::{
    children::{self, Children},
    pods, retries,
};
use crate::{
    setup::{Names, Setup},
    views::{
        deployment::{Deployment, StrategyKind},
        pod::Pod,
        replicaset::ReplicaSet,
    },
};

pub(super) use self::sets::DESIRED_REPLICAS;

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
    let owners = sets.clone();
    let its_deployment = move |pod: &Object<Pod>| {
        let set = owners.meta(&pod.meta.controller()?.key(&ReplicaSet::KIND, &pod.meta)?)?;
        set.controller()?.key(&Deployment::KIND, &set)
    };
    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&deployments)
        .owns(&sets)
        .watches(
            &sets,
            children::adopters(&deployments, |deployment| Some(&deployment.spec.selector)),
        )
        .watches(
            pods.when(pods::standing_changed()),
            handler::map(its_deployment),
        )
        .plan(Deployments {
            deployments,
            sets: Children::new(&sets),
            pods: Children::new(&pods),
        });
    Ok(())
}

struct Deployments {
    deployments: Informer<Deployment>,
    sets: Children<ReplicaSet>,
    pods: Children<Pod>,
}

pub struct Snapshot {
    pub deployment: Ref<Deployment>,
    /// The ReplicaSets that it controls, and the orphans that it selects.
    pub sets: Vec<Ref<ReplicaSet>>,
    /// By ReplicaSet: how many pod creates are unsettled, and its pods.
    pub pods: HashMap<Uid, (usize, Vec<Ref<Pod>>)>,
    /// Whether a create of unknown outcome may yet turn into a ReplicaSet.
    pub may_have_more: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    verdicts: Verdicts,
    unsettled: Unsettled,
}

impl Planner for Deployments {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let deployment = self.deployments.get(key)?;
        let may_have_more = self.sets.unsettled(deployment.meta.uid()) > 0;
        let sets = self
            .sets
            .candidates(&deployment.meta, &deployment.spec.selector);
        let pods_of = |uid: &Uid| {
            (
                uid.clone(),
                (self.pods.unsettled(uid), self.pods.controlled_by(uid)),
            )
        };
        Some(Snapshot {
            pods: sets.iter().map(|set| pods_of(set.meta.uid())).collect(),
            deployment,
            sets,
            may_have_more,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let deployment = &snapshot.deployment;
    super::warn_of_unknown_field(
        plan,
        deployment,
        deployment.unknown_field,
        deployment.status.observed_generation,
    );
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
    if let Some(revision) = rollback::requested(deployment).filter(|_| !deployment.spec.paused) {
        return rollback::roll_back(plan, &rollout, revision);
    }
    if let Some(write) = revisions::refresh_new_set(&rollout) {
        plan.write(write);
    } else if deployment.spec.paused || scaling::is_due(&rollout) {
        scaling::scale(plan, &rollout);
    } else {
        match deployment.spec.strategy.kind {
            StrategyKind::Recreate => recreate::step(plan, &rollout),
            StrategyKind::RollingUpdate => rolling::step(plan, &rollout),
            StrategyKind::Unset | StrategyKind::Other => {
                plan.notice(Notice::warning(
                    deployment,
                    "UnknownField",
                    "The strategy is not one of Kubernetes 1.34",
                ));
            }
        }
    }
    memory.unsettled.note_creates(plan);
    let complete = status::report(plan, &rollout);
    if complete || (deployment.spec.paused && rollback::requested(deployment).is_none()) {
        revisions::prune(plan, &rollout);
    }
}
