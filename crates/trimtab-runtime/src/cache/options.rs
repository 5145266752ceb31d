use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
    time::Duration,
};

use trimtab_api::{Kind, Selector, Str, collections::HashMap};

use crate::view::View;

/// Which objects of a kind are cached. A cached read does not see the others.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub(super) namespaces: Vec<Str>,
    pub(super) labels: Selector,
    pub(super) fields: String,
    pub(super) resync: Option<Duration>,
}

impl Selection {
    /// Every object, without resyncs.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only these namespaces, with a watch for each. It has no effect on a cluster-scoped kind.
    #[must_use]
    pub fn namespaces<N: Into<Str>>(mut self, namespaces: impl IntoIterator<Item = N>) -> Self {
        self.namespaces = namespaces.into_iter().map(Into::into).collect();
        self.namespaces.sort();
        self.namespaces.dedup();
        self
    }

    /// Only objects with these labels. One that loses them looks deleted.
    #[must_use]
    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// Only objects whose `field` has this value. It can be called for several fields.
    #[must_use]
    pub fn field(self, field: &str, value: &str) -> Self {
        self.field_selector(&crate::transport::call::field_term(field, value))
    }

    /// Only objects that this field selector takes, such as `status.phase!=Succeeded`.
    #[must_use]
    pub fn field_selector(self, selector: &str) -> Self {
        let separator = if self.fields.is_empty() { "" } else { "," };
        Self {
            fields: [&self.fields, separator, selector].concat(),
            ..self
        }
    }

    /// Hands every object to the handlers again at about this interval, as an update that changes
    /// nothing.
    #[must_use]
    pub fn resync(self, period: Duration) -> Self {
        Self {
            resync: Some(period),
            ..self
        }
    }

    pub(super) fn is_everything(&self) -> bool {
        self.namespaces.is_empty() && self.labels.is_empty() && self.fields.is_empty()
    }
}

pub(super) type Transform<V> = Arc<dyn Fn(&mut V) + Send + Sync>;

/// The settings of a [`Cache`](super::Cache).
#[derive(Clone, Default)]
pub struct Options {
    default: Selection,
    kinds: Vec<(Kind, Selection)>,
    pub(super) uncached: Vec<Kind>,
    /// Has a read of a kind without an informer ask the server, where it would otherwise fail.
    pub(crate) reads_unwatched_directly: bool,
    transforms: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
}

impl Options {
    /// What is cached of a kind that has no selection of its own.
    #[must_use]
    pub fn select_by_default(self, default: Selection) -> Self {
        Self { default, ..self }
    }

    /// What is cached of this kind, in any view. It replaces the default whole.
    #[must_use]
    pub fn select(mut self, kind: Kind, selection: Selection) -> Self {
        self.kinds.insert(0, (kind, selection));
        self
    }

    /// Has a client's `get` and `list` of this kind ask the server, even if the kind is watched.
    #[must_use]
    pub fn read_directly(mut self, kind: Kind) -> Self {
        self.uncached.push(kind);
        self
    }

    /// Changes each object of the view `V` before it is cached, as a rule to drop what nobody
    /// reads.
    ///
    /// A client refuses to `update` such a view, which would erase what was dropped. Patch it
    /// instead.
    #[must_use]
    pub fn transform<V: View>(
        mut self,
        transform: impl Fn(&mut V) + Send + Sync + 'static,
    ) -> Self {
        self.transforms.insert(
            TypeId::of::<V>(),
            Arc::new(Arc::new(transform) as Transform<V>),
        );
        self
    }

    /// Limits the default selection to `namespaces`, and each kind's that names none of its own.
    #[cfg(feature = "flags")]
    pub(crate) fn in_namespaces(mut self, namespaces: &[String]) -> Self {
        let limit = |selection: &mut Selection| {
            let namespaces = namespaces.iter().map(String::as_str);
            *selection = std::mem::take(selection).namespaces(namespaces);
        };
        limit(&mut self.default);
        for (_, selection) in &mut self.kinds {
            if selection.namespaces.is_empty() {
                limit(selection);
            }
        }
        self
    }

    pub(super) fn selection(&self, kind: &Kind) -> Selection {
        self.kinds
            .iter()
            .find(|(known, _)| known.same_resource(kind))
            .map_or(&self.default, |(_, own)| own)
            .clone()
    }

    pub(crate) fn reads_directly(&self, kind: &Kind) -> bool {
        self.uncached.iter().any(|known| known.same_resource(kind))
    }

    pub(crate) fn transform_of<V: View>(&self) -> Option<Transform<V>> {
        self.transforms
            .get(&TypeId::of::<V>())?
            .downcast_ref()
            .cloned()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("default", &self.default)
            .field("kinds", &self.kinds)
            .finish_non_exhaustive()
    }
}
