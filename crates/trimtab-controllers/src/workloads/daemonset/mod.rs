//! DaemonSets: one pod on each node that the template fits.

mod adoption;
mod census;
mod hash;
mod moves;
mod placement;
mod rolling;
mod sites;
mod status;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, NewMeta, Str, collections::HashSet};
use trimtab_runtime::{
    Result,
    history::{self, Summary},
    plan::{self, Outcome, Plan, Planner},
    predicate,
    record::Notice,
    view::{Object, Ref},
};

use self::census::Census;
pub use self::{census::Site, placement::Fit};
use super::{
    children::{self, Children},
    mutators::Mutators,
    pods,
    refusals::Refusals,
    respawn::Respawns,
    retries::{self, Failing},
    revisions::{self, Known, Latest, Parent, REVISION_LABEL, Readable},
};
use crate::{
    setup::{Names, Setup},
    views::{
        daemonset::{DaemonSet, TEMPLATE_GENERATION},
        node::Node,
        pod::Pod,
        statefulset::UpdateKind,
    },
};

/// The most pods that one plan creates or deletes.
const BURST: usize = 250;
const GENERATION_LABEL: &str = "pod-template-generation";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let sets = setup.informer::<DaemonSet>();
    let pods = setup.informer::<Pod>();
    let nodes = setup.informer::<Node>();
    let revisions = setup.informer::<Summary>();
    let census = Arc::new(Census::new(&sets, &nodes, &pods));
    let workers = setup.options.daemon_set.workers;
    let fit_may_change = predicate::on_update(|old: &Object<Node>, new| {
        old.meta.labels() != new.meta.labels() || old.taints != new.taints
    });
    let failing = Failing::default();
    let mutators = Mutators::new(setup);
    setup
        .controller(Names {
            queue: "daemonset",
            account: "daemon-set-controller",
            component: "daemonset-controller",
        })?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .watches(&sets, census.on_set())
        .watches(pods.when(pods::standing_changed()), census.on_pod())
        .watches(nodes.when(fit_may_change), census.on_node())
        .for_(&sets)
        .owns(pods.when(pods::standing_changed()))
        .owns(&revisions)
        .watches(&pods, failing.on_pod(DaemonSet::KIND))
        .watches(
            &pods,
            children::adopters(&sets, |set| Some(&set.spec.selector)),
        )
        .watches(
            &revisions,
            children::adopters(&sets, |set| Some(&set.spec.selector)),
        )
        .plan(DaemonSets {
            census,
            pods: Children::new(&pods),
            revisions: Children::new(&revisions),
            failing,
            mutators,
        });
    Ok(())
}

struct DaemonSets {
    census: Arc<Census>,
    pods: Children<Pod>,
    revisions: Children<Summary>,
    failing: Failing,
    mutators: Mutators,
}

pub struct Snapshot {
    pub set: Ref<DaemonSet>,
    /// Every node that has a pod of the set or should have one, by name.
    pub sites: Vec<Site>,
    /// The pods without a controller that it selects.
    pub orphans: Vec<Ref<Pod>>,
    /// The revisions that it controls, and the orphans that it selects.
    pub revisions: Vec<Ref<Summary>>,
    /// How many creates of unknown outcome may yet turn into pods.
    pub unsettled: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    known: Known,
    readable: Readable,
    /// As long as Go waits at most.
    failed: Respawns<900>,
    /// Go does not wait at all, so no longer than a ReplicaSet does.
    succeeded: Respawns<64>,
    refusals: Refusals,
}

impl Planner for DaemonSets {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let set = self.census.set(key)?;
        let unsettled = self.pods.unsettled(set.meta.uid());
        let orphans = self.pods.orphans(&set.meta, &set.spec.selector);
        let revisions = self.revisions.candidates(&set.meta, &set.spec.selector);
        Some(Snapshot {
            sites: self.census.sites(&set),
            set,
            orphans,
            revisions,
            unsettled,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, memory, plan);
    }

    fn reconciled(&self, key: &Key, outcomes: &[Outcome], failed: bool, _: Duration) {
        self.failing.note(key, failed);
        self.census.note_creates(key, outcomes);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.mutators.fingerprint(pod)
    }
}

/// A set with its revision settled.
struct State<'a> {
    set: &'a Ref<DaemonSet>,
    sites: &'a [Site],
    latest: Latest,
    unsettled: usize,
    /// Whether the revisions of the outdated pods can be read.
    may_roll: bool,
}

impl State<'_> {
    fn is_updated(&self, pod: &Object<Pod>) -> bool {
        is_of_present_generation(self.set, pod) || has_hash_of(&self.latest, pod)
    }

    fn is_available(&self, plan: &mut Plan, pod: &Pod) -> bool {
        pods::is_available(plan, pod, self.set.spec.min_ready_seconds)
    }
}

fn has_hash_of(latest: &Latest, pod: &Object<Pod>) -> bool {
    pod.meta
        .labels()
        .get(REVISION_LABEL)
        .is_some_and(|hash| *hash == latest.hash || latest.equivalents.contains(hash))
}

/// The value of the label by which pods name this revision.
fn hash_of(revision: &Object<Summary>) -> &Str {
    revision
        .meta
        .labels()
        .get(REVISION_LABEL)
        .unwrap_or(revision.meta.name())
}

fn is_of_present_generation(set: &Object<DaemonSet>, pod: &Object<Pod>) -> bool {
    let present = set.meta.annotations().get(TEMPLATE_GENERATION);
    present.is_some() && present == pod.meta.labels().get(GENERATION_LABEL)
}

pub fn decide(
    Snapshot {
        set,
        sites,
        orphans,
        revisions,
        unsettled,
    }: &Snapshot,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    let selector = &set.spec.selector;
    if selector.is_empty() {
        let message = "This daemon set is selecting all pods. A non-empty selector is required.";
        return plan.notice(Notice::warning(set, "SelectingAll", message));
    }
    if set.meta.is_deleting() {
        return;
    }
    let revisions = plan::claim(plan, set, revisions, |revision| {
        selector.matches(revision.meta.labels())
    });
    if !revisions.settled {
        return plan.wait("revisions to be adopted or released", []);
    }
    let revisions = &revisions.owned;
    let collision_count = set.status.collision_count;
    let parent = Parent {
        object: set,
        selector,
        template: &set.spec.template,
        collision_count,
        revisions,
    };
    let hashed = |draft: history::Draft, template: &_| {
        draft.hashed_by(REVISION_LABEL, hash::hasher(template))
    };
    let Some(latest) = memory.known.latest(plan, &parent, hashed) else {
        return;
    };
    let Some(pods) = adoption::claim_pods(plan, set, &latest, sites, orphans) else {
        return plan.wait("pods to be adopted or released", []);
    };
    let mut state = State {
        set,
        sites,
        latest,
        unsettled: *unsettled,
        may_roll: false,
    };
    state.may_roll = memory
        .readable
        .all(plan, set, &being_left(&state, &pods, revisions));

    plan.while_unchanged(set);
    sites::advance(plan, &state, memory);
    truncate_history(plan, &state, &pods, revisions);
    status::report(plan, &state);
}

/// The revisions of the pods that a rolling update is to replace.
fn being_left<'a>(
    state: &State<'_>,
    pods: &[Ref<Pod>],
    revisions: &'a [Ref<Summary>],
) -> Vec<&'a Ref<Summary>> {
    let rolls = state.set.spec.strategy.kind == UpdateKind::RollingUpdate;
    let outdated = pods.iter().filter(|pod| rolls && !state.is_updated(pod));
    let hashes: HashSet<&Str> = outdated
        .filter_map(|pod| pod.meta.labels().get(REVISION_LABEL))
        .collect();
    revisions
        .iter()
        .filter(|revision| hashes.contains(hash_of(revision)))
        .collect()
}

/// Old revisions that pods still have count against the limit, but stay.
fn truncate_history(
    plan: &mut Plan,
    state: &State<'_>,
    pods: &[Ref<Pod>],
    revisions: &[Ref<Summary>],
) {
    let hashes: HashSet<&Str> = pods
        .iter()
        .filter_map(|pod| pod.meta.labels().get(REVISION_LABEL))
        .collect();
    let old = revisions
        .iter()
        .filter(|revision| *revision.meta.name() != state.latest.name);
    let (live, unused): (Vec<_>, Vec<_>) = old.partition(|it| hashes.contains(hash_of(it)));
    let keep = revisions::limit(state.set.spec.history_limit).saturating_sub(live.len());
    history::truncate(
        plan,
        unused
            .iter()
            .map(|revision| (&revision.meta, revision.number)),
        keep,
    );
}
