use tokio::{sync::oneshot, task::JoinHandle};
use trimtab_runtime::Manager;

use crate::error::Context;
use crate::{Error, Result};

/// A manager that runs in the background, inside the test. Dropping this stops it.
#[derive(Debug)]
#[must_use = "the manager stops when this is dropped"]
pub struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<trimtab_runtime::Result<()>>,
}

impl Running {
    /// Runs `manager` on the current Tokio runtime. If it fails, that is printed, so a test that
    /// then waits in vain shows the cause.
    pub fn manager(manager: Manager) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let result = manager.run_until(async { _ = stopped.await }).await;
            result.inspect_err(|error| eprintln!("the manager failed: {error}"))
        });
        Self { stop, task }
    }

    /// Stops it gracefully, and gives its failure if it had one.
    pub async fn stop(self) -> Result<()> {
        drop(self.stop);
        self.task
            .await
            .context("the manager panicked")?
            .map_err(|error| Error::Other(error.to_string()))
    }
}
