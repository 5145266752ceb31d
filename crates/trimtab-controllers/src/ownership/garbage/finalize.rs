//! Objects that are being deleted: removes the `orphan` and `foregroundDeletion` finalizers once they are served.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use serde_json::json;
use trimtab_api::{Key, Kind, Meta, Owner, Uid};
use trimtab_runtime::{
    plan::{Patch, Plan, Planner, Read, Step, Write},
    queue::{Queue, QueueKey},
};

use super::{
    FOREGROUND, ORPHAN, awaits_dependents, disown,
    graph::{Graph, Indexed, Member},
    same_standing,
};
use crate::{every_kind::Change, ownership::hindrance, views::namespace::Namespace};

const CACHE_RECHECK: Duration = Duration::from_millis(250);
/// Each look at an owner costs as much as it has dependents, so their changes are taken together.
const BATCH_PERIOD: Duration = Duration::from_millis(50);
const MOST_WAITS: usize = 20;

/// An object of any kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target(Kind, Key);

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl QueueKey for Target {
    fn object(&self) -> Option<&Key> {
        Some(&self.1)
    }

    fn stands_for(&self, kind: &Kind, key: &Key) -> bool {
        self.0.same_resource(kind) && self.1 == *key
    }
}

pub fn feed(graph: Arc<Graph>, queue: Queue<Target>) -> impl Future<Output = ()> + Send {
    let changed = move |graph: &Graph, Change { kind, old, new }: Change<'_>| {
        if old.zip(new).is_some_and(|(old, new)| same_standing(old, new)) {
            return;
        }
        let is_ours = |new: &Meta| new.has_finalizer(ORPHAN) || new.has_finalizer(FOREGROUND);
        // Any other is planned only at the start, and only to say what it waits for.
        if let Some(new) = new.filter(|new| new.is_deleting() && (old.is_none() || is_ours(new))) {
            queue.add(Target(kind.clone(), new.key()));
        }
        let Some(old) = old else { return };
        let graph = graph.now();
        for owner in old.owners() {
            let waiting = graph.owner(owner, old.namespace()).filter(awaits_dependents);
            let informer = waiting.as_ref().and_then(|_| graph.kinds.get(graph.kind_of(owner)?));
            if let Some((owner, informer)) = waiting.zip(informer) {
                queue.add_after(Target(informer.kind().clone(), owner.key()), BATCH_PERIOD);
            }
        }
    };
    graph.kinds.clone().subscribe(move |change| changed(&graph, change), |_| {})
}

pub struct Finalizer(pub Arc<Graph>);

pub struct Deleting {
    pub kind: Kind,
    pub meta: Meta,
    pub dependents: Vec<Member>,
    /// The objects whose foreground deletion waits for this one, however indirectly.
    pub waiting: HashSet<Uid>,
    /// What has yet to be listed before the dependents are all known.
    pub unlisted: Option<String>,
}

impl Planner for Finalizer {
    type Key = Target;
    type Snapshot = Deleting;
    type Memory = ();

    fn observe(&self, Target(kind, key): &Target) -> Option<Deleting> {
        let graph = self.0.now();
        let meta = graph.kinds.get(kind)?.meta(key).filter(Meta::is_deleting)?;
        // A dependent that is missed outlives a foreground deletion by a moment, but is lost in an orphaning one.
        let orphans = meta.has_finalizer(ORPHAN);
        let behind = graph.kinds.all().find(|kind| kind.is_loading() || (orphans && kind.may_recover()));
        let unlisted = (behind.map(|watched| watched.informer.kind().to_string()))
            .or_else(|| self.0.kinds.is_outdated(&graph.kinds).then(|| "the newest kinds".into()));
        let (dependents, waiting) = (graph.dependents(meta.uid()), waiting_for(&graph, &meta));
        Some(Deleting { kind: kind.clone(), meta, dependents, waiting, unlisted })
    }

    fn plan(&self, object: &Deleting, (): &mut (), plan: &mut Plan) {
        decide(object, plan);
    }
}

fn blocks(owner: &Owner) -> bool {
    owner.block_owner_deletion == Some(true)
}

fn waiting_for(graph: &Indexed, object: &Meta) -> HashSet<Uid> {
    let (mut found, mut next) = (HashSet::new(), vec![object.clone()]);
    while let Some(dependent) = next.pop() {
        let owners = dependent.owners().iter().filter(|owner| blocks(owner));
        let owners = owners.filter_map(|owner| graph.owner(owner, dependent.namespace()));
        next.extend(owners.filter(|owner| awaits_dependents(owner) && found.insert(owner.uid().clone())));
    }
    found
}

pub fn decide(object: &Deleting, plan: &mut Plan) {
    let Deleting { kind, meta, dependents, waiting, unlisted } = object;
    let is_it = |owner: &Owner| owner.uid == *meta.uid();
    let orphans = meta.has_finalizer(ORPHAN);
    if !orphans && !meta.has_finalizer(FOREGROUND) {
        // What a namespace waits for besides is the namespace controller's to say.
        if *kind != Namespace::KIND || !meta.finalizers().is_empty() {
            plan.wait(hindrance(kind, meta), []);
        }
        return;
    }
    // Its dependents may be of a kind that was defined a moment ago.
    if orphans && plan.read(Read::discovery()).is_none_or(|answer| answer.objects().is_err()) {
        return;
    }
    if let Some(unlisted) = unlisted {
        plan.wait(format!("{unlisted} to be listed, since some may be its dependents"), []);
        return plan.wake_in(CACHE_RECHECK);
    }
    if orphans {
        let reason = format!("its owner {} {} is being deleted without its dependents", kind.name(), meta.name());
        let freed = dependents.iter().map(|it| disown(&it.kind, &it.meta, is_it, reason.clone()));
        // The object may own itself, so the finalizer goes in a plan of its own.
        return match dependents.is_empty() {
            true => plan.write(release(object, ORPHAN, "no object names it as its owner any more")),
            false => plan.write(Step::all(freed)),
        };
    }
    // In a cycle each would wait for the other.
    let blockers = dependents.iter().filter(|Member { meta: dependent, .. }| {
        (meta.namespace().is_empty() || meta.namespace() == dependent.namespace())
            && dependent.owners().iter().any(|owner| is_it(owner) && blocks(owner))
            && !waiting.contains(dependent.uid())
    });
    let blockers: Vec<_> = blockers.take(MOST_WAITS).collect();
    if blockers.is_empty() {
        return plan.write(release(object, FOREGROUND, "no dependent blocks its deletion any more"));
    }
    // A kind that vanishes takes its objects with it unannounced.
    plan.wake_in(Duration::from_secs(60));
    for Member { kind, meta } in blockers {
        let reason = format!("its dependent {} {} to be deleted first", kind.name(), meta.name());
        plan.wait(reason, [(Kind::clone(kind), meta.key())]);
    }
}

fn release(Deleting { kind, meta, .. }: &Deleting, finalizer: &str, reason: &str) -> Write {
    let kept: Vec<_> = meta.finalizers().iter().filter(|it| *it != finalizer).collect();
    Patch::merge(kind.clone(), meta, json!({"metadata": {"finalizers": kept}})).if_unchanged().because(reason)
}
