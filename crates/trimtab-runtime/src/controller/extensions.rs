use super::Builder;
use crate::{cache::AnyInformer, queue::QueueKey};

/// What only the built-in controllers need of a [`Builder`].
#[doc(hidden)]
pub trait BuilderExt {
    /// Runs the controller only while the server serves some [version](crate::internal::Versions)
    /// of this kind. It is implied for the kind given to `for_`.
    #[must_use]
    fn needs(self, informer: &AnyInformer) -> Self;
}

impl<K: QueueKey> BuilderExt for Builder<'_, K> {
    fn needs(mut self, informer: &AnyInformer) -> Self {
        self.settings.needed.push(informer.clone());
        self.reads(informer)
    }
}
