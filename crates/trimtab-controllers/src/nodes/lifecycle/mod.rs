//! Notices nodes that have failed, and marks them and their pods.
//!
//! The monitor looks at all nodes once a period, since zones and rates concern them together, and gives each a
//! verdict. The planner then deals with one node at a time, and reads it live before it acts on its silence.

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
    plan::{Plan, Planner},
    predicate,
    queue::{Backoff, Queue},
    record::{Notice, Subject},
    source::Event,
    view::{Object, Ref},
};

use self::monitor::{Eviction, Heartbeat, Monitor, Verdict};
use crate::{
    options::NodeLifecycle,
    setup::{Names, Setup},
    views::{
        lease::Lease,
        node::Node,
        pod::{self, Pod, Truth},
    },
};

const NAMES: Names = Names {
    queue: "node_lifecycle_controller",
    account: "node-controller",
    component: "node-controller",
};
const WORKERS: usize = 8;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let nodes = setup.informer::<Node>();
    let pods = setup.informer::<Pod>();
    let options = &setup.options.node_lifecycle;
    let monitor = Mutex::new(Monitor::new(options.clone()));
    let health = Arc::new(Health {
        nodes: nodes.clone(),
        leases: setup.informer(),
        monitor,
    });
    let changed = predicate::on_update(|old: &Object<Node>, new| {
        let statuses = |node: &Node| {
            node.conditions
                .iter()
                .map(|it| (it.kind, it.status))
                .collect::<Vec<_>>()
        };
        (old.unschedulable, &old.taints, old.meta.labels())
            != (new.unschedulable, &new.taints, new.meta.labels())
            || statuses(old) != statuses(new)
    });
    let known = nodes.clone();
    let ready_on_a_lost_node = handler::from_fn(move |event: &Event<Pod>, queue| {
        let pod = event.object();
        let node = Key::cluster(&event.object().node);
        if pod.is_ready()
            && known
                .get(&node)
                .is_some_and(|node| node.ready() == Truth::Unknown)
        {
            queue.add(node);
        }
    });
    let watched = health.clone();
    let grace = options.monitor_grace_period;
    let options = options.clone();
    // Go's monitor tries a failed write again with each look.
    let backoff = Backoff::new(Duration::from_millis(5), monitor::period(&options));
    (setup
        .controller(NAMES)?
        .workers(WORKERS)
        .rate_limiter(backoff)
        .for_(nodes.when(changed)))
    .watches(&pods, ready_on_a_lost_node)
    .reads(&health.leases)
    .feeds(move |queue| watched.clone().watch(options.clone(), queue))
    .plan(Lifecycle {
        health,
        pods: pod::by_node(&pods),
        grace,
    });
    Ok(())
}

struct Health {
    nodes: Informer<Node>,
    leases: Informer<Lease>,
    monitor: Mutex<Monitor>,
}

fn lease_of(node: &Str) -> Key {
    Key::new("kube-node-lease", node)
}

impl Health {
    fn heartbeat(&self, node: &Object<Node>) -> Heartbeat {
        Heartbeat::of(
            node,
            self.leases
                .get(&lease_of(node.meta.name()))
                .and_then(|lease| lease.renewed),
        )
    }

    /// Each term of leadership begins with a new monitor, and so gives every node its whole grace period.
    fn watch(
        self: Arc<Self>,
        options: NodeLifecycle,
        queue: Queue<Key>,
    ) -> impl Future<Output = ()> + Send {
        let period = monitor::period(&options);
        *self.monitor.lock() = Monitor::new(options);
        self.look(&queue);
        async move {
            loop {
                tokio::time::sleep(period).await;
                self.look(&queue);
            }
        }
    }

    fn look(&self, queue: &Queue<Key>) {
        let nodes: Vec<_> = self
            .nodes
            .all()
            .into_iter()
            .map(|node| (self.heartbeat(&node), node))
            .collect();
        // A list after a change of leader is not a failure, and the live read covers it.
        let blind = self.nodes.error().is_some() || self.leases.error().is_some();
        let mut monitor = self.monitor.lock();
        for name in monitor.look(&nodes, blind) {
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

pub struct Facts {
    node: Ref<Node>,
    heartbeat: Heartbeat,
    verdict: Verdict,
    /// If its state is unknown: those of its pods that still count as ready.
    ready_pods: Vec<Ref<Pod>>,
}

impl Planner for Lifecycle {
    type Key = Key;
    type Snapshot = (Key, Option<Facts>);
    /// The node whose arrival has been announced.
    type Memory = Option<Uid>;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let facts = self.health.nodes.get(key).map(|node| {
            let mut ready_pods = if node.ready() == Truth::Unknown {
                self.pods.get(&key.name)
            } else {
                Vec::new()
            };
            ready_pods.retain(|pod| pod.is_ready());
            let verdict = self.health.monitor.lock().verdict(node.meta.uid());
            Facts {
                heartbeat: self.health.heartbeat(&node),
                verdict,
                ready_pods,
                node,
            }
        });
        Some((key.clone(), facts))
    }

    fn plan(&self, (key, facts): &Self::Snapshot, announced: &mut Option<Uid>, plan: &mut Plan) {
        if let Some(facts) = facts {
            decide(facts, plan);
            admit_doubt(facts, self.grace, plan);
        }
        let uid = facts.as_ref().map(|facts| facts.node.meta.uid().clone());
        if uid == *announced || plan.is_follow_up() || !plan.pending_reads().is_empty() {
            return;
        }
        let name = &key.name;
        let changes = [
            (
                std::mem::replace(announced, uid.clone()),
                "RemovingNode",
                format!("Removing Node {name} from"),
            ),
            (uid, "RegisteredNode", format!("Registered Node {name} in")),
        ];
        for (uid, reason, text) in changes {
            let subject = uid.map(|uid| Subject::named(&Node::KIND, key.clone(), uid));
            let message = format!("Node {name} event: {text} Controller");
            for subject in subject {
                plan.notice(Notice::normal(subject, reason, &message));
            }
        }
    }
}

/// No write depends on this, so it may trust the kubelet's clock.
fn admit_doubt(
    Facts {
        node,
        heartbeat,
        verdict,
        ..
    }: &Facts,
    grace: Duration,
    plan: &mut Plan,
) {
    let looks_silent = heartbeat.latest().unwrap_or(node.meta.created()) + grace < plan.now();
    if looks_silent && node.ready() != Truth::Unknown && verdict.expired.is_none() {
        plan.undecided(
            "its last heartbeat is old, and it takes a grace period to see whether it is silent",
        );
    } else if matches!(node.ready(), Truth::False | Truth::Unknown)
        && verdict.eviction == Eviction::Queued
    {
        plan.undecided(
            "it is not ready, and its zone's eviction rate decides when it gets its taint",
        );
    }
}

/// None of the three waits for another, so a refused status holds up no taint. What follows from a new status is
/// planned once that is written.
fn decide(facts: &Facts, plan: &mut Plan) {
    silence::give_up(facts, plan);
    taints::align(facts, plan);
    silence::mark_pods(facts, plan);
}
