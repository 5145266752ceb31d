//! Deletes each pod that does not tolerate a NoExecute taint of its node, or no longer does.

mod countdown;

use serde_json::json;
use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    internal::PlanExt,
    plan::{Delete, Plan, Planner, Step},
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use self::countdown::Countdown;
use super::GenerationTracking;
use crate::{
    live,
    setup::{Names, Setup},
    views::{
        node::{NO_EXECUTE, Node, Taint},
        pod::{self, Pod},
    },
};

const NAMES: Names = Names {
    queue: "noexec_taint_pod",
    account: "node-controller",
    component: "taint-eviction-controller",
};
const WORKERS: usize = 8;
const EVENT: &str = "TaintManagerEviction";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let nodes = setup.informer::<Node>();
    let pods = setup.informer::<Pod>();
    let on_node = pod::by_node(&pods);
    let tracking = GenerationTracking(setup.features.pod_observed_generation);
    let cached_nodes = nodes.clone();
    let its_pods = handler::from_fn(move |event: &Event<Node>, queue| {
        let old = event.old().map(|old| no_execute(old)).unwrap_or_default();
        let node = event.object();
        if old != no_execute(node) {
            for pod in on_node.get(node.meta.name()) {
                queue.add(pod.meta.key());
            }
        }
    });
    let changed = predicate::on_update(|old: &Object<Pod>, new| {
        old.node != new.node || old.shared_spec != new.shared_spec
    });
    let on_a_tainted_node = predicate::on_object(move |pod: &Object<Pod>| {
        cached_nodes
            .get(&Key::cluster(&pod.node))
            .is_some_and(|node| !no_execute(&node).is_empty())
    });
    setup
        .controller(NAMES)?
        .workers(WORKERS)
        .for_(pods.when(changed.and(on_a_tainted_node)))
        .watches(&nodes, its_pods)
        .plan(Evictor {
            nodes,
            pods,
            tracking,
        });
    Ok(())
}

fn no_execute(node: &Node) -> Vec<Taint> {
    node.taints
        .iter()
        .filter(|taint| taint.effect == NO_EXECUTE)
        .cloned()
        .collect()
}

struct Evictor {
    nodes: Informer<Node>,
    pods: Informer<Pod>,
    tracking: GenerationTracking,
}

impl Planner for Evictor {
    type Key = Key;
    type Snapshot = (Ref<Pod>, Vec<Taint>);
    type Memory = Countdown;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let pod = self.pods.get(key).filter(|pod| !pod.meta.is_deleting())?;
        let taints = no_execute(self.nodes.get(&Key::cluster(&pod.node))?.view());
        Some((pod, taints))
    }

    fn plan(&self, (pod, taints): &Self::Snapshot, countdown: &mut Countdown, plan: &mut Plan) {
        let key = pod.meta.key();
        let node = Key::cluster(&pod.node);
        let was_running = countdown.is_running_for(pod);
        let Some(deadline) = countdown.advance(pod, taints, plan.now()) else {
            if was_running {
                let message = format!("Cancelling deletion of Pod {key}");
                plan.notice(Notice::normal(pod, EVENT, message));
            }
            return;
        };
        let taint = deadline.taint;
        if plan.now() < deadline.due {
            let reason = format!(
                "node {node} to lose the taint {}, which it tolerates for {} s",
                taint.key, deadline.seconds
            );
            plan.wait(reason, [(Node::KIND, node)]);
            plan.undecided(
                "it takes time to see whether a NoExecute taint outlasts its toleration",
            );
            plan.wake_at(deadline.due);
            return;
        }
        // The taint may be gone already, with the watch behind.
        if live::has_caught_up(Node::KIND, node.clone(), plan) {
            let reason = format!(
                "node {node} has the taint {}, which it does not tolerate (any longer)",
                taint.key
            );
            evict(pod, reason, self.tracking, plan);
        }
    }
}

fn evict(pod: &Object<Pod>, reason: String, tracking: GenerationTracking, plan: &mut Plan) {
    let message = "Taint manager: deleting due to NoExecute taint";
    let condition =
        super::disruption_target(pod, "DeletionByTaintManager", message, plan.now(), tracking);
    let message = format!("Marking for deletion Pod {}", pod.meta.key());
    plan.notice(Notice::normal(pod, EVENT, message));
    plan.write(Step::sequence([
        super::patch_pod_status(pod, json!({"conditions": [condition]}))
            .if_unchanged()
            .because(&reason),
        Delete::of(Pod::KIND, &pod.meta).because(reason),
    ]));
}
