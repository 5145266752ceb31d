//! Writes that send only what changed, and nothing if nothing did.

use kube::api::Patch;
use serde_json::{Value, json};
use trimtab_api::Str;

use super::{Client, Whole, writes::key_of};
use crate::{
    Error, Result,
    json::{merge_patch, to_value},
    view::{Ref, Typed},
};

/// What [`Client::create_or_patch`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upserted {
    /// There was no such object.
    Created,
    /// The object had to change.
    Patched,
    /// The object was right already, and no request was made.
    Unchanged,
}

impl Client {
    /// Edits a copy of the object and patches the difference, if there is one. It is a conflict if
    /// the object has changed since it was read. Fields that `K` does not know survive, unless they
    /// are in a list that is edited.
    ///
    /// An edit of the status is an error, since the server would drop it: use
    /// [`modify_status`](Self::modify_status). It is right only for a kind without a status
    /// subresource, which each such edit asks discovery about.
    pub async fn modify<K: Whole>(
        &self,
        object: &Ref<K>,
        edit: impl FnOnce(&mut K),
    ) -> Result<Ref<K>> {
        let mut edited = object.view().clone();
        edit(&mut edited);
        self.patch_difference(object, &edited, "").await
    }

    /// As [`modify`](Self::modify), for the status. An edit of anything else is an error.
    pub async fn modify_status<K: Whole>(
        &self,
        object: &Ref<K>,
        edit: impl FnOnce(&mut K),
    ) -> Result<Ref<K>> {
        let mut edited = object.view().clone();
        edit(&mut edited);
        self.patch_difference(object, &edited, "status").await
    }

    /// Gets the object that `blank` names from the cache, has `edit` put it right, and patches the
    /// difference. If there is none, `blank` is edited and created.
    ///
    /// `edit` should set only the fields that it cares for. Replacing what the server has defaulted
    /// causes a write in every reconcile.
    pub async fn create_or_patch<K: Whole>(
        &self,
        blank: K,
        edit: impl FnOnce(&mut K) -> Result<()>,
    ) -> Result<(Ref<K>, Upserted)> {
        let key = key_of(&blank);
        let known = self.get::<K>(&key).await?;
        let mut edited = known
            .as_deref()
            .map_or(&blank, |known| known.view())
            .clone();
        edit(&mut edited)?;
        if key_of(&edited) != key {
            return Err(Error::invalid(format!(
                "the edit of {key} must not change its name or namespace"
            )));
        }
        let Some(known) = known else {
            // A create drops the status too.
            if let Some(patch) = merge_patch(&to_value(&blank)?, &to_value(&edited)?) {
                self.check_edit(&self.subresource::<K>(&key, ""), &patch)
                    .await?;
            }
            return Ok((self.create(&edited).await?, Upserted::Created));
        };
        let result = self.patch_difference(&known, &edited, "").await?;
        let changed = result.meta.resource_version() != known.meta.resource_version();
        let upserted = if changed {
            Upserted::Patched
        } else {
            Upserted::Unchanged
        };
        Ok((result, upserted))
    }

    /// Adds a finalizer, unless the object has it. Do so before making anything that needs cleaning
    /// up. [`finalizer`](crate::finalizer::finalizer) sees to that, and to the removal.
    pub async fn add_finalizer<V: Typed>(
        &self,
        object: &Ref<V>,
        finalizer: &str,
    ) -> Result<Ref<V>> {
        if object.meta.has_finalizer(finalizer) {
            return Ok(object.clone());
        }
        let finalizers = [object.meta.finalizers(), &[Str::new(finalizer)]].concat();
        self.patch_version(object, json!({"metadata": {"finalizers": finalizers}}), "")
            .await
    }

    /// Removes a finalizer, if the object has it. An object that is gone already is no error.
    pub async fn remove_finalizer<V: Typed>(&self, object: &Ref<V>, finalizer: &str) -> Result<()> {
        if !object.meta.has_finalizer(finalizer) {
            return Ok(());
        }
        let finalizers: Vec<_> = object
            .meta
            .finalizers()
            .iter()
            .filter(|known| *known != finalizer)
            .collect();
        let patch = json!({"metadata": {"finalizers": finalizers}});
        match self.patch_version(object, patch, "").await {
            Err(error) if error.is_absence_of(&object.meta.key()) => Ok(()),
            other => other.map(drop),
        }
    }

    async fn patch_difference<K: Whole>(
        &self,
        object: &Ref<K>,
        edited: &K,
        subresource: &'static str,
    ) -> Result<Ref<K>> {
        let Some(patch) = merge_patch(&to_value(object.view())?, &to_value(edited)?) else {
            return Ok(object.clone());
        };
        let target = self.subresource::<K>(&object.meta.key(), subresource);
        self.check_edit(&target, &patch).await?;
        self.patch_version(object, patch, subresource).await
    }

    async fn patch_version<V: Typed>(
        &self,
        object: &Ref<V>,
        mut patch: Value,
        subresource: &'static str,
    ) -> Result<Ref<V>> {
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"resourceVersion": object.meta.resource_version()}}),
        );
        self.patch_in(subresource, &object.meta.key(), &Patch::Merge(patch))
            .await
    }
}
