//! The server drops, without a word, a change of the status that is sent to the object, and any
//! other change that is sent to its `status` subresource. These checks make that an error.

use kube::api::Patch;
use serde::Serialize;
use serde_json::Value;

use super::{Client, Subresource, Whole};
use crate::{
    Error, Result,
    json::{merge_patch, to_value},
};

impl Client {
    /// An edit is made for this one write, so no part of its merge patch may be dropped.
    pub(super) async fn check_edit(&self, target: &Subresource<'_>, patch: &Value) -> Result<()> {
        let fields = changed_fields(patch);
        if target.name.is_empty() {
            if fields.contains(&"status") {
                self.check_status_is_inline(target, "modify").await?;
            }
        } else if let Some(field) = fields.iter().find(|field| **field != "status") {
            return Err(not_the_status(target, field, "modify"));
        }
        Ok(())
    }

    /// Compares the object with the version that it was made from, if that is at hand.
    pub(super) async fn check_update<K: Whole>(
        &self,
        target: &Subresource<'_>,
        object: &K,
    ) -> Result<()> {
        let known = match self.cache().peek::<K>() {
            Some(informer) => informer.get(&target.key),
            // A fake has every kind at hand.
            None if self.cache().options().reads_unwatched_directly => {
                self.direct().get(&target.key).await?
            }
            None => None,
        };
        let version = &object.meta().resource_version;
        let Some(known) = known.filter(|known| known.view().meta().resource_version == *version)
        else {
            return Ok(());
        };
        match merge_patch(&to_value(known.view())?, &to_value(object)?) {
            Some(patch) => self.check_has_effect(target, &patch, "update").await,
            None => Ok(()),
        }
    }

    pub(super) async fn check_patch(
        &self,
        target: &Subresource<'_>,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<()> {
        let patch = match patch {
            Patch::Merge(body) | Patch::Strategic(body) | Patch::Apply(body) => to_value(body)?,
            Patch::Json(operations) => to_value(operations)?,
            _ => return Ok(()),
        };
        self.check_has_effect(target, &patch, "patch").await
    }

    /// It is usual to send one body to the object and to its status in turn. So this fails only if
    /// all of it would be dropped.
    async fn check_has_effect(
        &self,
        target: &Subresource<'_>,
        patch: &Value,
        verb: &str,
    ) -> Result<()> {
        let fields = changed_fields(patch);
        let Some(first) = fields.first() else {
            return Ok(());
        };
        if target.name.is_empty() {
            if fields.iter().all(|field| *field == "status") {
                self.check_status_is_inline(target, verb).await?;
            }
        // Some built-in kinds take metadata along with their status.
        } else if !fields.contains(&"status") && !fields.contains(&"metadata") {
            return Err(not_the_status(target, first, verb));
        }
        Ok(())
    }

    /// Fails unless the kind lacks a `status` subresource, and so takes its status with the rest.
    async fn check_status_is_inline(&self, target: &Subresource<'_>, verb: &str) -> Result<()> {
        let Subresource { kind, key, .. } = target;
        // The latest catalog will not do, since a CRD can gain or lose the subresource.
        let catalog = self.discovery().refresh().await?;
        // A kind that is not listed is taken to have one, as nearly all with a status do.
        let resource = catalog.by_reference(kind.api_version(), kind.name());
        if resource.is_some_and(|resource| resource.subresource("status").is_none()) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the server would drop this change to the status of {kind} {key}, since the kind has \
             a status subresource: make it with `{verb}_status`"
        )))
    }
}

fn not_the_status(target: &Subresource<'_>, field: &str, verb: &str) -> Error {
    let Subresource { kind, key, .. } = target;
    Error::invalid(format!(
        "`{verb}_status` writes only the status, and not this change to the {field} of {kind} \
         {key}: make it with `{verb}`"
    ))
}

/// The top-level fields that a patch of any type changes. What only says which object it is for
/// does not count.
fn changed_fields(patch: &Value) -> Vec<&str> {
    let is_identity = |field: &String| {
        matches!(
            field.as_str(),
            "name" | "namespace" | "uid" | "resourceVersion"
        )
    };
    let is_change = |(field, value): &(&String, &Value)| match (field.as_str(), value) {
        ("apiVersion" | "kind", _) => false,
        ("metadata", Value::Object(metadata)) => !metadata.keys().all(is_identity),
        _ => true,
    };
    match patch {
        Value::Object(fields) => {
            let changes = fields.iter().filter(is_change);
            changes.map(|(field, _)| field.as_str()).collect()
        }
        Value::Array(operations) => {
            let changes = operations.iter().filter(|it| it["op"] != "test");
            let paths = changes.filter_map(|it| it["path"].as_str());
            // The empty path is the whole object, which may hold anything.
            paths
                .map(|path| path.split('/').nth(1).unwrap_or("metadata"))
                .collect()
        }
        _ => Vec::new(),
    }
}
