//! Nodes, and what a lost one means for its pods.

use std::time::Duration;

use trimtab_api::Time;
use trimtab_controllers::views::node::{NO_EXECUTE, NO_SCHEDULE, Taint};

use super::{
    Gap, Judge, Judged, LONG, USUAL, assessment::Assessment, budgets,
    control_plane::manager_outage, missing,
};
use crate::{
    diagnosis::{
        code::Code,
        facts::Term,
        finding::{Cause, ObjectRef},
        kinds,
        object::{Object, time_of},
        pod::{MIRROR, Pod},
    },
    json::text,
    text::{age, counted, shell_word},
};

const PRESSURES: [(&str, &str); 4] = [
    ("MemoryPressure", "is short of memory"),
    ("DiskPressure", "is short of disk space"),
    ("PIDPressure", "is short of process ids"),
    ("NetworkUnavailable", "has no network"),
];
/// A node's silence after which the manager would have marked it.
const SILENCE: Duration = Duration::from_secs(60);

/// Its taints, with the one that a cordon stands for.
pub fn taints(node: &Object) -> impl Iterator<Item = Taint> {
    let cordon = budgets::is_cordoned(node).then(|| Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: NO_SCHEDULE.into(),
        ..Taint::default()
    });
    let taints = node.items("/spec/taints").iter().map(|taint| Taint {
        key: text(taint, "/key").into(),
        value: text(taint, "/value").into(),
        effect: text(taint, "/effect").into(),
        time_added: time_of(&taint["timeAdded"]),
    });
    taints.chain(cordon)
}

pub fn node(judge: &Judge<'_>, node: &Object) -> Judged {
    if let Some(cause) = not_ready(judge, node) {
        let pods = pods_on(judge, node).unwrap_or_default();
        return Ok(cause.detail(&fate_of_pods(judge, node, &pods)).into());
    }
    if let Some(cause) = pressure(judge, node) {
        return Ok(cause.into());
    }
    if !budgets::is_cordoned(node) {
        return Ok(Assessment::fine("it is ready"));
    }
    drain(judge, node)
}

fn pods_on<'a>(judge: &Judge<'a>, node: &Object) -> Result<Vec<&'a Object>, Gap> {
    judge.find(kinds::POD, "", &Term::Node(node.meta.name().clone()))
}

/// What keeps pods on a node that is being emptied.
pub fn drain(judge: &Judge<'_>, node: &Object) -> Judged {
    let mut pods = pods_on(judge, node)?;
    pods.retain(|pod| is_drained(pod));
    let mut causes = Vec::new();
    for pod in pods.iter().copied() {
        if pod.meta.is_deleting() {
            causes.extend(judge.causes_of([pod]));
        } else {
            causes.extend(budgets::blocking(judge, pod)?);
        }
    }
    let summary = format!(
        "it is cordoned, with {} to evict",
        counted(pods.len(), "pod")
    );
    Ok(Assessment::new(summary, causes))
}

/// Whether a drain has to see this pod go.
fn is_drained(object: &Object) -> bool {
    let controller = object.meta.controller();
    object.annotation(MIRROR).is_none()
        && controller.is_none_or(|owner| owner.kind != "DaemonSet")
        && object.pod().is_some_and(|pod| !pod.has_ended())
}

fn not_ready(judge: &Judge<'_>, node: &Object) -> Option<Cause> {
    let ready = node.condition("Ready").cloned().unwrap_or_default();
    let created = node.meta.created();
    let mut since = ready.last_transition_time.unwrap_or(created);
    let what = match ready.status.as_str() {
        "True" => {
            // Without a manager nobody marks a silent node.
            manager_outage(judge)?;
            let lease = judge
                .get(kinds::LEASE, "kube-node-lease", node.name())
                .ok()??;
            since = lease.time("/spec/renewTime")?;
            if judge.now.since(since) < SILENCE {
                return None;
            }
            "has stopped reporting"
        }
        "Unknown" => "has stopped reporting",
        _ => "is not ready",
    };
    let cause = node
        .cause(Code::NodeNotReady, what)
        .next("check the machine and its kubelet; if it is gone for good, delete the Node")
        .kubectl("describe");
    let is_joining = ready.status != "Unknown" && !ready.is_true() && since < created + USUAL;
    Some(if is_joining {
        judge.wait(cause, created, LONG)
    } else {
        cause.since(since)
    })
}

fn pressure(judge: &Judge<'_>, node: &Object) -> Option<Cause> {
    PRESSURES.iter().find_map(|(name, what)| {
        let condition = node.met(name)?;
        let cause = node
            .cause(Code::NodePressure, *what)
            .detail(&condition.message)
            .next("see what the machine lacks, and what uses it up")
            .kubectl("describe");
        // A new node has no network until its routes are made.
        let created = node.meta.created();
        let cause = match *name {
            "NetworkUnavailable" => judge.wait(cause, created, USUAL),
            _ => cause,
        };
        Some(cause.since(condition.last_transition_time))
    })
}

/// Why the control plane keeps new pods off this node.
pub fn unfit(judge: &Judge<'_>, node: &Object) -> Option<Cause> {
    let cordon = || {
        let what = "is cordoned, and pods wait that no other node would take";
        let cause = node.cause(Code::NodeCordoned, what);
        let name = shell_word(node.name());
        let cause = cause.next("uncordon it, or add a node");
        cause.command(format!("kubectl uncordon {name}"))
    };
    not_ready(judge, node)
        .or_else(|| pressure(judge, node))
        .or_else(|| budgets::is_cordoned(node).then(cordon))
}

/// The cause, if the pod's node is gone or not ready.
pub fn lost(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Option<Cause> {
    let name = &pod.spec.node_name;
    if name.is_empty() {
        return None;
    }
    let Ok(node) = judge.get(kinds::NODE, "", name) else {
        return marked_as_lost(object, pod);
    };
    let Some(node) = node else {
        let cause = missing(Code::NodeMissing, kinds::NODE, "", name);
        let cause = cause.next("wait a minute for the manager to delete its pods");
        if pod.container_statuses().next().is_none() {
            // No kubelet has had it, so its successor may well name the same node.
            return Some(judge.fault(cause, object.meta.created()));
        }
        // An autoscaler leaves such pods behind with each node that it removes.
        let unready = object.unmet("Ready").and_then(|it| it.last_transition_time);
        let cause = judge.wait(cause, unready.unwrap_or(judge.now), LONG);
        return manager_outage(judge).or(Some(cause.since(unready)));
    };
    let cause = not_ready(judge, node)?;
    // A joining node's first pods, such as its network's, are what it waits for.
    let is_joining = !cause.is_stuck();
    (!is_joining).then(|| cause.detail(&fate_of_pods(judge, node, &[object])))
}

/// For a role that may not read nodes. Only the manager makes a pod unready whose containers are
/// ready and that has no gate, and it does so when the node is lost.
fn marked_as_lost(object: &Object, pod: &Pod) -> Option<Cause> {
    let ready = object.unmet("Ready")?;
    let is_marked = object.met("ContainersReady").is_some() && pod.spec.readiness_gates.is_empty();
    let node = ObjectRef::new(kinds::NODE, "", &pod.spec.node_name);
    let cause = Cause::new(Code::NodeNotReady, node, "is not ready");
    let cause = cause.next("have the machine and its kubelet checked");
    is_marked.then(|| cause.since(ready.last_transition_time).kubectl("describe"))
}

/// When a taint of the node evicts the pod.
fn eviction(node: &Object, pod: &Pod) -> Option<Time> {
    let deadline = |taint: Taint| {
        let added = taint.time_added?;
        let mut tolerations = pod.spec.tolerations.iter();
        match tolerations.find(|it| it.tolerates(&taint)) {
            Some(toleration) => Some(added.plus_seconds(toleration.seconds?)),
            None => Some(added),
        }
    };
    let evicting = taints(node).filter(|taint| taint.effect == NO_EXECUTE);
    evicting.filter_map(deadline).min()
}

/// What the node says of itself, and what becomes of these pods.
fn fate_of_pods(judge: &Judge<'_>, node: &Object, pods: &[&Object]) -> String {
    let active = pods.iter().filter(|pod| pod.is_active());
    let due = active.filter_map(|pod| eviction(node, pod.pod()?)).min();
    let fate = if let Some(due) = due.filter(|due| *due > judge.now) {
        format!(
            "Its pods will be evicted in {}, at {due}.",
            age(due.since(judge.now))
        )
    } else if due.is_some() {
        "Its pods are due to be evicted.".to_owned()
    } else if pods.iter().any(|pod| pod.meta.is_deleting()) {
        "Its deleted pods stay until it is back, or is itself deleted.".to_owned()
    } else if pods.is_empty() {
        String::new()
    } else if taints(node).any(|taint| taint.effect == NO_EXECUTE) {
        "Its pods tolerate that, and will not be evicted.".to_owned()
    } else {
        "No eviction is scheduled: the manager holds back while many nodes are down.".to_owned()
    };
    let own_words = node.condition("Ready").filter(|it| it.status == "False");
    let own_words = own_words.map_or("", |it| it.message.as_str());
    format!("{fate} {own_words}")
}
