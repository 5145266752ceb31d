//! Keeps a watch that lags from bringing back an object that is known to be gone.

use trimtab_api::{Meta, Uid};

/// Knowledge that a key has no object, which the watch has not shown yet.
#[derive(Default)]
pub(super) struct Tombstone {
    /// The version up to which that is known.
    pub as_of: u64,
    /// An object that is deleted, at a version that we were not told.
    pub deleted_uid: Option<Uid>,
    /// Whether the current list began afterwards, and so knows better.
    pub predates_list: bool,
}

impl Tombstone {
    pub fn is_for(&self, meta: &Meta) -> bool {
        self.deleted_uid.as_ref() == Some(meta.uid())
    }

    /// Whether a watch at this position may still bring something that must be ignored.
    pub fn is_needed_at(&self, position: u64) -> bool {
        self.deleted_uid.is_some() || self.as_of > position
    }
}
