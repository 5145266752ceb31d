//! Live reads that confirm what a cache says, before a write that cannot be undone.

use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    internal::ReadExt,
    plan::{Plan, Read},
};

/// Asks for `read`, and says whether it has been answered without an error.
pub fn succeeded(read: Read, plan: &mut Plan) -> bool {
    plan.read(read)
        .is_some_and(|answer| answer.objects().is_ok())
}

/// Asks for all `reads` at once, and says whether each has been answered without an error.
pub fn all_succeeded(reads: impl IntoIterator<Item = Read>, plan: &mut Plan) -> bool {
    let mut all = true;
    for read in reads {
        all &= succeeded(read, plan);
    }
    all
}

/// Asks for the cache to catch up on one object, and says whether it has. If so, the snapshot shows
/// that object as the server has it.
pub fn has_caught_up(kind: Kind, key: Key, plan: &mut Plan) -> bool {
    succeeded(Read::catch_up(kind, key), plan)
}
