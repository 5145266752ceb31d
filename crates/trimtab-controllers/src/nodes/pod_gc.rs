//! Removes the pods that no kubelet will remove, and the oldest finished ones when there are too
//! many.

use std::{fmt, time::Duration};

use serde_json::json;
use trimtab_api::{Key, Str, Time};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    internal::PlanExt,
    plan::{Delete, Plan, Planner, Read, Step},
    queue::{Backoff, Queue, QueueKey},
    source::Event,
    view::{Object, Ref},
};

use super::GenerationTracking;
use crate::{
    live,
    setup::{Names, Setup},
    views::{
        node::Node,
        pod::{self, Phase, Pod},
    },
};

const NAMES: Names = Names {
    queue: "orphaned_pods_nodes",
    account: "pod-garbage-collector",
    component: "pod-garbage-collector",
};
const WORKERS: usize = 4;
/// How long a node that pods name may be missing, as when it registers anew.
const QUARANTINE: Duration = Duration::from_secs(40);
/// Changes of finished pods are batched, since each plan sorts them all.
const BATCH_PERIOD: Duration = Duration::from_secs(5);
/// The server marks a pod without a node as deleted just before it removes the pod by itself.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// Upstream's collector tries again with each round, every 20 s.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// The pods that are planned together.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum PodGroup {
    Finished,
    /// Those that are being deleted and were never scheduled.
    Unscheduled,
    OnNode(Str),
}

impl fmt::Display for PodGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished => f.write_str("finished pods"),
            Self::Unscheduled => f.write_str("unscheduled pods"),
            Self::OnNode(node) => node.fmt(f),
        }
    }
}

impl QueueKey for PodGroup {}

/// Whether the pod has been removed already, and only its finalizers keep it.
fn is_done_with(pod: &Object<Pod>) -> bool {
    pod.has_ended() && pod.meta.is_deleting() && pod.meta.grace_seconds() == Some(0)
}

fn group_of(pod: &Object<Pod>) -> Option<PodGroup> {
    if is_done_with(pod) {
        None
    } else if pod.meta.is_deleting() && pod.node.is_empty() {
        Some(PodGroup::Unscheduled)
    } else if pod.has_ended() {
        Some(PodGroup::Finished)
    } else {
        None
    }
}

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let nodes = setup.informer::<Node>();
    let pods = setup.informer::<Pod>();
    let cached_nodes = nodes.clone();
    let its_groups = handler::from_fn(move |event: &Event<Pod>, queue| {
        if matches!(event, Event::Delete(_)) {
            return;
        }
        let pod = event.object();
        match group_of(pod) {
            Some(PodGroup::Finished) => queue.add_after(PodGroup::Finished, BATCH_PERIOD),
            Some(group) => queue.add_after(group, SETTLING_TIME),
            None => {}
        }
        if pod.node.is_empty() {
            return;
        }
        let node = cached_nodes.get(&Key::cluster(&pod.node));
        if node.is_none_or(|node| pod.meta.is_deleting() && node.is_out_of_service()) {
            queue.add(PodGroup::OnNode(pod.node.clone()));
        }
    });
    let its_pods = handler::from_fn(|event: &Event<Node>, queue| {
        if event.old().is_none() || event.object().is_out_of_service() {
            queue.add(PodGroup::OnNode(event.object().meta.name().clone()));
        }
    });
    let at_the_start = |queue: Queue<PodGroup>| {
        for group in [PodGroup::Finished, PodGroup::Unscheduled] {
            queue.add(group);
        }
        std::future::ready(())
    };
    let threshold = setup.options.pod_gc.terminated_threshold;
    let tracking = GenerationTracking(setup.features.pod_observed_generation);
    setup
        .controller(NAMES)?
        .workers(WORKERS)
        .watches(&pods, its_groups)
        .watches(&nodes, its_pods)
        .feeds(at_the_start)
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .plan(PodCollector {
            on_node: pod::by_node(&pods),
            groups: pods.index(group_of),
            nodes,
            threshold,
            tracking,
        });
    Ok(())
}

struct PodCollector {
    nodes: Informer<Node>,
    on_node: Index<Pod, Str>,
    groups: Index<Pod, PodGroup>,
    threshold: Option<usize>,
    tracking: GenerationTracking,
}

/// Why the pods of a group are to be removed.
enum RemovalCause {
    /// More than this many pods have finished.
    Excess(usize),
    Unscheduled,
    OutOfService(Key),
    Missing(Key),
}

impl Planner for PodCollector {
    type Key = PodGroup;
    type Snapshot = (RemovalCause, Vec<Ref<Pod>>);
    /// Since when the node has been missing.
    type Memory = Option<Time>;

    fn observe(&self, group: &PodGroup) -> Option<Self::Snapshot> {
        let (cause, mut pods) = match group {
            PodGroup::Finished => {
                let threshold = self.threshold?;
                if self.groups.count(group) <= threshold {
                    return None;
                }
                (RemovalCause::Excess(threshold), self.groups.get(group))
            }
            PodGroup::Unscheduled => (RemovalCause::Unscheduled, self.groups.get(group)),
            PodGroup::OnNode(name) => {
                let key = Key::cluster(name);
                let cause = match self.nodes.get(&key) {
                    Some(node) if node.is_out_of_service() => RemovalCause::OutOfService(key),
                    Some(_) => return None,
                    None => RemovalCause::Missing(key),
                };
                (cause, self.on_node.get(name))
            }
        };
        pods.retain(|pod| !is_done_with(pod));
        if matches!(cause, RemovalCause::OutOfService(_)) {
            pods.retain(|pod| pod.meta.is_deleting());
        }
        (!pods.is_empty()).then_some((cause, pods))
    }

    fn plan(
        &self,
        (cause, pods): &Self::Snapshot,
        missing_since: &mut Option<Time>,
        plan: &mut Plan,
    ) {
        let mut pods = pods.iter().collect::<Vec<_>>();
        let now = plan.now();
        if !matches!(cause, RemovalCause::Missing(_)) {
            *missing_since = None;
        }
        let reason = match cause {
            RemovalCause::Excess(threshold) => {
                pods.sort_by_key(|pod| {
                    let is_evicted = pod.evicted && pod.phase == Phase::Failed;
                    (!is_evicted, pod.meta.created(), pod.meta.name())
                });
                pods.truncate(pods.len().saturating_sub(*threshold));
                format!(
                    "more than {threshold} pods have finished, and it is evicted or among the \
                     oldest"
                )
            }
            RemovalCause::Unscheduled => "it is being deleted, and has no kubelet to end it".into(),
            RemovalCause::OutOfService(node) => {
                if !live::has_caught_up(Node::KIND, node.clone(), plan) {
                    return;
                }
                format!("it is being deleted, and its node {node} is out of service")
            }
            RemovalCause::Missing(node) => {
                if !is_gone_for_good(node, missing_since, plan) {
                    return;
                }
                format!("its node {node} does not exist")
            }
        };
        plan.write(Step::all(
            pods.into_iter()
                .map(|pod| remove(pod, cause, &reason, now, self.tracking)),
        ));
    }
}

/// Whether the node has been missing for the whole quarantine, and a live read confirms that.
fn is_gone_for_good(node: &Key, missing_since: &mut Option<Time>, plan: &mut Plan) -> bool {
    let due = *missing_since.get_or_insert(plan.now()) + QUARANTINE;
    if plan.now() < due {
        let reason =
            format!("node {node} to appear; its pods are removed if it stays away for 40 s");
        plan.wait(reason, []);
        plan.undecided("it takes time to see whether the node stays away");
        plan.wake_at(due);
        return false;
    }
    let Some(answer) = plan.read(Read::get(Node::KIND, node.clone())) else {
        return false;
    };
    match answer.object() {
        Ok(None) => true,
        // The watch is behind. Should the node go again, it gets a whole new quarantine.
        Ok(Some(_)) => {
            *missing_since = None;
            plan.wake_in(QUARANTINE);
            false
        }
        Err(_) => false,
    }
}

/// Sets the phase first, because some finalizers wait for the pod to end. The first write succeeds
/// only if the pod is unchanged: after a restore of etcd, a pod that the cache has as finished may
/// be running.
fn remove(
    pod: &Object<Pod>,
    cause: &RemovalCause,
    reason: &str,
    now: Time,
    tracking: GenerationTracking,
) -> Step {
    let delete = Delete::of(Pod::KIND, &pod.meta).grace_seconds(0);
    if pod.has_ended() {
        return delete.if_unchanged().because(reason).into();
    }
    let mut status =
        json!({"phase": Phase::Failed.as_str(), "observedGeneration": tracking.for_status(pod)});
    if matches!(cause, RemovalCause::Missing(_)) {
        let message = "PodGC: node no longer exists";
        let condition = super::disruption_target(pod, "DeletionByPodGC", message, now, tracking);
        status["conditions"] = json!([condition]);
    }
    Step::sequence([
        super::patch_pod_status(pod, status)
            .if_unchanged()
            .because(reason),
        delete.because(reason),
    ])
}
