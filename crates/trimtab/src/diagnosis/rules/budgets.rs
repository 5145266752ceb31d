//! PodDisruptionBudgets, and the drains that they block.

use serde::Deserialize;
use trimtab_api::Selector;

use super::{
    Gap, Judge, Judged, USUAL, assessment::Assessment, control_plane::unobserved, unreadable,
};
use crate::{
    diagnosis::{code::Code, finding::Cause, kinds, object::Object, pod::Pod},
    text::{counted, shell_word},
};

pub fn is_cordoned(node: &Object) -> bool {
    node.field("/spec/unschedulable") == true
}

/// A budget without one selects nothing.
fn selector(budget: &Object) -> Option<Selector> {
    Option::deserialize(budget.field("/spec/selector")).ok()?
}

pub fn budget(judge: &Judge<'_>, budget: &Object) -> Judged {
    if let Some(failure) = budget
        .unmet("DisruptionAllowed")
        .filter(|it| it.reason == "SyncFailed")
    {
        let what = "cannot be worked out, so it allows no eviction";
        let cause = budget
            .cause(Code::BudgetInvalid, what)
            .detail(&failure.message);
        let cause = cause.next("give it a whole number as minAvailable, or select other pods");
        return Ok(cause.since(failure.last_transition_time).into());
    }
    if let Some(cause) = unobserved(judge, budget) {
        return Ok(cause.into());
    }
    let allowed = budget.count("/status/disruptionsAllowed");
    if allowed > 0 {
        return Ok(Assessment::fine(format!(
            "it allows {}",
            counted(allowed, "eviction")
        )));
    }
    let Some(selector) = selector(budget) else {
        return Ok(Assessment::fine("it selects no pod"));
    };
    let pods = judge.selected_pods(budget.namespace(), &selector)?;
    if !pods.iter().any(|pod| pod.is_active()) {
        return Ok(Assessment::fine("it selects no pod"));
    }
    let healthy = budget.count("/status/currentHealthy");
    let needed = budget.count("/status/desiredHealthy");
    let summary = format!("it allows no eviction: it needs {needed} healthy, and has {healthy}");
    let drained = drained_node(judge, budget, &pods);
    let node = drained.as_ref().ok().copied().flatten();

    let is_too_strict = needed >= budget.count("/status/expectedPods");
    let mut causes = Vec::new();
    if !is_too_strict {
        causes = judge.causes_of(pods.iter().copied().filter(|pod| !pod.is_ready()));
    }
    if causes.is_empty() {
        let cause = match node {
            Some(node) => {
                let what = format!("blocks the drain of {}", node.name());
                budget.cause(Code::BudgetBlocksDrain, what)
            }
            None => budget.cause(Code::BudgetAllowsNone, "would block any drain"),
        };
        let since = budget
            .unmet("DisruptionAllowed")
            .and_then(|it| it.last_transition_time);
        let since = since.unwrap_or(budget.edited());
        let cause = cause
            .next("add a replica, or loosen the budget")
            .kubectl("edit");
        causes.push(if is_too_strict {
            let detail = format!("It needs all of its {} to stay.", counted(healthy, "pod"));
            cause.detail(&detail).since(since)
        } else {
            // An evicted pod has yet to be replaced.
            judge.wait(cause, budget.touched(), USUAL)
        });
    }
    // Until there is a drain, it holds nothing up.
    let mut assessment = Assessment::new(summary, causes).routine_if(node.is_none());
    if let Err(Gap(Some(unread))) = drained {
        assessment.doubt = Some(unreadable(&budget.reference, &unread));
    }
    Ok(assessment)
}

/// A cordoned or deleted node on which the budget keeps one of these pods.
fn drained_node<'a>(
    judge: &Judge<'a>,
    budget: &Object,
    pods: &[&Object],
) -> Result<Option<&'a Object>, Gap> {
    let protected = pods.iter().filter(|pod| is_protected(budget, pod));
    let node = |pod: &Pod| judge.get(kinds::NODE, "", &pod.spec.node_name);
    // Each node is asked for before any gap is passed on, so that all are read at once.
    let nodes: Vec<_> = protected.filter_map(|it| it.pod()).map(node).collect();
    let nodes: Vec<_> = nodes.into_iter().collect::<Result<_, _>>()?;
    let is_drained = |node: &&Object| is_cordoned(node) || node.meta.is_deleting();
    Ok(nodes.into_iter().flatten().find(is_drained))
}

/// Whether a budget that allows no eviction refuses this pod's.
fn is_protected(budget: &Object, object: &Object) -> bool {
    let is_running = object
        .pod()
        .is_some_and(|pod| pod.status.phase == "Running");
    let is_met = budget.count("/status/currentHealthy") >= budget.count("/status/desiredHealthy");
    let spares_unready =
        !is_met && budget.text("/spec/unhealthyPodEvictionPolicy") != "AlwaysAllow";
    let is_daemon = object
        .meta
        .controller()
        .is_some_and(|it| it.kind == "DaemonSet");
    object.is_active() && is_running && !is_daemon && (object.is_ready() || spares_unready)
}

/// What keeps this pod from being evicted.
pub fn blocking(judge: &Judge<'_>, pod: &Object) -> Result<Vec<Cause>, Gap> {
    let mut budgets = judge.list(kinds::BUDGET, pod.namespace())?;
    budgets.retain(|it| selector(it).is_some_and(|it| it.matches(pod.meta.labels())));
    Ok(match budgets[..] {
        [first, second, ..] if pod.is_ready() => {
            let what = format!(
                "shares pods with the budget {}, so none can be evicted",
                second.name()
            );
            let command = format!("kubectl get pdb -n {}", shell_word(pod.namespace()));
            let cause = first.cause(Code::BudgetsOverlap, what);
            let cause = cause.next("let only one budget select each pod");
            vec![
                cause
                    .command(command)
                    .since(first.edited().max(second.edited())),
            ]
        }
        [only] if only.count("/status/disruptionsAllowed") == 0 && is_protected(only, pod) => {
            judge.causes_of([only])
        }
        _ => Vec::new(),
    })
}
