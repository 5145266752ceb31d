//! StatefulSets: one pod for each ordinal, with a stable name and claims of its own.

mod claims;
mod identity;
mod ordering;
mod status;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use trimtab_api::{Key, Str, Uid, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    history::{self, Summary},
    plan::{self, Outcome, Plan, Planner},
    predicate,
    source::Event,
    view::{Object, Ref},
};

use self::identity::{ordinal, pod_name};
use super::{
    children::{self, Children},
    pods,
    refusals::Refusals,
    retries::{self, Failing},
    revisions::{self, Known, Latest, Parent, REVISION_LABEL, Readable},
};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::Pod,
        statefulset::{Fate, StatefulSet, UpdateKind},
        volume_claim::VolumeClaim,
    },
};

/// The most pods that one plan creates.
const BURST: usize = 500;

/// As long as a ReplicaSet waits at most.
type Respawns = super::respawn::Respawns<64>;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let sets = setup.informer::<StatefulSet>();
    let pods = setup.informer::<Pod>();
    let claims = setup.informer::<VolumeClaim>();
    let revisions = setup.informer::<Summary>();
    let options = &setup.options.stateful_set;
    let workers = options.workers;
    let replace_abandoned = options.replace_abandoned_pods;
    let stem = |meta: &trimtab_api::Meta| {
        Some(Key::new(meta.namespace(), meta.name().rsplit_once('-')?.0))
    };

    // A pod that is not the set's may have held one of its names.
    let known = sets.clone();
    let name_freed = handler::map(move |pod: &Object<Pod>| {
        stem(&pod.meta).filter(|key| known.get(key).is_some())
    });
    let by_claim_stem = sets.index(claims::stems);
    let claim_users = handler::map(move |claim: &Object<VolumeClaim>| {
        let users = stem(&claim.meta).map(|stem| by_claim_stem.get(&stem));
        users.into_iter().flatten().map(|set| set.meta.key())
    });
    let owners_changed = predicate::on_update(|old: &Object<VolumeClaim>, new| {
        old.meta.owners() != new.meta.owners()
    });
    let failing = Failing::default();
    setup
        .controller(Names {
            queue: "statefulset",
            account: "statefulset-controller",
            component: "statefulset-controller",
        })?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&sets)
        .owns(pods.when(pods::standing_changed()))
        .owns(&revisions)
        .watches(&pods, failing.on_pod(StatefulSet::KIND))
        .watches(
            &pods,
            children::adopters(&sets, |set| Some(&set.spec.selector)),
        )
        .watches(
            &revisions,
            children::adopters(&sets, |set| Some(&set.spec.selector)),
        )
        .watches(
            pods.when(predicate::from_fn(|event| {
                matches!(event, Event::Delete(_))
            })),
            name_freed,
        )
        .watches(claims.when(owners_changed), claim_users)
        .plan(StatefulSets {
            members: Children::new(&pods),
            revisions: Children::new(&revisions),
            claims_by_set: claims.index(claims::owning_sets),
            sets,
            pods,
            claims,
            failing,
            replace_abandoned,
        });
    Ok(())
}

struct StatefulSets {
    sets: Informer<StatefulSet>,
    pods: Informer<Pod>,
    claims: Informer<VolumeClaim>,
    claims_by_set: Index<VolumeClaim, Uid>,
    members: Children<Pod>,
    revisions: Children<Summary>,
    failing: Failing,
    replace_abandoned: bool,
}

pub struct Snapshot {
    pub set: Ref<StatefulSet>,
    /// The pods that it controls, and the orphans that it selects.
    pub pods: Vec<Ref<Pod>>,
    /// Likewise its revisions.
    pub revisions: Vec<Ref<Summary>>,
    /// The lowest ordinals without a pod, each with whether a pod that is not the set's has the name.
    pub vacancies: Vec<(i32, bool)>,
    /// By name: the claims of its pods and vacancies, and any other that it owns against its retention policy.
    pub claims: HashMap<Str, Ref<VolumeClaim>>,
    /// `--statefulset-replace-abandoned-pods`.
    pub replace_abandoned: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    known: Known,
    readable: Readable,
    respawns: Respawns,
    refusals: Refusals,
    /// The highest `ordinals.start` since the set last had no surplus pod. It is not known after a restart.
    highest_start: Option<i32>,
}

impl Planner for StatefulSets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let set = self.sets.get(key)?;
        let pods = self.members.candidates(&set.meta, &set.spec.selector);
        let filled = by_ordinal(
            &set,
            pods.iter()
                .filter(|pod| pod.meta.is_controlled_by(&set.meta)),
        );
        let is_taken = |ordinal| {
            self.pods
                .meta(&Key::new(&key.namespace, pod_name(&set, ordinal)))
                .is_some()
        };
        let vacancies = set
            .ordinals()
            .filter(|ordinal| !filled.contains_key(ordinal))
            .take(BURST);
        let vacancies: Vec<_> = vacancies
            .map(|ordinal| (ordinal, is_taken(ordinal)))
            .collect();
        let ordinals = filled
            .keys()
            .chain(vacancies.iter().map(|(ordinal, _)| ordinal));
        let names = ordinals
            .flat_map(|ordinal| claims::names(&set, *ordinal))
            .map(|(_, name)| name);
        let mut claims: HashMap<_, _> = names
            .filter_map(|name| {
                Some((
                    name.clone(),
                    self.claims.get(&Key::new(&key.namespace, name))?,
                ))
            })
            .collect();
        if set.spec.retention.when_deleted != Fate::Delete {
            let owned = self.claims_by_set.get(set.meta.uid());
            claims.extend(
                owned
                    .into_iter()
                    .map(|claim| (claim.meta.name().clone(), claim)),
            );
        }
        let revisions = self.revisions.candidates(&set.meta, &set.spec.selector);
        Some(Snapshot {
            set,
            pods,
            revisions,
            vacancies,
            claims,
            replace_abandoned: self.replace_abandoned,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        self.failing.note(key, failed);
    }
}

/// A set with its pods and its two revisions settled.
struct State<'a> {
    snapshot: &'a Snapshot,
    set: &'a Ref<StatefulSet>,
    pods: BTreeMap<i32, &'a Ref<Pod>>,
    /// The revision that the set had before the update began.
    current: Str,
    update: Latest,
    /// Whether the revisions of the outdated pods can be read.
    may_roll: bool,
}

fn by_ordinal<'a>(
    set: &Object<StatefulSet>,
    pods: impl IntoIterator<Item = &'a Ref<Pod>>,
) -> BTreeMap<i32, &'a Ref<Pod>> {
    pods.into_iter()
        .filter_map(|pod| Some((ordinal(set, pod.meta.name())?, pod)))
        .collect()
}

fn revision_of(pod: &Object<Pod>) -> &str {
    pod.meta
        .labels()
        .get(REVISION_LABEL)
        .map_or("", Str::as_str)
}

pub fn decide(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    tend_pods(snapshot, memory, plan);
    // Whatever the pods wait for, the set may be deleted at any moment.
    claims::release(plan, snapshot);
}

fn tend_pods(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let Snapshot { set, .. } = snapshot;
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    let selector = &set.spec.selector;
    let is_member = |pod: &Object<Pod>| {
        selector.matches(pod.meta.labels()) && ordinal(set, pod.meta.name()).is_some()
    };
    let pods = plan::claim(plan, set, &snapshot.pods, is_member);
    let revisions = plan::claim(plan, set, &snapshot.revisions, |revision| {
        selector.matches(revision.meta.labels())
    });
    if !pods.settled || !revisions.settled {
        return plan.wait("pods or revisions to be adopted or released", []);
    }
    let Some(update) = update_revision(plan, set, &revisions.owned, &mut memory.known) else {
        return;
    };
    let current = revisions
        .owned
        .iter()
        .map(|it| it.meta.name())
        .find(|name| **name == set.status.current_revision);
    let current = current.unwrap_or(&update.name).clone();
    let members = by_ordinal(set, &pods.owned);
    let rolls = set.spec.strategy.kind == UpdateKind::RollingUpdate && !set.meta.is_deleting();
    let is_left = |revision: &&Ref<Summary>| {
        let name = revision.meta.name();
        rolls
            && *name != update.name
            && members
                .range(set.first_updated()..)
                .any(|(_, pod)| name == revision_of(pod))
    };
    let may_roll = memory.readable.all(
        plan,
        set,
        &Vec::from_iter(revisions.owned.iter().filter(is_left)),
    );
    let state = State {
        snapshot,
        set,
        pods: members,
        current,
        update,
        may_roll,
    };

    if !set.meta.is_deleting() {
        plan.while_unchanged(set);
        memory.respawns.forget_calm_places(&set.meta, plan.now());
        ordering::advance(plan, &state, memory);
        let is_live = |name: &Str| {
            [&state.current, &state.update.name].contains(&name)
                || pods.owned.iter().any(|pod| name == revision_of(pod))
        };
        let unused = revisions
            .owned
            .iter()
            .filter(|it| !is_live(it.meta.name()))
            .map(|it| (&it.meta, it.number));
        history::truncate(plan, unused, revisions::limit(set.spec.history_limit));
    }
    status::report(plan, &state);
}

fn update_revision(
    plan: &mut Plan,
    set: &Object<StatefulSet>,
    revisions: &[Ref<Summary>],
    known: &mut Known,
) -> Option<Latest> {
    let collision_count = set.status.collision_count.or(Some(0));
    let parent = Parent {
        object: set,
        selector: &set.spec.selector,
        template: &set.spec.template,
        collision_count,
        revisions,
    };
    let reported = Latest {
        name: set.status.update_revision.clone(),
        collision_count,
        ..Latest::default()
    };
    if set.meta.is_deleting() {
        return Some(reported);
    }
    // The status names the revision of the generation that it describes, so a settled set costs no reads.
    if set.status.observed_generation == set.meta.generation() && *known == Known::default() {
        known.remember(&parent, reported);
    }
    known.latest(plan, &parent, |draft, _| draft)
}
