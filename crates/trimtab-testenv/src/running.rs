use std::time::{Duration, Instant};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::oneshot,
    task::JoinHandle,
};
use trimtab_runtime::Manager;

use crate::error::Context;
use crate::reconciles::Reconciles;
use crate::{Error, Result};

/// How long an error that is being retried at the end of a test gets to pass.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

/// A manager that runs in the background, inside the test. Dropping this stops it.
///
/// A reconcile that fails is shown with the test's output, and in the message of a failed
/// [wait](crate::eventually). Dropping this fails the test if a reconcile has panicked, or if a key
/// is still failing: terminally, three times in a row, or eight times by a conflict. See
/// [`allow_failure`](crate::allow_failure).
#[derive(Debug)]
#[must_use = "the manager stops when this is dropped"]
pub struct Running {
    // First, so that it judges a manager that still runs.
    judge: Judge,
    stop: oneshot::Sender<()>,
    task: JoinHandle<trimtab_runtime::Result<()>>,
}

impl Running {
    /// Runs `manager` on the current Tokio runtime. If it fails, that is printed, so a test that
    /// then waits in vain shows the cause.
    pub fn manager(manager: Manager) -> Self {
        let reconciles = Reconciles::default();
        reconciles.follow(&manager, |line| eprintln!("{line}"));
        reconciles.show_in_failed_waits();
        let mut running = Self::unjudged(manager);
        running.judge.0 = Some(reconciles);
        running
    }

    /// For a manager that is not under test.
    pub(crate) fn unjudged(manager: Manager) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let result = manager.run_until(async { _ = stopped.await }).await;
            result.inspect_err(|error| eprintln!("the manager failed: {error}"))
        });
        let judge = Judge(None);
        Self { judge, stop, task }
    }

    /// Stops it gracefully. Gives its failure if it had one, and otherwise that of its reconciles.
    pub async fn stop(mut self) -> Result<()> {
        let reconciles = self.judge.0.take().unwrap_or_default();
        let deadline = tokio::time::Instant::now() + GRACE;
        while reconciles.awaits_retry() && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        let verdict = reconciles.verdict();
        drop(self.stop);
        let ended = self.task.await.context("the manager panicked")?;
        ended.map_err(|error| Error::Other(error.to_string()))?;
        verdict.map_err(Error::Other)
    }
}

/// Fails the test when it is dropped, if the reconciles call for that.
struct Judge(Option<Reconciles>);

impl Drop for Judge {
    fn drop(&mut self) {
        let Some(reconciles) = self.0.take().filter(|_| !std::thread::panicking()) else {
            return;
        };
        // With one thread, nothing would be retried meanwhile.
        let others_go_on =
            Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
        let began = Instant::now();
        while others_go_on && reconciles.awaits_retry() && began.elapsed() < GRACE {
            std::thread::sleep(POLL);
        }
        if let Err(failures) = reconciles.verdict() {
            panic!("{failures}");
        }
    }
}

impl std::fmt::Debug for Judge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Judge").finish_non_exhaustive()
    }
}
