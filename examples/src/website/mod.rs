//! An operator for Websites. Each gets a Deployment, a Service and a line in a directory that all
//! namespaces share.

pub mod api;
mod children;
pub mod controller;
pub mod webhooks;
