//! Carries out foreground and orphaning deletions: removes the `foregroundDeletion` or `orphan`
//! finalizer once the dependents have been dealt with.

use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Meta, Owner, Uid, collections::HashSet};
use trimtab_runtime::{
    plan::{Plan, Planner},
    queue::{Queue, QueueKey},
};

use super::{
    Deleting, FOREGROUND, ORPHAN, awaits_dependents,
    graph::{CachedObject, Graph, GraphSnapshot},
    is_irrelevant_update,
    orphan::{self, SearchScope},
    remove_finalizer,
};
use crate::{ownership::deletion_blocker, views::namespace::Namespace};

const CACHE_RECHECK: Duration = Duration::from_millis(250);
/// Planning an owner costs in proportion to its dependents, so their changes are batched.
const BATCH_PERIOD: Duration = Duration::from_millis(50);
const MAX_WAITS: usize = 20;
const METRICS_GROUPS: [&str; 3] = [
    "metrics.k8s.io",
    "custom.metrics.k8s.io",
    "external.metrics.k8s.io",
];

/// An object of any kind that is being deleted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DeletingKey {
    kind: Kind,
    key: Key,
}

impl fmt::Display for DeletingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)
    }
}

impl QueueKey for DeletingKey {
    fn object(&self) -> Option<&Key> {
        Some(&self.key)
    }

    fn stands_for(&self, kind: &Kind, key: &Key) -> bool {
        self.kind.same_resource(kind) && self.key == *key
    }
}

/// Enqueues the objects that are being deleted, and the owners that wait for a changed dependent.
pub fn feed(graph: Arc<Graph>, queue: Queue<DeletingKey>) -> impl Future<Output = ()> + Send {
    let kinds = graph.kinds.clone();
    kinds.subscribe(
        move |change| {
            if is_irrelevant_update(change.old, change.new) {
                return;
            }
            if let Some(new) = change.new
                && new.is_deleting()
            {
                let is_ours = new.has_finalizer(ORPHAN) || new.has_finalizer(FOREGROUND);
                // An object without our finalizers is planned only when it is first seen, and only
                // to say what it waits for.
                if is_ours || change.old.is_none() {
                    queue.add(DeletingKey {
                        kind: change.kind.clone(),
                        key: new.key(),
                    });
                }
            }
            if let Some(old) = change.old {
                enqueue_waiting_owners(&graph.now(), old, &queue);
            }
        },
        |_| {},
    )
}

fn enqueue_waiting_owners(graph: &GraphSnapshot, dependent: &Meta, queue: &Queue<DeletingKey>) {
    for reference in dependent.owners() {
        if let Some(owner) = graph.owner(reference, dependent.namespace())
            && awaits_dependents(&owner)
            && let Some(kind) = graph.kind_of(reference)
            && let Some(informer) = graph.kinds.get(kind)
        {
            let key = DeletingKey {
                kind: informer.kind().clone(),
                key: owner.key(),
            };
            queue.add_after(key, BATCH_PERIOD);
        }
    }
}

pub struct Finalizer(pub Arc<Graph>);

impl Planner for Finalizer {
    type Key = DeletingKey;
    type Snapshot = (Deleting, SearchScope);
    /// A kind that an orphaning deletion could not list.
    type Memory = Option<Kind>;

    fn observe(&self, DeletingKey { kind, key }: &DeletingKey) -> Option<Self::Snapshot> {
        let graph = self.0.now();
        let meta = graph.kinds.get(kind)?.meta(key).filter(Meta::is_deleting)?;
        let is_outdated = self.0.kinds.is_outdated(&graph.kinds);
        let unlisted = match graph.kinds.all().find(|kind| kind.is_loading()) {
            Some(loading) => Some(loading.informer.kind().to_string()),
            None if is_outdated => Some("the newest kinds".into()),
            None => None,
        };
        let scope = if meta.has_finalizer(ORPHAN) {
            SearchScope {
                kinds: ownable_by(&graph, kind),
                unknown_groups: unknown_groups(&graph),
                is_outdated,
            }
        } else {
            SearchScope::default()
        };
        let object = Deleting {
            kind: kind.clone(),
            dependents: graph.dependents(meta.uid()),
            waiting_owners: waiting_owners(&graph, &meta),
            meta,
            unlisted,
        };
        Some((object, scope))
    }

    fn plan(
        &self,
        (object, scope): &Self::Snapshot,
        unreadable: &mut Option<Kind>,
        plan: &mut Plan,
    ) {
        if object.meta.has_finalizer(ORPHAN) {
            orphan::decide(object, scope, unreadable, plan)
        } else {
            decide(object, plan)
        }
    }
}

/// The kinds that `owner` can own. A namespaced object owns nothing cluster-scoped.
fn ownable_by(graph: &GraphSnapshot, owner: &Kind) -> Vec<Kind> {
    let kinds = graph.kinds.all().map(|watched| watched.informer.kind());
    kinds
        .filter(|kind| kind.is_namespaced() || !owner.is_namespaced())
        .cloned()
        .collect()
}

/// The API groups whose discovery has failed, except the metrics APIs, which are often down and
/// store no objects.
fn unknown_groups(graph: &GraphSnapshot) -> Vec<String> {
    let is_of_metrics = |version: &str| {
        version
            .split('/')
            .next()
            .is_some_and(|group| METRICS_GROUPS.contains(&group))
    };
    let failed = graph
        .kinds
        .catalog()
        .into_iter()
        .flat_map(|catalog| catalog.failed());
    failed
        .filter(|version| !is_of_metrics(version))
        .map(ToString::to_string)
        .collect()
}

fn blocks(owner: &Owner) -> bool {
    owner.block_owner_deletion == Some(true)
}

/// The owners whose foreground deletion waits for `object`, directly or through other owners.
fn waiting_owners(graph: &GraphSnapshot, object: &Meta) -> HashSet<Uid> {
    let mut found = HashSet::default();
    let mut next = vec![object.clone()];
    while let Some(dependent) = next.pop() {
        for reference in dependent.owners() {
            if blocks(reference)
                && let Some(owner) = graph.owner(reference, dependent.namespace())
                && awaits_dependents(&owner)
                && !found.contains(owner.uid())
            {
                found.insert(owner.uid().clone());
                next.push(owner);
            }
        }
    }
    found
}

/// Whether the foreground deletion of `owner` has to wait for `dependent`.
fn is_blocked_by(owner: &Deleting, dependent: &Meta) -> bool {
    let namespace = owner.meta.namespace();
    let is_blocking = |reference: &Owner| reference.uid == *owner.meta.uid() && blocks(reference);
    (namespace.is_empty() || namespace == dependent.namespace())
        && dependent.owners().iter().any(is_blocking)
        // In a cycle of owners, each would wait for the other for ever.
        && !owner.waiting_owners.contains(dependent.uid())
}

/// Plans for an object that does not have the `orphan` finalizer.
pub fn decide(object: &Deleting, plan: &mut Plan) {
    let Deleting { kind, meta, .. } = object;
    if !meta.has_finalizer(FOREGROUND) {
        // The namespace controller explains what a namespace without finalizers waits for.
        if *kind != Namespace::KIND || !meta.finalizers().is_empty() {
            plan.wait(deletion_blocker(kind, meta), []);
        }
        return;
    }
    if let Some(unlisted) = &object.unlisted {
        plan.wait(
            format!("{unlisted} to be listed, since some may be its dependents"),
            [],
        );
        plan.wake_in(CACHE_RECHECK);
        return;
    }
    let blockers: Vec<_> = object
        .dependents
        .iter()
        .filter(|dependent| is_blocked_by(object, &dependent.meta))
        .take(MAX_WAITS)
        .collect();
    if blockers.is_empty() {
        plan.write(remove_finalizer(
            object,
            FOREGROUND,
            "no dependent blocks its deletion any more",
        ));
        return;
    }
    // No watch reports the objects that vanish together with their kind, so look again later.
    plan.wake_in(Duration::from_secs(60));
    for CachedObject { kind, meta } in blockers {
        let reason = format!(
            "its dependent {} {} to be deleted first",
            kind.name(),
            meta.name()
        );
        plan.wait(reason, [(Kind::clone(kind), meta.key())]);
    }
}
