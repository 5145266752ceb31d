//! The invariants of `docs/reliability.md`, checked at every change that the server stores.
//!
//! Each workload has a namespace of its own, so a namespace's pods are one workload's.

mod deletions;
mod jobs;
mod limits;
mod pods;
mod revivals;
mod uniqueness;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use trimtab_world::{Commit, Object};

use self::jobs::JobRecords;
pub use self::limits::Limits;
use crate::support::Replica;

/// What is wrong, in words.
pub type Check = Result<(), String>;

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(otherwise()) }
}

#[derive(Clone, Default)]
pub struct Invariants {
    /// By namespace. The story widens them as its user does things.
    pub limits: BTreeMap<String, Limits>,
    /// The manager may take the pods of these nodes for dead.
    pub lost_nodes: BTreeSet<String>,
    /// After a restore of etcd, the uids of the pods that it brought back.
    pub restored_pods: Option<BTreeSet<String>>,
    objects: Mirror,
    jobs: JobRecords,
    /// The resource, namespace and name of every object that there has been.
    names: BTreeSet<String>,
}

impl Invariants {
    pub fn check(&mut self, commit: &Commit) -> Check {
        self.objects.apply(commit);
        if self.allow_for_revival(commit) {
            return Ok(());
        }
        let checked = match commit.resource.as_str() {
            "pods" => {
                self.jobs.see_pod(commit.object());
                self.check_pod(commit)
            }
            "jobs.batch" => self.jobs.check(commit, &self.objects),
            _ => uniqueness::check(commit, &self.objects),
        };
        let object = commit.object();
        checked.and(self.check_deletion(commit)).map_err(|cause| {
            format!(
                "{} {}/{} at version {}: {cause}",
                commit.resource,
                object.namespace(),
                object.name(),
                commit.version
            )
        })
    }
}

/// The server's objects, which an observer cannot ask it for.
#[derive(Clone, Default)]
struct Mirror(BTreeMap<String, BTreeMap<String, Arc<Object>>>);

impl Mirror {
    fn apply(&mut self, commit: &Commit) {
        let by_uid = self.0.entry(commit.resource.clone()).or_default();
        match &commit.new {
            Some(new) => by_uid.insert(new.uid().into(), new.clone()),
            None => by_uid.remove(commit.object().uid()),
        };
    }

    fn all<'a>(
        &'a self,
        resource: &str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let objects = self.0.get(resource).into_iter().flat_map(BTreeMap::values);
        objects.filter(move |object| object.namespace() == namespace)
    }

    fn by_uid(&self, uid: &str) -> Option<&Arc<Object>> {
        self.0.values().find_map(|by_uid| by_uid.get(uid))
    }
}

fn is_by_manager(commit: &Commit) -> bool {
    commit.author.starts_with(Replica::NAME_PREFIX)
}

/// The object as it was, if this commit begins its deletion or removes it outright.
fn deleted(commit: &Commit) -> Option<&Arc<Object>> {
    let is_doomed = commit.new.as_ref().is_none_or(|new| new.is_deleting());
    commit
        .old
        .as_ref()
        .filter(|old| is_doomed && !old.is_deleting())
}
