//! What etcd is to a real server: the objects, one counter of versions, and the recent changes.

use std::{
    collections::{BTreeMap, VecDeque},
    iter,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use crate::{Error, Object, Result};

/// How many changes are kept for watches and pages that begin in the past.
const HISTORY: usize = 100_000;

/// A namespace, which may be empty, and a name.
pub type Name = (String, String);

/// The objects of one resource.
pub type Table = BTreeMap<Name, Arc<Object>>;

/// One change to one object.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The resource version that it made.
    pub version: u64,
    /// Such as `pods` or `deployments.apps`.
    pub resource: String,
    /// The name of the connection that asked for it, or `admin`. A write that
    /// [landed late](crate::Fault::LandLate) has ` (late)` after that.
    pub author: Arc<str>,
    /// `None` for a create.
    pub old: Option<Arc<Object>>,
    /// `None` once the object is removed.
    pub new: Option<Arc<Object>>,
}

impl Commit {
    /// The object's last state.
    pub fn object(&self) -> &Arc<Object> {
        let last = self.new.as_ref().or(self.old.as_ref());
        last.expect("a commit has an object before or after it")
    }
}

pub fn name_of(object: &Object) -> Name {
    (object.namespace().into(), object.name().into())
}

#[derive(Debug, Clone, Default)]
pub struct Store {
    version: u64,
    tables: BTreeMap<String, Table>,
    history: VecDeque<Commit>,
}

impl Store {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.tables
            .get(resource)?
            .get(&(namespace.into(), name.into()))
    }

    /// The objects of a namespace, or of all if that is empty, in the order of their names.
    pub fn all<'a>(
        &'a self,
        resource: &str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = (namespace.to_owned(), String::new());
        let rest = self.tables.get(resource).map(|table| table.range(first..));
        rest.into_iter()
            .flatten()
            .take_while(move |((own, _), _)| namespace.is_empty() || own == namespace)
            .map(|(_, object)| object)
    }

    /// As [`all`](Self::all), at an earlier version, and only those whose names follow `after`.
    pub fn all_at<'a>(
        &'a self,
        resource: &str,
        namespace: &'a str,
        version: u64,
        after: Option<Name>,
    ) -> Result<impl Iterator<Item = &'a Arc<Object>> + use<'a>> {
        let first = (namespace.to_owned(), String::new());
        let start = match after {
            Some(after) if after >= first => Bound::Excluded(after),
            _ => Bound::Included(first),
        };
        let range = (start, Bound::Unbounded);
        let is_inside = move |(own, _): &Name| namespace.is_empty() || own == namespace;

        // What each name that has changed since then held before its first change.
        let mut earlier = BTreeMap::new();
        for commit in self.since(version)?.filter(|it| it.resource == resource) {
            let name = name_of(commit.object());
            if range.contains(&name) && is_inside(&name) {
                earlier.entry(name).or_insert(commit.old.as_ref());
            }
        }
        let mut earlier = earlier.into_iter().peekable();
        let current = self.tables.get(resource).map(|table| table.range(range));
        let current = current.into_iter().flatten();
        let mut current = current
            .take_while(move |(name, _)| is_inside(name))
            .peekable();
        let merged = iter::from_fn(move || {
            let changed = earlier.peek().map(|(name, _)| name);
            let unchanged = current.next_if(|(name, _)| changed.is_none_or(|it| *name < it));
            if let Some((_, unchanged)) = unchanged {
                return Some(Some(unchanged));
            }
            let (changed, object) = earlier.next()?;
            current.next_if(|(name, _)| **name == changed);
            Some(object)
        });
        Ok(merged.flatten())
    }

    /// The changes after a version.
    pub fn since(&self, version: u64) -> Result<impl DoubleEndedIterator<Item = &Commit>> {
        let oldest = self.version - self.history.len() as u64;
        if version < oldest {
            return Err(Error::expired(version, oldest));
        }
        let skipped = usize::try_from(version - oldest).unwrap_or(usize::MAX);
        Ok(self.history.range(skipped.min(self.history.len())..))
    }

    /// Stores `new` under this name at the next version. Without `new` it removes the object.
    pub fn commit(
        &mut self,
        resource: &str,
        name: Name,
        new: Option<Object>,
        author: &Arc<str>,
    ) -> Commit {
        self.version += 1;
        let new = new.map(|object| Arc::new(object.into_version(self.version)));
        let table = self.tables.entry(resource.into()).or_default();
        let commit = Commit {
            version: self.version,
            resource: resource.into(),
            author: author.clone(),
            old: put(table, name, new.clone()),
            new,
        };
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(commit.clone());
        commit
    }

    /// Forgets the past. It is returned so that it can be freed outside the server's lock.
    pub fn compact(&mut self) -> VecDeque<Commit> {
        std::mem::take(&mut self.history)
    }
}

fn put(table: &mut Table, name: Name, object: Option<Arc<Object>>) -> Option<Arc<Object>> {
    match object {
        Some(object) => table.insert(name, object),
        None => table.remove(&name),
    }
}
