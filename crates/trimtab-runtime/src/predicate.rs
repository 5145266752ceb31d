//! Filters that drop events before they reach a handler.
//!
//! Those that compare two versions let every event through that is not an update.

use std::sync::Arc;

use trimtab_api::Selector;

use crate::{cache::event::Event, view::Object};

/// Decides whether an event is worth handling. `!predicate` is its opposite.
pub struct Predicate<V>(Arc<Test<V>>);

type Test<V> = dyn Fn(&Event<V>) -> bool + Send + Sync;

impl<V: 'static> Predicate<V> {
    /// Whether the event passes.
    pub fn allows(&self, event: &Event<V>) -> bool {
        (self.0)(event)
    }

    /// Passes what both pass.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        from_fn(move |event| self.allows(event) && other.allows(event))
    }

    /// Passes what either passes.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        from_fn(move |event| self.allows(event) || other.allows(event))
    }
}

impl<V: 'static> std::ops::Not for Predicate<V> {
    type Output = Self;

    fn not(self) -> Self {
        from_fn(move |event| !self.allows(event))
    }
}

impl<V> Clone for Predicate<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Passes the events for which `allows` is true.
pub fn from_fn<V>(allows: impl Fn(&Event<V>) -> bool + Send + Sync + 'static) -> Predicate<V> {
    Predicate(Arc::new(allows))
}

/// Passes the updates for which `matters(old, new)` is true.
pub fn on_update<V>(
    matters: impl Fn(&Object<V>, &Object<V>) -> bool + Send + Sync + 'static,
) -> Predicate<V> {
    from_fn(move |event| event.old().is_none_or(|old| matters(old, event.object())))
}

/// Passes the events of objects for which `matters` is true, before or after the event.
pub fn on_object<V>(matters: impl Fn(&Object<V>) -> bool + Send + Sync + 'static) -> Predicate<V> {
    from_fn(move |event| event.versions().any(|object| matters(object)))
}

/// Passes changes of the spec and the start of a deletion, but not changes of status or metadata.
pub fn generation_changed<V>() -> Predicate<V> {
    on_update(|old, new| {
        old.meta.generation() != new.meta.generation()
            || old.meta.is_deleting() != new.meta.is_deleting()
    })
}

/// Passes every real change, but not a resync.
pub fn resource_version_changed<V>() -> Predicate<V> {
    on_update(|old, new| old.meta.resource_version() != new.meta.resource_version())
}

/// Passes changes of the labels.
pub fn labels_changed<V>() -> Predicate<V> {
    on_update(|old, new| old.meta.labels() != new.meta.labels())
}

/// Passes changes of those annotations that the view keeps.
pub fn annotations_changed<V>() -> Predicate<V> {
    on_update(|old, new| old.meta.annotations() != new.meta.annotations())
}

/// Passes the events of objects that `selector` takes, and the update by which one stops being
/// taken.
pub fn selector<V>(selector: Selector) -> Predicate<V> {
    on_object(move |object| selector.matches(object.meta.labels()))
}
