//! The objects that tell the API server where the webhooks are.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};

use super::{Hook, Role, Webhooks};
use crate::{Error, Result};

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

    /// The certificate authorities to trust, in PEM. Leave it out where a
    /// [`CertificateRotator`](super::CertificateRotator) or cert-manager injects them.
    #[must_use]
    pub fn ca_bundle(self, pem: &[u8]) -> Self {
        Self {
            ca_bundle: Some(STANDARD.encode(pem)),
            ..self
        }
    }

    /// The name or address that the API server expects in the certificate.
    pub(super) fn host(&self) -> Result<String> {
        let host = match &self.place {
            Place::Service {
                namespace, name, ..
            } => format!("{name}.{namespace}.svc"),
            Place::Url(url) => {
                let url = url.parse::<http::Uri>().ok();
                let host = url.as_ref().and_then(http::Uri::host).unwrap_or_default();
                host.trim_matches(['[', ']']).into()
            }
        };
        match ServerName::try_from(host.as_str()) {
            Ok(name) => Ok(name.to_str().into()),
            Err(_) => Err(Error::config(format!(
                "the webhooks' endpoint has the host {host:?}, which is no DNS name or IP address"
            ))),
        }
    }

    /// Whether a webhook's `clientConfig` points here.
    pub(super) fn is_named_by(&self, config: &Value) -> bool {
        match &self.place {
            Place::Service {
                namespace, name, ..
            } => {
                config["service"]["namespace"] == **namespace && config["service"]["name"] == **name
            }
            Place::Url(url) => {
                let path = config["url"].as_str().and_then(|it| it.strip_prefix(url));
                path.is_some_and(|path| path.is_empty() || path.starts_with('/'))
            }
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
    /// By default a request fails while its webhook cannot be reached. For a built-in kind, leave
    /// the operator's own namespace out with a
    /// [`namespace_selector`](super::Settings::namespace_selector), or it may be unable to start.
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

    /// The path for the readiness probe of a pod that serves these webhooks.
    ///
    /// A Service sends nothing to a pod that is not ready. So this is `/readyz` without the checks
    /// that all replicas would fail at once while they could still answer: that of a denied watch,
    /// and with a conversion webhook that of the first list, which may itself need a conversion.
    pub fn readiness_path(&self) -> &'static str {
        if self.0.is_empty() {
            "/readyz"
        } else if self.0.iter().any(|hook| hook.role == Role::Convert) {
            "/readyz?exclude=informer-access&exclude=informer-sync"
        } else {
            "/readyz?exclude=informer-access"
        }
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
        role,
        kind,
        path,
        settings,
        ..
    }: &Hook,
    endpoint: &Endpoint,
) -> Value {
    let operations = match &settings.operations {
        Some(operations) => json!(operations),
        None if *role == Role::ValidateDeletion => json!(["DELETE"]),
        None => json!(["CREATE", "UPDATE"]),
    };
    let mut entry = json!({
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
    });
    for (field, value) in &settings.fields {
        entry[field] = value.clone();
    }
    entry
}
