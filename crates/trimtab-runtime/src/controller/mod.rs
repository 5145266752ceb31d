//! A controller: sources feed a queue, and workers reconcile its keys.

mod apis;
mod builder;
mod delivery;
mod early;
#[cfg(test)]
mod early_tests;
mod erased;
pub(crate) mod extensions;
mod failure_log;
#[cfg(test)]
mod failure_tests;
mod metrics;
mod permissions;
mod planner;
mod preview;
mod reconciler;
mod sources;
mod workers;
#[cfg(test)]
mod workers_tests;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Meta, Str, collections::HashMap};

use crate::{
    Result,
    cache::{
        AnyInformer,
        event::{Existing, Subscription},
        table::Item,
    },
    plan::Plan,
    predicate::Predicate,
    queue::{Order, Priority, Queue, RateLimiter},
    rbac::Rule,
    reconcile::{ReconcileContext, ReconcileResult},
    view::Metadata,
};

pub use builder::Builder;
pub(crate) use builder::Registrar;
pub(crate) use erased::AnyController;
pub(crate) use permissions::event_permissions;
pub use reconciler::{Action, Failure, Reconciler, Request};

type Filters = Vec<Predicate<Metadata>>;
type Subscribe<K> = Box<dyn Fn(Queue<K>, Filters, Existing) -> Subscription + Send + Sync>;
type StartTask<K> = Box<dyn Fn(Queue<K>, Filters) -> BoxFuture<'static, ()> + Send + Sync>;
type SpanOf<K> = Box<dyn Fn(&K) -> tracing::Span + Send + Sync>;

/// A source with its handler. It is started for each term of leadership, so a standby's queues stay
/// empty.
enum Feed<K> {
    Informer(AnyInformer, Subscribe<K>),
    Task(StartTask<K>),
}

type Urgency = Box<dyn Fn(&Item) -> Option<Priority> + Send + Sync>;

/// What a controller needs to work before its first lists have ended.
struct EarlyStart<K> {
    /// `None` for an object that shows no sign of work.
    urgency: Urgency,
    key_of: fn(&Meta) -> K,
    /// The keys that have been queued early, and when each one's spec was last seen to change.
    keys: Mutex<HashMap<K, Option<Instant>>>,
}

struct Settings<K> {
    name: Str,
    workers: usize,
    /// Further workers, which take only keys of high priority.
    spare_workers: usize,
    feeds: Vec<Feed<K>>,
    informers: Vec<AnyInformer>,
    /// Those of the informers without whose API the controller does not run.
    needed: Vec<AnyInformer>,
    preparations: Vec<Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>>,
    primary: Option<AnyInformer>,
    owned: Vec<AnyInformer>,
    /// Those whose handlers are not told of the objects that exist at the start.
    changes_only: Vec<AnyInformer>,
    early: Option<Arc<EarlyStart<K>>>,
    rules: Vec<Rule>,
    /// Whether it was given a client, whose rights need not come from its rules.
    has_own_client: bool,
    filters: Filters,
    limiter: Box<dyn RateLimiter<K>>,
    order: Box<dyn Fn() -> Box<dyn Order<K>> + Send + Sync>,
    /// The quiet time and the limit.
    debounce: Option<(Duration, Duration)>,
    timeout: Option<Duration>,
    sync_timeout: Option<Duration>,
    needs_leadership: bool,
    span: Option<SpanOf<K>>,
}

impl<K> Settings<K> {
    fn declarations(&self) -> permissions::Declarations<'_> {
        permissions::Declarations {
            name: &self.name,
            rules: &self.rules,
            informers: &self.informers,
            primary: self.primary.as_ref(),
            owned: &self.owned,
        }
    }
}

/// A reconciler, or a planner with its executor.
pub(crate) trait Work<K>: Send + Sync {
    fn run(
        self: Arc<Self>,
        key: K,
        context: Arc<ReconcileContext>,
    ) -> BoxFuture<'static, ReconcileResult>;

    /// What it would do, found out with reads alone.
    fn preview(
        self: Arc<Self>,
        _: K,
        _: Arc<ReconcileContext>,
    ) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        Box::pin(std::future::ready(Err(
            "only a planner can be asked what it would do".into(),
        )))
    }

    /// A new term begins, and what was remembered in the last one may be wrong.
    fn forget(&self) {}
}
