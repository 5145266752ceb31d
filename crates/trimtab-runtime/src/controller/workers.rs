//! Runs a controller for one term of leadership.

use std::{panic::AssertUnwindSafe, sync::Arc, task::Poll, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    task::{JoinError, JoinSet},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use trimtab_api::{Key, Meta};

use super::{
    Settings, Work,
    failure_log::{Culprit, FailureLog, Report},
    metrics,
};
use crate::{
    Client, Error, Result,
    cache::{AnyInformer, event::Subscription, store::StoreEvent},
    journal::{CURRENT_RECONCILE, ReconcileInfo},
    progress::{PANICKED, Progress, Stage, panic_message},
    queue::{Queue, QueueKey, Requeue, WorkItem},
    reconcile::{ReconcileContext, ReconcileResult},
    record::{Notice, Subject},
    scope::Scope,
};

const SET_ASIDE_RECHECK: Duration = Duration::from_secs(10);

pub(crate) struct Controller<K> {
    pub(super) settings: Settings<K>,
    pub(super) client: Client,
    pub(super) work: Arc<dyn Work<K>>,
    pub(super) queue: Mutex<Option<Queue<K>>>,
    /// When a reconcile last began or ended.
    pub(super) progressed: Mutex<Instant>,
    failures: Mutex<FailureLog>,
}

/// Takes the queue away when a term ends, in whatever way.
struct QueueGuard<'a, K: QueueKey>(&'a Controller<K>);

impl<K: QueueKey> Drop for QueueGuard<'_, K> {
    fn drop(&mut self) {
        *self.0.queue.lock() = None;
        self.0.tell_observer(|| Stage::Stopped);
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
            failures: Mutex::default(),
        }
    }

    pub(super) fn informers(&self) -> &[AnyInformer] {
        &self.settings.informers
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

    pub(super) fn begin(&self, stop: CancellationToken) -> (Queue<K>, Arc<ReconcileContext>) {
        self.work.forget();
        let Settings {
            name,
            informers,
            order,
            ..
        } = &self.settings;
        let context = ReconcileContext {
            name: name.clone(),
            client: self.client.clone(),
            informers: informers.as_slice().into(),
            stop,
        };
        (Queue::new(order()), Arc::new(context))
    }

    pub(super) async fn serve(self: &Arc<Self>, stop: CancellationToken) {
        let (queue, context) = self.begin(stop.clone());
        if let Some((quiet, limit)) = self.settings.debounce {
            queue.debounce(quiet, limit);
        }
        *self.queue.lock() = Some(queue.clone());
        *self.progressed.lock() = Instant::now();
        let _queue = QueueGuard(self);
        let mut sources = self.run_sources(&queue).boxed();
        tracing::debug!(controller = self.settings.name.as_str(), "Started");
        let scope = Scope::current();
        let mut running = JoinSet::new();
        let mut spares = JoinSet::new();
        loop {
            let are_all_busy = running.len() >= self.settings.workers;
            let has_spare = spares.len() < self.settings.spare_workers;
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                never = &mut sources => match never {},
                Some(ended) = running.join_next() => resume_panic(ended),
                Some(ended) = spares.join_next() => resume_panic(ended),
                item = queue.next(), if !are_all_busy => {
                    let work = self.clone().work_from(item, queue.clone(), context.clone());
                    running.spawn(scope.attach(work));
                }
                item = queue.next_urgent(), if are_all_busy && has_spare => {
                    let work = self.clone().work_once(item, queue.clone(), context.clone());
                    spares.spawn(scope.attach(work));
                }
            }
        }
        // The sources may hold the turn for which other controllers wait.
        drop(sources);
        while running.join_next().await.is_some() {}
        while spares.join_next().await.is_some() {}
    }

    pub(super) fn warn_of_set_aside(&self) -> Option<Subscription> {
        let informer = self.settings.primary.as_ref()?;
        let client = self.client.clone();
        let kind = informer.kind().clone();
        let warn = move |change: &StoreEvent, _| {
            if let StoreEvent::SetAside(meta, error) = change {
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
    pub(super) fn is_set_aside(&self, key: &Key) -> bool {
        let Some(primary) = &self.settings.primary else {
            return false;
        };
        if let Some(shard) = primary.shard(key)
            && shard.store.read().set_aside.contains_key(key)
        {
            return true;
        }
        let controller_of = |meta: &Meta| meta.controller()?.key(primary.kind(), meta);
        let mut set_aside = self.settings.owned.iter().flat_map(AnyInformer::set_aside);
        set_aside.any(|(meta, _)| controller_of(&meta).as_ref() == Some(key))
    }

    /// Reconciles `first`, and goes on for as long as keys wait. A task for each key would cost
    /// more than a reconcile that finds nothing to do.
    async fn work_from(
        self: Arc<Self>,
        first: WorkItem<K>,
        queue: Queue<K>,
        context: Arc<ReconcileContext>,
    ) {
        let mut item = first;
        loop {
            self.work_on(item, &queue, &context).await;
            if queue.is_empty() {
                return;
            }
            let_others_run().await;
            if context.stop.is_cancelled() {
                return;
            }
            let Ok(next) = queue.try_next() else { return };
            item = next;
        }
    }

    async fn work_once(
        self: Arc<Self>,
        item: WorkItem<K>,
        queue: Queue<K>,
        context: Arc<ReconcileContext>,
    ) {
        self.work_on(item, &queue, &context).await;
    }

    async fn work_on(&self, item: WorkItem<K>, queue: &Queue<K>, context: &Arc<ReconcileContext>) {
        let WorkItem {
            key,
            waited,
            trigger,
        } = item;
        if !self.fill_caches_for(&key, context).await {
            return queue.done(&key, &Requeue::default(), self.settings.limiter.as_ref());
        }
        let started = Instant::now();
        *self.progressed.lock() = started;
        let span = match &self.settings.span {
            Some(span) => span(&key),
            None => default_span(&self.settings.name, &key),
        };
        let info = ReconcileInfo::new(context.name.clone(), Box::new(key.clone()), trigger);
        self.tell_observer(|| Stage::Began(key.to_string()));
        let ended = CURRENT_RECONCILE
            .scope(info, self.attempt(&key, context.clone()))
            .instrument(span.clone())
            .await;
        if ended.error.is_some() {
            span.in_scope(|| self.log(&key, &ended));
        }
        self.tell_observer(|| Stage::Ended(key.to_string(), ended.ending()));
        let finished = Instant::now();
        let name = self.settings.name.as_str();
        metrics::reconciled(name, &ended, waited, finished - started);
        queue.done(&key, &ended.requeue, self.settings.limiter.as_ref());
        *self.progressed.lock() = finished;
    }

    async fn attempt(&self, key: &K, context: Arc<ReconcileContext>) -> ReconcileResult {
        if key.object().is_some_and(|key| self.is_set_aside(key)) {
            return Requeue::after(SET_ASIDE_RECHECK).into();
        }
        let work = AssertUnwindSafe(self.work.clone().run(key.clone(), context)).catch_unwind();
        let caught = match self.settings.timeout {
            None => work.await,
            Some(timeout) => {
                let Ok(caught) = tokio::time::timeout(timeout, work).await else {
                    metrics::timed_out(&self.settings.name);
                    return ReconcileResult::retry(format!("timed out after {timeout:?}"));
                };
                caught
            }
        };
        caught.unwrap_or_else(|panic| {
            metrics::panicked(&self.settings.name);
            ReconcileResult::retry(format!("{PANICKED}{}", panic_message(&*panic)))
        })
    }

    fn tell_observer<'a>(&self, stage: impl FnOnce() -> Stage<'a>) {
        let Some(observer) = self.client.gate().observer.get() else {
            return;
        };
        let controller = self.settings.name.to_string();
        let stage = stage();
        observer(&Progress { controller, stage });
    }

    fn log(&self, key: &K, ended: &ReconcileResult) {
        let Some(err) = &ended.error else { return };
        let report = if ended.routine {
            Report::Nothing
        } else if !ended.requeue.retry {
            // It does not come again, so this is the only chance.
            Report::Failure
        } else {
            let culprit = self.culprit(key);
            self.failures.lock().report(culprit, Instant::now())
        };
        match report {
            Report::Failure => tracing::error!(err, rbac = self.advice(err), "Reconcile failed"),
            Report::Overflow => tracing::error!(
                err,
                "Reconcile failed, as so many do that further ones are logged only for debugging"
            ),
            Report::Nothing => tracing::debug!(err, "Reconcile failed"),
        }
    }

    /// The declaration that is missing, if that is why a reconcile failed.
    fn advice(&self, error: &str) -> Option<String> {
        // As the built-in controllers do, it acts under a role that does not come from its code.
        if self.settings.has_own_client && self.settings.rules.is_empty() {
            return None;
        }
        let declarations = self.settings.declarations();
        declarations.advice(error, self.client.cache())
    }

    fn culprit(&self, key: &K) -> Culprit {
        let mut errors = self.informers().iter().filter_map(AnyInformer::error);
        if errors.any(|error| matches!(error, Error::Unreachable { .. })) {
            Culprit::Server
        } else {
            Culprit::Key(key.to_string())
        }
    }
}

/// Puts this task behind those that are ready, as a new task would be. So a long queue cannot keep
/// the Lease from being renewed. Tokio's `yield_now` would also poll for I/O, with a system call.
async fn let_others_run() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// A reconcile's own panic is caught. Any other has lost its key for good, and fails the manager.
fn resume_panic(ended: Result<(), JoinError>) {
    if let Err(error) = ended
        && error.is_panic()
    {
        std::panic::resume_unwind(error.into_panic());
    }
}

fn default_span(controller: &str, key: &impl QueueKey) -> tracing::Span {
    match Scope::current().name().map(|name| name.as_str()) {
        None => tracing::info_span!("reconcile", controller, %key),
        // It takes the place of the member's span, since JSON logs show only the innermost.
        Some(cluster) => tracing::info_span!(parent: None, "reconcile", cluster, controller, %key),
    }
}
