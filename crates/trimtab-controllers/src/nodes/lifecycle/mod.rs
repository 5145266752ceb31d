//! Notices nodes that have failed, and marks them and their pods.
//!
//! The [`monitor`] checks all nodes once a period, since [`zones`] and eviction rates concern them
//! together, and gives each an assessment. The planner then deals with one node at a time:
//! [`silence`] marks a node that has stopped reporting, and its pods, after a live read has
//! confirmed it, and [`taints`] sets the taints that its conditions call for.

mod monitor;
mod silence;
mod taints;
#[cfg(test)]
mod tests;
mod zones;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Key, Str, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    internal::PlanExt,
    plan::{Plan, Planner},
    predicate,
    queue::{Backoff, Queue},
    record::{Notice, Subject},
    source::Event,
    view::{Object, Ref},
};

use self::{
    monitor::{Assessment, Heartbeat, HeartbeatMonitor},
    taints::Eviction,
};
use crate::{
    conditions::ConditionStatus,
    options::NodeLifecycle,
    setup::{Names, Setup},
    views::{
        lease::Lease,
        node::Node,
        pod::{self, Pod},
    },
};

const NAMES: Names = Names {
    queue: "node_lifecycle_controller",
    account: "node-controller",
    component: "node-controller",
};
const WORKERS: usize = 8;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let nodes = setup.informer::<Node>();
    let pods = setup.informer::<Pod>();
    let options = &setup.options.node_lifecycle;
    let monitor = Mutex::new(HeartbeatMonitor::new(options.clone()));
    let health = Arc::new(Health {
        nodes: nodes.clone(),
        leases: setup.informer(),
        monitor,
    });
    let changed = predicate::on_update(|old: &Object<Node>, new| has_changed(old, new));
    let cached_nodes = nodes.clone();
    let ready_on_a_lost_node = handler::from_fn(move |event: &Event<Pod>, queue| {
        let pod = event.object();
        let node = Key::cluster(&pod.node);
        let is_lost = |node: Ref<Node>| node.ready() == ConditionStatus::Unknown;
        if pod.is_ready() && cached_nodes.get(&node).is_some_and(is_lost) {
            queue.add(node);
        }
    });
    let watched = health.clone();
    let grace = options.monitor_grace_period;
    let options = options.clone();
    // Upstream retries a failed write once a period, so the backoff is never longer than that.
    let backoff = Backoff::up_to(monitor_period(&options));
    setup
        .controller(NAMES)?
        .workers(WORKERS)
        .rate_limiter(backoff)
        .for_(nodes.when(changed))
        .watches(&pods, ready_on_a_lost_node)
        .reads(&health.leases)
        .feeds(move |queue| watched.clone().watch(options.clone(), queue))
        .plan(Lifecycle {
            health,
            pods: pod::by_node(&pods),
            grace,
        });
    if !setup.features.separate_taint_eviction {
        super::taint_eviction::start(setup)?;
    }
    Ok(())
}

/// Whether an update is more than a heartbeat.
fn has_changed(old: &Object<Node>, new: &Object<Node>) -> bool {
    let old_statuses = old.conditions.iter().map(|it| (it.kind, it.status));
    let new_statuses = new.conditions.iter().map(|it| (it.kind, it.status));
    old.unschedulable != new.unschedulable
        || old.taints != new.taints
        || old.meta.labels() != new.meta.labels()
        || old_statuses.ne(new_statuses)
}

fn monitor_period(options: &NodeLifecycle) -> Duration {
    options.monitor_period.max(SHORTEST_PERIOD)
}

/// The monitor, and the caches that it is fed from.
struct Health {
    nodes: Informer<Node>,
    leases: Informer<Lease>,
    monitor: Mutex<HeartbeatMonitor>,
}

fn lease_of(node: &Str) -> Key {
    Key::new("kube-node-lease", node)
}

impl Health {
    fn heartbeat(&self, node: &Object<Node>) -> Heartbeat {
        let lease = self.leases.get(&lease_of(node.meta.name()));
        Heartbeat::of(node, lease.and_then(|lease| lease.renewed))
    }

    /// Each term of leadership begins with a new monitor, and so gives every node its whole grace
    /// period.
    fn watch(
        self: Arc<Self>,
        options: NodeLifecycle,
        queue: Queue<Key>,
    ) -> impl Future<Output = ()> + Send {
        let period = monitor_period(&options);
        *self.monitor.lock() = HeartbeatMonitor::new(options);
        self.tick(&queue);
        async move {
            loop {
                tokio::time::sleep(period).await;
                self.tick(&queue);
            }
        }
    }

    fn tick(&self, queue: &Queue<Key>) {
        let nodes: Vec<_> = self
            .nodes
            .all()
            .into_iter()
            .map(|node| (self.heartbeat(&node), node))
            .collect();
        // The list that follows a change of leader is no failure. The planner's live read covers
        // that time.
        let watch_is_failing = self.nodes.error().is_some() || self.leases.error().is_some();
        let mut monitor = self.monitor.lock();
        for name in monitor.tick(&nodes, watch_is_failing) {
            queue.add(Key::cluster(name));
        }
        monitor.publish_metrics();
    }
}

struct Lifecycle {
    health: Arc<Health>,
    pods: Index<Pod, Str>,
    grace: Duration,
}

pub struct ObservedNode {
    node: Ref<Node>,
    heartbeat: Heartbeat,
    assessment: Assessment,
    /// Those of its pods that still count as ready. It is filled only if the node's state is
    /// unknown.
    ready_pods: Vec<Ref<Pod>>,
}

impl Planner for Lifecycle {
    type Key = Key;
    type Snapshot = (Key, Option<ObservedNode>);
    /// The node for which a `RegisteredNode` event has been sent.
    type Memory = Option<Uid>;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let observed = self.health.nodes.get(key).map(|node| {
            let mut ready_pods = if node.ready() == ConditionStatus::Unknown {
                self.pods.get(&key.name)
            } else {
                Vec::new()
            };
            ready_pods.retain(|pod| pod.is_ready());
            let assessment = self.health.monitor.lock().assessment(node.meta.uid());
            ObservedNode {
                heartbeat: self.health.heartbeat(&node),
                assessment,
                ready_pods,
                node,
            }
        });
        Some((key.clone(), observed))
    }

    fn plan(&self, (key, observed): &Self::Snapshot, announced: &mut Option<Uid>, plan: &mut Plan) {
        if let Some(observed) = observed {
            decide(observed, plan);
            report_undecided(observed, self.grace, plan);
        }
        let uid = observed
            .as_ref()
            .map(|observed| observed.node.meta.uid().clone());
        if uid != *announced && !plan.is_follow_up() && plan.pending_reads().is_empty() {
            announce(key, announced.take(), uid.clone(), plan);
            *announced = uid;
        }
    }
}

/// Sends the events for a node that has gone, has arrived, or has been replaced by one of the same
/// name.
fn announce(key: &Key, removed: Option<Uid>, added: Option<Uid>, plan: &mut Plan) {
    let name = &key.name;
    let subject = |uid| Subject::named(&Node::KIND, key.clone(), uid);
    if let Some(uid) = removed {
        let message = format!("Node {name} event: Removing Node {name} from Controller");
        plan.notice(Notice::normal(subject(uid), "RemovingNode", message));
    }
    if let Some(uid) = added {
        let message = format!("Node {name} event: Registered Node {name} in Controller");
        plan.notice(Notice::normal(subject(uid), "RegisteredNode", message));
    }
}

/// Tells `trimtab plan` what only the passing of time can decide. No write depends on this, so it
/// may trust the kubelet's clock.
fn report_undecided(observed: &ObservedNode, grace: Duration, plan: &mut Plan) {
    let ObservedNode {
        node,
        heartbeat,
        assessment,
        ..
    } = observed;
    let looks_silent = heartbeat.latest().unwrap_or(node.meta.created()) + grace < plan.now();
    if looks_silent && node.ready() != ConditionStatus::Unknown && assessment.expired.is_none() {
        plan.undecided(
            "its last heartbeat is old, and it takes a grace period to see whether it is silent",
        );
    } else if matches!(
        node.ready(),
        ConditionStatus::False | ConditionStatus::Unknown
    ) && assessment.eviction == Eviction::Queued
    {
        plan.undecided(
            "it is not ready, and its zone's eviction rate decides when it gets its taint",
        );
    }
}

/// The three steps are independent, so a refused status holds up no taint. What follows from a new
/// status is planned once that status has been written.
fn decide(observed: &ObservedNode, plan: &mut Plan) {
    silence::mark_node_unknown(observed, plan);
    taints::sync(&observed.node, observed.assessment.eviction, plan);
    silence::mark_pods_not_ready(observed, plan);
}
