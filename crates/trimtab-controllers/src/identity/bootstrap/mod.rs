//! Bootstrap tokens, with which nodes join a cluster.

pub mod cleaner;
pub mod signer;
