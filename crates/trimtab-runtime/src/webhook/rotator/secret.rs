//! The Secret through which the replicas share one certificate.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use serde_json::{Value, json};
use trimtab_api::{Key, Kind};

use super::material::Material;
use crate::{Client, Error, Result, view::Dynamic};

pub(super) const SECRETS: Kind = Kind::namespaced("v1", "Secret", "secrets");
/// Marks a Secret as a rotator's. Its value is the name of the webhook configurations.
const OWNER: &str = "trimtab.dev/webhook-certificate";
const DETAILS: &str = "trimtab.dev/webhook-certificate-details";

/// The Secret as the server has it.
pub(super) struct Stored {
    resource_version: Value,
    /// `None` if it holds no certificate with its key.
    pub material: Option<Material>,
}

pub(super) struct SharedSecret {
    pub key: Key,
    /// The value of [`OWNER`].
    pub owner: String,
}

impl SharedSecret {
    /// It fails on a Secret that is somebody else's.
    pub async fn read(&self, client: &Client) -> Result<Option<Stored>> {
        let Some(secret) = client
            .direct()
            .get_of::<Dynamic>(&SECRETS, &self.key)
            .await?
        else {
            return Ok(None);
        };
        let Dynamic(secret) = secret.view();
        let Self { key, owner } = self;
        let annotations = &secret["metadata"]["annotations"];
        if annotations[OWNER] != **owner {
            return Err(Error::config(format!(
                "the Secret {key} is left alone, since it lacks the annotation {OWNER}={owner}; \
                 delete it, or give the operator another name for its Secret"
            )));
        }
        let text = |name: &str| {
            let bytes = STANDARD.decode(secret["data"][name].as_str()?).ok()?;
            String::from_utf8(bytes).ok()
        };
        let read = || {
            let details = serde_json::from_str(annotations[DETAILS].as_str()?).ok()?;
            Material::new(text("tls.crt")?, text("tls.key")?, text("ca.crt")?, details).ok()
        };
        Ok(Some(Stored {
            resource_version: secret["metadata"]["resourceVersion"].clone(),
            material: read(),
        }))
    }

    /// It fails with a 409 if the Secret is no longer as it was `read`.
    pub async fn write(
        &self,
        client: &Client,
        read: Option<&Stored>,
        new: &Material,
    ) -> Result<()> {
        let data = json!({
            "tls.crt": STANDARD.encode(&new.certificate),
            "tls.key": STANDARD.encode(&new.key),
            "ca.crt": STANDARD.encode(&new.bundle),
        });
        let annotations = json!({OWNER: self.owner, DETAILS: json!(new.details).to_string()});
        if let Some(read) = read {
            let version = &read.resource_version;
            let metadata = json!({"resourceVersion": version, "annotations": annotations});
            let patch = Patch::Merge(json!({"metadata": metadata, "data": data}));
            let secret = client.subresource_of(SECRETS, &self.key, "");
            return secret.patch(&patch).await.map(drop);
        }
        let metadata = json!({
            "namespace": self.key.namespace,
            "name": self.key.name,
            "annotations": annotations,
        });
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/tls", "data": data});
        // The parser's own message could quote the key.
        let secret: Secret = serde_json::from_value(secret)
            .map_err(|_| Error::Invalid("cannot build the certificate's Secret".into()))?;
        client.create(&secret).await.map(drop)
    }
}
