//! Which kinds the server has: one [`Catalog`] for each cluster, shared by all who ask.
//!
//! In a planner, `observe` takes [`Discovery::latest`], and `plan` asks for
//! [`Read::discovery`](crate::plan::Read::discovery) if that is missing or might be too old.

mod catalog;
mod document;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, Once, Weak},
    time::Duration,
};

use http::{HeaderValue, StatusCode, header};
use tokio::{
    sync::{Mutex, Notify},
    time::Instant,
};
use trimtab_api::Kind;

use self::document::Document;
use crate::{
    Error, Result,
    cache::{Cache, event::Subscription, shard::EventCause},
    observable::Observable,
    transport::{call::Call, session::Session},
};

pub use catalog::{Catalog, Resource, Subresource};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// The kinds whose objects add and remove other kinds.
const SOURCES: [Kind; 2] = [
    Kind::cluster(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    ),
    Kind::cluster("apiregistration.k8s.io/v1", "APIService", "apiservices"),
];
/// Discovery trails the object that changes it, so after a change it is asked at doubling intervals
/// between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A cluster's discovery. Get it from [`Cluster::discovery`](crate::Cluster::discovery).
#[derive(Clone)]
pub struct Discovery(Arc<Inner>);

struct Inner {
    session: Session,
    cache: Cache,
    latest: Observable<Option<Arc<Catalog>>>,
    fetched: Mutex<Fetched>,
    following: Once,
    /// Says that the catalog may have changed.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Fetched {
    /// Those of `/api` and `/apis`, as of the latest catalog.
    etags: [Option<HeaderValue>; 2],
    /// When the last successful refresh began.
    began: Option<Instant>,
}

impl Discovery {
    pub(crate) fn new(session: Session, cache: Cache) -> Self {
        let inner = Arc::new(Inner {
            session,
            cache,
            latest: Observable::default(),
            fetched: Mutex::default(),
            following: Once::new(),
            changed: Arc::default(),
        });
        let this = Arc::downgrade(&inner);
        inner.cache.set_discovery(move || {
            if let Some(this) = this.upgrade().map(Self) {
                this.follow();
                this.0.changed.notify_one();
            }
        });
        Self(inner)
    }

    /// The catalog that was read last, if any was. It never blocks. Only [`follow`](Self::follow)
    /// keeps it current.
    pub fn latest(&self) -> Option<Arc<Catalog>> {
        self.0.latest.read().clone()
    }

    /// Asks the server. That is cheap when nothing has changed, and callers at the same time share
    /// one request.
    pub async fn refresh(&self) -> Result<Arc<Catalog>> {
        let asked = Instant::now();
        let mut fetched = self.0.fetched.lock().await;
        let began = Instant::now();
        let known = self.latest();
        if let Some(known) = known.clone().filter(|_| fetched.began > Some(asked)) {
            return Ok(known);
        }
        let [core_tag, named_tag] = &fetched.etags;
        let (core, named) =
            futures::try_join!(self.fetch("/api", core_tag), self.fetch("/apis", named_tag))?;
        fetched.began = Some(began);
        if let (Some(known), None, None) = (&known, &core, &named) {
            self.choose_versions(known);
            return Ok(known.clone());
        }
        let mut catalog = Catalog::default();
        for (index, (part, is_core)) in [(core, true), (named, false)].into_iter().enumerate() {
            match part {
                Some((document, etag)) => {
                    document.add_to(&mut catalog);
                    fetched.etags[index] = etag;
                }
                None => {
                    if let Some(known) = &known {
                        catalog.carry_over(known, is_core);
                    }
                }
            }
        }
        // Before the catalog is published, so that its readers find the caches in step with it.
        self.choose_versions(&catalog);
        if let Some(known) = known
            && *known == catalog
        {
            return Ok(known);
        }
        let catalog = Arc::new(catalog);
        self.0
            .latest
            .update(|latest| *latest = Some(catalog.clone()));
        Ok(catalog)
    }

    fn choose_versions(&self, catalog: &Catalog) {
        for informer in self.0.cache.informers() {
            informer.choose_version(catalog.resources().iter().map(|it| &it.kind));
        }
    }

    /// The resource with this name, as [`Catalog::find`] takes it. On a miss the server is asked
    /// again.
    pub async fn resolve(&self, name: &str) -> Result<Resource> {
        self.lookup(name, |catalog| catalog.find(name)).await
    }

    /// The resource of a kind in its preferred version. On a miss the server is asked again.
    pub async fn resolve_kind(&self, group: &str, kind: &str) -> Result<Resource> {
        self.lookup(format!("{kind}.{group}").trim_end_matches('.'), |catalog| {
            catalog.by_kind(group, kind)
        })
        .await
    }

    async fn lookup(
        &self,
        name: &str,
        find: impl Fn(&Catalog) -> Option<&Resource>,
    ) -> Result<Resource> {
        if let Some(found) = self.latest().as_deref().and_then(&find) {
            return Ok(found.clone());
        }
        let catalog = self.refresh().await?;
        find(&catalog).cloned().ok_or_else(|| {
            let failed = catalog.failed().join(", ");
            let caveat = if failed.is_empty() {
                failed
            } else {
                format!(", unless it is in {failed}, which is down")
            };
            Error::invalid(format!("the server has no resource type {name:?}{caveat}"))
        })
    }

    /// Keeps the catalog current from now on, and reports its changes. Call it within a Tokio
    /// runtime.
    ///
    /// It watches the metadata of CustomResourceDefinitions and APIServices, and so notices a
    /// change at once. Without the right to do that, it takes up to 30 s.
    pub fn follow(&self) -> Changes {
        self.0.following.call_once(|| {
            let changed = self.0.changed.clone();
            let subscriptions = SOURCES.map(|kind| {
                let changed = changed.clone();
                let listener = move |_: &_, cause| {
                    if cause == EventCause::Change {
                        changed.notify_one();
                    }
                };
                Subscription::raw(&self.0.cache.any_informer(&kind), Arc::new(listener))
            });
            let this = Arc::downgrade(&self.0);
            let task = async move {
                let _subscriptions = subscriptions;
                keep_current(this, &changed).await;
            };
            self.0.cache.supervisor().spawn("discovery".into(), task);
        });
        Changes {
            discovery: self.clone(),
            seen: None,
        }
    }

    /// A document and its tag, unless it still has the tag `known`.
    async fn fetch(
        &self,
        path: &str,
        known: &Option<HeaderValue>,
    ) -> Result<Option<(Document, Option<HeaderValue>)>> {
        let mut call = Call::get(path.into()).accept_media(AGGREGATED);
        if let Some(etag) = known {
            call.headers.insert(header::IF_NONE_MATCH, etag.clone());
        }
        let response = self.0.session.exchange(&call, &|| Ok(())).await?;
        let etag = response.headers.get(header::ETAG).cloned();
        let reply = response.collect().await?;
        match reply.code {
            StatusCode::NOT_MODIFIED => Ok(None),
            code if code.is_success() => Ok(Some((Document::read(&reply.body)?, etag))),
            _ => Err(reply.into_error()),
        }
    }
}

/// Refreshes the catalog soon after `changed` is notified, and ever more rarely in between.
async fn keep_current(inner: Weak<Inner>, changed: &Notify) {
    let mut pause = SHORTEST_PAUSE;
    while let Some(discovery) = inner.upgrade().map(Discovery) {
        if let Err(error) = discovery.refresh().await {
            tracing::debug!(err = %error, "Cannot read discovery");
            pause = pause.min(Duration::from_secs(2));
        }
        drop(discovery);
        tokio::time::sleep(SHORTEST_PAUSE).await;
        pause = match tokio::time::timeout(pause - SHORTEST_PAUSE, changed.notified()).await {
            Ok(()) => SHORTEST_PAUSE,
            Err(_) => LONGEST_PAUSE.min(pause * 2),
        };
    }
}

impl std::fmt::Debug for Discovery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Discovery").finish_non_exhaustive()
    }
}

/// The versions of a catalog. See [`Discovery::follow`].
#[derive(Debug)]
pub struct Changes {
    discovery: Discovery,
    seen: Option<Arc<Catalog>>,
}

impl Changes {
    /// The first call gives the catalog as soon as there is one, and each later call waits for a
    /// different one.
    pub async fn next(&mut self) -> Arc<Catalog> {
        let is_seen = |catalog: &Arc<Catalog>| {
            self.seen
                .as_ref()
                .is_some_and(|seen| Arc::ptr_eq(seen, catalog))
        };
        let unseen =
            |latest: &Option<Arc<Catalog>>| latest.clone().filter(|catalog| !is_seen(catalog));
        let catalog = self.discovery.0.latest.wait_for(unseen).await;
        self.seen = Some(catalog.clone());
        catalog
    }
}
