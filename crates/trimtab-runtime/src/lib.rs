//! An operator framework for Kubernetes: cache, queue, controllers, manager, leader election.

#![deny(missing_docs)]

pub mod cache;
pub mod client;
pub mod cluster;
pub mod controller;
pub mod discovery;
pub mod election;
mod error;
pub mod handler;
pub mod journal;
pub mod manager;
pub mod metrics;
pub mod plan;
pub mod predicate;
pub mod queue;
pub mod record;
pub mod source;
pub mod view;

pub use client::{Client, Config};
pub use cluster::Cluster;
pub use controller::{Action, Failure, Request};
pub use error::{Error, Result};
pub use manager::Manager;
pub use trimtab_api as api;
pub use trimtab_api::{Key, Kind};
