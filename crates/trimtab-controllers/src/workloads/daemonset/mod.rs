//! DaemonSets: one pod on each node that the template fits.

mod adoption;
mod hash;
mod history;
mod nodes;
mod placement;
mod planner;
mod pod_template;
mod rolling;
mod status;
#[cfg(test)]
mod tests;
mod tracker;
mod writes;

use std::sync::Arc;

use trimtab_api::Str;
use trimtab_runtime::{
    Result,
    history::Summary,
    plan::{self, Plan},
    predicate,
    record::Notice,
    view::{Object, Ref},
};

pub use self::{hash::TypeChanges, placement::Fit};
use self::{planner::DaemonSets, tracker::NodeTracker};
use super::{
    children,
    pod_backoff::{SHORT_CAP_SECONDS, SlotBackoffs},
    pods,
    refusals::RefusedSlots,
    retries::{self, FailingKeys},
    revisions::{KnownRevision, LatestRevision, ReadableRevisions},
};
use crate::{
    setup::{Names, Setup},
    views::{daemonset::DaemonSet, node::Node, pod::Pod},
};

const NAMES: Names = Names {
    queue: "daemonset",
    account: "daemon-set-controller",
    component: "daemonset-controller",
};
/// The most pods that one plan creates or deletes.
const BURST: usize = 250;
/// On a pod: the set's template generation when the pod was created.
const GENERATION_LABEL: &str = "pod-template-generation";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let sets = setup.informer::<DaemonSet>();
    let pods = setup.informer::<Pod>();
    let nodes = setup.informer::<Node>();
    let revisions = setup.informer::<Summary>();
    let workers = setup.options.daemon_set.workers;
    let tracker = Arc::new(NodeTracker::new(&sets, &nodes, &pods));
    let failing = FailingKeys::default();
    let planner = DaemonSets::new(setup, tracker.clone(), failing.clone());
    let fit_may_change = predicate::on_update(|old: &Object<Node>, new| {
        old.meta.labels() != new.meta.labels() || old.taints != new.taints
    });
    let pod_adopters = children::adopters(&sets, |set| Some(&set.spec.selector));
    let revision_adopters = children::adopters(&sets, |set| Some(&set.spec.selector));
    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .watches(&sets, tracker.on_set())
        .watches(pods.when(pods::owner_or_health_changed()), tracker.on_pod())
        .watches(nodes.when(fit_may_change), tracker.on_node())
        .for_(&sets)
        .owns(pods.when(pods::owner_or_health_changed()))
        .owns(&revisions)
        .watches(&pods, failing.retry_owner(DaemonSet::KIND))
        .watches(&pods, pod_adopters)
        .watches(&revisions, revision_adopters)
        .plan(planner);
    Ok(())
}

pub struct Snapshot {
    pub set: Ref<DaemonSet>,
    /// The nodes that have a pod of the set or should have one, sorted by name.
    pub nodes: Vec<NodePods>,
    /// The pods without a controller that it selects.
    pub orphans: Vec<Ref<Pod>>,
    /// The revisions that it controls, and the orphans that it selects.
    pub revisions: Vec<Ref<Summary>>,
    /// How many creates of unknown outcome may yet turn into pods.
    pub pending_creates: usize,
    /// For the hash of a new revision.
    pub type_changes: TypeChanges,
}

/// A node and the set's pods on it.
#[derive(Debug, Clone)]
pub struct NodePods {
    pub name: Str,
    pub fit: Fit,
    pub pods: Vec<Ref<Pod>>,
    /// How many nodes it stands for, itself included. The others are left out of the snapshot,
    /// since like this one they have just one available pod, of the same revision.
    pub weight: i32,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    latest: KnownRevision,
    readable: ReadableRevisions,
    /// For pods that failed. The cap is upstream's.
    failed: SlotBackoffs<900>,
    /// For pods that exited successfully, which a daemon should not.
    succeeded: SlotBackoffs<SHORT_CAP_SECONDS>,
    refused: RefusedSlots,
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let set = &snapshot.set;
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    if set.spec.selector.is_empty() {
        let message = "This daemon set is selecting all pods. A non-empty selector is required.";
        return plan.notice(Notice::warning(set, "SelectingAll", message));
    }
    if set.meta.is_deleting() {
        return;
    }

    let revisions = plan::claim(plan, set, &snapshot.revisions, |revision| {
        set.spec.selector.matches(revision.meta.labels())
    });
    if !revisions.settled {
        return plan.wait("revisions to be adopted or released", []);
    }
    let revisions = revisions.owned;
    let Some(latest) = history::latest(
        plan,
        set,
        &revisions,
        &mut memory.latest,
        snapshot.type_changes,
    ) else {
        return;
    };
    let Some(pods) = adoption::claim_pods(plan, snapshot, &latest) else {
        return plan.wait("pods to be adopted or released", []);
    };
    let outgoing = history::being_replaced(set, &latest, &pods, &revisions);
    let state = State {
        set,
        nodes: &snapshot.nodes,
        latest,
        pending_creates: snapshot.pending_creates,
        may_roll: memory.readable.check_all(plan, set, &outgoing),
    };

    plan.while_unchanged(set);
    nodes::reconcile(plan, &state, memory);
    history::truncate(plan, &state, &pods, &revisions);
    status::report(plan, &state);
}

/// A set whose pods are claimed, and whose latest revision is known.
struct State<'a> {
    set: &'a Ref<DaemonSet>,
    nodes: &'a [NodePods],
    latest: LatestRevision,
    pending_creates: usize,
    /// Whether the revisions of the outdated pods can be read.
    may_roll: bool,
}

impl State<'_> {
    fn is_updated(&self, pod: &Object<Pod>) -> bool {
        history::is_updated(self.set, &self.latest, pod)
    }

    fn is_available(&self, plan: &mut Plan, pod: &Pod) -> bool {
        pods::is_available(plan, pod, self.set.spec.min_ready_seconds)
    }
}
