//! The shared cache: one watch per kind, view and selection, however many controllers ask.

pub(crate) mod applied;
mod changes;
mod choice;
mod denial;
mod early_reads;
pub(crate) mod event;
mod freshness;
pub(crate) mod index;
mod informer;
mod label_index;
mod options;
pub(crate) mod peek;
mod pending_creates;
mod permissions;
mod reflector;
#[cfg(test)]
mod reflector_tests;
mod refresh;
mod registry;
pub(crate) mod served;
#[cfg(test)]
mod served_tests;
pub(crate) mod shard;
#[cfg(test)]
mod shard_tests;
pub(crate) mod store;
#[cfg(test)]
mod store_tests;
pub(crate) mod table;
mod tombstone;
mod tracker;
#[cfg(test)]
mod tracker_tests;
mod view_check;

use std::{
    any::TypeId,
    panic::AssertUnwindSafe,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::FutureExt;
use parking_lot::RwLock;
use trimtab_api::{DecodeError, Key, Kind, Raw, Str};

use self::{
    applied::Applied,
    choice::VersionChoice,
    freshness::{Api, Freshness},
    registry::Registry,
    shard::ViewDecoder,
    store::Decoded,
    view_check::{ViewCheck, ViewChecks},
};
use crate::{
    observable::Observable,
    supervisor::Supervisor,
    transport::session::Session,
    view::{Format, Metadata, Object, Typed, View, format_for},
};

pub(crate) use freshness::Scope;
pub use index::Index;
pub use informer::{AnyInformer, Informer};
pub use label_index::{LabelIndex, SelectorIndex};
pub use options::{Options, Selection};
pub(crate) use pending_creates::{Holder, Reservation};
pub(crate) use shard::Shard;
pub use table::IndexKey;
pub use tracker::{Change, Tracker};

/// The informers of one cluster.
#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    session: Session,
    options: Options,
    registry: RwLock<Registry>,
    restores: AtomicU64,
    replay_turn: tokio::sync::Mutex<()>,
    supervisor: Supervisor,
    /// For a fake, which has no shards of most kinds.
    applied: Applied,
    view_checks: ViewChecks,
    /// Has discovery read soon. Discovery is built on the cache, and so sets this afterwards.
    ask_discovery: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

/// How the shards of an informer read its view.
struct Reading {
    format: Format,
    decoder: ViewDecoder,
    view_check: Option<Arc<ViewCheck>>,
}

impl Cache {
    pub(crate) fn new(session: Session, options: Options) -> Self {
        Self(Arc::new(Inner {
            supervisor: Supervisor::new(session.scope().clone()),
            session,
            options,
            registry: RwLock::default(),
            restores: AtomicU64::new(0),
            replay_turn: Default::default(),
            applied: Applied::default(),
            view_checks: ViewChecks::default(),
            ask_discovery: OnceLock::new(),
        }))
    }

    /// Waits until no other controller tells its handlers of all cached objects.
    pub(crate) async fn replay_turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.replay_turn.lock().await
    }

    /// An empty cache of the same cluster, which is started and stopped by itself.
    #[cfg(feature = "webhooks")]
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.0.session.clone(), Options::default())
    }

    pub(crate) fn set_discovery(&self, ask: impl Fn() + Send + Sync + 'static) {
        self.0.ask_discovery.get_or_init(|| Box::new(ask));
    }

    /// The informer of `V`'s kind, with the selection that the [`Options`] give it. The first call
    /// makes it.
    pub fn informer<V: Typed>(&self) -> Informer<V> {
        self.informer_of(&V::kind())
    }

    /// The informer of a kind that is known at run time, in a view such as `Metadata` or `Dynamic`.
    pub fn informer_of<V: View>(&self, kind: &Kind) -> Informer<V> {
        self.informer_with(kind, self.0.options.selection(kind))
    }

    /// The informer of a selection of its own, whatever the [`Options`] say.
    pub fn informer_with<V: View>(&self, kind: &Kind, selection: Selection) -> Informer<V> {
        Informer::new(self.find_or_add::<V>(kind, selection))
    }

    /// The informer that [`informer`](Self::informer) would give, if it exists already.
    pub fn peek<V: Typed>(&self) -> Option<Informer<V>> {
        let kind = V::kind();
        let selection = self.0.options.selection(&kind);
        self.0
            .registry
            .read()
            .find(&kind, &selection, TypeId::of::<V>())
            .map(Informer::new)
    }

    /// An informer of all objects of this kind: one that exists, in whatever view, or else one of
    /// metadata.
    pub fn any_informer(&self, kind: &Kind) -> AnyInformer {
        let is_whole = |known: &AnyInformer| {
            known.kind().same_resource(kind)
                && known.0.selection.is_everything()
                && known.api() != Api::Unserved
        };
        match self.informers().into_iter().find(is_whole) {
            Some(known) => known,
            None => AnyInformer::clone(&self.informer_with::<Metadata>(kind, Selection::all())),
        }
    }

    /// Every informer.
    pub fn informers(&self) -> Vec<AnyInformer> {
        self.0.registry.read().informers.clone()
    }

    /// Ends an informer's watch. Handles to it that remain go on showing its last state.
    pub fn remove(&self, informer: &AnyInformer) {
        self.0.registry.write().remove(informer);
        informer.0.stop.cancel();
    }

    /// Starts every informer, and from now on each new one at once. A manager does this for its own
    /// cluster.
    pub fn start(&self) {
        let mut registry = self.0.registry.write();
        if registry.running {
            return;
        }
        registry.running = true;
        for informer in &registry.informers {
            self.spawn(informer);
        }
    }

    /// Ends every watch for good.
    pub(crate) fn stop(&self) {
        let mut registry = self.0.registry.write();
        registry.running = false;
        for informer in &registry.informers {
            informer.0.stop.cancel();
        }
    }

    pub(crate) fn session(&self) -> &Session {
        &self.0.session
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.registry.read().running
    }

    /// Lists everything again, since another process may have written what our watches have not
    /// shown yet.
    pub(crate) fn invalidate(&self) {
        for shard in self.informers().iter().flat_map(AnyInformer::shards) {
            shard.state.update(Freshness::invalidate);
        }
    }

    /// Has every informer rebuilt, since etcd was restored.
    fn restored(&self) {
        for shard in self.informers().iter().flat_map(AnyInformer::shards) {
            shard.state.update(Freshness::restored);
        }
        self.0.restores.fetch_add(1, Ordering::SeqCst);
    }

    /// How many restores of etcd have been noticed.
    pub(crate) fn restores(&self) -> u64 {
        self.0.restores.load(Ordering::SeqCst)
    }

    /// Runs the background tasks of this cluster.
    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.0.supervisor
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    /// Where a fake remembers applies. A real cluster does so only in its shards, since nothing
    /// else would tell it when to forget them.
    pub(crate) fn applied_in_fake(&self) -> Option<&Applied> {
        self.0
            .options
            .reads_unwatched_directly
            .then_some(&self.0.applied)
    }

    pub(crate) fn shards_holding(&self, kind: &Kind, namespace: &Str) -> Vec<Arc<Shard>> {
        let registry = self.0.registry.read();
        registry
            .of_resource(kind)
            .flat_map(AnyInformer::shards)
            .filter(|shard| shard.holds(namespace))
            .cloned()
            .collect()
    }

    /// The newest version of an object in the view `view`. The outer `None` means that no informer
    /// can tell.
    pub(crate) fn current(
        &self,
        kind: &Kind,
        view: TypeId,
        key: &Key,
    ) -> Option<Option<table::Item>> {
        let registry = self.0.registry.read();
        let informers = registry
            .of_resource(kind)
            .filter(|informer| informer.0.view == view && informer.kind() == kind);
        informers
            .map(|informer| informer.item(key))
            .reduce(Option::or)
    }

    fn version_choice(&self, kinds: &'static [Kind]) -> Arc<VersionChoice> {
        let cache = Arc::downgrade(&self.0);
        let ask_discovery = move || {
            if let Some(cache) = cache.upgrade()
                && let Some(ask) = cache.ask_discovery.get()
            {
                ask();
            }
        };
        Arc::new(VersionChoice::new(kinds, ask_discovery))
    }

    fn decoder<V: View>(&self, choice: Option<Arc<VersionChoice>>) -> ViewDecoder {
        let transform = self.0.options.transform_of::<V>();
        let decode = move |meta, raw: Raw<'_>| {
            let decode = || {
                let mut view = match V::VERSIONS.zip(choice.as_ref()) {
                    Some((versions, choice)) => (versions.decode)(raw, choice.current())?,
                    None => V::decode(raw)?,
                };
                if let Some(transform) = &transform {
                    transform(&mut view);
                }
                Ok(view)
            };
            match std::panic::catch_unwind(AssertUnwindSafe(decode)) {
                Ok(Ok(view)) => Decoded::Good(Object::new(meta, view)),
                Ok(Err(error)) => Decoded::Bad(meta, error),
                Err(_) => Decoded::Bad(meta, DecodeError::new("its view panicked")),
            }
        };
        ViewDecoder {
            keeps_annotation: V::keeps_annotation,
            decode: Arc::new(decode),
        }
    }

    /// Fails if `V` names fields that this kind lacks. Gives the format to ask for.
    pub(crate) async fn checked_format<V: View>(&self, kind: &Kind) -> crate::Result<Format> {
        if let Some(check) = self.view_check::<V>(kind) {
            check.pass_if_served().boxed().await?;
        }
        Ok(format_for::<V>(kind))
    }

    fn view_check<V: View>(&self, kind: &Kind) -> Option<Arc<ViewCheck>> {
        let checks = &self.0.view_checks;
        Some(checks.get(V::declaration()?, kind, self.session(), self.supervisor()))
    }

    fn find_or_add<V: View>(&self, kind: &Kind, selection: Selection) -> AnyInformer {
        let choice = V::VERSIONS.map(|versions| self.version_choice(versions.kinds));
        let decoder = self.decoder::<V>(choice.clone());
        let view_check = self.view_check::<V>(kind);
        if let Some(check) = &view_check {
            check.report_known_mistake();
        }
        let reading = Reading {
            format: format_for::<V>(kind),
            decoder,
            view_check,
        };
        self.register(kind, choice, selection, TypeId::of::<V>(), reading)
    }

    /// Not generic, so that the binary has one copy of it.
    fn register(
        &self,
        kind: &Kind,
        choice: Option<Arc<VersionChoice>>,
        selection: Selection,
        view: TypeId,
        reading: Reading,
    ) -> AnyInformer {
        let mut registry = self.0.registry.write();
        if let Some(known) = registry.find(kind, &selection, view) {
            return known;
        }
        let everywhere = !kind.is_namespaced() || selection.namespaces.is_empty();
        let namespaces = if everywhere {
            vec![Str::default()]
        } else {
            selection.namespaces.clone()
        };
        let shards = namespaces.into_iter().map(|namespace| {
            let cache = Arc::downgrade(&self.0);
            let on_restore = move || {
                if let Some(cache) = cache.upgrade() {
                    Self(cache).restored();
                }
            };
            let state = Observable::<Freshness>::default();
            if choice.is_some() {
                state.update(|state| state.api = Api::Unknown);
            }
            Arc::new(Shard {
                kind: kind.clone(),
                choice: choice.clone(),
                format: reading.format,
                namespace,
                labels: selection.labels.clone(),
                fields: selection.fields.clone(),
                decoder: reading.decoder.clone(),
                view_check: reading.view_check.clone(),
                session: self.0.session.clone(),
                store: Default::default(),
                pending_creates: Default::default(),
                applied: Default::default(),
                state,
                listeners: Default::default(),
                refreshes: Default::default(),
                on_restore: Box::new(on_restore),
            })
        });
        let shards = shards.collect();
        let informer = AnyInformer(Arc::new(informer::Inner {
            kind: kind.clone(),
            choice,
            view,
            selection,
            shards,
            stop: Default::default(),
        }));
        if registry.running {
            self.spawn(&informer);
        }
        registry.add(&informer);
        informer
    }

    fn spawn(&self, informer: &AnyInformer) {
        for shard in informer.shards() {
            let reflector = reflector::run(shard.clone(), informer.0.selection.resync);
            let task = informer.0.stop.clone().run_until_cancelled_owned(reflector);
            self.0
                .supervisor
                .spawn(format!("the watch of {}", shard.kind), task.map(drop));
        }
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.informers()).finish()
    }
}
