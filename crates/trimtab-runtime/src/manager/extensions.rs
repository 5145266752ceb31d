use super::{Manager, Monitor};
use crate::{
    Error, Result, controller::AnyController, gate::Leadership, preview::Preview,
    progress::Progress,
};

/// What only the binary and the test environment need of a [`Manager`].
#[doc(hidden)]
pub trait ManagerExt {
    /// Fills the caches to ask the planners what they would do, in place of running anything.
    fn preview(self) -> impl Future<Output = Result<Preview>>;

    /// Tells `observer` when a reconcile begins and ends. A manager keeps its first observer.
    fn observe_reconciles(&self, observer: impl Fn(&Progress<'_>) + Send + Sync + 'static);

    /// As [`Manager::run`], but it also stops gracefully when `shutdown` completes.
    fn run_until_signal_or(
        self,
        shutdown: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = Result<()>>;
}

impl ManagerExt for Manager {
    fn observe_reconciles(&self, observer: impl Fn(&Progress<'_>) + Send + Sync + 'static) {
        let _ = self
            .cluster
            .gate()
            .observer
            .set(std::sync::Arc::new(observer));
    }

    async fn run_until_signal_or(self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        self.run_with_signals(shutdown).await
    }

    async fn preview(self) -> Result<Preview> {
        if let Some(mistake) = self.setup_error {
            return Err(Error::config(mistake));
        }
        self.cluster.gate().set_leadership(Leadership::Lacking);
        let clusters = self.clusters().cloned().collect();
        let controllers = self
            .controllers()
            .into_iter()
            .map(AnyController::preview)
            .collect();
        Ok(Preview::start(clusters, controllers).await)
    }
}

/// What only the binary needs of a [`Monitor`].
#[doc(hidden)]
pub trait MonitorExt {
    /// Has `sample` called before each scrape, and told whether this process leads.
    fn before_metrics(&self, sample: impl Fn(bool) + Send + Sync + 'static);
}

impl MonitorExt for Monitor {
    fn before_metrics(&self, sample: impl Fn(bool) + Send + Sync + 'static) {
        self.parts.write().sampler = Some(Box::new(sample));
    }
}
