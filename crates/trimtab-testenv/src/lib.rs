//! Clusters for an operator's tests: one in memory, and a real etcd and kube-apiserver.
//!
//! A [`Simulation`] runs an operator in paused time, and under seeded faults and crashes. A
//! [`ControlPlane`] is the real thing. Both have simulated nodes, and the same [`Client`].
//!
//! ```no_run
//! use serde_json::json;
//! use trimtab_testenv::{ControlPlane, Nodes, eventually};
//!
//! # async fn test() -> trimtab_testenv::Result<()> {
//! let plane = ControlPlane::builder().start().await?;
//! let client = plane.client();
//! let _nodes = Nodes::builder().count(2).start(client).await?;
//!
//! // Without a controller manager, nobody else makes the account that pods run as.
//! let account = json!({"metadata": {"name": "default"}});
//! client.create("/api/v1/namespaces/default/serviceaccounts", &account).await?;
//! let pod = json!({
//!     "metadata": {"name": "web"},
//!     "spec": {"containers": [{"name": "app", "image": "nginx"}]},
//! });
//! client.create("/api/v1/namespaces/default/pods", &pod).await?;
//!
//! let read = || client.get("/api/v1/namespaces/default/pods/web");
//! eventually("the pod runs")
//!     .until(read, |pod| pod["status"]["phase"] == "Running")
//!     .await;
//! # Ok(()) }
//! ```
//!
//! An operator's test [installs](ControlPlane::install) its CRDs and webhooks, starts the
//! [built-in controllers](ControlPlane::start_controllers) and keeps its own manager [`Running`].
//!
//! A [`FaultProxy`] stands between a program and the API server, and loses replies, holds watches
//! back and the like.
//!
//! Everything listens on loopback, and no process outlives the one that started it, even after
//! SIGKILL.

#![deny(missing_docs)]

mod client;
#[cfg(test)]
mod contract;
mod controllers;
mod error;
mod eventually;
mod install;
mod logs;
mod nodes;
mod plane;
mod port;
mod process;
mod proxy;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub mod real_nodes;
mod reconciles;
mod running;
mod simulation;

pub use client::{Change, Client, Patch, Resource, Watch};
pub use error::{Error, Result};
pub use eventually::{Eventually, eventually};
pub use install::{Binaries, Program};
pub use logs::show_logs;
pub use nodes::{Nodes, NodesBuilder};
pub use plane::{AuditEntry, AuditLog, ControlPlane, ControlPlaneBuilder, Snapshot};
pub use port::Port;
pub use process::{Process, Signal};
pub use proxy::FaultProxy;
pub use reconciles::allow_failure;
pub use running::Running;
pub use simulation::{Simulation, World};
pub use trimtab_world::{
    Fault, RequestInfo,
    nodes::{PodInfo, PodState, Shutdown},
};
