//! What each node needs by itself: a pod where there is none, and the removal of those that ended or are too many.

use trimtab_runtime::{
    plan::Plan,
    record::{Notice, Subject},
    view::Ref,
};

use super::{
    Fit, Memory, Site, State,
    moves::Moves,
    rolling::{self, Budget, Pair},
};
use crate::{
    views::pod::{Phase, Pod, is_active},
    workloads::pods,
};

pub(super) fn advance(plan: &mut Plan, state: &State<'_>, memory: &mut Memory) {
    memory
        .failed
        .forget_calm_places(&state.set.meta, plan.now());
    memory
        .succeeded
        .forget_calm_places(&state.set.meta, plan.now());
    memory.refusals.observe(plan);
    let mut sites = Vec::from_iter(state.sites);
    memory.refusals.sort(&mut sites, |site| site.node.clone());

    let desired = sites
        .iter()
        .filter(|site| site.fit == Fit::Run)
        .map(|site| site.weight)
        .sum();
    let budget = Budget::of(state.set, desired);
    let surging = budget.is_some_and(|budget| budget.surge > 0);
    let mut moves = Moves::default();
    let mut pairs = Vec::new();
    for site in sites {
        let present = site.pods.iter().filter(|pod| !pod.meta.is_deleting());
        match site.fit {
            Fit::Run | Fit::Stay => {
                clear_ended(plan, state, site, memory);
                pairs.push(tend(plan, state, site, surging, &mut moves));
            }
            Fit::Leave => moves
                .surplus
                .extend(present.map(|pod| (pod, "its node no longer fits"))),
            // One that was bound is the pod garbage collector's, and one that names no node is nobody's.
            Fit::NoNode => moves.surplus.extend(
                present
                    .filter(|pod| pod.node.is_empty() && !site.node.is_empty())
                    .map(|pod| (pod, "its node is gone")),
            ),
        }
    }
    if state.may_roll {
        rolling::roll(plan, state, &pairs, budget, desired, &mut moves);
    }
    moves.write(plan, state);
    memory.refusals.conclude(plan);
}

fn clear_ended(plan: &mut Plan, state: &State<'_>, site: &Site, memory: &mut Memory) {
    for pod in site
        .pods
        .iter()
        .filter(|pod| pod.has_ended() && !pod.meta.is_deleting())
    {
        let is_due = match pod.phase {
            Phase::Failed => memory
                .failed
                .allows(plan, &state.set.meta, &site.node, &pod.meta),
            _ => memory
                .succeeded
                .allows(plan, &state.set.meta, &site.node, &pod.meta),
        };
        if is_due {
            let found = format!("daemon pod {} on node {}", pod.meta.key(), site.node);
            let notice = if pod.phase == Phase::Failed {
                Notice::warning(
                    state.set,
                    "FailedDaemonPod",
                    format!("Found failed {found}, will try to kill it"),
                )
            } else {
                Notice::normal(
                    state.set,
                    "SucceededDaemonPod",
                    format!("Found succeeded {found}, will try to delete it"),
                )
            };
            plan.write(
                pods::delete(&Subject::from(state.set), pod, "it has ended").on_success(notice),
            );
        }
    }
}

/// Brings a node to one pod, or in a surge to one old and one new, and says which those are.
fn tend<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    site: &'a Site,
    surging: bool,
    moves: &mut Moves<'a>,
) -> Pair<'a> {
    // Only a surge may start a pod beside one that is still shutting down.
    let occupies = |pod: &&Ref<Pod>| !pod.meta.is_deleting() || !(surging || pod.has_ended());
    if site.fit == Fit::Run && !site.pods.iter().any(|pod| occupies(&pod)) {
        moves.vacancies.push(&site.node);
    }
    let mut active: Vec<_> = site.pods.iter().filter(|pod| is_active(pod)).collect();
    active.sort_by_key(|pod| {
        (
            surging && !pod.is_ready(),
            pod.node.is_empty(),
            pod.meta.created(),
            pod.meta.name(),
        )
    });
    let mut pair = Pair {
        site,
        old: None,
        new: None,
    };
    for pod in active {
        let is_full = !surging && pair.old.or(pair.new).is_some();
        match if state.is_updated(pod) {
            &mut pair.new
        } else {
            &mut pair.old
        } {
            place @ None if !is_full => *place = Some(pod),
            _ => moves.surplus.push((pod, "its node has another pod")),
        }
    }
    if let (Some(old), Some(new)) = (pair.old, pair.new)
        && (!old.is_ready() || state.is_available(plan, new))
    {
        moves
            .surplus
            .push((old, "the new pod on its node takes over"));
    }
    pair
}
