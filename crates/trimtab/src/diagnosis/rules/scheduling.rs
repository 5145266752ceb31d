//! Why a pod has no node.

use trimtab_api::{Time, wire::Message};
use trimtab_controllers::views::node::Taint;

use super::{BRIEF, Judge, LONG, USUAL, control_plane::scheduler_outage, nodes};
use crate::{
    diagnosis::{
        code::Code,
        finding::Cause,
        kinds,
        object::Object,
        pod::{Condition, Pod, Spec},
    },
    text::excerpt,
};

/// The events by which the cluster autoscaler and Karpenter promise a pod a node.
const PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

pub fn unscheduled(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Cause {
    let created = object.meta.created();
    if let Some(gate) = pod.spec.scheduling_gates.first() {
        let what = format!("is held back by its scheduling gate {}", gate.name);
        let cause = object.cause(Code::SchedulingGated, what);
        let cause = cause.next("check the controller that is to remove the gate");
        return judge.wait(cause, created, LONG);
    }
    let refusal = object.unmet("PodScheduled");
    let refusal = refusal.filter(|it| it.reason != "SchedulingGated");
    let since = refusal.and_then(|it| it.last_transition_time);
    let since = since.unwrap_or(created);
    let cause = no_node_fits(judge, object, pod)
        .or_else(|| refusal.map(|refusal| refused(object, refusal)));
    let Some(cause) = cause else {
        return unseen(judge, object, pod, since);
    };
    if let Some(promise) = PROMISES.iter().find_map(|it| judge.event(object, it)) {
        return judge.wait(cause.detail(promise.message), since, LONG);
    }
    if !pod.status.nominated_node_name.is_empty() || may_get_room(judge, object, &cause) {
        return judge.wait(cause, since, USUAL);
    }
    // A node's own fault keeps its verdict and its age.
    if cause.code == Code::NodeNotReady {
        return cause;
    }
    judge.fault(cause, since)
}

/// Whether a pod that is on its way out may be what stands in the way, as in a rolling update.
fn may_get_room(judge: &Judge<'_>, object: &Object, cause: &Cause) -> bool {
    let is_about_room = matches!(
        cause.code,
        Code::InsufficientResources | Code::Unschedulable
    );
    is_about_room && judge.has_leaving_pod(object.namespace())
}

fn selects(pod: &Pod, node: &Object) -> bool {
    let required = pod.spec.affinity.nodes.required.as_ref();
    node.meta.labels().contains_all(&pod.spec.node_selector)
        && required.is_none_or(|required| required.matches(&node.meta))
}

fn untolerated(pod: &Pod, node: &Object) -> Option<Taint> {
    let tolerations = &pod.spec.tolerations;
    let mut taints = nodes::taints(node).filter(|taint| taint.effect != "PreferNoSchedule");
    taints.find(|taint| !tolerations.iter().any(|it| it.tolerates(taint)))
}

/// The cause, if labels and taints alone rule out every node. Pods that ask for the same share one
/// look at the nodes.
fn no_node_fits(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Option<Cause> {
    let demands = Spec {
        node_selector: pod.spec.node_selector.clone(),
        affinity: pod.spec.affinity.clone(),
        tolerations: pod.spec.tolerations.clone(),
        ..Spec::default()
    };
    let mut misfits = judge.misfits.borrow_mut();
    let known = misfits.entry(demands.encode());
    let cause = known
        .or_insert_with(|| misfit(judge, object, pod))
        .clone()?;
    if cause.object.kind != kinds::POD {
        return Some(cause);
    }
    Some(
        object
            .cause(cause.code, cause.what)
            .next(cause.next)
            .command(cause.command),
    )
}

fn misfit(judge: &Judge<'_>, object: &Object, pod: &Pod) -> Option<Cause> {
    let all = judge.list(kinds::NODE, "").ok()?;
    let mut barred = Vec::new();
    for node in all.iter().filter(|node| selects(pod, node)) {
        barred.push((*node, untolerated(pod, node)?));
    }
    // A taint that the control plane set will pass, so such a node is the better lead.
    let is_passing = |(_, taint): &&(&Object, Taint)| taint.key.starts_with("node.kubernetes.io/");
    if let Some((node, _)) = barred.iter().find(is_passing)
        && let Some(cause) = nodes::unfit(judge, node)
    {
        return Some(cause);
    }
    let cause = if let Some((_, taint)) = barred.first() {
        let what = format!(
            "does not tolerate the taint {} of the nodes that would do",
            taint.key
        );
        let cause = object.cause(Code::UntoleratedTaint, what);
        cause.next("add a toleration, or remove the taint")
    } else if all.is_empty() {
        let cause = object.cause(Code::NoMatchingNode, "has no node: the cluster has none");
        cause.next("add a node")
    } else {
        let labels = pod.spec.node_selector.entries().iter();
        let labels: Vec<_> = labels
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let has_labels = |node: &&Object| node.meta.labels().contains_all(&pod.spec.node_selector);
        let what = if all.iter().any(has_labels) {
            "has a node affinity that no node matches".to_owned()
        } else {
            format!(
                "asks for a node with {}, and there is none",
                excerpt(&labels.join(","))
            )
        };
        let cause = object.cause(Code::NoMatchingNode, what);
        let cause = cause.next("correct the pod's spec, or label a node");
        cause.command("kubectl get nodes --show-labels".into())
    };
    Some(cause)
}

/// The scheduler's own account, without its remarks on preemption.
fn refused(object: &Object, refusal: &Condition) -> Cause {
    let message = refusal.message.as_str();
    let account = message.split(" preemption:").next().unwrap_or(message);
    let account = account.trim_end_matches(" no new claims to deallocate,");
    let lacking = account.split("Insufficient ").skip(1);
    let lacking = lacking.filter_map(|rest| rest.split([',', ' ']).next());
    let mut lacking: Vec<_> = lacking.map(|it| it.trim_end_matches('.')).collect();
    if account.contains("Too many pods") {
        lacking.push("room for pods");
    }
    let cause = if lacking.is_empty() {
        let cause = object.cause(Code::Unschedulable, "fits on no node");
        cause.next("relax the rule that the scheduler names, or add a node that meets it")
    } else {
        let what = format!(
            "finds no node with enough {}",
            excerpt(&lacking.join(" and "))
        );
        let cause = object.cause(Code::InsufficientResources, what);
        cause.next("lower its requests, or add a node")
    };
    cause.detail(account).kubectl("describe")
}

/// A pod of which no scheduler has said anything.
fn unseen(judge: &Judge<'_>, object: &Object, pod: &Pod, since: Time) -> Cause {
    let scheduler = &pod.spec.scheduler_name;
    let is_default = matches!(scheduler.as_str(), "" | "default-scheduler");
    if let Some(outage) = scheduler_outage(judge).filter(|_| is_default) {
        return outage;
    }
    let what = format!("waits for the scheduler {scheduler} to look at it");
    let cause = object.cause(Code::AwaitsScheduler, what);
    let cause = cause.next("check that a scheduler of that name runs");
    let limit = if is_default {
        // It may have a long queue.
        USUAL
    } else if pod.status.nominated_node_name.is_empty() {
        BRIEF
    } else {
        // Fargate's scheduler names the node, and then starts a machine for it.
        LONG
    };
    judge.wait(cause, since, limit)
}
