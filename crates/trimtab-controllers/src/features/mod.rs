//! What differs between releases of Kubernetes, as data.
//!
//! [`table`] gives each gate's stage and default in each release. With `--feature-gates` and the
//! release in force, it resolves to [`Features`]: named booleans, which stay the same for a
//! manager's life. No controller compares version numbers.

mod gate;
mod release;
mod server;
mod switches;
mod table;
#[cfg(test)]
mod tests;
mod wanted;

pub use self::{
    gate::{Gate, Period, Stage},
    release::{NotARelease, Release},
    server::ServerVersion,
    switches::Switches,
    table::{Features, GATES, LACKING_GATES},
    wanted::Wanted,
};

impl Features {
    /// The features of `1.minor`, with every gate at its default.
    pub fn of(minor: u16) -> Self {
        Self::resolve(Release::latest_of(minor), &Switches::default())
    }
}

impl Default for Features {
    /// Those of the release that the tests run on.
    fn default() -> Self {
        Self::of(34)
    }
}
