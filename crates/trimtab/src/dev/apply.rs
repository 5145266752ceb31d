use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::Value;
use trimtab_testenv::{Client, Patch};

use super::manifest::Manifest;
use super::text;
use crate::text::printable;

/// Applies the objects in order, and returns them as stored.
pub async fn all(client: &Client, manifests: &[Manifest]) -> Result<Vec<Value>> {
    let mut stored = Vec::new();
    let mut kinds_were_added = false;
    for Manifest { origin, object } in manifests {
        let kind = text(object, "/kind");
        let start = Instant::now();
        stored.push(loop {
            let error = match one(client, object).await {
                Ok(object) => break object,
                Err(error) => error.to_string(),
            };
            // What an earlier object or the manager's start sets off takes a moment.
            let early = error.contains(r#"serviceaccount "default" not found"#)
                || kinds_were_added && error.contains("has no kind");
            if !early || start.elapsed() > Duration::from_secs(30) {
                return Err(anyhow!(printable(&format!(
                    "{origin}: {kind} {}: {error}",
                    text(object, "/metadata/name")
                ))));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        });
        kinds_were_added |= kind == "CustomResourceDefinition";
    }
    Ok(stored)
}

async fn one(client: &Client, object: &Value) -> trimtab_testenv::Result<Value> {
    let resource = client
        .resource_of(text(object, "/apiVersion"), text(object, "/kind"))
        .await?;
    let namespace = Some(text(object, "/metadata/namespace"))
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let mut object = object.clone();
    // The output of `kubectl get` carries these, and the server takes no new object that has them.
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| {
            !matches!(field.as_str(), "resourceVersion" | "uid" | "managedFields")
        });
    }
    // A create comes first because its complaints name the field more plainly than those of an apply.
    match client
        .create(
            &(resource.collection(Some(namespace)) + "?fieldValidation=Strict"),
            &object,
        )
        .await
    {
        Err(error) if error.code() == Some(409) => {
            client
                .patch(
                    &resource.object(namespace, text(&object, "/metadata/name")),
                    Patch::Apply,
                    &object,
                )
                .await
        }
        outcome => outcome,
    }
}
