//! Replacing the pods of old revisions, from the highest ordinal down to the partition.

use trimtab_runtime::{
    plan::{Plan, Step},
    record::Notice,
    view::{Object, Ref},
};

use super::{State, budget, names::revision_of, replicas};
use crate::{
    features::Features,
    views::{
        pod::Pod,
        statefulset::{Management, UpdateKind},
    },
    workloads::pods,
};

/// How a rolling update chooses its pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UpdateRules {
    /// `maxUnavailable` is ignored.
    OneAtATime,
    /// The highest outdated pods go, as far as `maxUnavailable` allows.
    WithinBudget,
    /// Likewise, but a Parallel set also replaces every outdated pod that is unavailable anyway.
    UnavailableFirst,
}

impl UpdateRules {
    pub fn of(features: &Features) -> Self {
        if !features.stateful_set_max_unavailable {
            Self::OneAtATime
        } else if features.stateful_set_replaces_unavailable_first {
            Self::UnavailableFirst
        } else {
            Self::WithinBudget
        }
    }
}

/// The deletes of the outdated pods whose turn it is. One that fails stops those after it, since
/// the order is promised.
pub(super) fn next_deletes(plan: &mut Plan, state: &State<'_>) -> Option<Step> {
    let set = state.set;
    if set.spec.strategy.kind == UpdateKind::OnDelete {
        let reason = "somebody to delete its outdated pods, since its strategy is OnDelete";
        wait_if_outdated(plan, state, reason);
        return None;
    }
    if state.outdated(set.first_updated()..).next().is_none() {
        wait_if_outdated(plan, state, "its partition to be lowered");
    }
    let is_parallel = set.spec.management == Management::Parallel;
    let chosen = match state.snapshot.update_rules {
        UpdateRules::OneAtATime => Vec::from_iter(highest_outdated(plan, state)),
        UpdateRules::UnavailableFirst if is_parallel => budget::unavailable_first(plan, state),
        UpdateRules::WithinBudget | UpdateRules::UnavailableFirst => {
            budget::highest_first(plan, state)
        }
    };
    if chosen.is_empty() || !state.may_roll {
        return None;
    }
    let reason = "it is of an old revision, and the update has reached it";
    let deletes = chosen
        .into_iter()
        .map(|pod| replicas::delete(set, pod, reason));
    Some(Step::sequence(deletes))
}

/// The highest outdated pod, once all above it are healthy.
fn highest_outdated<'a>(plan: &mut Plan, state: &'a State<'_>) -> Option<&'a Ref<Pod>> {
    let reached = state.reached();
    let outdated = state.outdated(reached.clone()).next_back();
    let unhealthy = state.unhealthy(reached.clone()).next_back();
    let candidates = outdated.into_iter().chain(unhealthy);
    let (ordinal, pod) = candidates.max_by_key(|(ordinal, _)| *ordinal)?;
    // A pod that is missing or has ended is replaced first.
    let mut missing_above = state.census.vacancies(ordinal..reached.end);
    if pod.has_ended() || missing_above.next().is_some() {
        return None;
    }
    if state.is_outdated(pod) && !pod.meta.is_deleting() {
        return Some(pod);
    }
    replicas::wait_for(plan, pod);
    None
}

fn wait_if_outdated(plan: &mut Plan, state: &State<'_>, reason: &str) {
    let mut outdated = state.outdated(..).map(|(_, pod)| pod).peekable();
    if outdated.peek().is_some() {
        plan.wait(reason, outdated.map(pods::reference));
    }
}

/// Whether the pod is unready on a revision that it is meant to leave, and that shows no sign of
/// working.
pub(super) fn is_abandoned(state: &State<'_>, ordinal: i32, pod: &Object<Pod>) -> bool {
    let revision = revision_of(pod);
    let pods = state.census.tally().revisions.get(revision);
    let works = pods.is_some_and(|pods| pods.ready > 0);
    state.set.spec.strategy.kind == UpdateKind::RollingUpdate
        && ordinal >= state.set.first_updated()
        && !pod.is_ready()
        && !pod.meta.is_deleting()
        && state.update.name != revision
        && (state.current != revision || !works)
}

/// An abandoned pod blocks an ordered set for ever, even after its template is corrected. It is
/// replaced if a flag allows that. Otherwise the user is told how to do it.
pub(super) fn unblock(plan: &mut Plan, state: &State<'_>, pod: &Ref<Pod>) {
    if state.snapshot.replace_abandoned && state.may_roll {
        let reason = "it is unready on a revision that was given up";
        return plan.write(replicas::delete(state.set, pod, reason));
    }
    let name = pod.meta.name();
    let namespace = pod.meta.namespace();
    let revision = revision_of(pod);
    let advice = format!("if it will not recover, run `kubectl delete pod {name} -n {namespace}`");
    let message = format!(
        "The rollout waits for pod {name}, which is not ready on the old revision {revision}; \
         {advice}"
    );
    plan.notice(Notice::warning(state.set, "RolloutBlocked", message));
    let reason = format!("pod {name} of the old revision {revision} to be ready; {advice}");
    plan.wait(reason, [pods::reference(pod)]);
}
