//! How far a shard can be relied on.
//!
//! | Event | Effect | Remedy |
//! | --- | --- | --- |
//! | The process starts | Every shard is empty | A list, or until then a namespace's |
//! | A write's result cannot be read | That object is dirty | Reading it |
//! | This process becomes the leader | Every shard is invalidated | A list, or a namespace's |
//! | A watch breaks | The shard is behind | The watch's return, or a namespace's list |
//! | etcd was restored | Every shard is invalidated, and its versions mean nothing | A list |

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{
    Key, Str,
    collections::{HashMap, HashSet},
};

use super::early_reads::EarlyReads;
use crate::{Error, Result};

/// A part of a shard that is read again.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Object(Key),
    Namespace(Str),
}

impl Scope {
    /// Empty for all.
    pub fn namespace(&self) -> &Str {
        let (Self::Object(Key { namespace, .. }) | Self::Namespace(namespace)) = self;
        namespace
    }
}

/// Whether the server serves the shard's kind. Only a kind with a choice of versions is ever
/// anything but `Served`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    #[default]
    Served,
    /// Discovery has yet to answer.
    Unknown,
    Unserved,
}

#[derive(Default)]
pub(crate) struct Freshness {
    pub api: Api,
    /// Grows whenever the store is invalidated.
    pub generation: u64,
    pub invalidated_at: Option<Instant>,
    /// The generation in which the last complete list began.
    pub listed_generation: Option<u64>,
    /// The namespaces that have been read in this generation.
    verified: HashSet<Str>,
    /// Whether the store's versions come from a history that a restore has undone.
    pub needs_rebuild: bool,
    /// Since when the watch is broken, if it is.
    pub broken_since: Option<Instant>,
    /// How often the watch has broken.
    breaks: u64,
    pub error: Option<Error>,
    /// Whether `error` is that of a list.
    pub list_fails: bool,
    /// Whether the server has denied the list or the watch for longer than a restart explains. It
    /// lasts until a watch opens: a list alone may work under a role that lacks `watch`.
    pub is_denied: bool,
}

impl Freshness {
    /// Whether the first list has ended.
    pub fn is_listed(&self) -> bool {
        self.listed_generation.is_some()
    }

    pub fn is_trusted(&self) -> bool {
        self.listed_generation == Some(self.generation)
    }

    pub fn is_trusted_in(&self, namespace: Option<&Str>) -> bool {
        self.is_trusted() || namespace.is_some_and(|namespace| self.verified.contains(namespace))
    }

    /// Whether changes may be passing unseen. A kind that the server no longer has cannot change.
    pub fn is_behind(&self) -> bool {
        self.broken_since.is_some() && !self.error.as_ref().is_some_and(Error::is_not_found)
    }

    /// Grows whenever something happens that may leave the store outdated.
    pub fn epoch(&self) -> u64 {
        self.generation + self.breaks
    }

    pub fn invalidate(&mut self) {
        self.generation += 1;
        self.invalidated_at = Some(Instant::now());
        self.verified.clear();
    }

    pub fn restored(&mut self) {
        self.invalidate();
        self.needs_rebuild = true;
    }

    /// The kind has come or gone, or has another version. The store's objects have to be replaced,
    /// though their resource versions are the same.
    pub fn change_api(&mut self, api: Api) {
        if self.api != Api::Unknown {
            self.restored();
        }
        self.api = api;
        self.is_denied = false;
    }

    /// Whether the kind is served, and the store holds its objects in that version.
    pub fn is_filled(&self) -> bool {
        self.api == Api::Served && self.is_listed() && !self.needs_rebuild
    }

    pub fn watch_broke(&mut self) {
        if self.broken_since.is_none() {
            self.broken_since = Some(Instant::now());
            self.breaks += 1;
        }
    }

    pub fn watch_resumed(&mut self) {
        self.broken_since = None;
        self.error = None;
        self.list_fails = false;
    }

    /// A read of one namespace has ended that began in this generation.
    pub fn namespace_read(&mut self, namespace: &Str, generation: u64) {
        if self.generation == generation {
            self.verified.insert(namespace.clone());
        }
    }

    /// A list has ended that began in this generation.
    pub fn list_ended(&mut self, generation: u64) {
        self.watch_resumed();
        self.listed_generation = Some(generation);
        if self.is_trusted() {
            self.needs_rebuild = false;
            self.verified = HashSet::default();
        }
    }
}

/// When the last read of a namespace began, and how it ended. It is locked during the next.
type NamespaceRead = tokio::sync::Mutex<Option<(Instant, Result<()>)>>;

/// A shard's bookkeeping of the reads that it makes beside its watch.
#[derive(Default)]
pub(crate) struct Refreshes {
    /// What a write may have changed and could not be read afterwards, and since when.
    dirty: Mutex<HashMap<Scope, Instant>>,
    namespaces: Mutex<HashMap<Str, Weak<NamespaceRead>>>,
    /// Locked during each, so that they go one at a time.
    pub early: tokio::sync::Mutex<EarlyReads>,
    /// When this shard last had every cache rebuilt.
    pub last_restore: Mutex<Option<Instant>>,
}

impl Refreshes {
    pub fn mark_dirty(&self, scope: Scope) {
        self.dirty.lock().insert(scope, Instant::now());
    }

    /// A scope that was dirty `since` then has been read. If it was marked again meanwhile, it
    /// stays dirty.
    pub fn mark_clean(&self, scope: &Scope, since: Instant) {
        let mut dirty = self.dirty.lock();
        if dirty.get(scope) == Some(&since) {
            dirty.remove(scope);
        }
    }

    pub fn dirty_in(&self, namespace: Option<&Str>) -> Vec<(Scope, Instant)> {
        let concerns = |scope: &Scope| {
            scope.namespace().is_empty() || namespace.is_none_or(|it| it == scope.namespace())
        };
        let dirty = self.dirty.lock();
        dirty
            .iter()
            .filter(|(scope, _)| concerns(scope))
            .map(|(scope, since)| (scope.clone(), *since))
            .collect()
    }

    pub fn namespace_read(&self, namespace: &Str) -> Arc<NamespaceRead> {
        let mut reads = self.namespaces.lock();
        reads.retain(|_, read| read.strong_count() > 0);
        if let Some(read) = reads.get(namespace).and_then(Weak::upgrade) {
            return read;
        }
        let read = Arc::default();
        reads.insert(namespace.clone(), Arc::downgrade(&read));
        read
    }
}
