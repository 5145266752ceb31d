//! The informers of a cache.

use std::{any::TypeId, collections::BTreeMap};

use trimtab_api::Kind;

use super::{AnyInformer, Selection};

#[derive(Default)]
pub(super) struct Registry {
    /// In the order in which they were added.
    pub informers: Vec<AnyInformer>,
    /// The same by their kind's plural, since each write and each cached read looks for some.
    by_plural: BTreeMap<String, Vec<AnyInformer>>,
    pub running: bool,
}

impl Registry {
    pub fn add(&mut self, informer: &AnyInformer) {
        self.informers.push(informer.clone());
        let plural = informer.kind().plural().into();
        let namesakes = self.by_plural.entry(plural).or_default();
        namesakes.push(informer.clone());
    }

    pub fn remove(&mut self, informer: &AnyInformer) {
        self.informers.retain(|known| known != informer);
        self.by_plural.retain(|_, namesakes| {
            namesakes.retain(|known| known != informer);
            !namesakes.is_empty()
        });
    }

    /// Those of this resource, in whatever version and view.
    pub fn of_resource(&self, kind: &Kind) -> impl Iterator<Item = &AnyInformer> {
        let namesakes = self.by_plural.get(kind.plural()).into_iter().flatten();
        namesakes.filter(move |known| known.kind().same_resource(kind))
    }

    pub fn find(&self, kind: &Kind, selection: &Selection, view: TypeId) -> Option<AnyInformer> {
        let same = |known: &&AnyInformer| {
            known.0.view == view && known.0.kind == *kind && known.0.selection == *selection
        };
        self.of_resource(kind).find(same).cloned()
    }
}
