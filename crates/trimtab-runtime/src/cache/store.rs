//! Merges the watch, lists and the responses to our own requests into one state that never goes
//! back in time.
//!
//! The history of each key is known up to some resource version. Whatever arrives at or below that
//! version is ignored, so a change is applied once, by whichever path brings it first. For an
//! object that is present, that version is its own. An absent one has a [`Tombstone`] for as long
//! as the watch may still bring something older. In a namespace that was read before the first list
//! ended, every key is known up to that read at least.

use std::time::{Duration, Instant};

use trimtab_api::{
    DecodeError, Key, Meta, ResourceVersion, Str, Uid,
    collections::{HashMap, HashSet},
};

use super::{
    table::{Item, Table},
    tombstone::Tombstone,
};

/// An object from the server.
#[derive(Clone)]
pub(crate) enum Decoded {
    Good(Item),
    /// Only its metadata can be read.
    Bad(Meta, DecodeError),
}

impl Decoded {
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Good(item) => item.meta(),
            Self::Bad(meta, _) => meta,
        }
    }
}

#[derive(Clone)]
pub(crate) enum StoreEvent {
    Added(Item),
    Updated(Item, Item),
    Removed(Item),
    SetAside(Meta, DecodeError),
}

struct Listing {
    seen: HashSet<Key>,
    /// The server went back in time, so the versions of unseen keys mean nothing.
    rebuilding: bool,
}

#[derive(Default)]
pub(crate) struct Store {
    pub table: Table,
    /// Objects that do not decode. The last version that did stays in the table.
    pub set_aside: HashMap<Key, (Meta, DecodeError)>,
    tombstones: HashMap<Key, Tombstone>,
    /// The version at which each of these namespaces was read whole, until the watch is there.
    read_ahead: HashMap<Str, u64>,
    /// Every change up to here has been applied.
    position: u64,
    highest: u64,
    listing: Option<Listing>,
    /// A version that a response has shown and the watch has not, and since when.
    awaited: Option<(u64, Instant)>,
    last_lag: Duration,
    /// What the handlers have yet to hear.
    pub changes: Vec<StoreEvent>,
}

fn version(meta: &Meta) -> Option<u64> {
    meta.resource_version().number()
}

impl Store {
    /// The highest numeric version seen.
    pub fn highest(&self) -> Option<u64> {
        (self.highest > 0).then_some(self.highest)
    }

    /// Whether a response has shown a version that the watch has yet to bring.
    pub fn is_ahead_of_watch(&self) -> bool {
        self.highest > self.position
    }

    /// The newest metadata, whether or not the rest decodes.
    pub fn meta(&self, key: &Key) -> Option<&Meta> {
        match self.set_aside.get(key) {
            Some((meta, _)) => Some(meta),
            None => Some(self.table.get(key)?.meta()),
        }
    }

    /// The version up to which the history of `key` is known.
    fn known_up_to(&self, key: &Key) -> u64 {
        self.last_heard_of(key).max(self.namespace_known_up_to(key))
    }

    fn namespace_known_up_to(&self, key: &Key) -> u64 {
        self.read_ahead.get(&key.namespace).copied().unwrap_or(0)
    }

    /// The version of the object or the tombstone under `key`.
    fn last_heard_of(&self, key: &Key) -> u64 {
        if let Some(listing) = &self.listing
            && listing.rebuilding
            && !listing.seen.contains(key)
        {
            return 0;
        }
        let present = self.meta(key).and_then(version);
        let absent = self.tombstones.get(key).map(|tombstone| tombstone.as_of);
        present.max(absent).unwrap_or(0)
    }

    fn is_newer(&self, key: &Key, meta: &Meta) -> bool {
        let is_deleted = self.tombstones.get(key).is_some_and(|it| it.is_for(meta));
        !is_deleted && version(meta).is_none_or(|version| version > self.known_up_to(key))
    }

    /// The watch shows `version` of an object. If a response has brought that already, the object
    /// need not be decoded: this moves on past it, and says so.
    pub fn skip_if_known(
        &mut self,
        version: &ResourceVersion,
        key: impl FnOnce() -> Option<Key>,
    ) -> bool {
        let Some(number) = version.number() else {
            return false;
        };
        let is_known =
            number <= self.highest && key().is_some_and(|key| number <= self.known_up_to(&key));
        if is_known {
            self.advance(version);
        }
        is_known
    }

    /// The watch shows an object added or modified.
    pub fn watched(&mut self, object: Decoded) {
        let key = object.meta().key();
        self.advance(object.meta().resource_version());
        if self.is_newer(&key, object.meta()) {
            self.put(key, object);
        }
    }

    /// The watch shows an object deleted, or leaving the selector.
    pub fn watched_deletion(&mut self, object: Decoded) {
        let meta = object.meta();
        let key = meta.key();
        self.advance(meta.resource_version());
        let known_up_to = self.last_heard_of(&key);
        if let Some(tombstone) = self.tombstones.get_mut(&key) {
            // If this is the deletion that the tombstone stood in for, nothing of that object can
            // follow.
            if tombstone.is_for(meta) && version(meta).is_none_or(|it| it > known_up_to) {
                tombstone.deleted_uid = None;
            }
            if !tombstone.is_needed_at(self.position) {
                self.tombstones.remove(&key);
            }
            return;
        }
        if version(meta).is_some_and(|it| it < known_up_to) {
            return;
        }
        self.set_aside.remove(&key);
        if let Some(cached) = self.table.remove(&key) {
            let last = match object {
                Decoded::Good(item) if item.meta().uid() == cached.meta().uid() => item,
                _ => cached,
            };
            self.changes.push(StoreEvent::Removed(last));
        }
    }

    /// The watch has shown everything up to `position`.
    pub fn bookmark(&mut self, position: &ResourceVersion) {
        self.advance(position);
        self.tombstones
            .retain(|_, tombstone| tombstone.is_needed_at(self.position));
        self.read_ahead.retain(|_, at| *at > self.position);
    }

    fn advance(&mut self, position: &ResourceVersion) {
        self.position = self.position.max(position.number().unwrap_or(0));
        self.highest = self.highest.max(self.position);
        if let Some((awaited, since)) = self.awaited
            && awaited <= self.position
        {
            self.awaited = None;
            self.last_lag = since.elapsed();
        }
    }

    /// How far the watch was, or by now is, behind the last response that was ahead of it.
    pub fn lag(&self) -> Duration {
        self.awaited
            .map_or(self.last_lag, |(_, since)| since.elapsed())
    }

    /// Whether a response with this metadata would change anything. Without numeric versions it
    /// cannot be placed, and the watch has to bring it.
    pub fn lacks(&self, key: &Key, meta: &Meta) -> bool {
        version(meta).is_some_and(|version| version > self.position) && self.is_newer(key, meta)
    }

    /// A response shows an object.
    pub fn responded(&mut self, object: Decoded) {
        let key = object.meta().key();
        if !self.lacks(&key, object.meta()) {
            return;
        }
        if let Some(listing) = &mut self.listing
            && listing.rebuilding
        {
            listing.seen.insert(key.clone());
        }
        if self.awaited.is_none()
            && let Some(version) = version(object.meta())
        {
            self.awaited = Some((version, Instant::now()));
        }
        self.put(key, object);
    }

    /// A response shows that as of version `as_of` the cache should hold nothing under `key`.
    pub fn absent(&mut self, key: &Key, as_of: u64) {
        if as_of > self.position && as_of >= self.known_up_to(key) {
            self.remove(key);
            self.tombstones.insert(
                key.clone(),
                Tombstone {
                    as_of,
                    ..Tombstone::default()
                },
            );
        }
    }

    /// The store has been given all that `namespace` held at the version `at`. An older page or
    /// event must not add an object that was gone by then, though no tombstone names it.
    pub fn namespace_read(&mut self, namespace: &Str, at: u64) {
        let known = self.read_ahead.entry(namespace.clone()).or_default();
        *known = at.max(*known);
        // A list from before this version then shows a restore. Unnoticed, it would be ignored in
        // this namespace, and so would its watch.
        self.highest = self.highest.max(at);
    }

    /// A response shows that the object `uid` is deleted.
    pub fn mark_deleted(&mut self, key: &Key, uid: &Uid) {
        if self.meta(key).is_some_and(|meta| meta.uid() == uid) {
            let tombstone = Tombstone {
                as_of: self.last_heard_of(key),
                deleted_uid: Some(uid.clone()),
                predates_list: false,
            };
            self.remove(key);
            self.tombstones.insert(key.clone(), tombstone);
        }
    }

    /// Call this before a consistent list is asked for.
    pub fn begin_list(&mut self) {
        for tombstone in self.tombstones.values_mut() {
            tombstone.predates_list = true;
        }
        self.listing = Some(Listing {
            seen: HashSet::default(),
            rebuilding: false,
        });
    }

    /// As [`begin_list`](Self::begin_list), after a restore: the list replaces everything, whatever
    /// its versions.
    pub fn begin_rebuild(&mut self) {
        self.tombstones.clear();
        self.read_ahead.clear();
        self.position = 0;
        self.listing = Some(Listing {
            seen: HashSet::default(),
            rebuilding: true,
        });
    }

    /// Whether these objects, of a consistent list at the moment `at`, tell another history than
    /// the watch did.
    ///
    /// An object that has not changed since the watch's position must be here in just that version.
    /// So a restore shows even if etcd's revision has been raised past the old one, or has caught
    /// up with it.
    pub fn is_contradicted_by(&self, at: u64, objects: &[Decoded]) -> bool {
        let contradicts = |object: &Decoded| {
            let listed = version(object.meta());
            let predates_watch = listed.is_some_and(|listed| (1..=self.position).contains(&listed));
            if !predates_watch {
                return false;
            }
            let key = object.meta().key();
            let cached = self.meta(&key);
            if let Some(cached) = cached
                && version(cached) == listed
            {
                // Both histories may have given this version to this name, for different changes.
                let listed = object.meta();
                return cached.uid() != listed.uid()
                    || cached.generation() != listed.generation()
                    || cached.is_deleting() != listed.is_deleting();
            }
            let cached = cached.and_then(version);
            cached <= Some(at)
                && !self.tombstones.contains_key(&key)
                && self.namespace_known_up_to(&key) <= at
        };
        self.position <= at && objects.iter().any(contradicts)
    }

    /// A page of the list that shows the moment `at`.
    pub fn listed(&mut self, at: &ResourceVersion, page: Vec<Decoded>) {
        let Some(Listing { rebuilding, .. }) = self.listing else {
            return;
        };
        for object in page {
            let meta = object.meta();
            let key = meta.key();
            let tombstone = self.tombstones.get(&key);
            let is_deleted_since = tombstone.is_some_and(|it| !it.predates_list && it.is_for(meta));
            let is_unchanged = self.meta(&key).is_some_and(|cached| {
                cached.resource_version() == meta.resource_version() && cached.uid() == meta.uid()
            });
            let applies =
                !is_deleted_since && !self.is_ahead(&key, at) && (rebuilding || !is_unchanged);
            // Even if a later read of the namespace keeps this object out, it shows that the watch
            // will not bring the deletion of an earlier one.
            if !is_deleted_since && at.number() >= Some(self.last_heard_of(&key)) {
                self.tombstones.remove(&key);
            }
            if let Some(listing) = &mut self.listing {
                listing.seen.insert(key.clone());
            }
            if applies {
                self.put(key, object);
            }
        }
    }

    fn is_ahead(&self, key: &Key, at: &ResourceVersion) -> bool {
        at.number().is_some_and(|at| self.known_up_to(key) > at)
    }

    /// The list is over. If it is `complete`, whatever it did not show is gone.
    pub fn end_list(&mut self, at: &ResourceVersion, complete: bool) {
        let unseen = |key: &Key| {
            self.listing
                .as_ref()
                .is_some_and(|listing| !listing.seen.contains(key))
        };
        let gone: Vec<Key> = self
            .metas()
            .map(Meta::key)
            .filter(|key| complete && unseen(key) && !self.is_ahead(key, at))
            .collect();
        for key in &gone {
            self.remove(key);
        }
        let Some(listing) = self.listing.take() else {
            return;
        };
        self.position = at.number().unwrap_or(0);
        self.awaited = None;
        self.highest = if listing.rebuilding {
            self.position
        } else {
            self.highest.max(self.position)
        };
        self.tombstones.retain(|key, tombstone| {
            let deletion_to_come = tombstone.deleted_uid.is_some() && listing.seen.contains(key);
            !tombstone.predates_list && (tombstone.as_of > self.position || deletion_to_come)
        });
    }

    pub fn metas(&self) -> impl Iterator<Item = &Meta> {
        self.table
            .items()
            .map(|item| item.meta())
            .chain(self.set_aside.values().map(|(meta, _)| meta))
    }

    fn put(&mut self, key: Key, object: Decoded) {
        self.highest = self.highest.max(version(object.meta()).unwrap_or(0));
        self.tombstones.remove(&key);
        if self
            .meta(&key)
            .is_some_and(|known| known.uid() != object.meta().uid())
        {
            self.remove(&key);
        }
        match object {
            Decoded::Good(item) => {
                self.set_aside.remove(&key);
                let event = match self.table.insert(&key, item.clone()) {
                    Some(old) => StoreEvent::Updated(old, item),
                    None => StoreEvent::Added(item),
                };
                self.changes.push(event);
            }
            Decoded::Bad(meta, error) => {
                self.set_aside.insert(key, (meta.clone(), error.clone()));
                self.changes.push(StoreEvent::SetAside(meta, error));
            }
        }
    }

    fn remove(&mut self, key: &Key) {
        self.set_aside.remove(key);
        if let Some(item) = self.table.remove(key) {
            self.changes.push(StoreEvent::Removed(item));
        }
    }

    #[cfg(test)]
    pub fn tombstones(&self) -> usize {
        self.tombstones.len() + self.read_ahead.len()
    }
}
