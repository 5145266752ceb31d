//! A client that speaks plain JSON. It shares no code with `trimtab-runtime`, so a test that uses
//! it does not repeat the faults of the code under test.

mod discovery;
mod in_memory;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode, header};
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
/// Longer than the server's own limit of a minute, so that its answer is the one reported.
const TIMEOUT: Duration = Duration::from_secs(70);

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

/// Sends JSON to paths of the API server, such as `/api/v1/namespaces/default/pods`, and never
/// retries.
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

    /// Speaks plain HTTP on a Unix socket, behind which `kubectl proxy` adds the credentials.
    #[cfg(target_os = "linux")]
    pub(crate) fn on_socket(path: std::path::PathBuf) -> Self {
        use hyper_util::client::legacy;
        use hyper_util::rt::{TokioExecutor, TokioIo};

        let connect = tower::service_fn(move |_| {
            let connecting = tokio::net::UnixStream::connect(path.clone());
            Box::pin(async { connecting.await.map(TokioIo::new) })
        });
        let pool = legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(connect);
        let origin = http::Uri::from_static("http://localhost");
        let service = tower::ServiceBuilder::new()
            .layer(kube::client::middleware::BaseUriLayer::new(origin))
            .service(pool);
        Self {
            kube: kube::Client::new(service, "default"),
            resources: Arc::default(),
        }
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

    /// Applies a manifest on the server's side. A namespaced one without a namespace goes to
    /// `default`.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let api_version = text("/apiVersion").unwrap_or_default();
        let kind = text("/kind").unwrap_or_default();
        let resource = self.resource_of(api_version, kind).await?;
        let name = text("/metadata/name")
            .ok_or_else(|| Error::Other("a manifest needs metadata.name".into()))?;
        let namespace = text("/metadata/namespace").unwrap_or("default");
        let path = resource.object(namespace, name);
        self.patch(&path, Patch::Apply, object).await
    }

    /// Deletes an object or a collection. `options` are DeleteOptions, and may be `{}`.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Value> {
        self.call(Method::DELETE, path, JSON, Some(options)).await
    }

    /// Follows a collection. `T` is `serde_json::Value`, or a struct that names only the fields of
    /// interest.
    pub fn watch<T: DeserializeOwned>(&self, path: &str) -> Watch<T> {
        Watch::new(self.clone(), path)
    }

    pub(crate) async fn call<T: DeserializeOwned>(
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
            let answer = self.open(verb, path, media, body).await?;
            answer.collect_bytes().await.context(path)
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await;
        Ok(answer.context(path)??.into())
    }

    /// `media` is the type of the body, or without one the type of the answer.
    async fn open(
        &self,
        verb: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Body> {
        let (media_header, bytes) = match body {
            Some(body) => (header::CONTENT_TYPE, body.to_string().into_bytes()),
            None => (header::ACCEPT, Vec::new()),
        };
        let request = http::Request::builder()
            .method(verb)
            .uri(path)
            .header(header::USER_AGENT, "trimtab-testenv")
            .header(media_header, media)
            .body(Body::from(bytes))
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
        let body = response.into_body().collect_bytes().await;
        Err(refusal(code, &body.unwrap_or_default()))
    }
}

/// The body is usually a `Status`, but a proxy may send any text.
fn refusal(code: StatusCode, body: &[u8]) -> Error {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let reason = status["reason"].as_str().or(code.canonical_reason());
    let message = match status["message"].as_str() {
        Some(message) => message.into(),
        None => String::from_utf8_lossy(body).into(),
    };
    Error::Api {
        code: code.as_u16(),
        reason: reason.unwrap_or_default().into(),
        message,
    }
}

fn with_query(path: &str, query: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    format!("{path}{separator}{query}")
}

/// Makes any text safe as one segment of a path or one value of a query.
pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNSAFE)
}
