//! Deletes each pod that does not tolerate a NoExecute taint of its node, or no longer does.

use serde_json::json;
use trimtab_api::{Key, Time, Uid};
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    plan::{Delete, Plan, Planner, Read, Step},
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use crate::{
    registry::{Names, Setup},
    views::{
        node::{NO_EXECUTE, Node, Taint, Toleration},
        pod::{self, Pod},
    },
};

const NAMES: Names =
    Names { queue: "noexec_taint_pod", account: "node-controller", component: "taint-eviction-controller" };
const WORKERS: usize = 8;
const EVENT: &str = "TaintManagerEviction";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let (nodes, pods) = (setup.informer::<Node>(), setup.informer::<Pod>());
    let (on_node, known) = (pod::by_node(&pods), nodes.clone());
    let its_pods = handler::from_fn(move |event: &Event<Node>, queue| {
        let (old, node) = (event.old().map(|old| no_execute(old)).unwrap_or_default(), event.object());
        if old != no_execute(node) {
            on_node.get(node.meta.name()).iter().for_each(|pod| queue.add(pod.meta.key()));
        }
    });
    let changed = predicate::on_update(|old: &Object<Pod>, new| old.node != new.node || old.traits != new.traits);
    let on_a_tainted_node = predicate::on_object(move |pod: &Object<Pod>| {
        known.get(&Key::cluster(&pod.node)).is_some_and(|node| !no_execute(&node).is_empty())
    });
    (setup.controller(NAMES)?.workers(WORKERS).for_(pods.when(changed.and(on_a_tainted_node))))
        .watches(&nodes, its_pods)
        .plan(Evictor { nodes, pods });
    Ok(())
}

fn no_execute(node: &Node) -> Vec<Taint> {
    node.taints.iter().filter(|taint| taint.effect == NO_EXECUTE).cloned().collect()
}

/// The taint that is tolerated for the shortest time, and for how many seconds. The first toleration that fits counts.
fn shortest<'a>(taints: &'a [Taint], tolerations: &[Toleration]) -> Option<(&'a Taint, i64)> {
    let seconds = |taint| tolerations.iter().find(|it| it.tolerates(taint)).map_or(Some(0), |it| it.seconds);
    taints.iter().filter_map(|taint| Some((taint, seconds(taint)?.max(0)))).min_by_key(|(_, seconds)| *seconds)
}

struct Evictor {
    nodes: Informer<Node>,
    pods: Informer<Pod>,
}

impl Planner for Evictor {
    type Key = Key;
    type Snapshot = (Ref<Pod>, Vec<Taint>);
    /// Since when a pod's toleration has been running out. A restart gives it its whole time again.
    type Memory = Option<(Uid, Time)>;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let pod = self.pods.get(key).filter(|pod| !pod.meta.is_deleting())?;
        let taints = no_execute(self.nodes.get(&Key::cluster(&pod.node))?.view());
        Some((pod, taints))
    }

    fn plan(&self, (pod, taints): &Self::Snapshot, since: &mut Self::Memory, plan: &mut Plan) {
        since.take_if(|(uid, _)| uid != pod.meta.uid());
        let (key, node) = (pod.meta.key(), Key::cluster(&pod.node));
        let Some((taint, seconds)) = shortest(taints, &pod.traits.tolerations) else {
            if since.take().is_some() {
                plan.notice(Notice::normal(pod, EVENT, format!("Cancelling deletion of Pod {key}")));
            }
            return;
        };
        let due = since.get_or_insert((pod.meta.uid().clone(), plan.now())).1.plus_seconds(seconds);
        if plan.now() < due {
            let reason = format!("node {node} to lose the taint {}, which it tolerates for {seconds} s", taint.key);
            plan.wait(reason, [(Node::KIND, node)]);
            plan.undecided("it takes time to see whether a NoExecute taint outlasts its toleration");
            return plan.wake_at(due);
        }
        // The taint may be gone, and the watch behind.
        if plan.read(Read::catch_up(Node::KIND, node.clone())).is_none_or(|answer| answer.objects().is_err()) {
            return;
        }
        let reason = format!("node {node} has the taint {}, which it does not tolerate (any longer)", taint.key);
        let message = "Taint manager: deleting due to NoExecute taint";
        let condition = super::disruption_target(pod, "DeletionByTaintManager", message, plan.now());
        plan.notice(Notice::normal(pod, EVENT, format!("Marking for deletion Pod {key}")));
        plan.write(Step::sequence([
            super::patch_pod_status(pod, json!({"conditions": [condition]})).if_unchanged().because(&reason),
            Delete::of(Pod::KIND, &pod.meta).because(reason),
        ]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_taint_that_is_tolerated_least_decides() {
        let taints = ["a", "b"].map(|key| Taint { key: key.into(), effect: NO_EXECUTE.into(), ..Taint::default() });
        for (tolerations, expected) in [
            (vec![("", None)], None),
            (vec![("a", None)], Some(0)),
            (vec![("a", None), ("b", Some(30))], Some(30)),
            (vec![("a", Some(5)), ("", Some(30))], Some(5)),
            (vec![("", None), ("a", Some(5))], None),
            (vec![("", Some(-5))], Some(0)),
        ] {
            let exists = |(key, seconds): (&str, _)| Toleration {
                key: key.into(),
                operator: "Exists".into(),
                seconds,
                ..Toleration::default()
            };
            let tolerations: Vec<_> = tolerations.into_iter().map(exists).collect();
            assert_eq!(shortest(&taints, &tolerations).map(|(_, seconds)| seconds), expected, "{tolerations:?}");
        }
    }
}
