//! Typed reads: from the cache, or by explicit choice from the server.

use std::time::Duration;

use trimtab_api::{Key, Kind, Str};

use super::{Client, Direct, Query};
use crate::{
    Error, Result,
    cache::Informer,
    transport::call::check_namespace,
    view::{Ref, Typed},
};

/// How long a read waits for an informer that is still filling.
const SYNC_TIMEOUT: Duration = Duration::from_secs(60);

/// The key as the cache has it. A cluster-scoped kind ignores the namespace, as on the server, so a
/// request for a namespaced object can be used to read it.
pub(super) fn scoped(kind: &Kind, key: &Key) -> Result<Key> {
    check_namespace(kind, key)?;
    Ok(if kind.is_namespaced() {
        key.clone()
    } else {
        Key::cluster(&key.name)
    })
}

impl Client {
    /// An object from the cache, which has seen this process's own writes.
    ///
    /// The kind must be watched in the view `V`, or be set to
    /// [`read_directly`](crate::cache::Options::read_directly). If it is namespaced, the key must
    /// have a namespace. If not, the key's namespace is ignored.
    pub async fn get<V: Typed>(&self, key: &Key) -> Result<Option<Ref<V>>> {
        let key = &scoped(&V::kind(), key)?;
        match self.cached::<V>(&key.namespace).await? {
            Some(informer) => informer.try_get(key),
            // Boxed, or each reconcile that reads the cache would carry a request's large future.
            None => Box::pin(self.direct().get(key)).await,
        }
    }

    /// Objects from the cache, sorted by namespace and name. The first list of a namespace adds an
    /// index.
    pub async fn list<V: Typed>(&self, query: &Query) -> Result<Vec<Ref<V>>> {
        let kind = V::kind();
        if !kind.is_namespaced() && !query.namespace.is_empty() {
            return Err(Error::invalid(format!(
                "{kind} are in no namespace, and so not in {:?}: list them with `Query::all()`",
                query.namespace
            )));
        }
        let Some(informer) = self.cached::<V>(&query.namespace).await? else {
            return Box::pin(self.direct().list(query)).await;
        };
        let mut found = if query.namespace.is_empty() {
            let mut all = informer.all();
            all.retain(|object| query.labels.matches(object.meta.labels()));
            all
        } else if query.labels.is_empty() {
            informer.by_namespace().get(&query.namespace)
        } else {
            informer.by_labels().select(&query.namespace, &query.labels)
        };
        found.sort_by_cached_key(|object| object.meta.key());
        Ok(found)
    }

    /// Reads that ask the API server, and cost a request each.
    pub fn direct(&self) -> Direct<'_> {
        Direct(self)
    }

    /// `None` if the kind is to be read directly.
    pub(super) async fn cached<V: Typed>(&self, namespace: &Str) -> Result<Option<Informer<V>>> {
        let kind = V::kind();
        let options = self.cache().options();
        if options.reads_directly(&kind) {
            return Ok(None);
        }
        let Some(informer) = self.cache().peek::<V>() else {
            if options.reads_unwatched_directly {
                return Ok(None);
            }
            let view = std::any::type_name::<V>();
            return Err(Error::NotCached(format!("{kind}, as {view},")));
        };
        if !namespace.is_empty() && !informer.shards().iter().any(|shard| shard.holds(namespace)) {
            return Err(Error::NotCached(format!(
                "{kind} in the namespace {namespace:?}"
            )));
        }
        if !informer.has_synced() {
            informer.synced_within(SYNC_TIMEOUT).await?;
        }
        // The controller may not have declared this informer, and then nothing else has checked it
        // since a takeover.
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        for shard in informer
            .shards()
            .iter()
            .filter(|shard| !shard.is_verified(namespace))
        {
            let verify = Box::pin(shard.verify(namespace));
            let verified = tokio::time::timeout(SYNC_TIMEOUT, verify).await;
            verified.map_err(|_| Error::CacheBehind(Box::new(kind.clone())))??;
        }
        Ok(Some(informer))
    }
}
