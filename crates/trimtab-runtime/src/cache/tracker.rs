//! The changes among some cached objects, for a controller that keeps running sums of them.

use std::sync::Arc;

use trimtab_api::{Key, Selector, Str};

use super::{changes::ChangeSet, table::Item};
use crate::view::Ref;

/// What became of one name among the tracked objects. Several changes to it count as one, from the
/// first version to the last, so `old` and `new` may have different uids. One of them is `Some`.
#[derive(Debug)]
pub struct Change<V> {
    /// The version that was last reported, or `None` if the name was not among the objects.
    pub old: Option<Ref<V>>,
    /// The version now, or `None` if the object is gone or no longer belongs to them.
    pub new: Option<Ref<V>>,
}

/// Reports the changes among the objects that [`Index::track`](super::Index::track) or
/// [`LabelIndex::track`](super::LabelIndex::track) gave, until it is dropped.
///
/// A change is noted in the same instant as the cache takes it, whatever predicates make of its
/// event. So the first objects with all the changes applied are exactly what the cache holds, this
/// process's own writes included. A tracker wakes nobody: the controller still has to watch the
/// kind.
pub struct Tracker<V> {
    pub(super) changes: Arc<ChangeSet<Item>>,
    pub(super) to_view: fn(Item) -> Option<Ref<V>>,
    /// What the objects have to match, where the index only finds candidates.
    pub(super) selection: Option<(Str, Selector)>,
}

impl<V> Tracker<V> {
    /// The changes since the last call, or since tracking began, ordered by namespace and name.
    pub fn take(&self) -> Vec<Change<V>> {
        let mut taken: Vec<(Key, _)> = self.changes.take().into_iter().collect();
        taken.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let view = |item: Option<Item>| item.and_then(self.to_view).filter(|it| self.selects(it));
        let changes = taken.into_iter().map(|(_, versions)| Change {
            old: view(versions.old),
            new: view(versions.new),
        });
        changes
            .filter(|change| change.old.is_some() || change.new.is_some())
            .collect()
    }

    pub(super) fn selects(&self, object: &Ref<V>) -> bool {
        self.selection.as_ref().is_none_or(|(namespace, selector)| {
            object.meta.namespace() == namespace && selector.matches(object.meta.labels())
        })
    }
}

/// A tracker equals only itself. This lets a planner's `Memory` hold one.
impl<V> PartialEq for Tracker<V> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.changes, &other.changes)
    }
}

impl<V> std::fmt::Debug for Tracker<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracker").finish_non_exhaustive()
    }
}
