use serde::{Deserialize, Serialize};

use super::{Key, Meta, Uid};
use crate::{Kind, Str, kind::group_of, message};

message! {
    /// An owner reference.
    #[derive(Eq, Hash, Serialize, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    #[non_exhaustive]
    pub struct Owner {
        /// The owner's kind.
        1 => pub kind: Str,
        /// The owner's name.
        3 => pub name: Str,
        /// The owner's uid.
        4 => pub uid: Uid,
        /// The owner's group and version.
        5 => pub api_version: Str,
        /// Whether the owner manages the object.
        #[serde(skip_serializing_if = "Option::is_none")]
        6 => pub controller: Option<bool>,
        /// Whether a foreground deletion of the owner waits for the object.
        #[serde(skip_serializing_if = "Option::is_none")]
        7 => pub block_owner_deletion: Option<bool>,
    }
}

impl Owner {
    /// A plain reference to `owner`.
    pub fn new(kind: &Kind, owner: &Meta) -> Self {
        Self {
            kind: kind.name().into(),
            name: owner.name().clone(),
            uid: owner.uid().clone(),
            api_version: kind.api_version().into(),
            ..Self::default()
        }
    }

    /// The reference that a controller puts on the objects that it manages.
    pub fn controlling(kind: &Kind, owner: &Meta) -> Self {
        Self {
            controller: Some(true),
            block_owner_deletion: Some(true),
            ..Self::new(kind, owner)
        }
    }

    /// Whether the owner is of this kind, in whatever version.
    pub fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name() && group_of(&self.api_version) == kind.group()
    }

    /// The key of the owner of `dependent`, if it is of this kind.
    pub fn key(&self, kind: &Kind, dependent: &Meta) -> Option<Key> {
        let namespace = if kind.is_namespaced() {
            dependent.namespace().clone()
        } else {
            Str::default()
        };
        self.is(kind).then(|| Key::new(namespace, &self.name))
    }
}
