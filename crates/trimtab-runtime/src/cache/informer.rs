use std::{any::TypeId, marker::PhantomData, ops::Deref, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use trimtab_api::{DecodeError, Key, Kind, Meta, SharedError, Uid};

use super::{
    Selection,
    choice::VersionChoice,
    shard::{Listener, Shard},
    table::{Item, typed},
};
use crate::{
    Error, Result,
    view::{Ref, View},
};

/// The cache of one kind, whatever its view. It shows each object's metadata.
#[derive(Clone)]
pub struct AnyInformer(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub kind: Kind,
    pub choice: Option<Arc<VersionChoice>>,
    pub view: TypeId,
    pub selection: Selection,
    pub shards: Vec<Arc<Shard>>,
    pub stop: CancellationToken,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl AnyInformer {
    /// The kind.
    pub fn kind(&self) -> &Kind {
        let choice = self.0.choice.as_ref();
        choice.map_or(&self.0.kind, |choice| choice.current())
    }

    /// How many objects it holds.
    pub fn len(&self) -> usize {
        self.shards()
            .iter()
            .map(|shard| shard.store.read().table.len())
            .sum()
    }

    /// Whether it holds no object.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An object's newest metadata, even if the object is set aside.
    pub fn meta(&self, key: &Key) -> Option<Meta> {
        self.shard(key)?.meta_of(key)
    }

    /// The metadata of every object, in no order. This scans the kind.
    pub fn metas(&self) -> Vec<Meta> {
        self.items().map(|item| item.meta().clone()).collect()
    }

    /// As [`metas`](Self::metas), without a copy of them all. For the built-in controllers alone.
    #[doc(hidden)]
    pub fn for_each_meta(&self, mut visit: impl FnMut(&Meta)) {
        self.items().for_each(|item| visit(item.meta()));
    }

    /// The objects that exist but do not decode. Reads show the last version of each that did, if
    /// any.
    pub fn set_aside(&self) -> Vec<(Meta, DecodeError)> {
        let mut objects = Vec::new();
        for shard in self.shards() {
            objects.extend(shard.store.read().set_aside.values().cloned());
        }
        objects
    }

    /// How many creates for this controlling owner are under way or of unknown outcome.
    ///
    /// To bound an owner's objects, ask this first and read them second: one may then count twice,
    /// but none is missed.
    pub fn unsettled(&self, owner: &Uid) -> usize {
        self.shards()
            .iter()
            .map(|shard| shard.pending_creates.count(owner))
            .sum()
    }

    /// Whether the first list has ended.
    pub fn has_synced(&self) -> bool {
        self.shards()
            .iter()
            .all(|shard| shard.state.read().is_listed())
    }

    /// Whether it can be relied on: it has been listed since this process began to lead, and its
    /// watch is not failing.
    pub fn is_current(&self) -> bool {
        self.shards()
            .iter()
            .map(|shard| shard.state.read())
            .all(|state| state.is_trusted() && state.error.is_none())
    }

    /// Why the list or the watch is failing at present, if it is.
    pub fn error(&self) -> Option<Error> {
        self.shards()
            .iter()
            .find_map(|shard| shard.state.read().error.clone())
    }

    /// Waits until the first list has ended, however long that takes.
    pub async fn synced(&self) {
        for shard in self.shards() {
            shard.state.wait_until(|state| state.is_listed()).await;
        }
    }

    /// Waits until the first list has ended. On a time-out the error names the kind and the cause.
    pub async fn synced_within(&self, timeout: Duration) -> Result<()> {
        if tokio::time::timeout(timeout, self.synced()).await.is_ok() {
            return Ok(());
        }
        let error = self.error();
        let cause = match &error {
            Some(error) if error.is_not_found() => {
                "the server has no such resource; is its CRD installed?".into()
            }
            Some(error) => error.to_string(),
            None => format!("the list took longer than {timeout:?}"),
        };
        Err(Error::NotSynced {
            kind: Box::new(self.kind().clone()),
            cause,
            source: error.map(SharedError::new),
        })
    }

    pub(crate) fn shards(&self) -> &[Arc<Shard>] {
        &self.0.shards
    }

    pub(crate) fn shard(&self, key: &Key) -> Option<&Arc<Shard>> {
        self.shards()
            .iter()
            .find(|shard| shard.holds(&key.namespace))
    }

    pub(crate) fn item(&self, key: &Key) -> Option<Item> {
        self.shard(key)?.store.read().table.get(key).cloned()
    }

    fn items(&self) -> impl Iterator<Item = Item> {
        self.shards().iter().flat_map(|shard| shard.items())
    }

    pub(crate) fn listen(&self, listener: &Arc<Listener>) {
        for shard in self.shards() {
            shard.listen(listener);
        }
    }
}

/// Two handles are equal if they are to the same cache.
impl PartialEq for AnyInformer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for AnyInformer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Informer({})", self.kind())
    }
}

/// The cache of one kind in the view `V`. Reads never block on the network, and see this process's
/// own writes.
#[derive(Debug)]
pub struct Informer<V> {
    any: AnyInformer,
    view: PhantomData<fn() -> V>,
}

impl<V: View> Informer<V> {
    pub(super) fn new(any: AnyInformer) -> Self {
        Self {
            any,
            view: PhantomData,
        }
    }

    /// The object with this key.
    pub fn get(&self, key: &Key) -> Option<Ref<V>> {
        typed(self.item(key)?)
    }

    /// The object with this key, or an error if it is set aside.
    pub fn try_get(&self, key: &Key) -> Result<Option<Ref<V>>> {
        if let Some(shard) = self.shard(key)
            && let Some((_, cause)) = shard.store.read().set_aside.get(key)
        {
            return Err(Error::SetAside {
                kind: Box::new(self.kind().clone()),
                key: key.clone(),
                cause: cause.clone(),
            });
        }
        Ok(self.get(key))
    }

    /// Every object, in no order. This scans the kind; an [`index`](Self::index) does not.
    pub fn all(&self) -> Vec<Ref<V>> {
        self.items().filter_map(typed).collect()
    }
}

impl<V> Clone for Informer<V> {
    fn clone(&self) -> Self {
        Self {
            any: self.any.clone(),
            view: PhantomData,
        }
    }
}

impl<V> Deref for Informer<V> {
    type Target = AnyInformer;

    fn deref(&self) -> &AnyInformer {
        &self.any
    }
}
