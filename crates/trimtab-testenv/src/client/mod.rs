//! A client that speaks plain JSON. It shares no code with `trimtab-runtime`, which makes it a fair witness.

mod discovery;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, header};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use discovery::Resource;
pub use watch::{Change, Watch};

use crate::error::Context;
use crate::{Error, Result};

const JSON: &str = "application/json";

/// How a patch is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patch {
    /// A JSON merge patch: lists are replaced, and `null` removes a field.
    Merge,
    /// A strategic merge patch: lists such as containers are merged by key. Built-in kinds only.
    Strategic,
    /// A list of JSON patch operations.
    Json,
    /// A server-side apply that takes over conflicting fields.
    Apply,
}

/// Sends JSON to paths of the API server, such as `/api/v1/namespaces/default/pods`, and never retries.
///
/// Its connections belong to the Tokio runtime in which it was made.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    resources: Arc<Mutex<Vec<Resource>>>,
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Client {
    /// Connects as the kubeconfig's current context says, but never through a proxy.
    pub async fn from_kubeconfig(path: &Path) -> Result<Self> {
        let what = format!("cannot use the kubeconfig {}", path.display());
        let file = Kubeconfig::read_from(path).context(&what)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
            .await
            .context(&what)?;
        config.default_retry = false;
        config.proxy_url = None;
        Ok(Self {
            kube: config.try_into().context(&what)?,
            resources: Arc::default(),
        })
    }

    /// The same connection, for typed calls through `kube::Api`.
    pub fn kube(&self) -> kube::Client {
        self.kube.clone()
    }

    /// Reads one object, or anything else that is JSON.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, JSON, None).await
    }

    /// Reads a whole collection. The path may end in a query with selectors.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        match self.get(path).await?.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            Some(Value::Null) => Ok(Vec::new()),
            _ => Err(Error::Other(format!("{path} is not a collection"))),
        }
    }

    /// Posts an object to a collection, or to a subresource such as `eviction`.
    pub async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.call(Method::POST, path, JSON, Some(object)).await
    }

    /// Replaces an object or a subresource.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.call(Method::PUT, path, JSON, Some(object)).await
    }

    /// Patches an object or a subresource.
    pub async fn patch(&self, path: &str, kind: Patch, patch: &Value) -> Result<Value> {
        self.patch_as(path, kind, patch).await
    }

    /// Applies a manifest on the server's side. A namespaced one without a namespace goes to `default`.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let resource = self
            .resource_of(
                text("/apiVersion").unwrap_or_default(),
                text("/kind").unwrap_or_default(),
            )
            .await?;
        let name = text("/metadata/name")
            .ok_or_else(|| Error::Other("a manifest needs metadata.name".into()))?;
        self.patch(
            &resource.object(text("/metadata/namespace").unwrap_or("default"), name),
            Patch::Apply,
            object,
        )
        .await
    }

    /// Deletes an object or a collection. `options` are DeleteOptions, and may be `{}`.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Value> {
        self.call(Method::DELETE, path, JSON, Some(options)).await
    }

    /// Follows a collection. `T` is `serde_json::Value`, or a struct that names only the fields of interest.
    pub fn watch<T: DeserializeOwned>(&self, path: &str) -> Watch<T> {
        Watch::new(self.clone(), path)
    }

    pub(crate) async fn patch_as<T: DeserializeOwned>(
        &self,
        path: &str,
        kind: Patch,
        patch: &Value,
    ) -> Result<T> {
        let (media, path) = match kind {
            Patch::Merge => ("application/merge-patch+json", path.into()),
            Patch::Strategic => ("application/strategic-merge-patch+json", path.into()),
            Patch::Json => ("application/json-patch+json", path.into()),
            Patch::Apply => (
                "application/apply-patch+yaml",
                with_query(path, "fieldManager=testenv&force=true"),
            ),
        };
        self.call(Method::PATCH, &path, media, Some(patch)).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        verb: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let bytes = self.fetch(verb, path, media, body).await?;
        serde_json::from_slice(&bytes).context(format_args!("unexpected answer from {path}"))
    }

    pub(crate) async fn fetch(
        &self,
        verb: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Vec<u8>> {
        let exchange = async {
            self.open(verb, path, media, body)
                .await?
                .collect_bytes()
                .await
                .context(path)
        };
        // Longer than the server's own limit of a minute, so that its answer is the one reported.
        Ok(tokio::time::timeout(Duration::from_secs(70), exchange)
            .await
            .context(path)??
            .into())
    }

    /// `media` is the type of the body, or without one the type of the answer.
    async fn open(
        &self,
        verb: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Body> {
        let request = http::Request::builder()
            .method(verb)
            .uri(path)
            .header(header::USER_AGENT, "trimtab-testenv")
            .header(
                if body.is_some() {
                    header::CONTENT_TYPE
                } else {
                    header::ACCEPT
                },
                media,
            )
            .body(Body::from(
                body.map(|body| body.to_string().into_bytes())
                    .unwrap_or_default(),
            ))
            .context(format_args!("bad path {path:?}"))?;
        let response = self
            .kube
            .send(request)
            .await
            .context("cannot reach the API server")?;
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
        }
        let bytes = response
            .into_body()
            .collect_bytes()
            .await
            .unwrap_or_default();
        let status: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        Err(Error::Api {
            code: code.as_u16(),
            reason: status["reason"]
                .as_str()
                .or(code.canonical_reason())
                .unwrap_or_default()
                .into(),
            message: status["message"]
                .as_str()
                .map_or_else(|| String::from_utf8_lossy(&bytes).into(), Into::into),
        })
    }
}

fn with_query(path: &str, query: &str) -> String {
    format!(
        "{path}{}{query}",
        if path.contains('?') { '&' } else { '?' }
    )
}

/// Makes any text safe as one segment of a path or one value of a query.
pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNSAFE)
}
