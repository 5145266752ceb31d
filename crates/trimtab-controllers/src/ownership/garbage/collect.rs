//! Deletes the objects whose owners are gone.
//!
//! The queue holds owners that the caches do not show as alive. Such an owner is read live, once
//! for all its dependents, because a cache may merely be behind.

use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Meta, Owner, Str};
use trimtab_runtime::{
    plan::{Delete, Plan, Planner, Propagation, Read},
    queue::{Queue, QueueKey},
    record::{Notice, Subject},
};

use super::{
    FOREGROUND, ORPHAN, awaits_dependents,
    graph::{CachedObject, Graph, GraphSnapshot, key_of},
    is_irrelevant_update, remove_owners,
};
use crate::views::namespace::Namespace;

/// How often an owner is looked up whose deletion no watch would show.
const RECHECK: Duration = Duration::from_secs(60);

/// An owner, as the dependents in one namespace refer to it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct OwnerKey {
    owner: Owner,
    namespace: Str,
    /// Whether a watch showed its deletion.
    seen_deleted: bool,
}

impl OwnerKey {
    fn new(owner: &Owner, dependent: &Meta, seen_deleted: bool) -> Self {
        let mut owner = owner.clone();
        owner.controller = None;
        owner.block_owner_deletion = None;
        Self {
            owner,
            namespace: dependent.namespace().clone(),
            seen_deleted,
        }
    }

    /// Whether `owner`, a reference of `dependent`, refers to this owner.
    fn matches(&self, owner: &Owner, dependent: &Meta) -> bool {
        *self == Self::new(owner, dependent, self.seen_deleted)
    }
}

impl fmt::Display for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Key::new(&self.namespace, &self.owner.name).fmt(f)
    }
}

impl QueueKey for OwnerKey {}

/// Enqueues each owner that is missing or is being deleted in the foreground.
pub fn feed(graph: Arc<Graph>, queue: Queue<OwnerKey>) -> impl Future<Output = ()> + Send {
    let kinds = graph.kinds.clone();
    let on_kind_added_or_removed = {
        let graph = graph.clone();
        let queue = queue.clone();
        move |kind: &Kind| {
            let graph = graph.now();
            for dependent in graph.dependents_of_kind(kind) {
                enqueue_owners_of(&graph, &dependent.meta, &queue);
            }
        }
    };
    kinds.subscribe(
        move |change| on_change(&graph, change.old, change.new, &queue),
        on_kind_added_or_removed,
    )
}

fn on_change(graph: &Graph, old: Option<&Meta>, new: Option<&Meta>, queue: &Queue<OwnerKey>) {
    if is_irrelevant_update(old, new) {
        return;
    }
    let graph = graph.now();
    if let Some(dependent) = new {
        enqueue_owners_of(&graph, dependent, queue);
    }

    // The object may be an owner too.
    let uid = match (old, new) {
        (Some(deleted), None) => deleted.uid(),
        (_, Some(new)) if awaits_dependents(new) => new.uid(),
        _ => return,
    };
    let seen_deleted = new.is_none();
    for CachedObject { meta, .. } in graph.dependents(uid) {
        if meta.is_deleting() {
            continue;
        }
        for owner in meta.owners().iter().filter(|owner| owner.uid == *uid) {
            queue.add(OwnerKey::new(owner, &meta, seen_deleted));
        }
    }
}

fn enqueue_owners_of(graph: &GraphSnapshot, dependent: &Meta, queue: &Queue<OwnerKey>) {
    for owner in dependent.owners() {
        if !is_alive_in_cache(graph, owner, dependent.namespace()) && !dependent.is_deleting() {
            queue.add(OwnerKey::new(owner, dependent, false));
        }
    }
}

fn is_alive_in_cache(graph: &GraphSnapshot, owner: &Owner, namespace: &Str) -> bool {
    graph
        .owner(owner, namespace)
        .is_some_and(|owner| !awaits_dependents(&owner))
}

pub struct GarbageCollector(pub Arc<Graph>);

pub struct Dependent {
    pub object: CachedObject,
    pub owners: Vec<ObservedOwner>,
    pub has_dependents: bool,
}

/// An owner reference, and what the caches say of it.
pub struct ObservedOwner {
    pub owner: Owner,
    /// `None` if the server does not serve the kind in the version that the reference names.
    pub kind: Option<Kind>,
    pub alive_in_cache: bool,
    pub seen_deleted: bool,
    pub in_other_namespace: bool,
}

enum OwnerState {
    Alive,
    DeletingInForeground,
    Gone,
    /// Holds what is needed to tell, in words that follow "waits for".
    Unknown(String),
}

impl Planner for GarbageCollector {
    type Key = OwnerKey;
    type Snapshot = Vec<Dependent>;
    type Memory = ();

    fn observe(&self, key: &OwnerKey) -> Option<Vec<Dependent>> {
        let graph = self.0.now();
        if is_alive_in_cache(&graph, &key.owner, &key.namespace) {
            return None;
        }
        let in_other_namespace = !key.seen_deleted && is_in_other_namespace(&graph, key);
        let mut dependents = Vec::new();
        for object in graph.dependents(&key.owner.uid) {
            let meta = &object.meta;
            if meta.is_deleting() || !meta.owners().iter().any(|owner| key.matches(owner, meta)) {
                continue;
            }
            let observe_owner = |owner: &Owner| ObservedOwner {
                owner: owner.clone(),
                kind: graph.kind_of(owner).cloned(),
                alive_in_cache: is_alive_in_cache(&graph, owner, meta.namespace()),
                seen_deleted: key.seen_deleted && owner.uid == key.owner.uid,
                in_other_namespace: in_other_namespace && owner.uid == key.owner.uid,
            };
            dependents.push(Dependent {
                owners: meta.owners().iter().map(observe_owner).collect(),
                has_dependents: graph.has_dependents(meta.uid()),
                object,
            });
        }
        (!dependents.is_empty()).then_some(dependents)
    }

    fn plan(&self, dependents: &Vec<Dependent>, (): &mut (), plan: &mut Plan) {
        for dependent in dependents {
            decide(dependent, plan);
        }
    }
}

/// This costs a look-up for each namespace, but only for a reference that leads nowhere.
fn is_in_other_namespace(graph: &GraphSnapshot, key: &OwnerKey) -> bool {
    let owner = &key.owner;
    let is_namespaced = graph.kind_of(owner).is_some_and(Kind::is_namespaced);
    if !is_namespaced || graph.owner(owner, &key.namespace).is_some() {
        return false;
    }
    let Some(namespaces) = graph.kinds.get(&Namespace::KIND) else {
        return false;
    };
    let holds_owner = |namespace: &Meta| graph.owner(owner, namespace.name()).is_some();
    namespaces.metas().iter().any(holds_owner)
}

/// Deletes a dependent that has lost all its owners. One that has, or may have, another owner only
/// loses its references to the lost ones.
pub fn decide(dependent: &Dependent, plan: &mut Plan) {
    let Dependent {
        object,
        owners,
        has_dependents,
    } = dependent;
    let CachedObject { kind, meta } = object;
    // Every owner's read is asked for before any is waited for.
    let states: Vec<_> = owners
        .iter()
        .map(|it| owner_state(it, meta, plan))
        .collect();
    let Some(states) = states.into_iter().collect::<Option<Vec<_>>>() else {
        return;
    };
    let mut any_alive = false;
    let mut any_in_foreground = false;
    let mut any_unknown = false;
    let mut lost = Vec::new();
    for (observed, state) in owners.iter().zip(states) {
        if observed.in_other_namespace {
            plan.notice(invalid_namespace_warning(object, &observed.owner));
        }
        match state {
            OwnerState::Alive => any_alive = true,
            OwnerState::DeletingInForeground => {
                any_in_foreground = true;
                lost.push(observed);
            }
            OwnerState::Gone => lost.push(observed),
            OwnerState::Unknown(needed) => {
                any_unknown = true;
                plan.wait(needed, [(Kind::clone(kind), meta.key())]);
            }
        }
    }
    if any_unknown {
        // The decision has to wait. But a deletion that a watch showed cannot be confirmed later if
        // the owner's kind vanishes, so that reference is removed now.
        lost.retain(|observed| observed.seen_deleted);
    }
    let Some(ObservedOwner { owner, .. }) = lost.first() else {
        return;
    };
    let state = if any_in_foreground {
        "is being deleted"
    } else {
        "is gone"
    };
    let reason = format!("its owner {} {} {state}", owner.kind, owner.name);
    if any_alive || any_unknown {
        let is_lost = |owner: &Owner| lost.iter().any(|observed| observed.owner == *owner);
        let reason = format!("{reason}, and it has another");
        plan.write(remove_owners(kind, meta, is_lost, reason));
        return;
    }
    let propagation = if meta.has_finalizer(ORPHAN) {
        Propagation::Orphan
    } else if meta.has_finalizer(FOREGROUND) || (any_in_foreground && *has_dependents) {
        Propagation::Foreground
    } else {
        Propagation::Background
    };
    // The precondition spares an object that has been adopted, or has lost the reference,
    // meanwhile.
    plan.write(
        Delete::of(Kind::clone(kind), meta)
            .propagation(propagation)
            .if_unchanged()
            .because(reason),
    );
}

/// Returns `None` while the live read of the owner has not been answered.
fn owner_state(observed: &ObservedOwner, dependent: &Meta, plan: &mut Plan) -> Option<OwnerState> {
    if observed.alive_in_cache {
        return Some(OwnerState::Alive);
    }
    let owner = &observed.owner;
    let name = || format!("{} {}", owner.kind, owner.name);
    let Some(kind) = &observed.kind else {
        if observed.seen_deleted {
            return Some(OwnerState::Gone);
        }
        plan.wake_in(RECHECK);
        let version = &owner.api_version;
        let needed = format!(
            "the server to serve {version}, to look up the owner {}",
            name()
        );
        return Some(OwnerState::Unknown(needed));
    };
    if kind.is_namespaced() && dependent.namespace().is_empty() {
        let rule = "a namespaced object cannot own a cluster-scoped one";
        let needed = format!("its reference to {} to be removed: {rule}", name());
        return Some(OwnerState::Unknown(needed));
    }
    let key = key_of(kind, owner, dependent.namespace());
    let answer = plan.read(Read::get(kind.clone(), key))?;
    Some(match answer.object() {
        Ok(Some(live)) if *live.meta.uid() != owner.uid => OwnerState::Gone,
        Ok(Some(live)) if awaits_dependents(&live.meta) => OwnerState::DeletingInForeground,
        Ok(Some(_)) => {
            plan.wake_in(RECHECK);
            OwnerState::Alive
        }
        Ok(None) => OwnerState::Gone,
        // The owner's whole kind has been removed.
        Err(error) if observed.seen_deleted && error.is_not_found() => OwnerState::Gone,
        Err(error) => OwnerState::Unknown(format!("the owner {} to be readable: {error}", name())),
    })
}

fn invalid_namespace_warning(dependent: &CachedObject, owner: &Owner) -> Notice {
    let CachedObject { kind, meta } = dependent;
    let Owner {
        api_version,
        kind: owner_kind,
        name,
        uid,
        ..
    } = owner;
    let namespace = meta.namespace();
    let message = format!(
        "ownerRef [{api_version}/{owner_kind}, namespace: {namespace}, name: {name}, uid: {uid}] \
         does not exist in namespace {namespace:?}"
    );
    Notice::warning(
        Subject::new(kind, meta),
        "OwnerRefInvalidNamespace",
        message,
    )
}
