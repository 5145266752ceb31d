//! The controllers of kube-controller-manager, built on trimtab-runtime's public API alone.
//!
//! "Upstream" means kube-controller-manager throughout. The modules, from the bottom up:
//!
//! - [`conditions`] and [`views`] hold what is cached of each kind, and [`every_kind`] the metadata
//!   of all the others.
//! - [`features`], [`options`] and [`setup`] are what a controller is built from.
//! - [`workloads`], [`ownership`], [`network`], [`nodes`], [`storage`], [`policy`], [`identity`]
//!   and [`stored_versions`] hold the controllers.
//! - [`registry`] knows them all by name, and starts those that `--controllers` selects.
//!
//! This crate serves the `trimtab` binary and the test environment. It is no public API.

// These comments are read in the source, where a link to a private module is as good as any.
#![allow(rustdoc::private_intra_doc_links)]

pub mod conditions;
pub mod every_kind;
pub mod features;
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
pub mod stored_versions;
pub mod views;
pub mod workloads;

/// How a wait begins if its object needs something that only upstream has. `trimtab plan` calls it
/// a blocker.
pub const LACKING: &str = "support that trimtab lacks: ";

#[cfg(test)]
mod testing;
