//! Kubernetes Events, aggregated and limited as client-go does it.
//!
//! Where client-go would drop events because the server cannot keep up, the `Normal` ones about one
//! object and for one reason share an Event, whose message lists them all.

mod batch;
mod correlator;
mod events_api;
mod outbox;
mod sender;
#[cfg(test)]
mod tests;

pub(crate) use sender::{EventSink, Recorder};
use trimtab_api::{Key, Kind, Meta, ResourceVersion, Str, Uid, message};

use crate::view::{Object, Ref, Typed};

message! {
    /// The object that an event is about.
    #[derive(Eq, Hash)]
    pub struct Subject {
        1 => kind: Str,
        2 => namespace: Str,
        3 => name: Str,
        4 => uid: Uid,
        5 => api_version: Str,
        6 => resource_version: ResourceVersion,
    }
}

impl Subject {
    /// The object with this metadata.
    pub fn new(kind: &Kind, meta: &Meta) -> Self {
        Self {
            resource_version: meta.resource_version().clone(),
            ..Self::named(kind, meta.key(), meta.uid().clone())
        }
    }

    /// An object that is not at hand. The uid may be empty.
    pub fn named(kind: &Kind, key: Key, uid: Uid) -> Self {
        let api_version = kind.api_version().into();
        let kind = kind.name().into();
        Self {
            kind,
            api_version,
            namespace: key.namespace,
            name: key.name,
            uid,
            ..Self::default()
        }
    }

    /// The object's key.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl<V: Typed> From<&Object<V>> for Subject {
    fn from(object: &Object<V>) -> Self {
        Self::new(&object.kind_as_served(), &object.meta)
    }
}

impl<V: Typed> From<&Ref<V>> for Subject {
    fn from(object: &Ref<V>) -> Self {
        Self::from(&**object)
    }
}

/// Something to tell the users of an object. It is stored as an Event, which needs `create` and
/// `patch` on `events`: of the group `events.k8s.io` if it has an action or a related object, and
/// otherwise of the core group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// The object.
    pub subject: Subject,
    /// Whether the type is `Warning` and not `Normal`.
    pub warning: bool,
    /// A word in UpperCamelCase.
    pub reason: Str,
    /// The text.
    pub message: String,
    /// What was done or tried, or empty.
    pub action: Str,
    /// A second object.
    pub related: Option<Box<Subject>>,
}

impl Notice {
    /// An event of type `Normal`.
    pub fn normal(subject: impl Into<Subject>, reason: &str, message: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            warning: false,
            reason: reason.into(),
            message: message.into(),
            action: Str::default(),
            related: None,
        }
    }

    /// An event of type `Warning`.
    pub fn warning(subject: impl Into<Subject>, reason: &str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::normal(subject, reason, message)
        }
    }

    /// Says what was done or tried, in UpperCamelCase, such as `CreateBucket`. That makes it an
    /// event of `events.k8s.io`, whose repeats form a series and whose text is cut to 1,024 bytes.
    #[must_use]
    pub fn action(self, action: &str) -> Self {
        Self {
            action: action.into(),
            ..self
        }
    }

    /// Names a second object, such as the child that was made. That too makes it an event of
    /// `events.k8s.io`. Without an [`action`](Self::action()), its reason stands in for one.
    #[must_use]
    pub fn related(self, related: impl Into<Subject>) -> Self {
        Self {
            related: Some(Box::new(related.into())),
            ..self
        }
    }

    fn needs_events_api(&self) -> bool {
        !self.action.is_empty() || self.related.is_some()
    }
}
