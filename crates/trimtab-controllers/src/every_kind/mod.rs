//! The metadata of every kind that can be listed, watched and deleted, as kinds come and go.
//!
//! The garbage collector, the namespace controller and quotas deal with objects of any kind, and
//! share these caches. A kind that some controller caches already is read from that cache. Only the
//! others get a watch, of metadata without annotations. Get it from `Setup::every_kind`.

mod kinds;
mod listener;

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use tokio::time::Instant;
use trimtab_api::Kind;
use trimtab_runtime::{
    Cluster, Failure, Manager,
    discovery::Catalog,
    internal::Observable,
    manager::{Runnable, Stop},
};

use self::listener::Listener;
pub use self::{
    kinds::{Kinds, Watched},
    listener::MetaChange,
};

/// How soon the task that follows discovery notices that nobody needs it any more.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A kind whose first list hangs holds up the start for no longer than this.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// A handle on the caches of all kinds. Its clones share them.
#[derive(Clone)]
pub struct EveryKind(Arc<Inner>);

struct Inner {
    cluster: Cluster,
    latest: Observable<Arc<Kinds>>,
    following: Once,
}

impl EveryKind {
    pub(crate) fn install(manager: &mut Manager) -> Self {
        let this = Self(Arc::new(Inner {
            cluster: manager.cluster().clone(),
            latest: Observable::default(),
            following: Once::new(),
        }));
        manager.add("every-kind", this.clone());
        this
    }

    pub fn latest(&self) -> Arc<Kinds> {
        self.0.latest.read().clone()
    }

    /// Whether discovery knows a newer catalog than `kinds` were taken from.
    pub fn is_outdated(&self, kinds: &Kinds) -> bool {
        let newest = self.0.cluster.discovery().latest();
        kinds.catalog.as_ref().map(Arc::as_ptr) != newest.as_ref().map(Arc::as_ptr)
    }

    /// For a controller's `waits_for`: ends once each kind has been listed or has failed to be.
    pub async fn ready(self) {
        self.follow_discovery();
        let is_discovered = |kinds: &Arc<Kinds>| kinds.catalog.is_some();
        self.0.latest.wait_until(is_discovered).await;
        let deadline = Instant::now() + START_TIMEOUT;
        let is_pending = |watched: &Watched| watched.is_loading() && !watched.informer.has_synced();
        while self.latest().all().any(is_pending) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// For a controller's `feeds`: reports each object to `on_change` at once, and then each change
    /// for as long as the result is polled. `on_kind` hears of each kind that appears or vanishes
    /// later, once its objects are reported.
    pub fn subscribe<C, K>(
        &self,
        on_change: C,
        on_kind: K,
    ) -> impl Future<Output = ()> + Send + use<C, K>
    where
        C: Fn(MetaChange<'_>) + Send + Sync + 'static,
        K: Fn(&Kind) + Send + 'static,
    {
        let this = self.clone();
        let mut listener = Listener::new(on_change);
        let mut kinds = self.latest();
        listener.listen_to(&kinds);
        async move {
            loop {
                let is_newer = |latest: &Arc<Kinds>| !Arc::ptr_eq(latest, &kinds);
                this.0.latest.wait_until(is_newer).await;
                kinds = this.latest();
                for kind in &listener.listen_to(&kinds) {
                    on_kind(kind);
                }
            }
        }
    }

    /// This begins only once the manager runs, when the controllers have made the caches that can
    /// be reused.
    fn follow_discovery(&self) {
        self.0.following.call_once(|| {
            let mut catalogs = self.0.cluster.discovery().follow();
            let this = Arc::downgrade(&self.0);
            self.0.cluster.supervise("every-kind", async move {
                loop {
                    let catalog = tokio::time::timeout(CHECK_INTERVAL, catalogs.next()).await;
                    let Some(this) = this.upgrade().map(Self) else {
                        return;
                    };
                    if let Ok(catalog) = catalog {
                        this.update(catalog);
                    }
                }
            });
        });
    }

    fn update(&self, catalog: Arc<Catalog>) {
        let kinds = self.latest().updated(catalog, self.0.cluster.cache());
        self.0.latest.update(|latest| *latest = Arc::new(kinds));
    }
}

/// A standby keeps these caches too.
impl Runnable for EveryKind {
    async fn run(&self, _: Stop) -> Result<(), Failure> {
        self.follow_discovery();
        Ok(())
    }

    fn needs_leadership(&self) -> bool {
        false
    }
}
