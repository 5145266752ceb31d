//! A controller as the manager sees it, without the type of its key.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;

use super::{metrics, permissions::Declarations, preview, workers::Controller};
use crate::{
    Result,
    cache::AnyInformer,
    preview::ControllerPreview,
    queue::{Queue, QueueKey},
};

/// A controller with work that has neither finished a reconcile nor a request for this long is
/// stuck. Every request has a far shorter deadline, so an API server that is away does not count.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// A controller, whatever its key.
pub(crate) trait AnyController: Send + Sync {
    fn name(&self) -> &str;
    fn needs_leadership(&self) -> bool;
    fn run(self: Arc<Self>, stop: CancellationToken) -> BoxFuture<'static, Result<()>>;
    fn preview(self: Arc<Self>) -> BoxFuture<'static, Box<dyn ControllerPreview>>;
    fn health(&self) -> Result<(), String>;
    /// An informer that is yet to be filled. One that waits without a limit may wait for a kind to
    /// be installed.
    fn awaited(&self) -> Option<&AnyInformer>;
    fn sample_metrics(&self);
    fn declarations(&self) -> Declarations<'_>;
}

impl<K: QueueKey> AnyController for Controller<K> {
    fn name(&self) -> &str {
        &self.settings.name
    }

    fn needs_leadership(&self) -> bool {
        self.settings.needs_leadership
    }

    fn declarations(&self) -> Declarations<'_> {
        self.settings.declarations()
    }

    fn run(self: Arc<Self>, stop: CancellationToken) -> BoxFuture<'static, Result<()>> {
        async move {
            if self.early_start().is_some() {
                return tokio::select! {
                    biased;
                    Err(error) = self.synced() => Err(error),
                    () = self.serve_while_possible(stop).boxed() => Ok(()),
                };
            }
            if let Some(synced) = stop.run_until_cancelled(self.synced()).await {
                synced?;
                self.serve_while_possible(stop).await;
            }
            Ok(())
        }
        .boxed()
    }

    fn preview(self: Arc<Self>) -> BoxFuture<'static, Box<dyn ControllerPreview>> {
        preview::start(self).boxed()
    }

    fn health(&self) -> Result<(), String> {
        let busy = self.queue.lock().as_ref().is_some_and(Queue::is_busy);
        let last_reconcile = *self.progressed.lock();
        let last_request = *self.client.session().active.lock();
        let idle = last_reconcile.max(last_request).elapsed();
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
            metrics::sample(
                self.name(),
                self.settings.workers + self.settings.spare_workers,
                queue.len(),
                adds,
                &running,
            );
        }
    }
}
