//! Typed reads that ask the server.

use trimtab_api::{Key, Kind, Selector, Str};

use super::{
    Client,
    live::{ListOptions, Live},
};
use crate::{
    Result,
    view::{Ref, Typed, View},
};

/// Which objects a list returns. The default is all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Query {
    pub(super) namespace: Str,
    pub(super) labels: Selector,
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

/// Consistent reads from the API server. See [`Client::direct`].
#[derive(Debug, Clone, Copy)]
pub struct Direct<'a>(pub(crate) &'a Client);

impl Direct<'_> {
    /// An object, or `None` if the server says that it does not exist.
    pub async fn get<V: Typed>(self, key: &Key) -> Result<Option<Ref<V>>> {
        self.get_of(&V::kind(), key).await
    }

    /// As [`get`](Self::get), for a kind that is known at run time.
    pub async fn get_of<V: View>(self, kind: &Kind, key: &Key) -> Result<Option<Ref<V>>> {
        let format = self.0.cache().checked_format::<V>(kind).await?;
        let found = self.0.get_live(kind, key, "", format).await?;
        Ok(found.map(Live::into_view).transpose()?)
    }

    /// Objects, a page at a time.
    pub async fn list<V: Typed>(self, query: &Query) -> Result<Vec<Ref<V>>> {
        self.list_of(&V::kind(), query).await
    }

    /// As [`list`](Self::list), for a kind that is known at run time.
    pub async fn list_of<V: View>(self, kind: &Kind, query: &Query) -> Result<Vec<Ref<V>>> {
        let format = self.0.cache().checked_format::<V>(kind).await?;
        let options = ListOptions {
            labels: query.labels.clone(),
            ..ListOptions::default()
        };
        let found = self
            .0
            .list_live(kind, &query.namespace, &options, format)
            .await?;
        let objects: Result<_, _> = found.into_iter().map(Live::into_view).collect();
        Ok(objects?)
    }
}
