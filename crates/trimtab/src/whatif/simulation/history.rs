//! Each object's latest state, and what came and went since the change.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;
use trimtab_api::Kind;
use trimtab_world::{Commit, Object};

use crate::{
    json::text,
    whatif::{
        kinds,
        objects::{self, Id},
    },
};

/// No chain of owners is followed further, since it may be a circle.
pub const LONGEST_CHAIN: usize = 16;
/// How many objects may be made and deleted again, beyond two for each of the others.
const MOST_SHORT_LIVED: usize = 100;

/// All by uid.
#[derive(Default)]
pub struct History {
    latest: HashMap<String, Arc<Object>>,
    plurals: HashMap<String, String>,
    gone: HashSet<String>,
    /// Those that were loaded, and so exist in the real cluster.
    real: HashSet<String>,
    /// As they were just before the change.
    before: HashMap<String, Arc<Object>>,
    created: Vec<String>,
    /// As they were when their deletion began.
    deleted: HashMap<String, Arc<Object>>,
    deleted_ids: HashSet<Id>,
    /// How many were both made and deleted on one side of the change.
    short_lived: usize,
    is_looping: bool,
}

impl History {
    pub fn record(&mut self, commit: &Commit) {
        let object = commit.object();
        let uid = object.uid();
        if self.latest.insert(uid.into(), object.clone()).is_none() {
            let plural = commit.resource.split('.').next().unwrap_or_default();
            self.plurals.insert(uid.into(), plural.into());
            self.created.push(uid.into());
        }
        if commit.new.is_none() {
            self.gone.insert(uid.into());
        }
        let is_going = commit.new.is_none() || object.is_deleting();
        if let Some(old) = commit
            .old
            .as_ref()
            .filter(|old| is_going && !old.is_deleting())
        {
            self.deleted.insert(uid.into(), old.clone());
            self.deleted_ids.insert(Id::of(old));
            let was_there = self.real.contains(uid) || self.before.contains_key(uid);
            self.short_lived += usize::from(!was_there);
            let others = self.latest.len().saturating_sub(self.short_lived);
            self.is_looping |= self.short_lived > MOST_SHORT_LIVED + 2 * others;
        }
    }

    /// Whether one controller has kept deleting what another makes. Once true, it stays so.
    pub fn is_looping(&self) -> bool {
        self.is_looping
    }

    pub fn end_loading(&mut self) {
        self.real = self.latest.keys().cloned().collect();
    }

    pub fn begin_change(&mut self) {
        self.before = self
            .existing()
            .map(|it| (it.uid().into(), it.clone()))
            .collect();
        self.created.clear();
        self.deleted.clear();
        self.deleted_ids.clear();
    }

    /// In no order.
    pub fn existing(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.latest
            .values()
            .filter(|it| !self.gone.contains(it.uid()))
    }

    pub fn created(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.created.iter().filter_map(|uid| self.latest.get(uid))
    }

    /// Those whose deletion has begun, in no order.
    pub fn deleted(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.deleted.values()
    }

    /// Those that were being deleted before the change, and are gone only since. In no order.
    pub fn let_go(&self) -> impl Iterator<Item = &Arc<Object>> {
        let before = self.before.values();
        before.filter(|it| it.is_deleting() && !self.exists(it.uid()))
    }

    /// Its last state, even if it is gone.
    pub fn latest(&self, uid: &str) -> Option<&Arc<Object>> {
        self.latest.get(uid)
    }

    pub fn before(&self, uid: &str) -> Option<&Arc<Object>> {
        self.before.get(uid)
    }

    pub fn is_real(&self, uid: &str) -> bool {
        self.real.contains(uid)
    }

    pub fn is_deleted(&self, uid: &str) -> bool {
        self.deleted.contains_key(uid)
    }

    /// Whether the deletion of the cluster-scoped object with this name has begun.
    pub fn is_deleted_by_name(&self, kind: &Kind, name: &str) -> bool {
        self.deleted_ids.contains(&Id::new(kind.name(), "", name))
    }

    pub fn exists(&self, uid: &str) -> bool {
        self.latest.contains_key(uid) && !self.gone.contains(uid)
    }

    /// The resource of a known object, without its group.
    pub fn plural(&self, uid: &str) -> &str {
        self.plurals.get(uid).map_or("", String::as_str)
    }

    /// The object that an owner reference names. One that is deleted may have lost its own owners.
    pub fn owner(&self, reference: &Value) -> Option<&Arc<Object>> {
        let uid = text(reference, "/uid");
        self.deleted.get(uid).or(self.latest.get(uid))
    }

    /// The workload that a user knows an object by, such as a pod's Deployment.
    pub fn workload_of(&self, object: &Value) -> Option<&Arc<Object>> {
        let above = |object: &Value| {
            let owner = self.owner(objects::controller(object)?);
            owner.filter(|it| kinds::is_workload(it))
        };
        std::iter::successors(above(object), |it| above(it))
            .take(LONGEST_CHAIN)
            .last()
    }

    /// Its workload, or else the object itself.
    pub fn known_as(&self, object: &Value) -> Id {
        self.workload_of(object)
            .map_or_else(|| Id::of(object), |it| Id::of(it))
    }
}
