use std::sync::Arc;

use trimtab_api::{Key, Meta};

use super::{Builder, EarlyStart};
use crate::{
    cache::{
        AnyInformer,
        table::{Item, typed},
    },
    queue::{Priority, QueueKey},
    view::Object,
};

/// What only the built-in controllers need of a [`Builder`].
#[doc(hidden)]
pub trait BuilderExt {
    /// Runs the controller only while the server serves some [version](crate::internal::Versions)
    /// of this kind. It is implied for the kind given to `for_`.
    #[must_use]
    fn needs(self, informer: &AnyInformer) -> Self;

    /// Tells the handlers of this informer only of changes, and not of what exists at the start.
    /// That suits handlers which do nothing but queue objects of the kind given to `for_`, since
    /// all of those are queued then anyway.
    #[must_use]
    fn changes_only(self, informer: &AnyInformer) -> Self;

    /// Lets this many further keys of high priority be reconciled while all workers are busy.
    #[must_use]
    fn spare_workers(self, workers: usize) -> Self;
}

impl<K: QueueKey> BuilderExt for Builder<'_, K> {
    fn needs(mut self, informer: &AnyInformer) -> Self {
        self.settings.needed.push(informer.clone());
        self.reads(informer)
    }

    fn changes_only(mut self, informer: &AnyInformer) -> Self {
        self.settings.changes_only.push(informer.clone());
        self
    }

    fn spare_workers(mut self, workers: usize) -> Self {
        self.settings.spare_workers = workers;
        self
    }
}

/// Lets a built-in controller work before its first lists have ended.
#[doc(hidden)]
pub trait EarlyStartExt {
    /// Until the lists end, reconciles those objects of the kind given to `for_` for which
    /// `urgency` gives a priority, each once its namespace has been read. Destructive writes wait.
    ///
    /// The planner must read nothing outside the key's namespace, and must not depend on its
    /// handlers, which are not called until then. With `waits_for` this has no effect.
    #[must_use]
    fn starts_early<V: Send + Sync + 'static>(
        self,
        urgency: impl Fn(&Object<V>) -> Option<Priority> + Send + Sync + 'static,
    ) -> Self;
}

impl EarlyStartExt for Builder<'_, Key> {
    fn starts_early<V: Send + Sync + 'static>(
        mut self,
        urgency: impl Fn(&Object<V>) -> Option<Priority> + Send + Sync + 'static,
    ) -> Self {
        self.settings.early = Some(Arc::new(EarlyStart {
            urgency: Box::new(move |item: &Item| urgency(&*typed::<V>(item.clone())?)),
            key_of: Meta::key,
            keys: Default::default(),
        }));
        self
    }
}
