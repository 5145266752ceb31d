//! Keeps the status of PodDisruptionBudgets, by which the API server allows or refuses evictions.
//!
//! [`status`] works it out, from the [`scales`] of the pods' controllers and the [`evictions`] that
//! are under way.

mod evictions;
mod scales;
mod stale;
mod status;
mod takeover;
#[cfg(test)]
mod tests;
mod watches;

use std::{sync::Arc, time::Duration};

use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    discovery::{Catalog, Discovery},
    plan::{Plan, Planner},
    queue::Backoff,
    view::Ref,
};

use self::{
    scales::{PodController, Workloads},
    takeover::Takeover,
};
use crate::{
    nodes::GenerationTracking,
    setup::{Names, Setup},
    views::{disruption_budget::DisruptionBudget, pod::Pod},
};

const NAMES: Names = Names {
    queue: "disruption",
    account: "disruption-controller",
    component: "controllermanager",
};
/// Upstream tries a failed write again with every update of one of the budget's pods.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let budgets = setup.informer::<DisruptionBudget>();
    let pods = setup.informer::<Pod>();
    let client = setup.client(NAMES)?;
    let workloads = Workloads::new(setup);
    let discovery = setup.manager.cluster().discovery().clone();
    let controller = setup
        .manager
        .controller(NAMES.queue)
        .client(client.clone())
        .workers(setup.options.disruption.workers)
        .for_(&budgets);
    watches::watch(controller, &budgets, &pods, &workloads)
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .plan(Budgets {
            budgets,
            pods: pods.by_labels(),
            workloads,
            discovery,
        });
    let tracking = GenerationTracking(setup.features.pod_observed_generation);
    stale::start(setup.manager, client, pods, tracking);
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
    /// The pods' controllers.
    workloads: Vec<PodController>,
    catalog: Option<Arc<Catalog>>,
}

impl Planner for Budgets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Takeover;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let budget = self.budgets.get(key)?;
        let pods = match &budget.spec.selector {
            Some(selector) => self.pods.select(&key.namespace, selector),
            None => Vec::new(),
        };
        let workloads = self.workloads.of(&pods);
        Some(Snapshot {
            budget,
            pods,
            workloads,
            catalog: self.discovery.latest(),
        })
    }

    fn plan(&self, snapshot: &Snapshot, takeover: &mut Takeover, plan: &mut Plan) {
        status::report(snapshot, takeover, plan);
    }
}
