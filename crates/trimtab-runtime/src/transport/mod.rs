//! Requests to the API server: their paths, credentials, rate limits, retries and connections.
//!
//! A [`Session`](session::Session) sends a [`Call`](call::Call) under one identity. Nothing here
//! knows of the cache or of leadership.

pub mod call;
pub mod config;
mod kubeconfig;
pub mod member_config;
pub mod metered;
mod network;
mod offline;
mod proxy;
pub mod route;
pub mod session;
pub mod throttle;
pub mod token;
mod verb;
mod warnings;

pub use trimtab_api::transport::Lane;
pub use verb::Verb;
