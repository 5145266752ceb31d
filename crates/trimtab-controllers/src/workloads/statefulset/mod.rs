//! StatefulSets: one pod for each ordinal, with a stable name and claims of its own.
//!
//! Scaling comes before updating. Under `OrderedReady` one thing happens at a time ([`ordered`]).
//! Under `Parallel` all missing pods are created and all surplus ones deleted at once
//! ([`parallel`]). In both, an update replaces one pod at a time ([`update`]), or as many as
//! `maxUnavailable` allows ([`budget`]).

mod budget;
mod claims;
mod history;
mod names;
mod ordered;
mod parallel;
mod planner;
mod pod_template;
mod replicas;
mod retention;
mod status;
#[cfg(test)]
mod tests;
mod update;

use std::collections::BTreeMap;

use trimtab_api::{Str, collections::HashMap};
use trimtab_runtime::{
    Result, handler,
    history::Summary,
    plan::{self, Plan},
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

pub use self::update::UpdateRules;
use self::{planner::StatefulSets, pod_template::PodTemplates};
use super::{
    children,
    pod_backoff::{SHORT_CAP_SECONDS, SlotBackoffs},
    pods,
    refusals::RefusedSlots,
    retries::{self, FailingKeys},
    revisions::{KnownRevision, LatestRevision, ReadableRevisions},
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

    // A claim need not have its set as an owner, so it is found by its name.
    let owners_changed = predicate::on_update(|old: &Object<VolumeClaim>, new| {
        old.meta.owners() != new.meta.owners()
    });
    let by_claim_prefix = sets.index(names::claim_prefixes);
    let sets_that_use_it = handler::map(move |claim: &Object<VolumeClaim>| {
        let users = names::without_ordinal(&claim.meta).map(|prefix| by_claim_prefix.get(&prefix));
        users.into_iter().flatten().map(|set| set.meta.key())
    });

    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&sets)
        .owns(pods.when(pods::owner_or_health_changed()))
        .owns(&revisions)
        .watches(&pods, failing.retry_owner(StatefulSet::KIND))
        .watches(&pods, pod_adopters)
        .watches(&revisions, revision_adopters)
        .watches(pods.when(deleted), set_of_that_name)
        .watches(claims.when(owners_changed), sets_that_use_it)
        .plan(planner);
    Ok(())
}

pub struct Snapshot {
    pub set: Ref<StatefulSet>,
    /// The pods that it controls, and the orphans that it selects.
    pub pods: Vec<Ref<Pod>>,
    /// Likewise its revisions.
    pub revisions: Vec<Ref<Summary>>,
    /// The lowest ordinals that lack a pod, in order.
    pub missing: Vec<MissingPod>,
    /// By name: the claims of its pods and of the missing ones, and any other that it owns against
    /// its retention policy.
    pub claims: HashMap<Str, Ref<VolumeClaim>>,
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
            history::truncate(plan, &state);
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
    memory.highest_start = if state.surplus().is_empty() {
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

/// A set whose pods and revisions are claimed, and whose two revisions are known.
struct State<'a> {
    snapshot: &'a Snapshot,
    set: &'a Ref<StatefulSet>,
    /// By ordinal.
    pods: BTreeMap<i32, Ref<Pod>>,
    revisions: Vec<Ref<Summary>>,
    /// The revision that the set had before the update began.
    current: Str,
    /// The revision of its template.
    update: LatestRevision,
    /// Whether the revisions of the outdated pods can be read.
    may_roll: bool,
}

impl<'a> State<'a> {
    /// `None` if the plan first has to adopt or release something, or to record the template.
    fn new(plan: &mut Plan, snapshot: &'a Snapshot, memory: &mut Memory) -> Option<Self> {
        let set = &snapshot.set;
        let selector = &set.spec.selector;
        let pods = plan::claim(plan, set, &snapshot.pods, |pod| {
            selector.matches(pod.meta.labels()) && names::ordinal(set, pod.meta.name()).is_some()
        });
        let revisions = plan::claim(plan, set, &snapshot.revisions, |revision| {
            selector.matches(revision.meta.labels())
        });
        if !pods.settled || !revisions.settled {
            plan.wait("pods or revisions to be adopted or released", []);
            return None;
        }
        let pods = pods
            .owned
            .into_iter()
            .filter_map(|pod| Some((names::ordinal(set, pod.meta.name())?, pod)))
            .collect();
        let revisions = revisions.owned;
        let update = history::update_revision(plan, set, &revisions, &mut memory.latest)?;
        let outgoing = history::being_replaced(set, &update, &pods, &revisions);
        let may_roll = memory.readable.check_all(plan, set, &outgoing);
        let current = history::current_revision(set, &update, &revisions);
        Some(Self {
            snapshot,
            set,
            pods,
            revisions,
            current,
            update,
            may_roll,
        })
    }

    /// The pods whose ordinal is no longer wanted, lowest first.
    fn surplus(&self) -> Vec<(i32, &Ref<Pod>)> {
        let wanted = self.set.ordinals();
        let pods = self.pods.iter().map(|(ordinal, pod)| (*ordinal, pod));
        pods.filter(|(ordinal, _)| !wanted.contains(ordinal))
            .collect()
    }

    fn is_outdated(&self, pod: &Object<Pod>) -> bool {
        self.update.name != history::revision_of(pod)
    }

    fn is_healthy(&self, plan: &mut Plan, pod: &Object<Pod>) -> bool {
        pod.phase == Phase::Running
            && !pod.meta.is_deleting()
            && pods::is_available(plan, pod, self.set.spec.min_ready_seconds)
    }
}
