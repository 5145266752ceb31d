//! Ownership in both directions, read from the caches.

use std::sync::Arc;

use parking_lot::RwLock;
use trimtab_api::{Key, Kind, Meta, Owner, Str, Uid};
use trimtab_runtime::{
    cache::{AnyInformer, Index},
    view::Metadata,
};

use crate::every_kind::{EveryKind, Kinds};

pub struct Graph {
    pub kinds: EveryKind,
    indexed: RwLock<Arc<GraphSnapshot>>,
}

/// The kinds of one moment, each with its index.
#[derive(Default)]
pub struct GraphSnapshot {
    pub kinds: Arc<Kinds>,
    indexes: Vec<KindIndex>,
}

struct KindIndex {
    informer: AnyInformer,
    kind: Arc<Kind>,
    index: Index<Metadata, Link>,
}

/// What a dependent is indexed by.
#[derive(PartialEq, Eq, Hash)]
enum Link {
    Owner(Uid),
    /// The name of the owner's kind, if that kind can be added and removed, as a CRD's can.
    CustomKind(Str),
}

/// An object of any kind.
#[derive(Debug, Clone)]
pub struct CachedObject {
    pub kind: Arc<Kind>,
    pub meta: Meta,
}

fn links(object: &Meta) -> impl Iterator<Item = Link> + use<> {
    let custom = object
        .owners()
        .iter()
        .filter(|owner| owner.api_version.contains('.'));
    let owners = object
        .owners()
        .iter()
        .map(|owner| Link::Owner(owner.uid.clone()));
    let mut links = owners.chain(custom.map(|owner| Link::CustomKind(owner.kind.clone())));
    // Most objects have one link, and then nothing is allocated.
    links.next().into_iter().chain(links.collect::<Vec<_>>())
}

impl Graph {
    pub fn new(kinds: EveryKind) -> Self {
        Self {
            kinds,
            indexed: RwLock::default(),
        }
    }

    /// The current kinds and their indexes. It is built anew when the set of kinds has changed.
    pub fn now(&self) -> Arc<GraphSnapshot> {
        let kinds = self.kinds.latest();
        let known = self.indexed.read().clone();
        if Arc::ptr_eq(&kinds, &known.kinds) {
            return known;
        }
        let index = |informer: &AnyInformer| KindIndex {
            informer: informer.clone(),
            kind: Arc::new(informer.kind().clone()),
            index: informer.index_metadata(links),
        };
        let indexes = kinds
            .all()
            .map(|watched| index(&watched.informer))
            .collect();
        let indexed = Arc::new(GraphSnapshot { kinds, indexes });
        *self.indexed.write() = indexed.clone();
        indexed
    }
}

impl GraphSnapshot {
    /// The objects that name `owner`, in whatever namespace.
    pub fn dependents(&self, owner: &Uid) -> Vec<CachedObject> {
        self.linked(&Link::Owner(owner.clone()))
    }

    /// The objects that name an owner of this kind, if it is not built in.
    pub fn dependents_of_kind(&self, kind: &Kind) -> Vec<CachedObject> {
        self.linked(&Link::CustomKind(kind.name().into()))
    }

    pub fn has_dependents(&self, owner: &Uid) -> bool {
        let link = Link::Owner(owner.clone());
        self.indexes.iter().any(|it| it.index.count(&link) > 0)
    }

    fn linked(&self, link: &Link) -> Vec<CachedObject> {
        let mut found = Vec::new();
        for KindIndex {
            informer,
            kind,
            index,
        } in &self.indexes
        {
            let mut metas: Vec<_> = index
                .get(link)
                .iter()
                .map(|object| object.meta.clone())
                .collect();
            // An object that could not be decoded still has valid metadata, which is newer than
            // what the index has.
            for (aside, _) in informer.set_aside() {
                metas.retain(|meta| meta.uid() != aside.uid());
                if links(&aside).any(|it| it == *link) {
                    metas.push(aside);
                }
            }
            found.extend(metas.into_iter().map(|meta| CachedObject {
                kind: kind.clone(),
                meta,
            }));
        }
        found
    }

    /// The kind that a reference names, if the server has it in that version.
    pub fn kind_of(&self, owner: &Owner) -> Option<&Kind> {
        let catalog = self.kinds.catalog()?;
        let resource = catalog.by_reference(&owner.api_version, &owner.kind)?;
        Some(&resource.kind)
    }

    /// The owner as it is cached, for a dependent in `namespace`.
    pub fn owner(&self, owner: &Owner, namespace: &Str) -> Option<Meta> {
        let kind = self.kind_of(owner)?;
        self.kinds
            .get(kind)?
            .meta(&key_of(kind, owner, namespace))
            .filter(|meta| *meta.uid() == owner.uid)
    }
}

/// Where the owner of a dependent in `namespace` has to be.
pub fn key_of(kind: &Kind, owner: &Owner, namespace: &Str) -> Key {
    if kind.is_namespaced() {
        Key::new(namespace, &owner.name)
    } else {
        Key::cluster(&owner.name)
    }
}
