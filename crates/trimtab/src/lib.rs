//! The parts of the `trimtab` binary. This is no public API: build operators on `trimtab-runtime`.
//!
//! "Upstream" is Kubernetes' own kube-controller-manager.

pub mod check;
pub mod command;
mod container;
#[cfg(feature = "dev")]
pub mod dev;
pub mod diagnosis;
pub mod explain;
pub mod flags;
pub mod image;
mod json;
pub mod logging;
pub mod manager;
mod manifest;
mod metrics;
mod migration;
pub mod new;
mod peers;
pub mod plan;
mod port;
mod release;
mod targets;
pub mod text;
mod version;
pub mod whatif;
