//! The server-side apply.

use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use super::{call::Call, state::State};
use crate::{
    Error, Object, Result, fields,
    json::{items, remove, text},
    resources::Resource,
};

impl State {
    pub(super) fn apply(
        &mut self,
        resource: &Resource,
        subresource: &str,
        call: &Call<'_>,
    ) -> Result<(StatusCode, Arc<Object>)> {
        let applied = call.body()?;
        check(resource, &applied, call)?;
        let namespace = &call.info.namespace;
        let old = match self.stored(resource, namespace, &call.info.name) {
            Err(missing) if !subresource.is_empty() => return Err(missing),
            old => old.ok(),
        };
        let writer = call.writer();
        let is_forced = call.parameter("force") == "true";
        let live = old.as_ref().map(|old| &***old);
        let mut new = fields::apply(resource, live, &applied, writer.manager, is_forced)?;
        if let Some(old) = old {
            let updated = self.update(resource, subresource, &old, new, writer)?;
            return Ok((StatusCode::OK, updated));
        }
        if let Some(uid) = applied["metadata"]["uid"].as_str() {
            let cause = format!(
                "uid mismatch: the provided object specified uid {uid}, and no existing object \
                 was found"
            );
            return Err(Error::conflict(&resource.kind, &call.info.name, cause));
        }
        if applied["metadata"]["name"] != call.info.name.as_str() {
            return Err(Error::bad_request(
                "an apply that makes an object must state its name",
            ));
        }
        remove(&mut new["metadata"], "resourceVersion");
        let created = self.create(resource, namespace, new, writer)?;
        Ok((StatusCode::CREATED, created))
    }
}

fn check(resource: &Resource, applied: &Value, call: &Call<'_>) -> Result<()> {
    let kind = &resource.kind;
    let name = &call.info.name;
    if call.parameter("fieldManager").is_empty() {
        let cause = "Required value: is required for apply patch";
        return Err(Error::invalid(kind, name, "fieldManager", cause));
    }
    let metadata = &applied["metadata"];
    let is_new = |stated: &str| !stated.is_empty() && stated != name;
    let mistake = if applied["apiVersion"] != kind.api_version() || applied["kind"] != kind.name() {
        "an apply must state the apiVersion and the kind of its URL"
    } else if !metadata.is_object() && !metadata.is_null() {
        "metadata must be an object"
    } else if !items(&metadata["managedFields"]).is_empty() {
        "metadata.managedFields must be nil"
    } else if is_new(text(&metadata["name"])) {
        "the name of the object does not match the name on the URL"
    } else {
        return Ok(());
    };
    Err(Error::bad_request(mistake))
}
