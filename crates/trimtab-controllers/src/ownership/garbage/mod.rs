//! The garbage collector: deletes objects whose owners are gone, and carries out foreground and orphan deletions.
//!
//! It keeps no graph of its own. The caches hold each object's owners, and one index leads back.

mod collect;
mod finalize;
mod graph;
mod orphan;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use serde_json::json;
use trimtab_api::{Kind, Meta, Owner, Uid, collections::HashSet};
use trimtab_runtime::{
    Result,
    plan::{Patch, Write},
    queue::Backoff,
};

use self::{
    collect::Collector,
    finalize::Finalizer,
    graph::{Graph, Member},
};
use crate::setup::{Names, Setup};

const NAMES: Names = Names {
    queue: "garbage_collector_attempt_to_delete",
    account: "generic-garbage-collector",
    component: "garbage-collector-controller",
};
const FINALIZER_QUEUE: &str = "garbage_collector_attempt_to_orphan";
const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let options = &setup.options.garbage_collector;
    if !options.enabled {
        return Ok(());
    }
    let client = setup.client(NAMES)?;
    let graph = Arc::new(Graph::new(setup.every_kind()));
    let backoff = || Backoff::new(Duration::from_millis(5), Duration::from_secs(120));
    let ready = |graph: &Graph| {
        let kinds = graph.kinds.clone();
        move || kinds.clone().ready()
    };

    let fed = graph.clone();
    (setup
        .manager
        .controller_of(NAMES.queue)
        .client(client.clone())
        .workers(options.workers))
    .rate_limiter(backoff())
    .waits_for(ready(&graph))
    .feeds(move |queue| collect::feed(fed.clone(), queue))
    .plan(Collector(graph.clone()));
    let fed = graph.clone();
    (setup
        .manager
        .controller_of(FINALIZER_QUEUE)
        .client(client)
        .workers(options.workers))
    .rate_limiter(backoff())
    .waits_for(ready(&graph))
    .feeds(move |queue| finalize::feed(fed.clone(), queue))
    .plan(Finalizer(graph));
    Ok(())
}

/// An object that is being deleted.
pub struct Deleting {
    pub kind: Kind,
    pub meta: Meta,
    pub dependents: Vec<Member>,
    /// The objects whose foreground deletion waits for this one, however indirectly.
    pub waiting: HashSet<Uid>,
    /// What has yet to be listed before the dependents are all known.
    pub unlisted: Option<String>,
}

/// Whether the object is being deleted, and wants its dependents to go first.
fn awaits_dependents(object: &Meta) -> bool {
    object.is_deleting() && object.has_finalizer(FOREGROUND) && !object.has_finalizer(ORPHAN)
}

/// Whether two versions of an object are the same to the collector.
fn same_standing(old: &Meta, new: &Meta) -> bool {
    old.owners() == new.owners()
        && old.is_deleting() == new.is_deleting()
        && (!new.is_deleting() || old.finalizers() == new.finalizers())
}

/// Removes the references that `dropped` takes.
fn disown(
    kind: &Kind,
    dependent: &Meta,
    dropped: impl Fn(&Owner) -> bool,
    reason: String,
) -> Write {
    let kept: Vec<_> = dependent
        .owners()
        .iter()
        .filter(|owner| !dropped(owner))
        .collect();
    Patch::merge(
        kind.clone(),
        dependent,
        json!({"metadata": {"ownerReferences": kept}}),
    )
    .if_unchanged()
    .because(reason)
}

fn release(Deleting { kind, meta, .. }: &Deleting, finalizer: &str, reason: &str) -> Write {
    let kept: Vec<_> = meta
        .finalizers()
        .iter()
        .filter(|it| *it != finalizer)
        .collect();
    Patch::merge(
        kind.clone(),
        meta,
        json!({"metadata": {"finalizers": kept}}),
    )
    .if_unchanged()
    .because(reason)
}
