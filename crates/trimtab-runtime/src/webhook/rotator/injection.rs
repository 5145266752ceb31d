//! Keeps the `caBundle` current in the objects that point the API server at the webhooks.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::api::Patch;
use serde_json::{Value, json};
use trimtab_api::{Key, Kind};

use crate::{
    Client, Error, Result,
    view::{Dynamic, Ref},
    webhook::{Endpoint, Role, Webhooks},
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const MUTATING: Kind = Kind::cluster(
    ADMISSION,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
const VALIDATING: Kind = Kind::cluster(
    ADMISSION,
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
const DEFINITIONS: Kind = Kind::cluster(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
/// The start of the annotations that have cert-manager write the `caBundle`.
const CERT_MANAGER: &str = "cert-manager.io/inject-";

/// A webhook configuration, or a CRD with a conversion webhook.
#[derive(PartialEq)]
pub(super) struct Target {
    pub kind: Kind,
    pub key: Key,
}

/// What an injection found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Injection {
    Written,
    Current,
    /// The object is missing, or points at another server.
    Unused,
}

impl Target {
    /// Those of `webhooks`, whose configurations have this name.
    pub fn all(webhooks: &Webhooks, name: &str) -> Vec<Self> {
        let mut targets = Vec::new();
        for hook in &webhooks.0 {
            let (kind, name) = match hook.role {
                Role::Mutate => (MUTATING, name.to_owned()),
                Role::Validate | Role::ValidateDeletion => (VALIDATING, name.to_owned()),
                Role::Convert => (DEFINITIONS, hook.kind.to_string()),
            };
            let key = Key::new("", name);
            let target = Self { kind, key };
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        targets
    }

    pub async fn read(&self, client: &Client) -> Result<Option<Ref<Dynamic>>> {
        client.direct().get_of(&self.kind, &self.key).await
    }

    /// Gives `bundle` to each webhook of `object` that points at `endpoint`. It fails with a 409 if
    /// the object has changed since it was read.
    pub async fn inject(
        &self,
        client: &Client,
        object: &Value,
        endpoint: &Endpoint,
        bundle: &str,
    ) -> Result<Injection> {
        let before = webhooks_of(object);
        let mut patch = before.clone();
        let mut is_used = false;
        for config in client_configs(&mut patch) {
            if endpoint.is_named_by(config) {
                config["caBundle"] = STANDARD.encode(bundle).into();
                is_used = true;
            }
        }
        if !is_used {
            return Ok(Injection::Unused);
        }
        if patch == before {
            return Ok(Injection::Current);
        }
        let annotations = object["metadata"]["annotations"].as_object();
        let mut annotations = annotations.into_iter().flat_map(|it| it.keys());
        if let Some(annotation) = annotations.find(|it| it.starts_with(CERT_MANAGER)) {
            return Err(Error::config(format!(
                "{self} is left to cert-manager, since it has the annotation {annotation}; \
                 remove that, or serve cert-manager's certificate"
            )));
        }
        patch["metadata"] = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        let target = client.subresource_of(self.kind.clone(), &self.key, "");
        target.patch(&Patch::Merge(patch)).await?;
        Ok(Injection::Written)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} {}", self.kind.name(), self.key.name)
    }
}

/// The part of a configuration or of a CRD that has the webhooks, as a merge patch.
fn webhooks_of(object: &Value) -> Value {
    match object.get("webhooks") {
        Some(webhooks) => json!({"webhooks": webhooks}),
        None => json!({"spec": {"conversion": object["spec"]["conversion"]}}),
    }
}

fn client_configs(object: &mut Value) -> Vec<&mut Value> {
    if object.get("webhooks").is_none() {
        return Vec::from_iter(object.pointer_mut("/spec/conversion/webhook/clientConfig"));
    }
    let webhooks = object["webhooks"].as_array_mut().into_iter().flatten();
    webhooks
        .filter_map(|webhook| webhook.get_mut("clientConfig"))
        .collect()
}
