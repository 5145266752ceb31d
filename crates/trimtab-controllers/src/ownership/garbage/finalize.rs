//! Objects that are being deleted: removes the `orphan` and `foregroundDeletion` finalizers once they are served.

use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Meta, Owner, Uid, collections::HashSet};
use trimtab_runtime::{
    plan::{Plan, Planner},
    queue::{Queue, QueueKey},
};

use super::{
    Deleting, FOREGROUND, ORPHAN, awaits_dependents,
    graph::{Graph, Indexed, Member},
    orphan::{self, Whereabouts},
    release, same_standing,
};
use crate::{every_kind::Change, ownership::hindrance, views::namespace::Namespace};

const CACHE_RECHECK: Duration = Duration::from_millis(250);
/// Each look at an owner costs as much as it has dependents, so their changes are taken together.
const BATCH_PERIOD: Duration = Duration::from_millis(50);
const MOST_WAITS: usize = 20;
const METRICS_GROUPS: [&str; 3] = [
    "metrics.k8s.io",
    "custom.metrics.k8s.io",
    "external.metrics.k8s.io",
];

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
        if old
            .zip(new)
            .is_some_and(|(old, new)| same_standing(old, new))
        {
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
            let waiting = graph
                .owner(owner, old.namespace())
                .filter(awaits_dependents);
            let informer = waiting
                .as_ref()
                .and_then(|_| graph.kinds.get(graph.kind_of(owner)?));
            if let Some((owner, informer)) = waiting.zip(informer) {
                queue.add_after(Target(informer.kind().clone(), owner.key()), BATCH_PERIOD);
            }
        }
    };
    graph
        .kinds
        .clone()
        .subscribe(move |change| changed(&graph, change), |_| {})
}

pub struct Finalizer(pub Arc<Graph>);

impl Planner for Finalizer {
    type Key = Target;
    type Snapshot = (Deleting, Whereabouts);
    /// A kind that an orphaning deletion could not list.
    type Memory = Option<Kind>;

    fn observe(&self, Target(kind, key): &Target) -> Option<Self::Snapshot> {
        let graph = self.0.now();
        let meta = graph.kinds.get(kind)?.meta(key).filter(Meta::is_deleting)?;
        let is_outdated = self.0.kinds.is_outdated(&graph.kinds);
        let loading = graph.kinds.all().find(|kind| kind.is_loading());
        let unlisted = (loading.map(|watched| watched.informer.kind().to_string()))
            .or_else(|| is_outdated.then(|| "the newest kinds".into()));
        let whereabouts = match meta.has_finalizer(ORPHAN) {
            true => Whereabouts {
                kinds: ownable_by(&graph, kind),
                unknown_groups: unknown_groups(&graph),
                is_outdated,
            },
            false => Whereabouts::default(),
        };
        let dependents = graph.dependents(meta.uid());
        let waiting = waiting_for(&graph, &meta);
        Some((
            Deleting {
                kind: kind.clone(),
                meta,
                dependents,
                waiting,
                unlisted,
            },
            whereabouts,
        ))
    }

    fn plan(
        &self,
        (object, whereabouts): &Self::Snapshot,
        unreadable: &mut Option<Kind>,
        plan: &mut Plan,
    ) {
        match object.meta.has_finalizer(ORPHAN) {
            true => orphan::decide(object, whereabouts, unreadable, plan),
            false => decide(object, plan),
        }
    }
}

/// A namespaced object owns nothing cluster-scoped.
fn ownable_by(graph: &Indexed, owner: &Kind) -> Vec<Kind> {
    let kinds = graph.kinds.all().map(|watched| watched.informer.kind());
    kinds
        .filter(|kind| kind.is_namespaced() || !owner.is_namespaced())
        .cloned()
        .collect()
}

/// The metrics APIs are often down, and store no objects.
fn unknown_groups(graph: &Indexed) -> Vec<String> {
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

fn waiting_for(graph: &Indexed, object: &Meta) -> HashSet<Uid> {
    let mut found = HashSet::default();
    let mut next = vec![object.clone()];
    while let Some(dependent) = next.pop() {
        let owners = dependent.owners().iter().filter(|owner| blocks(owner));
        let owners = owners.filter_map(|owner| graph.owner(owner, dependent.namespace()));
        next.extend(
            owners.filter(|owner| awaits_dependents(owner) && found.insert(owner.uid().clone())),
        );
    }
    found
}

/// For an object without the `orphan` finalizer.
pub fn decide(object: &Deleting, plan: &mut Plan) {
    let Deleting {
        kind,
        meta,
        dependents,
        waiting,
        unlisted,
    } = object;
    let is_it = |owner: &Owner| owner.uid == *meta.uid();
    if !meta.has_finalizer(FOREGROUND) {
        // What a namespace waits for besides is the namespace controller's to say.
        if *kind != Namespace::KIND || !meta.finalizers().is_empty() {
            plan.wait(hindrance(kind, meta), []);
        }
        return;
    }
    if let Some(unlisted) = unlisted {
        plan.wait(
            format!("{unlisted} to be listed, since some may be its dependents"),
            [],
        );
        return plan.wake_in(CACHE_RECHECK);
    }
    // In a cycle each would wait for the other.
    let blockers = dependents.iter().filter(
        |Member {
             meta: dependent, ..
         }| {
            (meta.namespace().is_empty() || meta.namespace() == dependent.namespace())
                && dependent
                    .owners()
                    .iter()
                    .any(|owner| is_it(owner) && blocks(owner))
                && !waiting.contains(dependent.uid())
        },
    );
    let blockers: Vec<_> = blockers.take(MOST_WAITS).collect();
    if blockers.is_empty() {
        return plan.write(release(
            object,
            FOREGROUND,
            "no dependent blocks its deletion any more",
        ));
    }
    // A kind that vanishes takes its objects with it unannounced.
    plan.wake_in(Duration::from_secs(60));
    for Member { kind, meta } in blockers {
        let reason = format!(
            "its dependent {} {} to be deleted first",
            kind.name(),
            meta.name()
        );
        plan.wait(reason, [(Kind::clone(kind), meta.key())]);
    }
}
