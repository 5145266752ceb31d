use trimtab_api::{Key, Kind, Str};

use crate::{Error, Result, client::Verb};

/// How a write ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// What it did.
    pub verb: Verb,
    /// The kind of the object.
    pub kind: Kind,
    /// The object, with the name that was generated for it.
    pub key: Key,
    /// The subresource, or empty.
    pub subresource: &'static str,
    /// The [`slot`](super::Create::slot) of a create.
    pub slot: Str,
    /// The result.
    pub result: Result<()>,
}

impl Outcome {
    /// Whether the write only found that the cluster had moved on: a conflict, a name taken, an
    /// object gone. By then the cache shows the newer state, and the key is planned again.
    pub fn is_superseded(&self) -> bool {
        let Err(error) = &self.result else {
            return false;
        };
        let is_gone = self.verb != Verb::Create && error.is_absence_of(&self.key);
        error.is_withheld() || error.code() == Some(409) || is_gone
    }

    /// The error, if it is one that users should hear of.
    pub fn failure(&self) -> Option<&Error> {
        self.result
            .as_ref()
            .err()
            .filter(|error| !self.is_superseded() && !error.is_namespace_terminating())
    }
}
