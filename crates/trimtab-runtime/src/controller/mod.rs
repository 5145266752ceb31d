//! A controller: sources feed a queue, and workers reconcile its keys.

mod builder;
mod meters;
mod reconcile;
mod surveyed;
mod workers;

use std::{sync::Arc, time::Duration};

pub use builder::Builder;
use futures::future::BoxFuture;
pub use reconcile::{Action, Failure, Reconciler, Request};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use trimtab_api::Str;
pub(crate) use workers::{AnyController, Controller};

use crate::{
    Client, Error, Result,
    cache::AnyInformer,
    plan::Plan,
    predicate::Predicate,
    queue::{Order, Queue, RateLimiter, Verdict},
    source::Subscription,
    view::Metadata,
};

type Start<K, Guard> = Box<dyn Fn(Queue<K>, Vec<Predicate<Metadata>>) -> Guard + Send + Sync>;
type SpanOf<K> = Box<dyn Fn(&K) -> tracing::Span + Send + Sync>;

/// A source with its handler. It is started for each term of leadership, so a standby's queues stay empty.
enum Feed<K> {
    Informer(Start<K, Subscription>),
    Task(Start<K, AbortOnDropHandle<()>>),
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
    pub informers: Vec<AnyInformer>,
    pub stop: CancellationToken,
}

impl Run {
    /// Makes the controller's caches fit to base writes on. Says whether they may have changed by it.
    pub async fn verify(&self, namespace: Option<&Str>) -> Result<bool> {
        let shards = self.informers.iter().flat_map(AnyInformer::shards);
        let verified = futures::future::try_join_all(shards.map(|shard| shard.verify(namespace)).collect::<Vec<_>>());
        Ok(self.stop.run_until_cancelled(verified).await.ok_or(Error::Stale)??.contains(&true))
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
        Self { routine: matches!(error, Error::Stale | Error::NotLeader), ..Self::retry(error.to_string()) }
    }

    fn retry(error: String) -> Self {
        Self { verdict: Verdict { retry: true, after: None }, error: Some(error), routine: false }
    }
}

impl From<Verdict> for Ending {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, ..Self::default() }
    }
}

/// A reconciler, or a planner with its executor.
pub(crate) trait Work<K>: Send + Sync {
    fn run(self: Arc<Self>, key: K, run: Arc<Run>) -> BoxFuture<'static, Ending>;

    /// What it would do, found out with reads alone.
    fn consider(self: Arc<Self>, _: K, _: Arc<Run>) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        Box::pin(std::future::ready(Err("only a planner can be asked what it would do".into())))
    }

    /// A new term begins, and what was remembered in the last one may be wrong.
    fn forget(&self) {}
}
