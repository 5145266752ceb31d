//! Which pods are made and deleted next. Scaling comes before updating; `OrderedReady` does one thing at a time.

use std::collections::BTreeSet;

use trimtab_api::Key;
use trimtab_runtime::{
    plan::{Plan, Step, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    Memory, Respawns, State, claims,
    identity::{self, Source, pod_name},
    revision_of,
};
use crate::{
    views::{
        pod::{Phase, Pod},
        statefulset::{Management, UpdateKind},
    },
    workloads::{pods, refusals::Refusals},
};

pub(super) fn advance(plan: &mut Plan, state: &State<'_>, memory: &mut Memory) {
    let Some(source) = Source::find(plan, state) else {
        return;
    };
    let leaving = leaving(plan, state, &mut memory.highest_start);
    for (ordinal, pod) in &state.pods {
        plan.write(Step::all(identity::repair(state.set, *ordinal, pod)));
        plan.write(Step::all(claims::retention(
            state,
            *ordinal,
            pod,
            leaving.contains(ordinal),
        )));
        if pod.phase == Phase::Pending
            && !pod.meta.is_deleting()
            && state.set.ordinals().contains(ordinal)
        {
            plan.write(Step::all(claims::missing(state, *ordinal)));
        }
    }
    if state.set.spec.management == Management::Parallel {
        fill_in_parallel(plan, state, &source, &mut memory.refusals);
        delete_in_parallel(plan, state, &leaving, &mut memory.respawns);
    } else {
        in_order(plan, state, &source, &mut memory.respawns);
    }
}

/// The surplus ordinals whose removal does not wait for the wanted ones.
fn leaving(plan: &mut Plan, state: &State<'_>, highest_start: &mut Option<i32>) -> BTreeSet<i32> {
    let wanted = state.set.ordinals();
    let vacancies = state.snapshot.vacancies.len();
    let surplus: Vec<i32> = state
        .pods
        .keys()
        .copied()
        .filter(|ordinal| !wanted.contains(ordinal))
        .collect();
    *highest_start = if surplus.is_empty() {
        Some(wanted.start)
    } else {
        highest_start.map(|it| it.max(wanted.start))
    };
    let may_have_been_lowered = match *highest_start {
        Some(highest) => highest > wanted.start,
        None => !wanted.is_empty() && !state.pods.contains_key(&wanted.start),
    };
    let Some(lowest) = surplus.first() else {
        return BTreeSet::new();
    };
    let staying = if state.set.spec.management != Management::Parallel {
        let mut kept = state
            .pods
            .iter()
            .filter(|(ordinal, _)| wanted.contains(ordinal));
        if vacancies == 0 && kept.all(|(_, pod)| is_healthy(plan, state, pod)) {
            0
        } else {
            surplus.len()
        }
    } else if *lowest < wanted.start || may_have_been_lowered {
        // A change of `ordinals.start` is no scale-down: each vacancy is the replacement of a surplus pod.
        vacancies
    } else {
        0
    };
    surplus.into_iter().skip(staying).collect()
}

fn fill_in_parallel(plan: &mut Plan, state: &State<'_>, source: &Source, refusals: &mut Refusals) {
    let mut vacancies = state.snapshot.vacancies.clone();
    refusals.observe(plan);
    refusals.sort(&mut vacancies, |(ordinal, _)| pod_name(state.set, *ordinal));
    let creates = vacancies
        .into_iter()
        .filter_map(|vacancy| fill(plan, state, source, vacancy));
    let creates: Vec<_> = creates.take(source.most_pods()).collect();
    plan.write(Step::slow_start(creates));
    refusals.conclude(plan);
}

fn delete_in_parallel(
    plan: &mut Plan,
    state: &State<'_>,
    leaving: &BTreeSet<i32>,
    respawns: &mut Respawns,
) {
    // An update takes no pod down while there is one that the set has failed to make, or has yet to try.
    let update = next_update(plan, state).filter(|_| state.snapshot.vacancies.is_empty());
    let mut frees_an_ordinal = false;
    for (ordinal, pod) in &state.pods {
        if leaving.contains(ordinal) {
            scale_down(plan, state, *ordinal, pod);
        } else if pod.has_ended() && state.set.ordinals().contains(ordinal) {
            frees_an_ordinal |= !pod.meta.is_deleting();
            // One pod's backoff must not hold up the update of the others.
            clear_away(plan, state, pod, update.is_none().then_some(&mut *respawns));
        }
    }
    plan.write(Step::all(update.filter(|_| !frees_an_ordinal)));
}

fn in_order(plan: &mut Plan, state: &State<'_>, source: &Source, respawns: &mut Respawns) {
    let wanted = state.set.ordinals();
    let vacancy = state.snapshot.vacancies.first().copied();
    let before_vacancy = wanted.start
        ..vacancy
            .map_or(wanted.end, |(ordinal, _)| ordinal)
            .max(wanted.start);
    if let Some((ordinal, pod)) = state
        .pods
        .range(before_vacancy)
        .find(|(_, pod)| !is_healthy(plan, state, pod))
    {
        if pod.has_ended() {
            return clear_away(plan, state, pod, Some(respawns));
        }
        return if is_abandoned(state, *ordinal, pod) {
            unblock(plan, state, pod)
        } else {
            wait_for(plan, pod)
        };
    }
    if let Some(vacancy) = vacancy {
        let create = fill(plan, state, source, vacancy);
        return plan.write(Step::all(create));
    }
    let surplus: Vec<_> = state
        .pods
        .iter()
        .filter(|(ordinal, _)| !wanted.contains(ordinal))
        .collect();
    let Some((ordinal, last)) = surplus.last() else {
        let update = next_update(plan, state);
        return plan.write(Step::all(update));
    };
    // An unhealthy pod goes only if it is the first unhealthy one. Otherwise an earlier one may be what it lacks.
    // A surplus pod that has ended will never be healthy again, so it neither waits nor is waited for.
    match surplus
        .iter()
        .find(|(_, pod)| !last.has_ended() && !pod.has_ended() && !is_healthy(plan, state, pod))
    {
        Some((first, pod)) if first != ordinal && !is_healthy(plan, state, last) => {
            wait_for(plan, pod)
        }
        _ => scale_down(plan, state, **ordinal, last),
    }
}

/// The delete of the highest pod of another revision, once all above it are healthy.
fn next_update(plan: &mut Plan, state: &State<'_>) -> Option<Write> {
    let set = state.set;
    let outdated = |pod: &Object<Pod>| state.update.name != revision_of(pod);
    let all_outdated = || {
        state
            .pods
            .values()
            .filter(|pod| outdated(pod))
            .map(|pod| (Pod::KIND, pod.meta.key()))
    };
    if set.spec.strategy.kind == UpdateKind::OnDelete {
        if all_outdated().next().is_some() {
            plan.wait(
                "somebody to delete its outdated pods, since its strategy is OnDelete",
                all_outdated(),
            );
        }
        return None;
    }
    for ordinal in (set.first_updated()..set.ordinals().end).rev() {
        let pod = state.pods.get(&ordinal).filter(|pod| !pod.has_ended())?;
        if outdated(pod) && !pod.meta.is_deleting() {
            return state
                .may_roll
                .then(|| identity::delete(set, pod, "it is the highest pod of an old revision"));
        }
        if !is_healthy(plan, state, pod) {
            wait_for(plan, pod);
            return None;
        }
    }
    if all_outdated().next().is_some() {
        plan.wait("its partition to be lowered", all_outdated());
    }
    None
}

fn is_healthy(plan: &mut Plan, state: &State<'_>, pod: &Object<Pod>) -> bool {
    pod.phase == Phase::Running
        && !pod.meta.is_deleting()
        && pods::is_available(plan, pod, state.set.spec.min_ready_seconds)
}

fn wait_for(plan: &mut Plan, pod: &Object<Pod>) {
    let what = match (pod.meta.is_deleting(), pod.is_ready()) {
        (true, _) => "to terminate",
        (false, true) => "to have been ready for minReadySeconds",
        (false, false) => "to be running and ready",
    };
    plan.wait(
        format!("pod {} {what}", pod.meta.name()),
        [(Pod::KIND, pod.meta.key())],
    );
}

fn fill(
    plan: &mut Plan,
    state: &State<'_>,
    source: &Source,
    (ordinal, taken): (i32, bool),
) -> Option<Step> {
    if taken {
        let key = Key::new(state.set.meta.namespace(), pod_name(state.set, ordinal));
        plan.wait(
            format!(
                "pod {}, which is not its own, to give up the name",
                key.name
            ),
            [(Pod::KIND, key)],
        );
        return None;
    }
    claims::are_usable(plan, state, ordinal).then(|| {
        Step::sequence([
            Step::all(claims::missing(state, ordinal)),
            source.create(state, ordinal).into(),
        ])
    })
}

fn scale_down(plan: &mut Plan, state: &State<'_>, ordinal: i32, pod: &Ref<Pod>) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else if claims::retention(state, ordinal, pod, true).is_empty() {
        // Only now will the pod take those claims with it that it should.
        plan.write(identity::delete(
            state.set,
            pod,
            "its ordinal is no longer wanted",
        ));
    }
}

fn clear_away(
    plan: &mut Plan,
    state: &State<'_>,
    pod: &Object<Pod>,
    backoff: Option<&mut Respawns>,
) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else if backoff
        .is_none_or(|respawns| respawns.allows(plan, &state.set.meta, pod.meta.name(), &pod.meta))
    {
        plan.write(identity::delete(
            state.set,
            pod,
            "it has ended, and its replacement needs the name",
        ));
    } else {
        let message = format!(
            "Pod {} keeps ending; its replacement is delayed",
            pod.meta.name()
        );
        plan.notice(Notice::warning(state.set, "FailedPodBackOff", message));
    }
}

/// Whether the pod is unready on a revision that it is meant to leave, and that shows no sign of working.
fn is_abandoned(state: &State<'_>, ordinal: i32, pod: &Object<Pod>) -> bool {
    let revision = revision_of(pod);
    let works = || {
        state
            .pods
            .values()
            .any(|other| other.is_ready() && revision_of(other) == revision)
    };
    state.set.spec.strategy.kind == UpdateKind::RollingUpdate
        && ordinal >= state.set.first_updated()
        && !pod.is_ready()
        && !pod.meta.is_deleting()
        && state.update.name != revision
        && (state.current != revision || !works())
}

fn unblock(plan: &mut Plan, state: &State<'_>, pod: &Object<Pod>) {
    if state.snapshot.replace_abandoned && state.may_roll {
        return plan.write(identity::delete(
            state.set,
            pod,
            "it is unready on a revision that was given up",
        ));
    }
    let name = pod.meta.name();
    let revision = revision_of(pod);
    let advice = format!(
        "if it will not recover, run `kubectl delete pod {name} -n {}`",
        pod.meta.namespace()
    );
    let message = format!(
        "The rollout waits for pod {name}, which is not ready on the old revision {revision}; {advice}"
    );
    plan.notice(Notice::warning(state.set, "RolloutBlocked", message));
    plan.wait(
        format!("pod {name} of the old revision {revision} to be ready; {advice}"),
        [(Pod::KIND, pod.meta.key())],
    );
}
