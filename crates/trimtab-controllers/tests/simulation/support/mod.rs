//! A cluster to run tests in.

mod cluster;
mod objects;
mod replica;

pub use cluster::Cluster;
pub use objects::*;
pub use replica::{Replica, Settings};
