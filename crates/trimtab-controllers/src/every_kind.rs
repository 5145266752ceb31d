//! The metadata of every kind that can be listed, watched and deleted, as kinds come and go.
//!
//! A kind that some controller caches already is read from that cache. Only the others get a watch, of metadata
//! without annotations. Get it from [`Setup::every_kind`](crate::setup::Setup::every_kind).

use std::{
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;
use trimtab_api::{Kind, Meta, collections::HashMap};
use trimtab_runtime::{
    Cluster, Failure, Manager,
    cache::AnyInformer,
    discovery::Catalog,
    internal::Observable,
    manager::{Runnable, Stop},
    source::{Event, Subscription},
};

/// How soon the task that follows discovery notices that nobody needs it any more.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A kind whose first list hangs holds up the start for no longer.
const START_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct EveryKind(Arc<Inner>);

struct Inner {
    cluster: Cluster,
    latest: Observable<Arc<Kinds>>,
    following: Once,
}

/// The watched kinds at one moment.
#[derive(Default)]
pub struct Kinds {
    /// What they were taken from. It is `None` until discovery has answered.
    catalog: Option<Arc<Catalog>>,
    /// Sorted by plural and group.
    watched: Vec<Arc<Watched>>,
}

pub struct Watched {
    pub informer: AnyInformer,
    /// Whether the informer was made here, and so may be ended here.
    own: bool,
}

/// What happened to an object. One that was there when its kind was first seen has no `old`.
pub struct Change<'a> {
    pub kind: &'a Kind,
    pub old: Option<&'a Meta>,
    pub new: Option<&'a Meta>,
}

fn order(kind: &Kind) -> (&str, &str) {
    (kind.plural(), kind.group())
}

impl Kinds {
    pub fn catalog(&self) -> Option<&Catalog> {
        self.catalog.as_deref()
    }

    /// The cache of a resource, such as `deployments` of the group `apps`.
    pub fn find(&self, group: &str, plural: &str) -> Option<&AnyInformer> {
        self.position((plural, group))
            .map(|watched| &watched.informer)
    }

    /// The cache of a kind, in whatever version.
    pub fn get(&self, kind: &Kind) -> Option<&AnyInformer> {
        self.find(kind.group(), kind.plural())
    }

    pub fn all(&self) -> impl Iterator<Item = &Watched> {
        self.watched.iter().map(|watched| &**watched)
    }

    fn position(&self, wanted: (&str, &str)) -> Option<&Arc<Watched>> {
        let found = self
            .watched
            .binary_search_by(|watched| order(watched.informer.kind()).cmp(&wanted));
        self.watched.get(found.ok()?)
    }
}

impl Watched {
    /// Whether a list is under way that has not failed.
    pub fn is_loading(&self) -> bool {
        !self.informer.is_current() && self.informer.error().is_none()
    }
}

impl EveryKind {
    pub(crate) fn install(manager: &mut Manager) -> Self {
        let cluster = manager.cluster().clone();
        let this = Self(Arc::new(Inner {
            cluster,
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
        kinds.catalog.as_ref().map(Arc::as_ptr)
            != self
                .0
                .cluster
                .discovery()
                .latest()
                .as_ref()
                .map(Arc::as_ptr)
    }

    /// For a controller's `waits_for`: ends once each kind has been listed or has failed to be.
    pub async fn ready(self) {
        self.follow();
        self.0
            .latest
            .wait_until(|kinds| kinds.catalog.is_some())
            .await;
        let deadline = Instant::now() + START_PATIENCE;
        let is_pending = |watched: &Watched| watched.is_loading() && !watched.informer.has_synced();
        while self.latest().all().any(is_pending) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// For a controller's `feeds`: reports each object at once, and then each change for as long as the result is
    /// polled. `shifted` hears of each kind that appears or vanishes later, once its objects are reported.
    pub fn subscribe<C, S>(
        &self,
        changed: C,
        shifted: S,
    ) -> impl Future<Output = ()> + Send + use<C, S>
    where
        C: Fn(Change<'_>) + Send + Sync + 'static,
        S: Fn(&Kind) + Send + 'static,
    {
        let this = self.clone();
        let mut listener = Listener {
            changed: Arc::new(changed),
            subscriptions: HashMap::default(),
        };
        let mut kinds = self.latest();
        listener.adjust(&kinds);
        async move {
            loop {
                let newer =
                    |latest: &Arc<Kinds>| (!Arc::ptr_eq(latest, &kinds)).then(|| latest.clone());
                kinds = this.0.latest.wait_for(newer).await;
                for kind in listener.adjust(&kinds) {
                    shifted(&kind);
                }
            }
        }
    }

    /// It begins only once the manager runs, when the controllers have made the caches that it reuses.
    fn follow(&self) {
        self.0.following.call_once(|| {
            let mut catalogs = self.0.cluster.discovery().follow();
            let this = Arc::downgrade(&self.0);
            self.0.cluster.supervise("every-kind", async move {
                loop {
                    let catalog = tokio::time::timeout(CHECK_INTERVAL, catalogs.next()).await;
                    let Some(this) = this.upgrade().map(Self) else {
                        return;
                    };
                    for catalog in catalog {
                        this.adopt(catalog);
                    }
                }
            });
        });
    }

    fn adopt(&self, catalog: Arc<Catalog>) {
        let known = self.latest();
        let cache = self.0.cluster.cache();
        let is_event = |kind: &Kind| matches!(order(kind), ("events", "" | "events.k8s.io"));
        let wanted = catalog
            .preferred()
            .filter(|it| it.supports(&["list", "watch", "delete"]) && !is_event(&it.kind));
        let watch = |kind: &Kind| match known.position(order(kind)) {
            Some(same) if !same.own || same.informer.kind() == kind => same.clone(),
            other => {
                for other_version in other.iter() {
                    cache.remove(&other_version.informer);
                }
                let before = cache.informers();
                let informer = cache.any_informer(kind);
                Arc::new(Watched {
                    own: !before.contains(&informer),
                    informer,
                })
            }
        };
        let mut watched: Vec<_> = wanted.map(|resource| watch(&resource.kind)).collect();
        for old in &known.watched {
            let kind = old.informer.kind();
            match watched
                .iter()
                .any(|new| new.informer.kind().same_resource(kind))
            {
                true => {}
                // The kinds of a group that is down may well exist.
                false if catalog.has_failed(kind.group()) => watched.push(old.clone()),
                false if old.own => cache.remove(&old.informer),
                false => {}
            }
        }
        watched.sort_by(|a, b| order(a.informer.kind()).cmp(&order(b.informer.kind())));
        let kinds = Arc::new(Kinds {
            catalog: Some(catalog),
            watched,
        });
        self.0.latest.update(|latest| *latest = kinds);
    }
}

/// A standby keeps these caches too.
impl Runnable for EveryKind {
    async fn run(&self, _: Stop) -> Result<(), Failure> {
        self.follow();
        Ok(())
    }

    fn needs_leadership(&self) -> bool {
        false
    }
}

struct Listener<C> {
    changed: Arc<C>,
    subscriptions: HashMap<Kind, (AnyInformer, Subscription)>,
}

impl<C: Fn(Change<'_>) + Send + Sync + 'static> Listener<C> {
    /// Returns the kinds that came or went.
    fn adjust(&mut self, kinds: &Kinds) -> Vec<Kind> {
        let gone = self
            .subscriptions
            .extract_if(|kind, (informer, _)| kinds.get(kind) != Some(&*informer));
        let mut shifted: Vec<_> = gone.map(|(kind, _)| kind).collect();
        let new: Vec<_> = kinds
            .all()
            .filter(|it| !self.subscriptions.contains_key(it.informer.kind()))
            .collect();
        // What exists is reported only once all kinds are listened to. A handler that looks into another kind can then
        // count on hearing of the next change there.
        let live = Arc::new(AtomicBool::new(false));
        for Watched { informer, .. } in &new {
            let kind = informer.kind().clone();
            let changed = self.changed.clone();
            let live = live.clone();
            let subscription = informer.subscribe_metadata(move |event| {
                let (old, new) = match event {
                    _ if !live.load(Ordering::SeqCst) => return,
                    Event::Delete(last) => (Some(&last.meta), None),
                    _ => (event.old().map(|old| &old.meta), Some(&event.object().meta)),
                };
                changed(Change {
                    kind: &kind,
                    old,
                    new,
                });
            });
            self.subscriptions
                .insert(informer.kind().clone(), (informer.clone(), subscription));
        }
        live.store(true, Ordering::SeqCst);
        for Watched { informer, .. } in &new {
            let kind = informer.kind();
            for meta in informer.metas().iter() {
                (self.changed)(Change {
                    kind,
                    old: None,
                    new: Some(meta),
                })
            }
            shifted.push(kind.clone());
        }
        shifted
    }
}
