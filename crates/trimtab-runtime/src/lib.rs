//! An operator framework for Kubernetes: cache, queue, controllers, manager, leader election and
//! webhooks.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab_runtime::{Action, Client, Failure, Request, kind, launch};
//!
//! async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
//!     if let Some(map) = client.get::<ConfigMap>(&request).await? {
//!         let mark = |map: &mut ConfigMap| {
//!             map.data.get_or_insert_default().insert("seen".into(), "yes".into());
//!         };
//!         client.modify(&map, mark).await?;
//!     }
//!     Ok(Action::Done)
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     launch(Default::default(), |manager| {
//!         manager.controller("greeter").for_(kind::<ConfigMap>()).reconcile(reconcile);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Events flow from a [`source`] through [`predicate`]s and a [`handler`] into a [`queue`], whose
//! keys a [`controller`] reconciles. A [`Client`] reads the [`cache`], which holds a [`view`] of
//! each object and sees the client's own writes. The [`Manager`] runs all that under an
//! [`election`], beside [`webhook`]s and whatever else is to [`serve`]. Reconcilers are unit-tested
//! with [`testing`], and those that are pure functions use [`plan`].
//!
//! The program chooses the Kubernetes version of `k8s-openapi`, with a feature such as `v1_34`.
//!
//! # Cargo features
//!
//! All but the last are on by default. Leaving one out shortens the build.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `flags` | [`flags`], and the re-export of `clap` |
//! | `webhooks` | [`webhook`], and making certificates |
//! | `testing` | [`testing`]. `trimtab-testenv` turns it on. |
//! | `unusual-certificates` | Certificates that client-go takes and rustls does not: X.509 v1, and a CA's own as a server's |
//! | `rare-keys` | Keys that client-go takes and ring does not: P-521, and RSA of unusual sizes |

#![deny(missing_docs)]

pub mod api;
mod backlog;
pub mod cache;
pub mod client;
mod clock;
pub mod cluster;
pub mod conditions;
pub mod controller;
pub mod discovery;
pub mod election;
mod error;
pub mod finalizer;
#[cfg(test)]
mod finalizer_tests;
#[cfg(feature = "flags")]
pub mod flags;
mod gate;
pub mod handler;
pub mod history;
mod inspector;
#[doc(hidden)]
pub mod internal;
pub mod journal;
mod json;
mod launch;
mod logging;
pub mod manager;
pub mod manifests;
pub mod metrics;
pub mod multicluster;
mod observable;
pub mod owners;
mod pki;
pub mod plan;
pub mod predicate;
mod preview;
mod progress;
#[cfg(test)]
mod public_api_tests;
pub mod queue;
mod rate;
pub mod rbac;
mod reconcile;
pub mod record;
mod reloaded;
mod scope;
pub mod serve;
pub mod source;
mod stderr;
mod supervisor;
#[cfg(test)]
mod test_cluster;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;
mod versions;
pub mod view;
mod view_macro;
#[cfg(feature = "webhooks")]
pub mod webhook;

pub use client::{Client, Config};
pub use cluster::Cluster;
pub use controller::{Action, Failure, Request};
pub use error::{Error, Result};
pub use launch::launch;
pub use manager::Manager;
pub use source::kind;

/// The Tokio runtime that spends the least CPU. It has one thread, so nothing on it may block.
#[doc(hidden)]
pub fn frugal_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

#[cfg(feature = "flags")]
pub use clap;
pub use trimtab_api::{Key, Kind};
pub use {k8s_openapi, kube, tokio};
