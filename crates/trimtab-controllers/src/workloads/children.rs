//! How a workload finds the objects that it controls or may adopt, and how those find their
//! workload.

use trimtab_api::{Meta, Selector, Uid};
use trimtab_runtime::{
    cache::{Index, Informer, LabelIndex},
    handler::{self, Handler},
    source::Event,
    view::{Object, Ref, View},
};

/// The cached objects of one kind, indexed for their owners.
pub struct Children<V> {
    informer: Informer<V>,
    controlled: Index<V, Uid>,
    orphans: LabelIndex<V>,
}

impl<V: View> Children<V> {
    pub fn new(informer: &Informer<V>) -> Self {
        Self {
            informer: informer.clone(),
            controlled: informer.by_controller(),
            orphans: informer.orphans_by_labels(),
        }
    }

    /// By the uid of their controller.
    pub fn controlled(&self) -> &Index<V, Uid> {
        &self.controlled
    }

    pub fn controlled_by(&self, owner: &Uid) -> Vec<Ref<V>> {
        self.controlled.get(owner)
    }

    /// How many creates for `owner` are under way or of unknown outcome.
    pub fn pending_creates(&self, owner: &Uid) -> usize {
        self.informer.unsettled(owner)
    }

    /// The objects without a controller that `selector` matches.
    pub fn orphans(&self, owner: &Meta, selector: &Selector) -> Vec<Ref<V>> {
        self.orphans.select(owner.namespace(), selector)
    }

    /// What `owner` controls and what it may adopt, for [`claim`](trimtab_runtime::plan::claim).
    pub fn candidates(&self, owner: &Meta, selector: &Selector) -> Vec<Ref<V>> {
        // Orphans first: one that is adopted in between is then seen twice, and not missed.
        let mut candidates = self.orphans(owner, selector);
        candidates.extend(self.controlled_by(owner.uid()));
        candidates
    }
}

/// Enqueues the owners that may adopt an orphan. `owns` covers the objects that have a controller.
pub fn adopters<O: View, V>(
    owners: &Informer<O>,
    selector: fn(&Object<O>) -> Option<&Selector>,
) -> impl Handler<V> + use<O, V> {
    let owners = owners.by_selector(selector);
    handler::from_fn(move |event: &Event<V>, queue| {
        let meta = &event.object().meta;
        let was_the_same_orphan =
            |old: &Ref<V>| old.meta.controller().is_none() && old.meta.labels() == meta.labels();
        if meta.controller().is_none() && !event.old().is_some_and(was_the_same_orphan) {
            for owner in owners.selecting(meta) {
                queue.add(owner.meta.key());
            }
        }
    })
}
