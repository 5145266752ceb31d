//! The objects that tell the API server where the webhooks are.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{Hook, Role, Webhooks};

/// Where the API server reaches the webhook server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    place: Place,
    ca_bundle: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Place {
    Url(String),
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

impl Endpoint {
    /// A Service in the cluster.
    pub fn service(namespace: &str, name: &str, port: u16) -> Self {
        Self {
            place: Place::Service {
                namespace: namespace.into(),
                name: name.into(),
                port,
            },
            ca_bundle: None,
        }
    }

    /// A URL such as `https://127.0.0.1:9443`.
    pub fn url(url: &str) -> Self {
        Self {
            place: Place::Url(url.trim_end_matches('/').into()),
            ca_bundle: None,
        }
    }

    /// The certificate authorities to trust, in PEM. Leave it out where cert-manager injects them.
    #[must_use]
    pub fn ca_bundle(self, pem: &[u8]) -> Self {
        Self {
            ca_bundle: Some(STANDARD.encode(pem)),
            ..self
        }
    }

    fn client_config(&self, path: &str) -> Value {
        let mut config = match &self.place {
            Place::Url(url) => json!({"url": format!("{url}{path}")}),
            Place::Service {
                namespace,
                name,
                port,
            } => {
                json!({
                    "service": {"namespace": namespace, "name": name, "port": port, "path": path},
                })
            }
        };
        if let Some(bundle) = &self.ca_bundle {
            config["caBundle"] = bundle.as_str().into();
        }
        config
    }
}

impl Webhooks {
    /// The MutatingWebhookConfiguration and the ValidatingWebhookConfiguration, as far as there are
    /// such webhooks.
    ///
    /// A request fails while its webhook cannot be reached. For a built-in kind, add a
    /// `namespaceSelector` that leaves out the operator's own namespace, or it may be unable to
    /// start.
    pub fn configurations(&self, name: &str, endpoint: &Endpoint) -> Vec<Value> {
        let configuration = |kind: &str, roles: &[Role]| {
            let hooks = self.0.iter().filter(|hook| roles.contains(&hook.role));
            let webhooks: Vec<_> = hooks.map(|hook| entry(hook, endpoint)).collect();
            let api_version = "admissionregistration.k8s.io/v1";
            if webhooks.is_empty() {
                return None;
            }
            Some(json!({
                "apiVersion": api_version,
                "kind": kind,
                "metadata": {"name": name},
                "webhooks": webhooks,
            }))
        };
        let mutating = configuration("MutatingWebhookConfiguration", &[Role::Mutate]);
        let validating = configuration(
            "ValidatingWebhookConfiguration",
            &[Role::Validate, Role::ValidateDeletion],
        );
        mutating.into_iter().chain(validating).collect()
    }

    /// `crd`, pointing at its conversion webhook if there is one.
    pub fn with_conversion(
        &self,
        mut crd: CustomResourceDefinition,
        endpoint: &Endpoint,
    ) -> CustomResourceDefinition {
        let is_its = |hook: &&Hook| {
            hook.kind.group() == crd.spec.group && hook.kind.plural() == crd.spec.names.plural
        };
        if let Some(hook) = self
            .0
            .iter()
            .filter(is_its)
            .find(|hook| hook.role == Role::Convert)
        {
            let webhook = json!({
                "clientConfig": endpoint.client_config(&hook.path),
                "conversionReviewVersions": ["v1"],
            });
            crd.spec.conversion =
                serde_json::from_value(json!({"strategy": "Webhook", "webhook": webhook})).ok();
        }
        crd
    }
}

fn entry(
    Hook {
        role, kind, path, ..
    }: &Hook,
    endpoint: &Endpoint,
) -> Value {
    let operations = if *role == Role::ValidateDeletion {
        json!(["DELETE"])
    } else {
        json!(["CREATE", "UPDATE"])
    };
    json!({
        "name": format!("{}.webhook.trimtab.dev", &path[1..]),
        "admissionReviewVersions": ["v1"],
        "clientConfig": endpoint.client_config(path),
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "sideEffects": "NoneOnDryRun",
        "rules": [{
            "apiGroups": [kind.group()],
            "apiVersions": [kind.version()],
            "resources": [kind.plural()],
            "operations": operations,
        }],
    })
}
