//! The controllers of kube-controller-manager, built on trimtab-runtime's public API alone.
//!
//! This crate serves the `trimtab` binary and the test environment. It is no public API.

pub mod conditions;
pub mod every_kind;
pub mod identity;
mod live;
pub mod network;
pub mod nodes;
pub mod options;
pub mod ownership;
pub mod policy;
pub mod registry;
pub mod setup;
pub mod storage;
pub mod views;
pub mod workloads;

/// How a wait begins if its object needs something that only Go's manager has. `trimtab plan` calls it a blocker.
pub const LACKING: &str = "support that trimtab lacks: ";

#[cfg(test)]
mod testing;
