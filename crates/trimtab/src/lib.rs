//! The parts of the `trimtab` binary. This is no public API: build operators on `trimtab-runtime`.

pub mod flags;
pub mod logging;
