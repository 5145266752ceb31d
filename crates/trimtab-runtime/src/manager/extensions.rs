use super::Manager;
use crate::{Error, Result, controller::AnyController, gate::Leadership, preview::Preview};

/// What only the binary needs of a [`Manager`].
#[doc(hidden)]
pub trait ManagerExt {
    /// Fills the caches to ask the planners what they would do, in place of running anything.
    fn preview(self) -> impl Future<Output = Result<Preview>>;

    /// As [`Manager::run`], but it also stops gracefully when `shutdown` completes.
    fn run_until_signal_or(
        self,
        shutdown: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = Result<()>>;
}

impl ManagerExt for Manager {
    async fn run_until_signal_or(self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        self.run_with_signals(shutdown).await
    }

    async fn preview(self) -> Result<Preview> {
        if let Some(mistake) = self.setup_error {
            return Err(Error::Config(mistake));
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
