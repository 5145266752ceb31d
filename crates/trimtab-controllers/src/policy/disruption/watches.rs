//! Which changes of pods and of their controllers bear on a budget.

use trimtab_api::{Key, Meta, Uid};
use trimtab_runtime::{
    cache::{Index, Informer, SelectorIndex},
    controller::Builder,
    handler::{self, Handler},
    internal::BuilderExt,
    predicate::{self, Predicate},
    view::Object,
};

use super::scales::Workloads;
use crate::views::{
    deployment::Deployment,
    disruption_budget::DisruptionBudget,
    pod::Pod,
    replicaset::{ReplicaSet, ReplicationController},
    statefulset::StatefulSet,
};

pub fn watch<'a>(
    controller: Builder<'a>,
    budgets: &Informer<DisruptionBudget>,
    pods: &Informer<Pod>,
    workloads: &Workloads,
) -> Builder<'a> {
    let routes = Routes {
        budgets: budgets.clone(),
        selecting: budgets.by_selector(|budget| budget.spec.selector.as_ref()),
        pods: pods.by_controller(),
        replica_sets: workloads.replica_sets.by_controller(),
    };
    let selecting = routes.selecting.clone();
    let its_budgets = move |pod: &Object<Pod>| {
        selecting
            .selecting(&pod.meta)
            .into_iter()
            .map(|it| it.meta.key())
    };
    controller
        .watches(
            pods.when(predicate::on_update(matters)),
            handler::map(its_budgets),
        )
        .changes_only(pods)
        .watches(
            workloads.deployments.when(rescaled(Deployment::replicas)),
            routes.handler(),
        )
        .watches(
            workloads.replica_sets.when(rescaled(ReplicaSet::replicas)),
            routes.handler(),
        )
        .watches(
            workloads
                .stateful_sets
                .when(rescaled(StatefulSet::replicas)),
            routes.handler(),
        )
        .watches(
            workloads
                .controllers
                .when(rescaled(ReplicationController::replicas)),
            routes.handler(),
        )
}

fn matters(old: &Object<Pod>, new: &Object<Pod>) -> bool {
    let watched = [
        ReplicaSet::KIND,
        StatefulSet::KIND,
        ReplicationController::KIND,
    ];
    old.is_ready() != new.is_ready()
        || old.has_ended() != new.has_ended()
        || old.meta.is_deleting() != new.meta.is_deleting()
        || old.meta.labels() != new.meta.labels()
        || old.meta.owners() != new.meta.owners()
        // No watch shows the scale of any other controller, so each update of one of its pods is a
        // reason to read it again.
        || new.meta.controller().is_some_and(|owner| !watched.iter().any(|kind| owner.is(kind)))
}

fn rescaled<V: 'static>(replicas: fn(&V) -> i32) -> Predicate<V> {
    predicate::on_update(move |old: &Object<V>, new| {
        replicas(old) != replicas(new) || old.meta.owners() != new.meta.owners()
    })
}

/// From a workload to the budgets that select its pods.
#[derive(Clone)]
struct Routes {
    budgets: Informer<DisruptionBudget>,
    selecting: SelectorIndex<DisruptionBudget>,
    pods: Index<Pod, Uid>,
    replica_sets: Index<ReplicaSet, Uid>,
}

impl Routes {
    fn handler<V: 'static>(&self) -> impl Handler<V> + use<V> {
        let routes = self.clone();
        handler::map(move |workload: &Object<V>| routes.budgets_of(&workload.meta))
    }

    fn budgets_of(&self, workload: &Meta) -> Vec<Key> {
        if self.budgets.is_empty() {
            return Vec::new();
        }
        let mut pods = self.pods.get(workload.uid());
        for set in self.replica_sets.get(workload.uid()) {
            pods.extend(self.pods.get(set.meta.uid()));
        }
        pods.dedup_by(|a, b| a.meta.labels() == b.meta.labels());
        pods.iter()
            .flat_map(|pod| self.selecting.selecting(&pod.meta))
            .map(|budget| budget.meta.key())
            .collect()
    }
}
