//! A CRD that lacks a subresource answers for it with the very 404 of an object that is gone.

use trimtab_api::{Key, Kind, status::Status};

use super::{
    Client,
    call::{Call, object_path},
};
use crate::{Error, view::Format};

/// Whether the kind may be a custom one, whose group always has a dot, without this subresource.
pub(super) fn may_lack(kind: &Kind, subresource: &str) -> bool {
    !subresource.is_empty() && kind.group().contains('.')
}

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
            "{kind} {key} exists, but has no subresource {subresource:?}: its CustomResourceDefinition lacks \
             `subresources.{subresource}` in version {}",
            kind.version()
        );
        Status::new(404, "NotFound", message).into()
    }

    async fn exists(&self, kind: &Kind, key: &Key) -> bool {
        let Ok(path) = object_path(kind, key, "") else {
            return false;
        };
        match self
            .session()
            .fetch(&Call::get(path).accept(Format::Metadata))
            .await
        {
            Ok(_) => true,
            Err(error) if error.is_not_found() => false,
            // The role may allow no `get`.
            Err(_) => self
                .cache()
                .shards_holding(kind, &key.namespace)
                .iter()
                .any(|it| it.uid_of(key).is_some()),
        }
    }
}
