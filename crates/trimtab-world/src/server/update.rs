//! Changing an object, by an update or by a patch.

use std::sync::Arc;

use http::{StatusCode, header};
use serde_json::Value;

use super::{
    call::{Call, Writer},
    state::{State, finish, normalize, receive},
    webhooks::Review,
};
use crate::{
    Error, Object, Result, fields,
    json::{copy, int, items, set_default, text},
    kinds::{strategy, validation},
    patch::strategic_merge,
    resources::Resource,
    schema::Message,
};

pub const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

impl State {
    pub(super) fn replace(
        &mut self,
        resource: &Resource,
        subresource: &str,
        call: &Call<'_>,
    ) -> Result<Arc<Object>> {
        let old = self.stored(resource, &call.info.namespace, &call.info.name)?;
        let new = call.body()?;
        call.check_fields(resource, &new)?;
        let uid = text(&new["metadata"]["uid"]);
        if !uid.is_empty() && uid != old.uid() {
            let cause = format!(
                "Precondition failed: UID in precondition: {uid}, UID in object meta: {}",
                old.uid()
            );
            return Err(Error::conflict(&resource.kind, old.name(), cause));
        }
        if resource.needs_version && text(&new["metadata"]["resourceVersion"]).is_empty() {
            let cause = "Invalid value: 0: must be specified for an update";
            return Err(Error::invalid(
                &resource.kind,
                old.name(),
                "metadata.resourceVersion",
                cause,
            ));
        }
        self.update(resource, subresource, &old, new, call.writer())
    }

    /// An apply comes here only on a permissive server, which takes it as a merge patch.
    pub(super) fn patch(
        &mut self,
        resource: &Resource,
        subresource: &str,
        call: &Call<'_>,
    ) -> Result<(StatusCode, Arc<Object>)> {
        let info = &call.info;
        match self.stored(resource, &info.namespace, &info.name) {
            Ok(old) => {
                let new = patched(resource, resource.message, &old, call)?;
                call.check_fields(resource, &new)?;
                let updated = self.update(resource, subresource, &old, new, call.writer())?;
                Ok((StatusCode::OK, updated))
            }
            Err(_) if call.is_apply() => {
                let mut body = normalize(resource, call.body()?)?;
                set_default(&mut body["metadata"]["name"], info.name.as_str());
                let created = self.create(resource, &info.namespace, body, call.writer())?;
                Ok((StatusCode::CREATED, created))
            }
            Err(missing) => Err(missing),
        }
    }

    /// Stores `new` in place of `old`, unless that changes nothing.
    pub(super) fn update(
        &mut self,
        resource: &Resource,
        subresource: &str,
        old: &Arc<Object>,
        new: Value,
        writer: Writer<'_>,
    ) -> Result<Arc<Object>> {
        let mut new = receive(resource, old.namespace(), new)?;
        let before = &old["metadata"];
        let metadata = &mut new["metadata"];
        if metadata["name"] != before["name"] {
            let stated = text(&metadata["name"]);
            return Err(Error::bad_request(format!(
                "the name of the object ({stated}) does not match the name on the URL ({})",
                old.name()
            )));
        }
        for field in ["resourceVersion", "uid", "deletionGracePeriodSeconds"] {
            set_default(&mut metadata[field], before[field].clone());
        }
        if metadata["resourceVersion"] != before["resourceVersion"] {
            return Err(Error::conflict(&resource.kind, old.name(), MODIFIED));
        }
        copy("creationTimestamp", before, metadata);
        if old.is_deleting() {
            copy("deletionTimestamp", before, metadata);
        }
        let managed = fields::after_update(resource, Some(old), &new, writer.manager);
        let review = Review {
            resource,
            old: Some(old),
            writer,
        };
        if self.mutate(review, &mut new)? {
            new = receive(resource, old.namespace(), new)?;
        }
        strategy::prepare_update(resource, subresource, old, &mut new, &self.store)?;
        new["metadata"]["managedFields"] = managed;

        let mut new = normalize(resource, new)?;
        if resource.counts_generations {
            new["metadata"]["generation"] =
                strategy::next_generation(resource, subresource, old, &new).into();
        } else {
            copy("generation", before, &mut new["metadata"]);
        }
        let new = Object::new(new, resource.message);
        validation::check_update(resource, old, &new)?;
        self.validate(review, Some(&new))?;
        if completes_deletion(resource, &new) {
            // The answer is the new object at the old version, and watches see the old object go.
            self.remove(resource, old, writer);
            return Ok(Arc::new(new));
        }
        if fields::differs_only_in_times(old, &new) {
            return Ok(old.clone());
        }
        Ok(self.put(resource, new, writer))
    }

    /// Stores a change that the server itself makes, which no rule holds back.
    pub(super) fn edit(
        &mut self,
        resource: &Resource,
        old: &Arc<Object>,
        writer: Writer<'_>,
        change: impl FnOnce(&mut Value),
    ) -> Result<Arc<Object>> {
        let mut new = Value::clone(old);
        change(&mut new);
        let new = finish(resource, new)?;
        if *new == ***old {
            return Ok(old.clone());
        }
        Ok(self.put(resource, new, writer))
    }
}

/// Whether nothing holds up the deletion of this object any longer.
pub fn completes_deletion(resource: &Resource, object: &Object) -> bool {
    let is_emptying =
        resource.rules() == "namespaces" && !items(&object["spec"]["finalizers"]).is_empty();
    object.is_deleting()
        && !object.has_finalizers()
        && !is_emptying
        && int(&object["metadata"]["deletionGracePeriodSeconds"]) == 0
}

/// `target` with the request's patch. `message` describes it.
pub fn patched(
    resource: &Resource,
    message: Option<&Message>,
    target: &Value,
    call: &Call<'_>,
) -> Result<Value> {
    let patch = call.body()?;
    let mut target = target.clone();
    match call.header(header::CONTENT_TYPE) {
        "application/json-patch+json" => {
            let steps: json_patch::Patch =
                serde_json::from_value(patch).map_err(Error::bad_request)?;
            json_patch::patch(&mut target, &steps)
                .map_err(|error| Error::new(422, "Invalid", error))?;
        }
        "application/strategic-merge-patch+json" if message.is_some() => {
            strategic_merge(&mut target, &patch, message)?;
        }
        "application/merge-patch+json" => json_patch::merge(&mut target, &patch),
        _ if resource.is_permissive => json_patch::merge(&mut target, &patch),
        other => {
            let message = format!("the body of the request was in an unknown format: {other}");
            return Err(Error::new(415, "UnsupportedMediaType", message));
        }
    }
    Ok(target)
}
