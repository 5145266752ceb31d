//! The garbage collector: deletes objects whose owners are gone, and carries out foreground and
//! orphan deletions.
//!
//! It keeps no graph of its own. The caches hold each object's owners, and an index leads from an
//! owner to its dependents ([`graph`]). Two controllers share the work:
//!
//! - [`collect`] deletes the dependents of an owner that is gone or is being deleted in the
//!   foreground.
//! - [`finalize`] removes the finalizer of an owner that is being deleted, once its dependents are
//!   gone or, with [`orphan`], no longer refer to it.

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
    collect::GarbageCollector,
    finalize::Finalizer,
    graph::{CachedObject, Graph},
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
    let backoff = || Backoff::up_to(Duration::from_secs(120));
    let ready = |graph: &Graph| {
        let kinds = graph.kinds.clone();
        move || kinds.clone().ready()
    };

    let feed_graph = graph.clone();
    setup
        .manager
        .controller_of(NAMES.queue)
        .client(client.clone())
        .workers(options.workers)
        .rate_limiter(backoff())
        .waits_for(ready(&graph))
        .feeds(move |queue| collect::feed(feed_graph.clone(), queue))
        .plan(GarbageCollector(graph.clone()));
    let feed_graph = graph.clone();
    setup
        .manager
        .controller_of(FINALIZER_QUEUE)
        .client(client)
        .workers(options.workers)
        .rate_limiter(backoff())
        .waits_for(ready(&graph))
        .feeds(move |queue| finalize::feed(feed_graph.clone(), queue))
        .plan(Finalizer(graph));
    Ok(())
}

/// An object that is being deleted.
pub struct Deleting {
    pub kind: Kind,
    pub meta: Meta,
    pub dependents: Vec<CachedObject>,
    /// The owners whose foreground deletion waits for this object, directly or through others.
    pub waiting_owners: HashSet<Uid>,
    /// What has yet to be listed before the dependents are all known.
    pub unlisted: Option<String>,
}

/// Whether the object is being deleted, and wants its dependents to go first.
fn awaits_dependents(object: &Meta) -> bool {
    object.is_deleting() && object.has_finalizer(FOREGROUND) && !object.has_finalizer(ORPHAN)
}

/// Whether this is an update that changes nothing that the collector looks at.
fn is_irrelevant_update(old: Option<&Meta>, new: Option<&Meta>) -> bool {
    let (Some(old), Some(new)) = (old, new) else {
        return false;
    };
    old.owners() == new.owners()
        && old.is_deleting() == new.is_deleting()
        && (!new.is_deleting() || old.finalizers() == new.finalizers())
}

/// Removes the owner references for which `dropped` holds.
fn remove_owners(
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

fn remove_finalizer(object: &Deleting, finalizer: &str, reason: &str) -> Write {
    let Deleting { kind, meta, .. } = object;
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
