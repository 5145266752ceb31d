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
    indexed: RwLock<Arc<Indexed>>,
}

/// The kinds of one moment, each with its index.
#[derive(Default)]
pub struct Indexed {
    pub kinds: Arc<Kinds>,
    indexes: Vec<(AnyInformer, Arc<Kind>, Index<Metadata, Link>)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Link {
    Owner(Uid),
    /// The name of an owner's kind that may come and go.
    CustomKind(Str),
}

#[derive(Debug, Clone)]
pub struct Member {
    pub kind: Arc<Kind>,
    pub meta: Meta,
}

fn links(object: &Meta) -> Vec<Link> {
    let custom = object
        .owners()
        .iter()
        .filter(|owner| owner.api_version.contains('.'));
    let owners = object
        .owners()
        .iter()
        .map(|owner| Link::Owner(owner.uid.clone()));
    owners
        .chain(custom.map(|owner| Link::CustomKind(owner.kind.clone())))
        .collect()
}

impl Graph {
    pub fn new(kinds: EveryKind) -> Self {
        Self {
            kinds,
            indexed: RwLock::default(),
        }
    }

    pub fn now(&self) -> Arc<Indexed> {
        let kinds = self.kinds.latest();
        let known = self.indexed.read().clone();
        if Arc::ptr_eq(&kinds, &known.kinds) {
            return known;
        }
        let index = |it: &AnyInformer| {
            (
                it.clone(),
                Arc::new(it.kind().clone()),
                it.index_metadata(links),
            )
        };
        let indexes = kinds
            .all()
            .map(|watched| index(&watched.informer))
            .collect();
        let indexed = Arc::new(Indexed { kinds, indexes });
        *self.indexed.write() = indexed.clone();
        indexed
    }
}

impl Indexed {
    /// The objects that name `owner`, in whatever namespace.
    pub fn dependents(&self, owner: &Uid) -> Vec<Member> {
        self.linked(&Link::Owner(owner.clone()))
    }

    /// The objects that name an owner of this kind, if it is not built in.
    pub fn dependents_of_kind(&self, kind: &Kind) -> Vec<Member> {
        self.linked(&Link::CustomKind(kind.name().into()))
    }

    pub fn has_dependents(&self, owner: &Uid) -> bool {
        let link = Link::Owner(owner.clone());
        self.indexes
            .iter()
            .any(|(.., index)| index.count(&link) > 0)
    }

    fn linked(&self, link: &Link) -> Vec<Member> {
        let mut found = Vec::new();
        for (informer, kind, index) in &self.indexes {
            let mut metas: Vec<_> = index
                .get(link)
                .iter()
                .map(|object| object.meta.clone())
                .collect();
            // The metadata of an object that is set aside is sound, and newer than what the index has.
            for (aside, _) in informer.set_aside() {
                metas.retain(|meta| meta.uid() != aside.uid());
                metas.extend(links(&aside).contains(link).then_some(aside));
            }
            found.extend(metas.into_iter().map(|meta| Member {
                kind: kind.clone(),
                meta,
            }));
        }
        found
    }

    /// The kind that a reference names, if the server has it in that version.
    pub fn kind_of(&self, owner: &Owner) -> Option<&Kind> {
        Some(
            &self
                .kinds
                .catalog()?
                .by_reference(&owner.api_version, &owner.kind)?
                .kind,
        )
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
