//! Status conditions. Their field numbers differ from kind to kind; how they are found and replaced
//! does not.

use trimtab_api::{Str, Time, message, string_enum};

pub const TRUE: &str = "True";
pub const FALSE: &str = "False";
pub const UNKNOWN: &str = "Unknown";

string_enum! {
    /// The same three values, where a view holds the status of a condition by itself.
    pub enum ConditionStatus { True, False, Unknown }
}

/// A condition of any kind. `kind` is what the API calls `type`.
pub trait AnyCondition {
    fn kind(&self) -> &Str;
    fn status(&self) -> &Str;
}

/// Implements [`AnyCondition`] for types with the fields `kind` and `status`.
macro_rules! any_condition {
    ($($type:ty),*) => {$(
        impl $crate::conditions::AnyCondition for $type {
            fn kind(&self) -> &trimtab_api::Str {
                &self.kind
            }

            fn status(&self) -> &trimtab_api::Str {
                &self.status
            }
        }
    )*};
}
pub(crate) use any_condition;

message! {
    /// The condition of a ReplicaSet, ReplicationController, StatefulSet or DaemonSet.
    pub struct Condition {
        1 => pub kind: Str,
        2 => pub status: Str,
        3 => pub last_transition: Option<Time>,
        4 => pub reason: Str,
        5 => pub message: Str,
    }

    /// The condition of a Job or a PersistentVolumeClaim, which also says when it was last checked.
    pub struct Probed {
        1 => pub kind: Str,
        2 => pub status: Str,
        3 => pub last_probe: Option<Time>,
        4 => pub last_transition: Option<Time>,
        5 => pub reason: Str,
        6 => pub message: Str,
    }

    /// `metav1.Condition`, which the newer kinds have.
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Standard {
        #[serde(rename = "type")]
        1 => pub kind: Str,
        2 => pub status: Str,
        3 => pub observed_generation: i64,
        #[serde(rename = "lastTransitionTime")]
        4 => pub last_transition: Option<Time>,
        5 => pub reason: Str,
        6 => pub message: Str,
    }
}
any_condition!(Condition, Probed, Standard);

/// The list of conditions in a status.
pub trait Conditions<C> {
    fn find(&self, kind: &str) -> Option<&C>;
    fn is_true(&self, kind: &str) -> bool;
    /// Removes the condition of this kind, and returns it.
    fn unset(&mut self, kind: &str) -> Option<C>;
    /// Replaces the condition of the same kind in its place, or adds it at the end.
    fn put(&mut self, condition: C);
}

impl<C: AnyCondition> Conditions<C> for Vec<C> {
    fn find(&self, kind: &str) -> Option<&C> {
        self.iter().find(|condition| condition.kind() == kind)
    }

    fn is_true(&self, kind: &str) -> bool {
        self.find(kind)
            .is_some_and(|condition| condition.status() == TRUE)
    }

    fn unset(&mut self, kind: &str) -> Option<C> {
        self.extract_if(.., |condition| condition.kind() == kind)
            .last()
    }

    fn put(&mut self, condition: C) {
        let same_kind = self
            .iter_mut()
            .find(|known| known.kind() == condition.kind());
        match same_kind {
            Some(known) => *known = condition,
            None => self.push(condition),
        }
    }
}
