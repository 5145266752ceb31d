//! Typed reads: from the cache, or by explicit choice from the server.

use std::time::Duration;

use trimtab_api::{Key, Kind, Selector, Str};

use super::Client;
use crate::{
    Error, Result,
    cache::Informer,
    plan::Read,
    view::{Format, Object, Ref, Typed, View},
};

/// How long a read waits for an informer that is still filling.
const SYNC_PATIENCE: Duration = Duration::from_secs(60);

/// Which objects a list returns. The default is all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Query {
    namespace: Str,
    labels: Selector,
}

impl Query {
    /// The objects of every namespace.
    pub fn all() -> Self {
        Self::default()
    }

    /// The objects of one namespace.
    pub fn namespace(namespace: impl Into<Str>) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    /// Only those with these labels.
    #[must_use]
    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }
}

impl Client {
    /// An object from the cache, which has seen this process's own writes.
    ///
    /// The kind must be watched in the view `V`, or be set to [`read_directly`](crate::cache::Options::read_directly).
    pub async fn get<V: Typed>(&self, key: &Key) -> Result<Option<Ref<V>>> {
        match self.cached::<V>(&key.namespace).await? {
            Some(informer) => informer.try_get(key),
            None => self.direct().get(key).await,
        }
    }

    /// Objects from the cache, sorted by namespace and name. The first list of a namespace adds an index.
    pub async fn list<V: Typed>(&self, query: &Query) -> Result<Vec<Ref<V>>> {
        let Some(informer) = self.cached::<V>(&query.namespace).await? else {
            return self.direct().list(query).await;
        };
        let mut found = match (query.namespace.is_empty(), query.labels.is_empty()) {
            (true, _) => informer
                .all()
                .into_iter()
                .filter(|it| query.labels.matches(it.meta.labels()))
                .collect(),
            (false, true) => informer.by_namespace().get(&query.namespace),
            (false, false) => informer.by_labels().select(&query.namespace, &query.labels),
        };
        found.sort_by_cached_key(|object| object.meta.key());
        Ok(found)
    }

    /// Reads that ask the API server, and cost a request each.
    pub fn direct(&self) -> Direct<'_> {
        Direct(self)
    }

    /// `None` if the kind is to be read directly.
    async fn cached<V: Typed>(&self, namespace: &Str) -> Result<Option<Informer<V>>> {
        let kind = V::kind();
        let informer = match self.cache().peek::<V>() {
            _ if self.cache().options().reads_directly(&kind) => return Ok(None),
            None if self.cache().options().reads_unwatched_directly => return Ok(None),
            None => {
                return Err(Error::NotCached(format!(
                    "{kind}, as {},",
                    std::any::type_name::<V>()
                )));
            }
            Some(informer) => informer,
        };
        if !namespace.is_empty() && !informer.shards().iter().any(|shard| shard.holds(namespace)) {
            return Err(Error::NotCached(format!(
                "{kind} in the namespace {namespace:?}"
            )));
        }
        if !informer.has_synced() {
            informer.synced_within(SYNC_PATIENCE).await?;
        }
        // The controller may not have declared this informer, and then nothing else has checked it since a takeover.
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        for shard in informer
            .shards()
            .iter()
            .filter(|shard| !shard.is_verified(namespace))
        {
            let verified = tokio::time::timeout(SYNC_PATIENCE, shard.verify(namespace)).await;
            verified.map_err(|_| Error::CacheBehind(Box::new(kind.clone())))??;
        }
        Ok(Some(informer))
    }
}

/// Consistent reads from the API server. See [`Client::direct`].
#[derive(Debug, Clone, Copy)]
pub struct Direct<'a>(&'a Client);

impl Direct<'_> {
    /// An object, or `None` if the server says that it does not exist.
    pub async fn get<V: Typed>(self, key: &Key) -> Result<Option<Ref<V>>> {
        self.get_of(&V::kind(), key).await
    }

    /// As [`get`](Self::get), for a kind that is known at run time.
    pub async fn get_of<V: View>(self, kind: &Kind, key: &Key) -> Result<Option<Ref<V>>> {
        Ok(self.read(Read::get(kind.clone(), key.clone())).await?.pop())
    }

    /// Objects, a page at a time.
    pub async fn list<V: Typed>(self, query: &Query) -> Result<Vec<Ref<V>>> {
        self.list_of(&V::kind(), query).await
    }

    /// As [`list`](Self::list), for a kind that is known at run time.
    pub async fn list_of<V: View>(self, kind: &Kind, query: &Query) -> Result<Vec<Ref<V>>> {
        self.read(Read::list(kind.clone(), &query.namespace).labels(query.labels.clone()))
            .await
    }

    /// Any read, such as a list by field or a review, in the view `V`.
    pub async fn read<V: View>(self, read: Read) -> Result<Vec<Ref<V>>> {
        let found = read.format(V::FORMAT).perform(self.0).await?;
        let decode = |live: crate::plan::Live| match V::FORMAT {
            // A list of metadata keeps no bytes.
            Format::Metadata => Ok(Object::new(live.meta.clone(), V::decode(live.raw())?)),
            _ => live.view(),
        };
        Ok(found.into_iter().map(decode).collect::<Result<_, _>>()?)
    }
}
