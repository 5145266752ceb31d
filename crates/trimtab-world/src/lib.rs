//! An in-memory Kubernetes API server with simulated nodes, in paused time and under a seed.
//!
//! ```
//! use std::time::Duration;
//!
//! use serde_json::json;
//! use trimtab_world::{Server, nodes::Nodes, simulate};
//!
//! simulate(7, async {
//!     let server = Server::new();
//!     let _nodes = Nodes::builder().start(&server.connect("nodes")).await?;
//!
//!     let account = json!({"metadata": {"name": "default"}});
//!     server.create("/api/v1/namespaces/default/serviceaccounts", &account)?;
//!     let containers = json!([{"name": "app", "image": "nginx"}]);
//!     let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": containers}});
//!     server.create("/api/v1/namespaces/default/pods", &pod)?;
//!
//!     // An hour passes in a moment.
//!     tokio::time::sleep(Duration::from_secs(3600)).await;
//!     let pod = server.get("/api/v1/namespaces/default/pods/web")?;
//!     assert_eq!(pod["status"]["phase"], "Running");
//!     Ok::<_, trimtab_world::Error>(())
//! })
//! .unwrap();
//! ```
//!
//! A [`Server`] keeps objects as kube-apiserver does. A program reaches it through a
//! [`Connection`], which can be made to fail. A manager takes one with
//! `Config::from_transport`. What the server does not model, it refuses by name.

#![deny(missing_docs)]

pub mod chance;
mod connection;
mod constants;
mod describe;
mod error;
mod fault;
mod fields;
mod json;
mod kinds;
pub mod nodes;
mod object;
mod patch;
mod request;
mod resources;
mod selection;
mod server;
#[cfg(feature = "simulate")]
mod simulate;
mod store;

use trimtab_api::schema;

pub use connection::Connection;
pub use error::{Error, Result};
pub use fault::Fault;
pub use kinds::admission::Admission;
pub use object::Object;
pub use request::{RequestInfo, query_parameter};
pub use server::{Server, Snapshot, body_of, failure_response};
#[cfg(feature = "simulate")]
pub use simulate::{simulate, simulate_from};
pub use store::Commit;
