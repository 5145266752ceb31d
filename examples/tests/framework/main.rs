//! The examples and the framework's public API, on one real control plane.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod admission;
mod apply;
mod cache;
mod client;
mod cluster_cost;
mod clusters;
mod controller;
mod failures;
mod flags;
mod manager;
mod manifests;
mod programs;
mod readiness;
mod simulation;
mod support;
mod views;
mod webhooks;
mod website;
mod writes;
