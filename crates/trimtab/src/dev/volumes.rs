//! A stand-in for every storage driver, so that pods with claims can be scheduled.

use std::convert::Infallible;

use serde_json::{Value, json};
use trimtab_testenv::{Change, Client};

use super::manifest::Manifest;
use crate::json::text;

const DEFAULT_CLASS: &str = "standard";
const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// Adds a default StorageClass, unless the manifests bring a default or a class of its name.
pub async fn add_default_class(client: &Client, manifests: &[Manifest]) -> anyhow::Result<()> {
    let takes_its_place = |Manifest { object, .. }: &Manifest| {
        let metadata = &object["metadata"];
        object["kind"] == "StorageClass"
            && (metadata["name"] == DEFAULT_CLASS || metadata["annotations"][IS_DEFAULT] == "true")
    };
    if manifests.iter().any(takes_its_place) {
        return Ok(());
    }
    let class = json!({
        "metadata": {"name": DEFAULT_CLASS, "annotations": {IS_DEFAULT: "true"}},
        "provisioner": "trimtab.dev/simulated",
    });
    client
        .create("/apis/storage.k8s.io/v1/storageclasses", &class)
        .await?;
    Ok(())
}

/// Makes a volume for each claim that the manager hands to a provisioner. The manager binds the
/// two.
pub async fn provision(client: &Client) -> Infallible {
    let mut claims = client.watch::<Value>("/api/v1/persistentvolumeclaims");
    loop {
        let Change::Put(claim) = claims.next().await else {
            continue;
        };
        let metadata = &claim["metadata"];
        let spec = &claim["spec"];
        let provisioner = &metadata["annotations"]["volume.kubernetes.io/storage-provisioner"];
        if provisioner.is_null() || !text(spec, "/volumeName").is_empty() {
            continue;
        }
        let old_style_class =
            metadata["annotations"].get("volume.beta.kubernetes.io/storage-class");
        let volume = json!({
            "metadata": {
                "name": format!("pvc-{}", text(metadata, "/uid")),
                "annotations": {"pv.kubernetes.io/provisioned-by": provisioner},
            },
            "spec": {
                "capacity": spec["resources"]["requests"],
                "accessModes": spec["accessModes"],
                "volumeMode": spec["volumeMode"],
                "storageClassName": old_style_class.unwrap_or(&spec["storageClassName"]),
                "claimRef": {
                    "apiVersion": "v1",
                    "kind": "PersistentVolumeClaim",
                    "namespace": metadata["namespace"],
                    "name": metadata["name"],
                    "uid": metadata["uid"],
                },
                "hostPath": {"path": "/simulated"},
            },
        });
        let created = client.create("/api/v1/persistentvolumes", &volume).await;
        if let Err(error) = created
            && error.code() != Some(409)
        {
            eprintln!("cannot make a volume for {}: {error}", metadata["name"]);
        }
    }
}
