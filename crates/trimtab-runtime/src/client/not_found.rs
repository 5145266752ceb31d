//! A CRD that lacks a subresource answers for it with the very 404 of an object that is gone.

use trimtab_api::{Key, Kind, status::Status};

use super::{Client, mutation::may_lack};
use crate::{
    Error,
    cache::Scope,
    transport::call::{Call, object_path},
    view::Format,
};

impl Client {
    /// Replaces a subresource's 404 by one that says what is missing, if the object itself exists.
    pub(super) async fn explain_not_found(
        &self,
        kind: &Kind,
        key: &Key,
        subresource: &str,
        error: Error,
    ) -> Error {
        if !error.is_absence_of(key)
            || !may_lack(kind, subresource)
            || !self.exists(kind, key).await
        {
            return error;
        }
        let message = format!(
            "{kind} {key} exists, but has no subresource {subresource:?}: its \
             CustomResourceDefinition lacks `subresources.{subresource}` in version {}",
            kind.version()
        );
        Status::new(404, "NotFound", message).into()
    }

    async fn exists(&self, kind: &Kind, key: &Key) -> bool {
        let Ok(path) = object_path(kind, key, "") else {
            return false;
        };
        let call = Call::get(path).accept(Format::Metadata);
        match self.session().fetch(&call).await {
            Ok(_) => true,
            Err(error) if error.is_not_found() => false,
            // The role may allow no `get`.
            Err(_) => self.exists_by_cache(kind, key).await,
        }
    }

    /// Finds out with the cache's right to list.
    async fn exists_by_cache(&self, kind: &Kind, key: &Key) -> bool {
        let shards = self.cache().shards_holding(kind, &key.namespace);
        for shard in &shards {
            shard
                .refresh_or_mark_dirty(Scope::Object(key.clone()))
                .await;
        }
        shards.iter().any(|shard| shard.uid_of(key).is_some())
    }
}
