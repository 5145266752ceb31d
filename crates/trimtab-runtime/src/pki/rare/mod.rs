//! The keys and signatures that upstream takes and ring does not, by the RustCrypto crates.
//!
//! Whatever the crypto provider can do is left to it, so a usual cluster never runs this code.

mod signing;
mod verifying;

pub(super) use signing::signing_key;
pub(super) use verifying::extend;
