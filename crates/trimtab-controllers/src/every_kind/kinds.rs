//! The kinds that are watched at one moment, and how that set follows discovery.

use std::sync::Arc;

use trimtab_api::Kind;
use trimtab_runtime::{
    cache::{AnyInformer, Cache},
    discovery::Catalog,
    internal::InformerExt,
};

/// The watched kinds at one moment.
#[derive(Default)]
pub struct Kinds {
    /// What they were taken from. It is `None` until discovery has answered.
    pub(super) catalog: Option<Arc<Catalog>>,
    /// Sorted by [`sort_key`].
    watched: Vec<Arc<Watched>>,
}

/// The cache of one kind.
pub struct Watched {
    pub informer: AnyInformer,
    /// Whether the informer was made here, and so may be ended here. Otherwise it is a
    /// controller's.
    is_ours: bool,
}

impl Watched {
    /// Whether a list is under way that has not failed.
    pub fn is_loading(&self) -> bool {
        !self.informer.is_current() && self.informer.error().is_none()
    }
}

fn sort_key(kind: &Kind) -> (&str, &str) {
    (kind.plural(), kind.group())
}

fn is_event(kind: &Kind) -> bool {
    kind.plural() == "events" && matches!(kind.group(), "" | "events.k8s.io")
}

impl Kinds {
    pub fn catalog(&self) -> Option<&Catalog> {
        self.catalog.as_deref()
    }

    /// The cache of a resource, such as `deployments` of the group `apps`.
    pub fn find(&self, group: &str, plural: &str) -> Option<&AnyInformer> {
        Some(&self.search((plural, group))?.informer)
    }

    /// The cache of a kind, in whatever version.
    pub fn get(&self, kind: &Kind) -> Option<&AnyInformer> {
        self.find(kind.group(), kind.plural())
    }

    pub fn all(&self) -> impl Iterator<Item = &Watched> {
        self.watched.iter().map(|watched| &**watched)
    }

    fn search(&self, wanted: (&str, &str)) -> Option<&Arc<Watched>> {
        let found = self
            .watched
            .binary_search_by(|watched| sort_key(watched.informer.kind()).cmp(&wanted));
        self.watched.get(found.ok()?)
    }

    /// The kinds of a newer catalog. Watches are started and ended in `cache` to match.
    pub(super) fn updated(&self, catalog: Arc<Catalog>, cache: &Cache) -> Self {
        let mut watched = Vec::new();
        for resource in catalog.preferred() {
            if resource.supports(&["list", "watch", "delete"]) && !is_event(&resource.kind) {
                watched.push(self.keep_or_start(&resource.kind, cache));
            }
        }
        for old in &self.watched {
            let kind = old.informer.kind();
            if watched
                .iter()
                .any(|new| new.informer.kind().same_resource(kind))
            {
                continue;
            }
            if catalog.has_failed(kind.group()) {
                // The kinds of a group that is down may well exist.
                watched.push(old.clone());
            } else if old.is_ours {
                cache.remove(&old.informer);
            }
        }
        watched.sort_by(|a, b| sort_key(a.informer.kind()).cmp(&sort_key(b.informer.kind())));
        Self {
            catalog: Some(catalog),
            watched,
        }
    }

    fn keep_or_start(&self, kind: &Kind, cache: &Cache) -> Arc<Watched> {
        if let Some(known) = self.search(sort_key(kind)) {
            if known.is_ours && known.informer.kind() != kind {
                // The server now prefers another version.
                cache.remove(&known.informer);
            } else if known.informer.served_kind().is_some() {
                return known.clone();
            }
        }
        let existing = cache.informers();
        let informer = cache.any_informer(kind);
        Arc::new(Watched {
            is_ours: !existing.contains(&informer),
            informer,
        })
    }
}
