//! What the write path needs to know of a write, apart from its body.

use tokio_util::sync::CancellationToken;
use trimtab_api::{Key, Kind, Uid};

use crate::{cache::Reservation, transport::Verb};

pub(crate) struct Mutation<'a> {
    pub verb: Verb,
    pub kind: &'a Kind,
    /// The name is empty if the server chooses it.
    pub key: &'a Key,
    pub subresource: &'a str,
    pub reason: &'a str,
    /// The object that is meant, where the request insists on it.
    pub uid: Option<&'a Uid>,
    /// For a create: the slot that it holds until its outcome is known.
    pub reservation: Option<Reservation>,
    /// Gives up a write that has not been sent yet.
    pub stop: Option<&'a CancellationToken>,
    /// Whether it destroys something, or leads to that.
    pub destructive: bool,
    /// Whether it is logged although it destroys nothing.
    pub notable: bool,
    /// Whether the server is only to check it, and store nothing.
    pub dry_run: bool,
}

impl<'a> Mutation<'a> {
    pub fn new(verb: Verb, kind: &'a Kind, key: &'a Key) -> Self {
        Self {
            verb,
            kind,
            key,
            subresource: "",
            reason: "",
            uid: None,
            reservation: None,
            stop: None,
            destructive: matches!(verb, Verb::Delete | Verb::DeleteCollection),
            notable: false,
            dry_run: false,
        }
    }

    /// Whether the kind may be a custom one, whose group always has a dot, without this
    /// subresource.
    pub fn may_lack_subresource(&self) -> bool {
        may_lack(self.kind, self.subresource)
    }
}

pub(super) fn may_lack(kind: &Kind, subresource: &str) -> bool {
    !subresource.is_empty() && kind.group().contains('.')
}
