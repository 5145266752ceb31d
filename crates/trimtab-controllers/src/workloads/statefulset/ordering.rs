//! Which pods are made and deleted next. Scaling comes before updating; `OrderedReady` does one thing at a time.

use trimtab_api::Key;
use trimtab_runtime::{
    plan::{Plan, Step},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    Respawns, State, claims,
    identity::{self, Source, pod_name},
    revision_of,
};
use crate::{
    views::{
        pod::{Phase, Pod},
        statefulset::{Management, UpdateKind},
    },
    workloads::pods,
};

pub(super) fn advance(plan: &mut Plan, state: &State<'_>, respawns: &mut Respawns) {
    let Some(source) = Source::find(plan, state) else { return };
    for (ordinal, pod) in &state.pods {
        plan.write(Step::all(identity::repair(state.set, *ordinal, pod)));
        plan.write(Step::all(claims::retention(state, *ordinal, pod)));
        if pod.phase == Phase::Pending && !pod.meta.is_deleting() && state.set.ordinals().contains(ordinal) {
            plan.write(Step::all(claims::missing(state, *ordinal)));
        }
    }
    if state.set.spec.management == Management::Parallel {
        in_parallel(plan, state, &source, respawns);
    } else {
        in_order(plan, state, &source, respawns);
    }
}

fn in_parallel(plan: &mut Plan, state: &State<'_>, source: &Source, respawns: &mut Respawns) {
    let creates: Vec<_> = state.snapshot.vacancies.iter().filter_map(|at| fill(plan, state, source, *at)).collect();
    plan.write(Step::slow_start(creates));
    for (ordinal, pod) in &state.pods {
        if !state.set.ordinals().contains(ordinal) {
            scale_down(plan, state, *ordinal, pod);
        } else if pod.has_ended() {
            clear_away(plan, state, pod, respawns);
        }
    }
    update(plan, state);
}

fn in_order(plan: &mut Plan, state: &State<'_>, source: &Source, respawns: &mut Respawns) {
    let wanted = state.set.ordinals();
    let vacancy = state.snapshot.vacancies.first().copied();
    let before_vacancy = wanted.start..vacancy.map_or(wanted.end, |(ordinal, _)| ordinal).max(wanted.start);
    if let Some((ordinal, pod)) = state.pods.range(before_vacancy).find(|(_, pod)| !is_healthy(plan, state, pod)) {
        if pod.has_ended() {
            return clear_away(plan, state, pod, respawns);
        }
        return if is_abandoned(state, *ordinal, pod) { unblock(plan, state, pod) } else { wait_for(plan, pod) };
    }
    if let Some(vacancy) = vacancy {
        let create = fill(plan, state, source, vacancy);
        return plan.write(Step::all(create));
    }
    let surplus: Vec<_> = state.pods.iter().filter(|(ordinal, _)| !wanted.contains(ordinal)).collect();
    let Some((ordinal, last)) = surplus.last() else { return update(plan, state) };
    // An unhealthy pod goes only if it is the first unhealthy one. Otherwise an earlier one may be what it lacks.
    // A surplus pod that has ended will never be healthy again, so it neither waits nor is waited for.
    match surplus.iter().find(|(_, pod)| !last.has_ended() && !pod.has_ended() && !is_healthy(plan, state, pod)) {
        Some((first, pod)) if first != ordinal && !is_healthy(plan, state, last) => wait_for(plan, pod),
        _ => scale_down(plan, state, **ordinal, last),
    }
}

/// Replaces the highest pod of another revision, once all above it are healthy.
fn update(plan: &mut Plan, state: &State<'_>) {
    let set = state.set;
    let outdated = |pod: &Object<Pod>| state.update.name != revision_of(pod);
    let all_outdated = || state.pods.values().filter(|pod| outdated(pod)).map(|pod| (Pod::KIND, pod.meta.key()));
    if set.spec.strategy.kind == UpdateKind::OnDelete {
        if all_outdated().next().is_some() {
            plan.wait("somebody to delete its outdated pods, since its strategy is OnDelete", all_outdated());
        }
        return;
    }
    for ordinal in (set.first_updated()..set.ordinals().end).rev() {
        let Some(pod) = state.pods.get(&ordinal).filter(|pod| !pod.has_ended()) else { return };
        if outdated(pod) && !pod.meta.is_deleting() {
            return plan.write(identity::delete(set, pod, "it is the highest pod of an old revision"));
        }
        if !is_healthy(plan, state, pod) {
            return wait_for(plan, pod);
        }
    }
    if all_outdated().next().is_some() {
        plan.wait("its partition to be lowered", all_outdated());
    }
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
    plan.wait(format!("pod {} {what}", pod.meta.name()), [(Pod::KIND, pod.meta.key())]);
}

fn fill(plan: &mut Plan, state: &State<'_>, source: &Source, (ordinal, taken): (i32, bool)) -> Option<Step> {
    if taken {
        let key = Key::new(state.set.meta.namespace(), pod_name(state.set, ordinal));
        plan.wait(format!("pod {}, which is not its own, to give up the name", key.name), [(Pod::KIND, key)]);
        return None;
    }
    claims::are_usable(plan, state, ordinal)
        .then(|| Step::sequence([Step::all(claims::missing(state, ordinal)), source.create(state, ordinal).into()]))
}

fn scale_down(plan: &mut Plan, state: &State<'_>, ordinal: i32, pod: &Ref<Pod>) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else if claims::retention(state, ordinal, pod).is_empty() {
        // Only now will the pod take those claims with it that it should.
        plan.write(identity::delete(state.set, pod, "its ordinal is no longer wanted"));
    }
}

fn clear_away(plan: &mut Plan, state: &State<'_>, pod: &Object<Pod>, respawns: &mut Respawns) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else if respawns.allows(plan, &state.set.meta, pod.meta.name(), &pod.meta) {
        plan.write(identity::delete(state.set, pod, "it has ended, and its replacement needs the name"));
    } else {
        let message = format!("Pod {} keeps ending; its replacement is delayed", pod.meta.name());
        plan.notice(Notice::warning(state.set, "FailedPodBackOff", message));
    }
}

/// Whether the pod is unready on a revision that it is meant to leave, and that shows no sign of working.
fn is_abandoned(state: &State<'_>, ordinal: i32, pod: &Object<Pod>) -> bool {
    let revision = revision_of(pod);
    let works = || state.pods.values().any(|other| other.is_ready() && revision_of(other) == revision);
    state.set.spec.strategy.kind == UpdateKind::RollingUpdate
        && ordinal >= state.set.first_updated()
        && !pod.is_ready()
        && !pod.meta.is_deleting()
        && state.update.name != revision
        && (state.current != revision || !works())
}

fn unblock(plan: &mut Plan, state: &State<'_>, pod: &Object<Pod>) {
    if state.snapshot.replace_abandoned {
        return plan.write(identity::delete(state.set, pod, "it is unready on a revision that was given up"));
    }
    let (name, revision) = (pod.meta.name(), revision_of(pod));
    let advice = format!("if it will not recover, run `kubectl delete pod {name} -n {}`", pod.meta.namespace());
    let message =
        format!("The rollout waits for pod {name}, which is not ready on the old revision {revision}; {advice}");
    plan.notice(Notice::warning(state.set, "RolloutBlocked", message));
    plan.wait(
        format!("pod {name} of the old revision {revision} to be ready; {advice}"),
        [(Pod::KIND, pod.meta.key())],
    );
}
