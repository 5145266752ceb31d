//! A stand-in for every storage driver, so that pods with claims can be scheduled.

use std::convert::Infallible;

use serde_json::{Value, json};
use trimtab_testenv::{Change, Client};

use crate::json::text;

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
