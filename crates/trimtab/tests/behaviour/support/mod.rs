//! The harness. A test begins with `use crate::support::*` and is a plain `#[test]`:
//!
//! ```text
//! let t = Test::new();
//! t.create(deployment("web", 3));
//! t.wait_for("deployment/web", json!({"status": {"readyReplicas": 3}}));
//! ```
//!
//! Objects are JSON, and nothing is async or generic, which keeps hundreds of tests quick to
//! compile. Every helper panics on failure, except those named `try_*`.

// A toolbox: which parts are in use depends on the tests and features at hand.
#![allow(dead_code, unused_imports)]

mod admission;
mod api;
mod cluster;
mod fixtures;
mod manager;
mod object;
mod plan;
mod recorder;
mod rollout;
mod test;
mod wait;
pub mod workspace;

pub use std::time::Duration;

pub use serde_json::{Value, json};
pub use trimtab_testenv::{AuditEntry, Patch, PodInfo, PodState, Shutdown, Signal};

pub use admission::{Operation, REFUSED};
pub use cluster::{IGNORED_PREFIXES, OwnCluster, block_on, runtime};
pub use fixtures::*;
pub use manager::{Manager, PATIENT_LEADER, Which, trimtab_binary, upstream_differs};
pub use object::{Object, count, names, uids};
pub use recorder::Recorder;
pub use test::Test;
pub use wait::{PATIENCE, poll};
