//! What only the built-in controllers and the `trimtab` binary need.
//!
//! This module is outside the promise of compatibility: anything in it may change or go in any
//! release.

pub use crate::{
    cache::served::InformerExt,
    controller::extensions::BuilderExt,
    manager::extensions::ManagerExt,
    observable::Observable,
    plan::extensions::{LiveExt, PlanExt, ReadExt, WriteExt},
    preview::{Finding, Preview},
    serve::{
        limit::raise_descriptor_limit,
        tls::{TlsOptions, crypto_provider},
    },
    stderr::BackgroundStderr,
    versions::Versions,
};

/// The body of `/version`, asked for on a new connection.
pub async fn version_info(cluster: &crate::Cluster) -> crate::Result<serde_json::Value> {
    cluster.version_info(crate::transport::Lane::Fresh).await
}
