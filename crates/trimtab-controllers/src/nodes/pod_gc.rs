//! Removes the pods that no kubelet will remove, and the oldest finished ones when there are too many.

use std::{fmt, time::Duration};

use serde_json::json;
use trimtab_api::{Key, Str, Time};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Delete, Plan, Planner, Read, Step},
    queue::{Backoff, Queue, QueueKey},
    source::Event,
    view::{Object, Ref},
};

use crate::{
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
/// Sorting the finished pods is not worth doing for each one.
const BATCH_PERIOD: Duration = Duration::from_secs(5);
/// A pod without a node is marked as deleted just before it goes by itself.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// Go's collector tries again with each round, every 20 s.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// The pods that are planned together.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Group {
    Finished,
    /// Those that are being deleted and were never scheduled.
    Unscheduled,
    OnNode(Str),
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished => f.write_str("finished pods"),
            Self::Unscheduled => f.write_str("unscheduled pods"),
            Self::OnNode(node) => node.fmt(f),
        }
    }
}

impl QueueKey for Group {}

/// Whether only its finalizers keep it.
fn is_done_with(pod: &Object<Pod>) -> bool {
    pod.has_ended() && pod.meta.is_deleting() && pod.meta.grace_seconds() == Some(0)
}

fn group_of(pod: &Object<Pod>) -> Option<Group> {
    match () {
        () if is_done_with(pod) => None,
        () if pod.meta.is_deleting() && pod.node.is_empty() => Some(Group::Unscheduled),
        () => pod.has_ended().then_some(Group::Finished),
    }
}

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let nodes = setup.informer::<Node>();
    let pods = setup.informer::<Pod>();
    let known = nodes.clone();
    let its_groups = handler::from_fn(move |event: &Event<Pod>, queue| {
        let pod = event.object();
        match group_of(pod) {
            _ if matches!(event, Event::Delete(_)) => return,
            Some(Group::Finished) => queue.add_after(Group::Finished, BATCH_PERIOD),
            other => other
                .into_iter()
                .for_each(|group| queue.add_after(group, SETTLING_TIME)),
        }
        let stays = |node: Ref<Node>| !(pod.meta.is_deleting() && node.is_out_of_service());
        if !pod.node.is_empty() && !known.get(&Key::cluster(&pod.node)).is_some_and(stays) {
            queue.add(Group::OnNode(pod.node.clone()));
        }
    });
    let its_pods = handler::from_fn(|event: &Event<Node>, queue| {
        if event.old().is_none() || event.object().is_out_of_service() {
            queue.add(Group::OnNode(event.object().meta.name().clone()));
        }
    });
    let at_the_start = |queue: Queue<Group>| {
        for group in [Group::Finished, Group::Unscheduled] {
            queue.add(group);
        }
        std::future::ready(())
    };
    let threshold = setup.options.pod_gc.terminated_threshold;
    (setup
        .controller(NAMES)?
        .workers(WORKERS)
        .watches(&pods, its_groups)
        .watches(&nodes, its_pods))
    .feeds(at_the_start)
    .rate_limiter(Backoff::new(Duration::from_millis(5), LONGEST_BACKOFF))
    .plan(Collector {
        on_node: pod::by_node(&pods),
        groups: pods.index(group_of),
        nodes,
        threshold,
    });
    Ok(())
}

struct Collector {
    nodes: Informer<Node>,
    on_node: Index<Pod, Str>,
    groups: Index<Pod, Group>,
    threshold: Option<usize>,
}

enum Cause {
    /// More than this many pods have finished.
    Excess(usize),
    Unscheduled,
    OutOfService(Key),
    Missing(Key),
}

impl Planner for Collector {
    type Key = Group;
    type Snapshot = (Cause, Vec<Ref<Pod>>);
    /// Since when the node has been missing.
    type Memory = Option<Time>;

    fn observe(&self, group: &Group) -> Option<Self::Snapshot> {
        let (cause, mut pods) = match group {
            Group::Finished => {
                let threshold = self
                    .threshold
                    .filter(|threshold| self.groups.count(group) > *threshold)?;
                (Cause::Excess(threshold), self.groups.get(group))
            }
            Group::Unscheduled => (Cause::Unscheduled, self.groups.get(group)),
            Group::OnNode(name) => {
                match (self.nodes.get(&Key::cluster(name)), Key::cluster(name)) {
                    (Some(node), key) => (
                        node.is_out_of_service()
                            .then_some(Cause::OutOfService(key))?,
                        self.on_node.get(name),
                    ),
                    (None, key) => (Cause::Missing(key), self.on_node.get(name)),
                }
            }
        };
        pods.retain(|pod| {
            !is_done_with(pod)
                && (pod.meta.is_deleting() || !matches!(cause, Cause::OutOfService(_)))
        });
        (!pods.is_empty()).then_some((cause, pods))
    }

    fn plan(&self, (cause, pods): &Self::Snapshot, missing: &mut Option<Time>, plan: &mut Plan) {
        let mut pods = pods.iter().collect::<Vec<_>>();
        let now = plan.now();
        missing.take_if(|_| !matches!(cause, Cause::Missing(_)));
        let reason = match cause {
            Cause::Excess(threshold) => {
                pods.sort_by_key(|pod| {
                    (
                        !(pod.evicted && pod.phase == Phase::Failed),
                        pod.meta.created(),
                        pod.meta.name(),
                    )
                });
                pods.truncate(pods.len().saturating_sub(*threshold));
                format!(
                    "more than {threshold} pods have finished, and it is evicted or among the oldest"
                )
            }
            Cause::Unscheduled => "it is being deleted, and has no kubelet to end it".into(),
            Cause::OutOfService(node) => {
                if plan
                    .read(Read::catch_up(Node::KIND, node.clone()))
                    .is_none_or(|answer| answer.objects().is_err())
                {
                    return;
                }
                format!("it is being deleted, and its node {node} is out of service")
            }
            Cause::Missing(node) => {
                let due = *missing.get_or_insert(now) + QUARANTINE;
                if now < due {
                    plan.wait(
                        format!(
                            "node {node} to appear; its pods are removed if it stays away for 40 s"
                        ),
                        [],
                    );
                    plan.undecided("it takes time to see whether the node stays away");
                    return plan.wake_at(due);
                }
                let Some(answer) = plan.read(Read::get(Node::KIND, node.clone())) else {
                    return;
                };
                match answer.object() {
                    Ok(None) => {}
                    // The watch is behind. Should the node go again, it gets its whole time.
                    Ok(Some(_)) => {
                        *missing = None;
                        return plan.wake_in(QUARANTINE);
                    }
                    Err(_) => return,
                }
                format!("its node {node} does not exist")
            }
        };
        plan.write(Step::all(
            pods.into_iter().map(|pod| remove(pod, cause, &reason, now)),
        ));
    }
}

/// The phase is set first, for those whose finalizers wait for the pod to end. The first write holds only if the pod is
/// as it was judged: after a restore of etcd, one that the cache has as finished may be running.
fn remove(pod: &Object<Pod>, cause: &Cause, reason: &str, now: Time) -> Step {
    let delete = Delete::of(Pod::KIND, &pod.meta).grace_seconds(0);
    if pod.has_ended() {
        return delete.if_unchanged().because(reason).into();
    }
    let mut status =
        json!({"phase": Phase::Failed.as_str(), "observedGeneration": pod.meta.generation()});
    if matches!(cause, Cause::Missing(_)) {
        let condition =
            super::disruption_target(pod, "DeletionByPodGC", "PodGC: node no longer exists", now);
        status["conditions"] = json!([condition]);
    }
    Step::sequence([
        super::patch_pod_status(pod, status)
            .if_unchanged()
            .because(reason),
        delete.because(reason),
    ])
}
