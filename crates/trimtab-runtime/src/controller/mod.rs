//! A controller: sources feed a queue, and workers reconcile its keys.

mod builder;
mod meters;
mod reconcile;
mod surveyed;
mod workers;

use std::{sync::Arc, time::Duration};

pub use builder::Builder;
use futures::future::{BoxFuture, join_all, try_join_all};
pub use reconcile::{Action, Failure, Reconciler, Request};
use tokio_util::sync::CancellationToken;
use trimtab_api::Str;
pub(crate) use workers::{AnyController, Controller};

use crate::{
    Client, Error, Result,
    cache::{AnyInformer, Shard},
    client::basis::Basis,
    plan::Plan,
    predicate::Predicate,
    queue::{Order, Queue, RateLimiter, Verdict},
    source::Subscription,
    view::Metadata,
};

type Start<K, Guard> = Box<dyn Fn(Queue<K>, Vec<Predicate<Metadata>>) -> Guard + Send + Sync>;

/// How soon a key comes back whose writes were held up by the state of the caches. No backoff postpones that.
pub(crate) const HELD_UP_RECHECK: Duration = Duration::from_secs(1);

type SpanOf<K> = Box<dyn Fn(&K) -> tracing::Span + Send + Sync>;

/// A source with its handler. It is started for each term of leadership, so a standby's queues stay empty.
enum Feed<K> {
    Informer(Start<K, Subscription>),
    Task(Start<K, BoxFuture<'static, ()>>),
}

struct Settings<K> {
    name: Str,
    workers: usize,
    feeds: Vec<Feed<K>>,
    informers: Vec<AnyInformer>,
    preparations: Vec<Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>>,
    primary: Option<AnyInformer>,
    owned: Vec<AnyInformer>,
    filters: Vec<Predicate<Metadata>>,
    limiter: Box<dyn RateLimiter<K>>,
    order: Box<dyn Fn() -> Box<dyn Order<K>> + Send + Sync>,
    timeout: Option<Duration>,
    sync_timeout: Option<Duration>,
    needs_leadership: bool,
    span: Option<SpanOf<K>>,
}

/// What the reconciles of one term share.
pub(crate) struct Run {
    pub name: Str,
    pub client: Client,
    pub informers: Arc<[AnyInformer]>,
    pub stop: CancellationToken,
}

impl Run {
    fn shards(&self) -> impl Iterator<Item = &Arc<Shard>> {
        self.informers.iter().flat_map(AnyInformer::shards)
    }

    pub fn is_verified(&self, namespace: Option<&Str>) -> bool {
        self.shards().all(|shard| shard.is_verified(namespace))
    }

    /// Makes the controller's caches fit to base writes on.
    pub async fn verify(&self, namespace: Option<&Str>) -> Result<()> {
        let verified = try_join_all(
            self.shards()
                .map(|shard| shard.verify(namespace))
                .collect::<Vec<_>>(),
        );
        self.stop
            .run_until_cancelled(verified)
            .await
            .ok_or(Error::Stale)?
            .map(drop)
    }

    /// The state of the caches, to be taken before they are read.
    pub fn basis(&self) -> Basis {
        Basis::now(self.client.cache(), &self.informers)
    }

    /// As [`basis`](Self::basis), once broken watches have been made up for by reads where that is possible.
    pub async fn caught_up_basis(&self, namespace: Option<&Str>) -> Basis {
        let mut basis = self.basis();
        if basis.behind.is_some() {
            let caught_up = join_all(
                self.shards()
                    .map(|shard| shard.catch_up(namespace))
                    .collect::<Vec<_>>(),
            );
            if self
                .stop
                .run_until_cancelled(caught_up)
                .await
                .is_some_and(|each| !each.contains(&false))
            {
                basis.behind = None;
            }
        }
        basis
    }
}

/// How a reconcile ended.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    pub verdict: Verdict,
    pub error: Option<String>,
    /// Whether the error is part of normal running, as a conflict is.
    pub routine: bool,
}

impl Ending {
    pub fn failed(error: &Error) -> Self {
        Self {
            routine: matches!(
                error,
                Error::Stale | Error::NotLeader | Error::CacheBehind(_)
            ),
            ..Self::retry(error.to_string())
        }
    }

    /// Has the key come back after `delay` at the latest.
    pub fn no_later_than(mut self, delay: Option<Duration>) -> Self {
        self.verdict.after = self.verdict.after.into_iter().chain(delay).min();
        self
    }

    fn retry(error: String) -> Self {
        Self {
            verdict: Verdict {
                retry: true,
                after: None,
            },
            error: Some(error),
            routine: false,
        }
    }
}

impl From<Verdict> for Ending {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }
}

/// A reconciler, or a planner with its executor.
pub(crate) trait Work<K>: Send + Sync {
    fn run(self: Arc<Self>, key: K, run: Arc<Run>) -> BoxFuture<'static, Ending>;

    /// What it would do, found out with reads alone.
    fn consider(
        self: Arc<Self>,
        _: K,
        _: Arc<Run>,
    ) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        Box::pin(std::future::ready(Err(
            "only a planner can be asked what it would do".into(),
        )))
    }

    /// A new term begins, and what was remembered in the last one may be wrong.
    fn forget(&self) {}
}
