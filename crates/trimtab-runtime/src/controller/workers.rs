//! Runs a controller for one term of leadership.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;
use trimtab_api::{Key, Meta, collections::HashMap};

use super::{Ending, Feed, Run, Settings, Work, meters};
use crate::{
    Client, Result,
    cache::{AnyInformer, store::Change},
    journal::{OCCASION, Occasion},
    queue::{Job, Queue, QueueKey, Verdict},
    record::{Notice, Subject},
    source::Subscription,
    survey::Surveyed,
};

/// A controller with work that has neither finished a reconcile nor a request for this long is stuck. Every request
/// has a far shorter deadline, so an API server that is away does not count.
const STUCK_AFTER: Duration = Duration::from_secs(300);
const SET_ASIDE_RECHECK: Duration = Duration::from_secs(10);
const REPEAT_ERRORS_AFTER: Duration = Duration::from_secs(60);

/// A controller, whatever its key.
pub(crate) trait AnyController: Send + Sync {
    fn name(&self) -> &str;
    fn needs_leadership(&self) -> bool;
    fn informers(&self) -> &[AnyInformer];
    fn run(self: Arc<Self>, stop: CancellationToken) -> BoxFuture<'static, Result<()>>;
    fn survey(self: Arc<Self>) -> BoxFuture<'static, Box<dyn Surveyed>>;
    fn health(&self) -> Result<(), String>;
    /// An informer that is yet to be filled. One that waits without a limit may wait for a kind to be installed.
    fn awaited(&self) -> Option<&AnyInformer>;
    fn sample_metrics(&self);
}

pub(crate) struct Controller<K> {
    pub(super) settings: Settings<K>,
    pub(super) client: Client,
    pub(super) work: Arc<dyn Work<K>>,
    queue: Mutex<Option<Queue<K>>>,
    /// When a reconcile last began or ended.
    progressed: Mutex<Instant>,
    logged: Mutex<HashMap<String, Instant>>,
}

impl<K: QueueKey> AnyController for Controller<K> {
    fn name(&self) -> &str {
        &self.settings.name
    }

    fn needs_leadership(&self) -> bool {
        self.settings.needs_leadership
    }

    fn informers(&self) -> &[AnyInformer] {
        &self.settings.informers
    }

    fn run(self: Arc<Self>, stop: CancellationToken) -> BoxFuture<'static, Result<()>> {
        async move {
            if stop
                .run_until_cancelled(self.synced())
                .await
                .transpose()?
                .is_some()
            {
                self.serve(stop).await;
            }
            Ok(())
        }
        .boxed()
    }

    fn survey(self: Arc<Self>) -> BoxFuture<'static, Box<dyn Surveyed>> {
        super::surveyed::start(self).boxed()
    }

    fn health(&self) -> Result<(), String> {
        let busy = self.queue.lock().as_ref().is_some_and(Queue::is_busy);
        let idle = (*self.progressed.lock())
            .max(*self.client.session().active.lock())
            .elapsed();
        let waits_for_server = || {
            self.informers()
                .iter()
                .any(|informer| informer.error().is_some())
        };
        if busy && idle > STUCK_AFTER && !waits_for_server() {
            return Err(format!(
                "has work, but has made no progress for {} s",
                idle.as_secs()
            ));
        }
        Ok(())
    }

    fn awaited(&self) -> Option<&AnyInformer> {
        let is_missing =
            |informer: &AnyInformer| informer.error().is_some_and(|error| error.is_not_found());
        let is_optional = self.settings.sync_timeout.is_none();
        self.informers()
            .iter()
            .find(|informer| !(informer.has_synced() || is_optional && is_missing(informer)))
    }

    fn sample_metrics(&self) {
        if let Some(queue) = self.queue.lock().as_ref() {
            let (adds, running) = queue.sample();
            meters::sample(
                self.name(),
                self.settings.workers,
                queue.len(),
                adds,
                &running,
            );
        }
    }
}

/// Takes the queue away when a term ends, in whatever way.
struct Term<'a, K>(&'a Mutex<Option<Queue<K>>>);

impl<K> Drop for Term<'_, K> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

impl<K: QueueKey> Controller<K> {
    pub(super) fn new(settings: Settings<K>, client: Client, work: Arc<dyn Work<K>>) -> Self {
        Self {
            settings,
            client,
            work,
            queue: None.into(),
            progressed: Instant::now().into(),
            logged: Mutex::default(),
        }
    }

    pub(super) async fn synced(&self) -> Result<()> {
        for informer in self.informers() {
            match self.settings.sync_timeout {
                Some(timeout) => informer.synced_within(timeout).await?,
                None => informer.synced().await,
            }
        }
        for prepare in &self.settings.preparations {
            prepare().await;
        }
        Ok(())
    }

    /// Starts the sources. They stop when the result is dropped.
    pub(super) fn feed(&self, queue: &Queue<K>) -> Vec<Box<dyn Any + Send>> {
        let start = |feed: &Feed<K>| -> Box<dyn Any + Send> {
            match feed {
                Feed::Informer(start) => {
                    Box::new(start(queue.clone(), self.settings.filters.clone()))
                }
                Feed::Task(start) => {
                    let source = start(queue.clone(), self.settings.filters.clone());
                    let name = format!("a source of {}", self.name());
                    Box::new(AbortOnDropHandle::new(
                        self.client.cache().supervisor().spawn(name, source),
                    ))
                }
            }
        };
        self.settings.feeds.iter().map(start).collect()
    }

    pub(super) fn begin(&self, stop: CancellationToken) -> (Queue<K>, Arc<Run>) {
        self.work.forget();
        let Settings {
            name,
            informers,
            order,
            ..
        } = &self.settings;
        let run = Run {
            name: name.clone(),
            client: self.client.clone(),
            informers: informers.as_slice().into(),
            stop,
        };
        (Queue::new(order()), Arc::new(run))
    }

    async fn serve(self: &Arc<Self>, stop: CancellationToken) {
        let (queue, run) = self.begin(stop.clone());
        *self.queue.lock() = Some(queue.clone());
        *self.progressed.lock() = Instant::now();
        let _held = (
            Term(&self.queue),
            self.feed(&queue),
            self.warn_of_set_aside(),
        );
        tracing::debug!(controller = self.name(), "Started");
        let mut running = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                // A reconcile's own panic is caught. Any other has lost its key for good, and fails the manager.
                Some(ended) = running.join_next() => {
                    if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                        std::panic::resume_unwind(panic);
                    }
                }
                job = queue.next(), if running.len() < self.settings.workers => {
                    running.spawn(self.clone().work_on(job, queue.clone(), run.clone()));
                }
            }
        }
        while running.join_next().await.is_some() {}
    }

    fn warn_of_set_aside(&self) -> Option<Subscription> {
        let informer = self.settings.primary.as_ref()?;
        let client = self.client.clone();
        let kind = informer.kind().clone();
        let warn = move |change: &Change, _| {
            if let Change::SetAside(meta, error) = change {
                let message =
                    format!("This object is left alone, since it cannot be read: {error}");
                client.record(Notice::warning(
                    Subject::new(&kind, meta),
                    "Undecodable",
                    message,
                ));
            }
        };
        Some(Subscription::raw(informer, Arc::new(warn)))
    }

    /// Whether the object, or one that it controls, is set aside.
    pub(super) fn is_held(&self, key: &Key) -> bool {
        let Some(primary) = &self.settings.primary else {
            return false;
        };
        let its_own = |meta: &Meta| {
            meta.controller()
                .and_then(|owner| owner.key(primary.kind(), meta))
                .as_ref()
                == Some(key)
        };
        primary
            .shard(key)
            .is_some_and(|shard| shard.store.read().aside.contains_key(key))
            || self
                .settings
                .owned
                .iter()
                .flat_map(AnyInformer::set_aside)
                .any(|(meta, _)| its_own(&meta))
    }

    async fn work_on(
        self: Arc<Self>,
        Job {
            key,
            waited,
            trigger,
        }: Job<K>,
        queue: Queue<K>,
        run: Arc<Run>,
    ) {
        let started = Instant::now();
        *self.progressed.lock() = started;
        let span = match &self.settings.span {
            Some(span) => span(&key),
            None => tracing::info_span!("reconcile", controller = self.name(), %key),
        };
        let occasion = Occasion {
            controller: run.name.clone(),
            subject: key.to_string().into(),
            trigger,
        };
        let ending = OCCASION
            .scope(occasion, self.attempt(&key, run))
            .instrument(span.clone())
            .await;
        span.in_scope(|| self.log(&ending));
        meters::reconciled(self.name(), &ending, waited, started.elapsed());
        queue.done(&key, &ending.verdict, self.settings.limiter.as_ref());
        *self.progressed.lock() = Instant::now();
    }

    async fn attempt(&self, key: &K, run: Arc<Run>) -> Ending {
        if key.object().is_some_and(|key| self.is_held(key)) {
            return Verdict {
                retry: false,
                after: Some(SET_ASIDE_RECHECK),
            }
            .into();
        }
        let work = AssertUnwindSafe(self.work.clone().run(key.clone(), run))
            .catch_unwind()
            .map(|result| {
                result.unwrap_or_else(|panic| {
                    meters::panicked(self.name());
                    let text = panic
                        .downcast_ref::<String>()
                        .map(String::as_str)
                        .or(panic.downcast_ref::<&str>().copied());
                    Ending::retry(format!("panicked: {}", text.unwrap_or("without a message")))
                })
            });
        let Some(timeout) = self.settings.timeout else {
            return work.await;
        };
        tokio::time::timeout(timeout, work)
            .await
            .unwrap_or_else(|_| {
                meters::timed_out(self.name());
                Ending::retry(format!("timed out after {timeout:?}"))
            })
    }

    /// A missing permission fails every key alike, and is worth one line, not thousands.
    fn log(&self, ending: &Ending) {
        let Some(err) = &ending.error else { return };
        let mut logged = self.logged.lock();
        logged.retain(|_, time| time.elapsed() < REPEAT_ERRORS_AFTER);
        if ending.routine || logged.contains_key(err) {
            return tracing::debug!(err, "Reconcile failed");
        }
        if logged.len() < 64 {
            logged.insert(err.clone(), Instant::now());
        }
        tracing::error!(err, "Reconcile failed");
    }
}
