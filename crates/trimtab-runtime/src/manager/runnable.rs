use std::sync::Arc;

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Result,
    controller::{AnyController, Failure},
    rbac::{Rule, denial},
    scope::Scope,
};

/// Tells a [`Runnable`] to end.
#[derive(Debug, Clone, Default)]
pub struct Stop(pub(crate) CancellationToken);

impl Stop {
    /// Returns once it is time to end.
    pub async fn requested(&self) {
        self.0.cancelled().await;
    }

    /// Whether it is time to end.
    pub fn is_requested(&self) -> bool {
        self.0.is_cancelled()
    }
}

/// Anything that lives as long as the manager does, or as long as it leads.
pub trait Runnable: Send + Sync + 'static {
    /// Runs until `stop` is requested, or until there is nothing more to do. A failure stops the
    /// manager.
    ///
    /// One that needs leadership is run for each term, and its future is dropped at once when the
    /// Lease is lost.
    fn run(&self, stop: Stop) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Whether it runs only on the leader, as it does by default. The others start first and stop
    /// last.
    fn needs_leadership(&self) -> bool {
        true
    }

    /// Declares its requests, for the manager's [`permissions`](super::Manager::permissions). By
    /// default it makes none.
    fn rbac(&self) -> Vec<Rule> {
        Vec::new()
    }
}

impl<F, R> Runnable for F
where
    F: Fn(Stop) -> R + Send + Sync + 'static,
    R: Future<Output = Result<(), Failure>> + Send,
{
    fn run(&self, stop: Stop) -> impl Future<Output = Result<(), Failure>> + Send {
        self(stop)
    }
}

pub(super) struct NamedRunnable {
    pub name: String,
    pub needs_leadership: bool,
    pub start:
        Box<dyn Fn(CancellationToken) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>,
}

impl NamedRunnable {
    pub fn of_controller(controller: Arc<dyn AnyController>) -> Self {
        Self {
            name: controller.name().to_owned(),
            needs_leadership: controller.needs_leadership(),
            start: Box::new(move |stop| {
                let running = controller.clone().run(stop);
                running.map_err(Failure::from).boxed()
            }),
        }
    }

    pub fn new(name: &str, runnable: impl Runnable) -> Self {
        let needs_leadership = runnable.needs_leadership();
        let runnable = Arc::new(runnable);
        let start = move |stop| {
            let runnable = runnable.clone();
            async move { runnable.run(Stop(stop)).await }.boxed()
        };
        Self {
            name: name.into(),
            needs_leadership,
            start: Box::new(start),
        }
    }
}

fn with_advice(failure: &Failure) -> String {
    let text = failure.to_string();
    match denial::advice(&text, &[], &[]) {
        Some(advice) => format!("{text} ({advice}, or apply the manifests if it is declared)"),
        None => text,
    }
}

/// Runnables that start and stop together. Dropping it cancels them.
pub(super) struct Group {
    tasks: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Group {
    pub fn start<'a>(runnables: impl Iterator<Item = &'a NamedRunnable>) -> Self {
        let mut tasks = JoinSet::new();
        let stop = CancellationToken::new();
        for NamedRunnable { name, start, .. } in runnables {
            let name = name.clone();
            let running = std::panic::AssertUnwindSafe(start(stop.clone())).catch_unwind();
            tasks.spawn(Scope::current().attach(async move {
                let (cause, source) = match running.await {
                    Ok(Ok(())) => return Ok(()),
                    Ok(Err(failure)) => (with_advice(&failure), Some(failure.into_source())),
                    Err(_) => ("it panicked".into(), None),
                };
                Err(Error::Runnable {
                    name,
                    cause,
                    source,
                })
            }));
        }
        Self { tasks, stop }
    }

    /// Returns when one of them fails.
    pub async fn failure(&mut self) -> Error {
        while let Some(result) = self.tasks.join_next().await {
            if let Ok(Err(error)) = result {
                return error;
            }
        }
        std::future::pending().await
    }

    /// Asks them to end, and says whether they all did within `grace`.
    pub async fn stop(&mut self, grace: std::time::Duration) -> bool {
        self.stop.cancel();
        let all_ended = async { while self.tasks.join_next().await.is_some() {} };
        let ended = tokio::time::timeout(grace, all_ended).await.is_ok();
        self.cancel().await;
        ended
    }

    pub async fn cancel(&mut self) {
        self.stop.cancel();
        self.tasks.shutdown().await;
    }
}
