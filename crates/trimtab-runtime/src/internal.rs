//! What only the built-in controllers and the `trimtab` binary need.
//!
//! This module is outside the promise of compatibility: anything in it may change or go in any
//! release.

use std::sync::Arc;

use trimtab_api::transport::Transport;

pub use crate::{
    cache::served::InformerExt,
    controller::extensions::{BuilderExt, EarlyStartExt},
    error::with_causes,
    inspector::{DryRun, Inspector, Listing},
    json::merge_patch,
    manager::extensions::{ManagerExt, MonitorExt},
    metrics::filter::MetricFilter,
    observable::Observable,
    plan::extensions::{LiveExt, PlanExt, ReadExt, WriteExt},
    preview::{Finding, Preview},
    progress::{Ending, Progress, Stage, panic_message},
    rbac::denial::advice as rbac_advice,
    reloaded::Reloaded,
    serve::{limit::raise_descriptor_limit, tls::TlsOptions},
    stderr::BackgroundStderr,
    versions::Versions,
};

/// What [`impl_view!`](crate::impl_view) expands to.
pub mod view {
    pub use crate::view::declaration::{Declaration, ViewOptions, WholeType, WithoutDefinition};
}

/// PEM, keys and trust.
pub mod pki {
    #[cfg(feature = "unusual-certificates")]
    pub use crate::pki::attribute_text;
    pub use crate::pki::{Trust, crypto_provider, key_pair, pem, signing_key};
}

/// A kubeconfig's current context for another server, as with upstream's `--master`.
pub fn kubeconfig_with_server(
    path: &std::path::Path,
    server: &str,
) -> crate::Result<crate::Config> {
    crate::Config::read(Some(path), None, Some(server))
}

/// The same configuration, with each of its transports wrapped by `layer`.
pub fn with_layer(
    mut config: crate::Config,
    layer: impl Fn(Arc<dyn Transport>) -> Arc<dyn Transport> + Send + Sync + 'static,
) -> crate::Config {
    config.layer = Some(Arc::new(layer));
    config
}

/// The `response` of the webhook at `path` to the `request` of a review, without a server.
#[cfg(feature = "webhooks")]
pub async fn answer_review(
    webhooks: &crate::webhook::Webhooks,
    path: &str,
    request: serde_json::Value,
) -> Result<serde_json::Value, String> {
    webhooks.answer(path, request).await
}

/// The JSON at a path of any server, such as a manager's secure port.
pub async fn get_json(config: &crate::Config, path: String) -> crate::Result<bytes::Bytes> {
    use crate::transport::{
        call::Call, metered::MeteredTransport, session::Session, throttle::RateLimit,
    };

    let transport = MeteredTransport::new(config)?;
    let session = Session::new(transport.into(), "trimtab", RateLimit::None);
    let call = Call::get(path).accept(crate::view::Format::Json);
    Ok(session.fetch(&call).await?.body)
}

/// For how long after it was sent a write of unknown outcome may still land.
pub const WRITE_TIMEOUT: std::time::Duration = crate::transport::call::WRITE_TIMEOUT;

/// The body of `/version`, asked for on a new connection.
pub async fn version_info(cluster: &crate::Cluster) -> crate::Result<serde_json::Value> {
    cluster.version_info(crate::transport::Lane::Fresh).await
}

/// The names of the metrics that have been made so far, in that order.
pub fn registered_metrics() -> Vec<String> {
    crate::metrics::names()
}
