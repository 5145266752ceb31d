//! Keeps the status of PodDisruptionBudgets, by which the API server allows or refuses evictions.

mod scales;
mod stale;
mod status;

use std::sync::Arc;

use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    discovery::{Catalog, Discovery},
    handler,
    plan::{Plan, Planner},
    predicate,
    view::{Object, Ref},
};

use self::scales::{Workload, Workloads};
use crate::{
    registry::{Names, Setup},
    views::{disruption_budget::DisruptionBudget, pod::Pod},
};

const NAMES: Names = Names { queue: "disruption", account: "disruption-controller", component: "controllermanager" };
const WORKERS: usize = 4;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let (budgets, pods) = (setup.informer::<DisruptionBudget>(), setup.informer::<Pod>());
    let (client, workloads) = (setup.client(NAMES)?, Workloads::new(setup));
    let discovery = setup.manager.cluster().discovery().clone();
    let selecting = budgets.by_selector(|budget| budget.spec.selector.as_ref());
    let its_budgets = move |pod: &Object<Pod>| selecting.selecting(&pod.meta).into_iter().map(|it| it.meta.key());
    let changed = predicate::on_update(|old: &Object<Pod>, new| {
        let standing = |pod: &Object<Pod>| (pod.is_ready(), pod.meta.is_deleting());
        standing(old) != standing(new)
            || (old.meta.labels(), old.meta.owners()) != (new.meta.labels(), new.meta.owners())
    });
    let controller = setup.manager.controller(NAMES.queue).client(client.clone()).workers(WORKERS).for_(&budgets);
    (workloads.informers().into_iter().fold(controller, |controller, informer| controller.reads(informer)))
        .watches(pods.when(changed), handler::map(its_budgets))
        .plan(Budgets { budgets, pods: pods.by_labels(), workloads, discovery });
    stale::start(setup.manager, client, pods);
    Ok(())
}

struct Budgets {
    budgets: Informer<DisruptionBudget>,
    pods: LabelIndex<Pod>,
    workloads: Workloads,
    discovery: Discovery,
}

pub struct Snapshot {
    budget: Ref<DisruptionBudget>,
    pods: Vec<Ref<Pod>>,
    /// The pods' controllers, if the budget is relative to their scale.
    workloads: Vec<Workload>,
    catalog: Option<Arc<Catalog>>,
}

impl Planner for Budgets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let budget = self.budgets.get(key)?;
        let pods = budget.spec.selector.as_ref().map(|it| self.pods.select(&key.namespace, it)).unwrap_or_default();
        let workloads = if status::is_relative(&budget.spec) { self.workloads.of(&pods) } else { Vec::new() };
        Some(Snapshot { budget, pods, workloads, catalog: self.discovery.latest() })
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        status::report(snapshot, plan);
    }
}
