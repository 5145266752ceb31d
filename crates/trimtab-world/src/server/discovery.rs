//! The version, the aggregated discovery documents and the schemas of custom resources. They name
//! only what is modelled.

use http::{StatusCode, header};
use serde_json::{Value, json};
use trimtab_api::{Encoding, collections::process_hash};

use super::{
    call::Call,
    reply::{Reply, response},
    state::{DEFINITIONS, State},
};
use crate::{
    Error, Result,
    json::{items, push},
    resources::Resource,
};

impl State {
    pub(super) fn discover(&self, call: &Call<'_>) -> Result<Reply> {
        let is_aggregated = call
            .header(header::ACCEPT)
            .contains("as=APIGroupDiscoveryList");
        let is_wanted: fn(&str) -> bool = match call.request.uri().path() {
            "/version" => {
                let version = fastrand::choice(&self.versions).map_or("v1.34.3", String::as_str);
                let minor = version.split('.').nth(1);
                let info = json!({"major": "1", "minor": minor, "gitVersion": version});
                return Ok(Reply::Whole(ok(&info)));
            }
            "/api" if is_aggregated => str::is_empty,
            "/apis" if is_aggregated => |group| !group.is_empty(),
            path => {
                let schemas = self.custom_schemas(path);
                let schemas =
                    schemas.ok_or_else(|| Error::not_modelled(format!("the path {path}")));
                return Ok(Reply::Whole(ok(&schemas?)));
            }
        };
        // Only definitions change the documents.
        let definitions = self
            .store
            .all(DEFINITIONS, "")
            .map(|it| it["spec"].to_string());
        let tag = format!("\"{:x}\"", process_hash(definitions.collect::<Vec<_>>()));
        if call.header(header::IF_NONE_MATCH) == tag {
            return Ok(Reply::Whole(response(
                StatusCode::NOT_MODIFIED,
                Encoding::Json,
                "",
            )));
        }
        let mut response = ok(&self.groups(is_wanted));
        response
            .headers_mut()
            .insert(header::ETAG, tag.parse().map_err(Error::bad_request)?);
        Ok(Reply::Whole(response))
    }

    /// The OpenAPI document at this path, if it is that of a version with custom resources.
    fn custom_schemas(&self, path: &str) -> Option<Value> {
        let api_version = path.strip_prefix("/openapi/v3/apis/")?;
        let mut schemas = Value::Null;
        for resource in self.resources().filter(|it| it.definition.is_some()) {
            let kind = &resource.kind;
            if kind.api_version() == api_version {
                let mut schema = resource.schema().as_object().cloned().unwrap_or_default();
                let named = json!([{"group": kind.group(), "kind": kind.name(), "version": kind.version()}]);
                schema.insert("x-kubernetes-group-version-kind".into(), named);
                schemas[kind.name()] = schema.into();
            }
        }
        (!schemas.is_null()).then(|| json!({"components": {"schemas": schemas}}))
    }

    fn groups(&self, is_wanted: fn(&str) -> bool) -> Value {
        let mut groups = json!([]);
        for resource in self.resources().filter(|it| is_wanted(it.kind.group())) {
            let kind = &resource.kind;
            let group = find_or_add(&mut groups, "metadata", json!({"name": kind.group()}));
            let version = find_or_add(&mut group["versions"], "version", kind.version().into());
            version["freshness"] = "Current".into();
            push(&mut version["resources"], describe(&resource));
        }
        json!({
            "apiVersion": "apidiscovery.k8s.io/v2",
            "kind": "APIGroupDiscoveryList",
            "metadata": {},
            "items": groups,
        })
    }
}

fn ok(document: &Value) -> http::Response<bytes::Bytes> {
    response(StatusCode::OK, Encoding::Json, document.to_string())
}

fn find_or_add<'a>(list: &'a mut Value, key: &str, value: Value) -> &'a mut Value {
    let index = items(list)
        .iter()
        .position(|item| item[key] == value)
        .unwrap_or_else(|| {
            push(list, json!({key: value}));
            items(list).len() - 1
        });
    &mut list[index]
}

fn describe(resource: &Resource) -> Value {
    let kind = &resource.kind;
    let mut verbs = vec![
        "create",
        "delete",
        "deletecollection",
        "get",
        "list",
        "patch",
        "update",
        "watch",
    ];
    if resource.id == "namespaces" {
        verbs.retain(|verb| *verb != "deletecollection");
    }
    let subresources = resource.subresources.iter().map(|name| {
        let verbs: &[&str] = match *name {
            "status" | "scale" => &["get", "patch", "update"],
            "finalize" => &["update"],
            _ => &["create"],
        };
        json!({"subresource": name, "verbs": verbs})
    });
    json!({
        "resource": kind.plural(),
        "singularResource": kind.name().to_lowercase(),
        "responseKind": {"kind": kind.name()},
        "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
        "verbs": verbs,
        "subresources": Value::from_iter(subresources),
    })
}
