//! The parts of the `trimtab` binary. This is no public API: build operators on `trimtab-runtime`.

#[cfg(feature = "dev")]
pub mod dev;
pub mod flags;
pub mod logging;
pub mod manager;
