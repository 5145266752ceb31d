//! Volumes and claims: those that a provisioner makes, and those that a user makes by hand.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use trimtab_world::Server;

use super::one_in;
use crate::{
    invariants::{Check, require},
    support::text,
};

/// The class whose claims get a volume made for them.
pub const PROVISIONED: &str = "provisioned";
const BY_HAND: &str = "by-hand";
const DRIVER: &str = "disk.example.com";
const ASKS_FOR: &str = "volume.kubernetes.io/storage-provisioner";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
/// There are few names, so that claims and volumes often compete.
const NAMES: u32 = 4;

pub fn claim(name: &str, class: &str, gibibytes: u32) -> Value {
    let resources = json!({"requests": {"storage": format!("{gibibytes}Gi")}});
    json!({
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "resources": resources,
        },
    })
}

fn volume(name: &str, class: &str, gibibytes: u32) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "capacity": {"storage": format!("{gibibytes}Gi")},
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    })
}

/// What the provisioner of a CSI driver does.
pub async fn provision(server: Server) {
    let class = json!({"metadata": {"name": PROVISIONED}, "provisioner": DRIVER});
    server
        .create("/apis/storage.k8s.io/v1/storageclasses", &class)
        .expect("the class is valid");
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        for claim in server.objects("persistentvolumeclaims") {
            let is_asked_for = claim["metadata"]["annotations"][ASKS_FOR] == DRIVER;
            if is_asked_for && claim["spec"]["volumeName"].is_null() {
                let mut volume = volume(&format!("pvc-{}", claim.uid()), PROVISIONED, 1);
                volume["spec"]["claimRef"] = json!({
                    "namespace": claim.namespace(),
                    "name": claim.name(),
                    "uid": claim.uid(),
                });
                // It may have been made in an earlier round.
                let _ = server.create(VOLUMES, &volume);
            }
        }
    }
}

/// Makes a volume or a claim, which may name its partner, or deletes a claim. Says what it did.
pub fn act_by_hand(server: &Server, rng: &mut Rng) -> String {
    let claim_name = format!("claim-{}", rng.u32(..NAMES));
    let volume_name = format!("volume-{}", rng.u32(..NAMES));
    let size = rng.u32(1..4);
    let names_partner = one_in(rng, 4);
    let (action, result) = match rng.u32(..5) {
        0 => (
            format!("deletes {claim_name}"),
            server.delete(&format!("{CLAIMS}/{claim_name}"), &json!({})),
        ),
        1 | 2 => {
            let mut claim = claim(&claim_name, BY_HAND, size);
            if names_partner {
                claim["spec"]["volumeName"] = volume_name.into();
            }
            (format!("makes {claim}"), server.create(CLAIMS, &claim))
        }
        _ => {
            let mut volume = volume(&volume_name, BY_HAND, size);
            if names_partner {
                volume["spec"]["claimRef"] = json!({"namespace": "default", "name": claim_name});
            }
            (format!("makes {volume}"), server.create(VOLUMES, &volume))
        }
    };
    result.map_or_else(
        |error| format!("{action}, in vain: {error}"),
        |_| action.clone(),
    )
}

/// Every binding is finished, and no claim waits while a volume that fits it is free.
pub fn check_settled(server: &Server) -> Check {
    let volumes = server.objects("persistentvolumes");
    // All sizes here have one digit, so they compare as text.
    let size = |amounts: &Value| text(&amounts["storage"]).to_owned();
    for claim in server.objects("persistentvolumeclaims") {
        let name = claim.name();
        let is_bound = claim["status"]["phase"] == "Bound";
        let held = volumes
            .iter()
            .filter(|volume| volume["spec"]["claimRef"]["uid"] == claim.uid())
            .count();
        require(!claim.is_deleting(), || {
            format!("the claim {name} is being deleted")
        })?;
        require(held == usize::from(is_bound), || {
            format!("the claim {name} holds {held} volumes")
        })?;
        let could_have_one = claim["spec"]["storageClassName"] == PROVISIONED
            || claim["spec"]["volumeName"].is_null()
                && volumes.iter().any(|volume| {
                    volume["spec"]["claimRef"].is_null()
                        && size(&volume["spec"]["capacity"])
                            >= size(&claim["spec"]["resources"]["requests"])
                });
        require(is_bound || !could_have_one, || {
            format!("the claim {name} is not bound")
        })?;
    }
    Ok(())
}
