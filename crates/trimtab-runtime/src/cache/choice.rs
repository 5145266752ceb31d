use std::sync::atomic::{AtomicUsize, Ordering};

use trimtab_api::Kind;

/// The versions that an informer can use, and the one that it does.
pub(crate) struct VersionChoice {
    pub kinds: &'static [Kind],
    current: AtomicUsize,
    /// Has discovery read soon, and followed from then on.
    ask_discovery: Box<dyn Fn() + Send + Sync>,
}

impl VersionChoice {
    pub fn new(kinds: &'static [Kind], ask_discovery: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            kinds,
            current: AtomicUsize::new(0),
            ask_discovery: Box::new(ask_discovery),
        }
    }

    pub fn current(&self) -> &'static Kind {
        &self.kinds[self.current.load(Ordering::SeqCst)]
    }

    pub fn choose(&self, position: usize) {
        self.current.store(position, Ordering::SeqCst);
    }

    pub fn ask_discovery(&self) {
        (self.ask_discovery)();
    }
}
