//! StatefulSets: one pod for each ordinal, with a stable name and claims of its own.
//!
//! Scaling comes before updating. Under `OrderedReady` one thing happens at a time ([`ordered`]).
//! Under `Parallel` all missing pods are created and all surplus ones deleted at once
//! ([`parallel`]). In both, an update replaces one pod at a time ([`update`]), or as many as
//! `maxUnavailable` allows ([`budget`]).
//!
//! The decisions read a [`census`] of the pods. That of a small set is taken for each plan, and
//! that of a large one is kept and follows the changes ([`tracking`]).

mod budget;
mod census;
mod claim_events;
mod claims;
mod history;
mod names;
mod ordered;
mod parallel;
mod planner;
mod pod_template;
mod replicas;
mod retention;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod tracking;
mod union;
mod update;

use std::sync::Arc;

use trimtab_runtime::{
    Result, handler,
    history::Summary,
    internal::{BuilderExt, EarlyStartExt},
    plan::Plan,
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

pub use self::update::UpdateRules;
use self::{
    census::Census, planner::StatefulSets, pod_template::PodTemplates, state::State,
    tracking::TrackedCensus,
};
use super::{
    children,
    pod_backoff::{SHORT_CAP_SECONDS, SlotBackoffs},
    pods,
    refusals::RefusedSlots,
    retries::{self, FailingKeys},
    revisions::{KnownRevision, ReadableRevisions},
};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::{Phase, Pod},
        statefulset::{Management, StatefulSet, UpdateKind},
        volume_claim::VolumeClaim,
    },
};

const NAMES: Names = Names {
    queue: "statefulset",
    account: "statefulset-controller",
    component: "statefulset-controller",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let sets = setup.informer::<StatefulSet>();
    let pods = setup.informer::<Pod>();
    let claims = setup.informer::<VolumeClaim>();
    let revisions = setup.informer::<Summary>();
    let workers = setup.options.stateful_set.workers;
    let failing = FailingKeys::default();
    let planner = StatefulSets::new(setup, failing.clone());
    let pod_adopters = children::adopters(&sets, |set| Some(&set.spec.selector));
    let revision_adopters = children::adopters(&sets, |set| Some(&set.spec.selector));

    // A pod that is not the set's may have held one of its names.
    let deleted = predicate::from_fn(|event| matches!(event, Event::Delete(_)));
    let known_sets = sets.clone();
    let set_of_that_name = handler::map(move |pod: &Object<Pod>| {
        names::without_ordinal(&pod.meta).filter(|key| known_sets.get(key).is_some())
    });

    // Any update may be the scheduler's word that a claim is missing.
    let awaits_claims = predicate::on_object(|pod: &Object<Pod>| {
        pod.phase == Phase::Pending && pod.claims.is_some()
    });

    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&sets)
        .starts_early(super::early_start::stateful_set)
        .owns(pods.when(pods::owner_or_health_changed().or(awaits_claims)))
        .owns(&revisions)
        .watches(&pods, failing.retry_owner(StatefulSet::KIND))
        .watches(&pods, pod_adopters)
        .watches(&revisions, revision_adopters)
        .watches(pods.when(deleted), set_of_that_name)
        .watches(&claims, claim_events::their_sets(&sets, &pods))
        .changes_only(&pods)
        .plan(planner);
    Ok(())
}

pub struct Snapshot {
    pub set: Ref<StatefulSet>,
    /// The pods that it controls, with their claims and those of the missing pods.
    pub census: Arc<Census>,
    /// The pods without a controller that it selects.
    pub orphans: Vec<Ref<Pod>>,
    /// The revisions that it controls, and the orphans that it selects.
    pub revisions: Vec<Ref<Summary>>,
    /// The lowest ordinals that lack a pod, in order: as many as one plan may create.
    pub missing: Vec<MissingPod>,
    /// The claims that it owns against its retention policy.
    pub wrongly_owned: Vec<Ref<VolumeClaim>>,
    /// `--statefulset-replace-abandoned-pods`.
    pub replace_abandoned: bool,
    pub update_rules: UpdateRules,
    /// Whether an update is complete only once the surplus pods have gone.
    pub completes_without_surplus: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct MissingPod {
    pub ordinal: i32,
    /// Whether a pod that is not the set's has the name.
    pub name_is_taken: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    latest: KnownRevision,
    readable: ReadableRevisions,
    backoffs: SlotBackoffs<SHORT_CAP_SECONDS>,
    refused: RefusedSlots,
    /// The highest `ordinals.start` since the set last had no surplus pod. It is not known after a
    /// restart.
    highest_start: Option<i32>,
    /// `None` for a small set.
    census: Option<Box<TrackedCensus>>,
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let set = &snapshot.set;
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    if set.spec.strategy.kind == UpdateKind::Other {
        // Such as Recreate, whose user wants neither a rolling update nor pods of two revisions.
        let message =
            "The update strategy is not one that trimtab knows, so the pods are left alone";
        plan.notice(Notice::warning(set, "UnknownStrategy", message));
        plan.wait("its update strategy to be RollingUpdate or OnDelete", []);
    } else if let Some(state) = State::new(plan, snapshot, memory) {
        if !set.meta.is_deleting() {
            plan.while_unchanged(set);
            reconcile_pods(plan, &state, memory);
            history::truncate(plan, state.set, &state.revisions, |name| {
                state.uses_revision(name)
            });
        }
        status::report(plan, &state);
    }
    // Whatever the pods wait for, the set may be deleted at any moment.
    retention::release(plan, snapshot);
}

fn reconcile_pods(plan: &mut Plan, state: &State<'_>, memory: &mut Memory) {
    let set = state.set;
    memory.backoffs.forget_expired(&set.meta, plan.now());
    let Some(templates) = PodTemplates::find(plan, state) else {
        return;
    };
    memory.highest_start = if state.surplus().next().is_none() {
        Some(set.ordinals().start)
    } else {
        memory
            .highest_start
            .map(|highest| highest.max(set.ordinals().start))
    };
    if set.spec.management == Management::Parallel {
        parallel::step(plan, state, &templates, memory);
    } else {
        ordered::step(plan, state, &templates, memory);
    }
}
