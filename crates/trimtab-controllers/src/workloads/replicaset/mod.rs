//! ReplicaSets and ReplicationControllers: keep `replicas` active pods that match the selector.
//!
//! One code serves both kinds. The parameter `RC` is true for ReplicationControllers.

mod planner;
mod scaling;
mod status;
#[cfg(test)]
mod tests;

use trimtab_runtime::{
    Result,
    cache::Informer,
    handler::{self, Handler},
    internal::{BuilderExt, EarlyStartExt},
    plan::{self, Plan},
    queue::Priority,
    source::Event,
    view::{Editable, Ref, Typed},
};

use self::planner::ReplicaSets;
use super::{
    children,
    deletion_order::Preferences,
    pod_backoff::ReplicaBackoffs,
    pods,
    retries::{self, FailingKeys},
};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::{Pod, is_active},
        replicaset::Replicated,
    },
};

pub(crate) fn start_replica_sets(setup: &mut Setup<'_>) -> Result<()> {
    let names = Names {
        queue: "replicaset",
        account: "replicaset-controller",
        component: "replicaset-controller",
    };
    start::<false>(setup, names, setup.options.replica_set.workers)
}

pub(crate) fn start_replication_controllers(setup: &mut Setup<'_>) -> Result<()> {
    let names = Names {
        queue: "replicationmanager",
        account: "replication-controller",
        component: "replication-controller",
    };
    start::<true>(setup, names, setup.options.replication_controller.workers)
}

fn start<const RC: bool>(setup: &mut Setup<'_>, names: Names, workers: usize) -> Result<()>
where
    Replicated<RC>: Editable,
{
    let sets = setup.informer::<Replicated<RC>>();
    let pods = setup.informer::<Pod>();
    let failing = FailingKeys::default();
    let planner = ReplicaSets::<RC>::new(setup, failing.clone());
    let adopters = children::adopters(&sets, |set| Some(&set.spec.selector));
    setup
        .controller(names)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&sets)
        .starts_early(super::early_start::replica_set::<RC>)
        .owns(pods.when(pods::owner_or_health_changed()))
        .watches(&pods, failing.retry_owner(Replicated::<RC>::kind()))
        .watches(&pods, prioritize_lost_pods(sets.clone()))
        .watches(&pods, adopters)
        .changes_only(&pods)
        .plan(planner);
    Ok(())
}

pub struct Snapshot<const RC: bool> {
    pub set: Ref<Replicated<RC>>,
    /// The pods that it controls, and the orphans that it selects.
    pub pods: Vec<Ref<Pod>>,
    /// When it has too many: the pods of every set with the same owner, to thin out crowded nodes
    /// first.
    pub related: Vec<Ref<Pod>>,
    /// The gate `PodDeletionCost`.
    pub heeds_deletion_cost: bool,
    /// The gate `DeploymentReplicaSetTerminatingReplicas`.
    pub counts_terminating: bool,
}

pub fn decide<const RC: bool>(
    snapshot: &Snapshot<RC>,
    backoffs: &mut ReplicaBackoffs,
    plan: &mut Plan,
) where
    Replicated<RC>: Editable,
{
    let Snapshot { set, pods, .. } = snapshot;
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    let active: Vec<_> = pods.iter().filter(|pod| is_active(pod)).cloned().collect();
    let claimed = plan::claim(plan, set, &active, |pod| {
        set.spec.selector.matches(pod.meta.labels())
    });
    let wanted = usize::try_from(set.replicas()).unwrap_or(0);
    let have = claimed.owned.len();
    backoffs.observe(plan, &set.meta, pods, wanted.saturating_sub(have));

    plan.while_unchanged(set);
    if claimed.settled && !set.meta.is_deleting() && have != wanted {
        let reason = format!("{} wants {wanted} pods and has {have}", set.meta.name());
        if have < wanted {
            scaling::create_pods(plan, set, wanted - have, backoffs, &reason);
        } else {
            let preferences = Preferences {
                related: &snapshot.related,
                heeds_cost: snapshot.heeds_deletion_cost,
            };
            scaling::delete_pods(
                plan,
                set,
                have - wanted,
                &claimed.owned,
                preferences,
                &reason,
            );
        }
    }
    // A ReplicationController's status has no such field.
    let terminating = (snapshot.counts_terminating && !RC).then(|| count_terminating(set, pods));
    status::report(plan, set, &claimed.owned, terminating);
}

/// How many of `pods` are the set's, and are terminating. Such a pod is neither adopted nor
/// released.
pub(super) fn count_terminating<const RC: bool>(
    set: &Ref<Replicated<RC>>,
    pods: &[Ref<Pod>],
) -> i32 {
    pods::count(pods, |pod| {
        pods::is_terminating(pod)
            && pod.meta.is_controlled_by(&set.meta)
            && set.spec.selector.matches(pod.meta.labels())
    })
}

/// A set that loses a pod which it wants goes ahead of those that are being scaled.
fn prioritize_lost_pods<const RC: bool>(sets: Informer<Replicated<RC>>) -> impl Handler<Pod>
where
    Replicated<RC>: Editable,
{
    handler::from_fn(move |event: &Event<Pod>, queue| {
        let is_lost = match event {
            Event::Update { old, new } => is_active(old) && !is_active(new),
            Event::Delete(last) => is_active(last),
            _ => false,
        };
        let pod = &event.object().meta;
        if is_lost
            && let Some(owner) = pod.controller()
            && let Some(key) = owner.key(sets.kind(), pod)
            && let Some(set) = sets.get(&key)
            && set.status.replicas <= set.replicas()
        {
            queue.add_with(key, Priority::High);
        }
    })
}
