//! The real manager, with every controller, on the in-memory server and in paused time.
//!
//! Each test runs within `trimtab_world::simulate`, so that a seed replays in any process.

mod invariants;
mod random;
mod stories;
mod support;
