//! The parts of the `trimtab` binary. This is no public API: build operators on `trimtab-runtime`.
//!
//! "Upstream" is Kubernetes' own kube-controller-manager.

pub mod command;
#[cfg(feature = "dev")]
pub mod dev;
pub mod explain;
pub mod flags;
mod json;
pub mod logging;
pub mod manager;
pub mod new;
pub mod plan;
mod port;
mod release;
pub mod text;
mod version;
