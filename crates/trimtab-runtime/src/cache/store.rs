//! Merges the watch, lists and the responses to our own requests into one state that never goes
//! back in time.
//!
//! Each key has a *floor*: the resource version up to which its history is known. News at or below
//! the floor is ignored, so a change is applied once, by whichever path brings it first. A present
//! object is its own floor. An absent one has a [`Tombstone`] for as long as the watch may still
//! bring something older.

use std::time::{Duration, Instant};

use trimtab_api::{
    DecodeError, Key, Meta, ResourceVersion, Uid,
    collections::{HashMap, HashSet},
};

use super::table::{Item, Table};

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

/// Knowledge of an absence that is ahead of the watch.
#[derive(Default)]
struct Tombstone {
    as_of: u64,
    /// An object that is deleted, at a version that we were not told.
    deleted_uid: Option<Uid>,
    /// Whether the current list began afterwards, and so knows better.
    predates_list: bool,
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

    /// The newest metadata, whether or not the rest decodes.
    pub fn meta(&self, key: &Key) -> Option<&Meta> {
        self.set_aside
            .get(key)
            .map(|(meta, _)| meta)
            .or_else(|| Some(self.table.get(key)?.meta()))
    }

    fn known_up_to(&self, key: &Key) -> u64 {
        if self
            .listing
            .as_ref()
            .is_some_and(|listing| listing.rebuilding && !listing.seen.contains(key))
        {
            return 0;
        }
        self.meta(key)
            .and_then(version)
            .max(self.tombstones.get(key).map(|tombstone| tombstone.as_of))
            .unwrap_or(0)
    }

    fn is_newer(&self, key: &Key, meta: &Meta) -> bool {
        let deleted_uid = self
            .tombstones
            .get(key)
            .is_some_and(|tombstone| tombstone.deleted_uid.as_ref() == Some(meta.uid()));
        !deleted_uid && version(meta).is_none_or(|version| version > self.known_up_to(key))
    }

    /// The watch shows `version` of an object. Takes it if a response has brought it already, and
    /// says so.
    pub fn skip_if_known(
        &mut self,
        version: &ResourceVersion,
        key: impl FnOnce() -> Option<Key>,
    ) -> bool {
        let is_known = |number| {
            number <= self.highest && key().is_some_and(|key| number <= self.known_up_to(&key))
        };
        let known = version.number().is_some_and(is_known);
        if known {
            self.advance(version);
        }
        known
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
        let key = object.meta().key();
        let meta = object.meta();
        self.advance(meta.resource_version());
        let order = version(meta).map(|version| version.cmp(&self.known_up_to(&key)));
        if let Some(tombstone) = self.tombstones.get_mut(&key) {
            tombstone
                .deleted_uid
                .take_if(|uid| uid == meta.uid() && order.is_none_or(|order| order.is_gt()));
            if tombstone.deleted_uid.is_none() && tombstone.as_of <= self.position {
                self.tombstones.remove(&key);
            }
        } else if order.is_none_or(|order| order.is_ge()) {
            self.set_aside.remove(&key);
            self.changes
                .extend(self.table.remove(&key).map(|last| match object {
                    Decoded::Good(item) if item.meta().uid() == last.meta().uid() => {
                        StoreEvent::Removed(item)
                    }
                    _ => StoreEvent::Removed(last),
                }));
        }
    }

    /// The watch has shown everything up to `position`.
    pub fn bookmark(&mut self, position: &ResourceVersion) {
        self.advance(position);
        self.tombstones.retain(|_, tombstone| {
            tombstone.deleted_uid.is_some() || tombstone.as_of > self.position
        });
    }

    fn advance(&mut self, position: &ResourceVersion) {
        self.position = self.position.max(position.number().unwrap_or(0));
        self.highest = self.highest.max(self.position);
        if let Some((_, since)) = self
            .awaited
            .take_if(|(version, _)| *version <= self.position)
        {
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
        if self.lacks(&key, object.meta()) {
            if let Some(listing) = self.listing.as_mut().filter(|listing| listing.rebuilding) {
                listing.seen.insert(key.clone());
            }
            self.awaited = self
                .awaited
                .or_else(|| Some((version(object.meta())?, Instant::now())));
            self.put(key, object);
        }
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

    /// A response shows that the object `uid` is deleted.
    pub fn mark_deleted(&mut self, key: &Key, uid: &Uid) {
        if self.meta(key).is_some_and(|meta| meta.uid() == uid) {
            let tombstone = Tombstone {
                as_of: self.known_up_to(key),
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
        let contradicts = |listed: &Meta| {
            let key = listed.key();
            let known = self.meta(&key).and_then(version);
            known != version(listed) && known <= Some(at) && !self.tombstones.contains_key(&key)
        };
        let is_old = |listed: &&Meta| {
            version(listed).is_some_and(|version| (1..=self.position).contains(&version))
        };
        self.position <= at
            && objects
                .iter()
                .map(Decoded::meta)
                .filter(is_old)
                .any(contradicts)
    }

    /// A page of the list that shows the moment `at`.
    pub fn listed(&mut self, at: &ResourceVersion, page: Vec<Decoded>) {
        let Some(Listing { rebuilding, .. }) = self.listing else {
            return;
        };
        for object in page {
            let key = object.meta().key();
            let meta = object.meta();
            let deleted_uid = self.tombstones.get(&key).is_some_and(|tombstone| {
                !tombstone.predates_list && tombstone.deleted_uid.as_ref() == Some(meta.uid())
            });
            let same = |known: &Meta| {
                known.resource_version() == meta.resource_version() && known.uid() == meta.uid()
            };
            let applies = !deleted_uid
                && !self.is_ahead(&key, at)
                && (rebuilding || !self.meta(&key).is_some_and(same));
            for listing in self.listing.iter_mut() {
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
        for key in gone.iter() {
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
                self.changes
                    .push(match self.table.insert(&key, item.clone()) {
                        Some(old) => StoreEvent::Updated(old, item),
                        None => StoreEvent::Added(item),
                    });
            }
            Decoded::Bad(meta, error) => {
                self.set_aside.insert(key, (meta.clone(), error.clone()));
                self.changes.push(StoreEvent::SetAside(meta, error));
            }
        }
    }

    fn remove(&mut self, key: &Key) {
        self.set_aside.remove(key);
        self.changes
            .extend(self.table.remove(key).map(StoreEvent::Removed));
    }

    #[cfg(test)]
    pub fn tombstones(&self) -> usize {
        self.tombstones.len()
    }
}
