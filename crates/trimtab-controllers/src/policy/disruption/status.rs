//! Works out how many evictions a budget allows, and writes its status.

use std::time::Duration;

use trimtab_api::Time;
use trimtab_runtime::{
    plan::{Plan, Update},
    record::Notice,
    view::{Object, Ref},
};

use super::{Snapshot, evictions, scales::Scales, takeover::Takeover};
use crate::{
    conditions::{Conditions, FALSE, Standard, TRUE},
    views::{
        disruption_budget::{DisruptionBudget, STATUS, Spec, Status},
        pod::{Pod, is_active},
    },
    workloads,
};

const ALLOWED: &str = "DisruptionAllowed";
/// No watch shows that a custom controller has appeared, has gained a scale or has been scaled.
const RETRY: Duration = Duration::from_secs(30);

/// Whether the budget depends on how many pods there should be.
fn is_relative(spec: &Spec) -> bool {
    spec.max_unavailable.is_some()
        || spec
            .min_available
            .as_ref()
            .is_some_and(|min| min.as_int().is_none())
}

pub fn report(snapshot: &Snapshot, takeover: &mut Takeover, plan: &mut Plan) {
    let Snapshot { budget, pods, .. } = snapshot;
    if pods.is_empty() {
        plan.notice(Notice::normal(budget, "NoPods", "No matching pods found"));
    }
    let Some(counts) = expected_and_desired(snapshot, plan) else {
        return;
    };
    let BudgetCounts {
        scales,
        expected,
        desired,
    } = match counts {
        Ok(counts) => counts,
        Err(cause) => {
            allow_nothing(budget, &cause, plan);
            return;
        }
    };
    let (disrupted_pods, overdue) = evictions::pending(snapshot, plan);
    let is_healthy = |pod: &Object<Pod>| {
        pod.is_ready() && is_active(pod) && !disrupted_pods.contains_key(pod.meta.name())
    };
    let healthy = scales.count(pods, is_healthy);
    let allowed = if expected > 0 {
        healthy.saturating_sub(desired).max(0)
    } else {
        0
    };
    if allowed == 0 && healthy < expected {
        let reason = format!(
            "more healthy pods before it allows an eviction: it needs {desired} and has {healthy}"
        );
        plan.wait(
            reason,
            pods.iter()
                .filter(|pod| !is_healthy(pod))
                .map(|pod| (Pod::KIND, pod.meta.key())),
        );
    }
    let mut status = Status {
        observed_generation: budget.meta.generation(),
        disrupted_pods,
        disruptions_allowed: allowed,
        current_healthy: healthy,
        desired_healthy: desired,
        expected_pods: expected,
        conditions: budget.status.conditions.clone(),
    };
    let (truth, reason) = if allowed > 0 {
        (TRUE, "SufficientPods")
    } else {
        (FALSE, "InsufficientPods")
    };
    set_condition(&mut status, truth, reason, "", plan.now());
    let is_inherited =
        !is_relative(&budget.spec) && takeover.keeps(&budget.status, &status, pods.len());
    if status != budget.status && !is_inherited {
        let urgent = bears_on_evictions(&budget.status, &status);
        let update = Update::of(budget)
            .subresource("status")
            .merge(STATUS, status);
        let mut write =
            update.because(format!("it needs {desired} healthy pods and has {healthy}"));
        for notice in overdue {
            write = write.on_success(notice);
        }
        workloads::report(plan, write, urgent);
    }
}

/// Whether the API server would treat an eviction differently under the new status, so that it must
/// be written at once.
pub fn bears_on_evictions(old: &Status, new: &Status) -> bool {
    // An unready pod may be evicted while enough others are healthy.
    let lets_unready_go =
        |it: &Status| it.desired_healthy > 0 && it.current_healthy >= it.desired_healthy;
    old.disruptions_allowed != new.disruptions_allowed
        // Evictions are refused while the observed generation lags.
        || old.observed_generation != new.observed_generation
        || lets_unready_go(old) != lets_unready_go(new)
        // An evicted pod that stays listed would be mistaken for its successor of the same name.
        || old.disrupted_pods != new.disrupted_pods
}

struct BudgetCounts {
    scales: Scales,
    /// How many pods there should be.
    expected: i32,
    /// How many of them have to be healthy.
    desired: i32,
}

fn expected_and_desired(
    snapshot: &Snapshot,
    plan: &mut Plan,
) -> Option<Result<BudgetCounts, String>> {
    let Snapshot {
        budget,
        pods,
        workloads,
        catalog,
    } = snapshot;
    let spec = &budget.spec;
    if !is_relative(spec) {
        let min = spec.min_available.as_ref().and_then(|min| min.as_int());
        let scales = Scales::cached(workloads);
        let (expected, desired) = min.map_or((0, 0), |min| (scales.count(pods, is_active), min));
        return Some(Ok(BudgetCounts {
            scales,
            expected,
            desired,
        }));
    }
    if workloads
        .iter()
        .any(|workload| workload.cached.is_none() && workload.is_active)
    {
        plan.wake_in(RETRY);
    }
    let is_unmanaged = |pod: &Ref<Pod>| is_active(pod) && pod.meta.controller().is_none();
    if let Some(selector) = &spec.selector
        && pods.iter().any(is_unmanaged)
    {
        let message = format!(
            "Pods selected by this PodDisruptionBudget (selector: {selector}) were found to be \
             unmanaged. As a result, the status of the PDB cannot be calculated correctly, which \
             may result in undefined behavior. To account for these pods please set \
             \".spec.minAvailable\" field of the PDB to an integer value."
        );
        plan.notice(Notice::warning(budget, "UnmanagedPods", message));
    }
    let scales = Scales::read(workloads, catalog.as_deref(), plan)?;
    Some(scales.and_then(|scales| relative_counts(spec, scales)))
}

fn relative_counts(spec: &Spec, scales: Scales) -> Result<BudgetCounts, String> {
    let expected = scales.total();
    let desired = match (&spec.max_unavailable, &spec.min_available) {
        (Some(max), _) => max
            .scaled_up(expected)
            .map(|max| expected.saturating_sub(max).max(0)),
        (None, min) => min.as_ref().map_or(Ok(0), |min| min.scaled_up(expected)),
    };
    let desired = desired.map_err(|error| error.to_string())?;
    Ok(BudgetCounts {
        scales,
        expected,
        desired,
    })
}

/// A budget that cannot be worked out allows nothing.
fn allow_nothing(budget: &Ref<DisruptionBudget>, cause: &str, plan: &mut Plan) {
    let message = format!("Failed to calculate the number of expected pods: {cause}");
    plan.notice(Notice::warning(
        budget,
        "CalculateExpectedPodCountFailed",
        message,
    ));
    plan.wait(format!("the scale of its pods' controllers: {cause}"), []);
    plan.wake_in(RETRY);
    let mut status = Status {
        disruptions_allowed: 0,
        ..budget.status.clone()
    };
    // The cause may name any one of several pods, which is no reason to write.
    let without_pod = |text: &str| {
        text.split_once(" for pod ")
            .map_or(text, |(rest, _)| rest)
            .to_owned()
    };
    let known = status
        .conditions
        .find(ALLOWED)
        .filter(|known| without_pod(&known.message) == without_pod(cause));
    let message = known.map_or(cause.into(), |known| known.message.clone());
    set_condition(&mut status, FALSE, "SyncFailed", &message, plan.now());
    let update = Update::of(budget)
        .subresource("status")
        .merge(STATUS, status);
    plan.status(update.because(format!("its expected pods cannot be counted: {cause}")));
}

fn set_condition(status: &mut Status, truth: &str, reason: &str, message: &str, now: Time) {
    let since = status
        .conditions
        .find(ALLOWED)
        .filter(|known| known.status == truth)
        .and_then(|it| it.last_transition);
    status.conditions.put(Standard {
        kind: ALLOWED.into(),
        status: truth.into(),
        observed_generation: status.observed_generation,
        last_transition: since.or(Some(now.truncated())),
        reason: reason.into(),
        message: message.into(),
    });
}
