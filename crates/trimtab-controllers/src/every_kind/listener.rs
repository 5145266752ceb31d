//! Reports the changes of all kinds to one function.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use trimtab_api::{Kind, Meta, collections::HashMap};
use trimtab_runtime::{cache::AnyInformer, source::Subscription};

use super::kinds::Kinds;

/// What happened to an object. One that was there when its kind was first seen has no `old`, and
/// one that was deleted has no `new`.
pub struct MetaChange<'a> {
    pub kind: &'a Kind,
    pub old: Option<&'a Meta>,
    pub new: Option<&'a Meta>,
}

pub(super) struct Listener<F> {
    on_change: Arc<F>,
    subscriptions: HashMap<Kind, (AnyInformer, Subscription)>,
}

impl<F: Fn(MetaChange<'_>) + Send + Sync + 'static> Listener<F> {
    pub fn new(on_change: F) -> Self {
        Self {
            on_change: Arc::new(on_change),
            subscriptions: HashMap::default(),
        }
    }

    /// Listens to just these kinds from now on. Returns the kinds that came or went.
    pub fn listen_to(&mut self, kinds: &Kinds) -> Vec<Kind> {
        let gone = self.subscriptions.extract_if(|kind, (informer, _)| {
            kinds.get(kind) != Some(&*informer) || informer.kind() != kind
        });
        let mut came_or_went: Vec<_> = gone.map(|(kind, _)| kind).collect();
        let added: Vec<_> = kinds
            .all()
            .map(|watched| &watched.informer)
            .filter(|informer| !self.subscriptions.contains_key(informer.kind()))
            .collect();

        // What exists is reported only once all kinds are listened to. A handler that looks into
        // another kind can then count on hearing of the next change there.
        let all_subscribed = Arc::new(AtomicBool::new(false));
        for informer in &added {
            self.subscribe(informer, all_subscribed.clone());
        }
        all_subscribed.store(true, Ordering::SeqCst);
        for informer in &added {
            let kind = informer.kind();
            informer.for_each_meta(|meta| {
                (self.on_change)(MetaChange {
                    kind,
                    old: None,
                    new: Some(meta),
                });
            });
            came_or_went.push(kind.clone());
        }
        came_or_went
    }

    /// Events are dropped until `enabled` is set.
    fn subscribe(&mut self, informer: &AnyInformer, enabled: Arc<AtomicBool>) {
        let kind = informer.kind().clone();
        let on_change = self.on_change.clone();
        let subscription = informer.subscribe_borrowed(move |old, new| {
            if !enabled.load(Ordering::SeqCst) {
                return;
            }
            on_change(MetaChange {
                kind: &kind,
                old,
                new,
            });
        });
        self.subscriptions
            .insert(informer.kind().clone(), (informer.clone(), subscription));
    }
}
