//! Sends manifests to the API server.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::Value;
use trimtab_testenv::{Client, Patch};

use crate::json::text;
use crate::manifest::Manifest;
use crate::text::printable;

/// Applies the objects in order, and returns them as stored.
pub async fn all(client: &Client, manifests: &[Manifest]) -> Result<Vec<Value>> {
    let mut stored = Vec::new();
    let mut crd_was_applied = false;
    for Manifest { origin, object, .. } in manifests {
        let kind = text(object, "/kind");
        let name = text(object, "/metadata/name");
        let start = Instant::now();
        let applied = loop {
            let error = match one(client, object).await {
                Ok(object) => break object,
                Err(error) => error.to_string(),
            };
            // A namespace gets its service account, and a CRD is served, only after a moment.
            let is_transient = error.contains(r#"serviceaccount "default" not found"#)
                || (crd_was_applied && error.contains("has no kind"));
            if !is_transient || start.elapsed() > Duration::from_secs(30) {
                let message = format!("{origin}: {kind} {name}: {error}");
                return Err(anyhow!(printable(&message)));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        stored.push(applied);
        crd_was_applied |= kind == "CustomResourceDefinition";
    }
    Ok(stored)
}

async fn one(client: &Client, object: &Value) -> trimtab_testenv::Result<Value> {
    let resource = client
        .resource_of(text(object, "/apiVersion"), text(object, "/kind"))
        .await?;
    let namespace = match text(object, "/metadata/namespace") {
        "" => "default",
        namespace => namespace,
    };
    let mut object = object.clone();
    // The output of `kubectl get` carries these, and the server takes no new object that has them.
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| {
            !matches!(field.as_str(), "resourceVersion" | "uid" | "managedFields")
        });
    }
    // A create comes first because its errors name the field more plainly than those of an apply.
    let collection = resource.collection(Some(namespace)) + "?fieldValidation=Strict";
    match client.create(&collection, &object).await {
        Err(error) if error.code() == Some(409) => {
            let path = resource.object(namespace, text(&object, "/metadata/name"));
            client.patch(&path, Patch::Apply, &object).await
        }
        outcome => outcome,
    }
}
