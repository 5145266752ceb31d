//! Background tasks whose death must not go unnoticed.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::task::JoinHandle;

use crate::{Error, observable::Observable, scope::Scope};

/// Remembers the first of its tasks that panicked. Without its watch task a cache would stay frozen
/// and look healthy, so the manager stops.
#[derive(Clone)]
pub(crate) struct Supervisor {
    failure: Arc<Observable<Option<Error>>>,
    scope: Scope,
}

impl Supervisor {
    pub fn new(scope: Scope) -> Self {
        Self {
            failure: Arc::default(),
            scope,
        }
    }

    pub fn spawn(
        &self,
        name: String,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let supervisor = self.clone();
        let task = AssertUnwindSafe(task.boxed()).catch_unwind();
        tokio::spawn(self.scope.own(async move {
            if task.await.is_ok() {
                return;
            }
            tracing::error!(task = name, "A background task panicked");
            let error = Error::Runnable {
                name,
                cause: "it panicked".into(),
                source: None,
            };
            supervisor.fail(error);
        }))
    }

    /// Stops the manager, as a panic does.
    pub fn fail(&self, error: Error) {
        self.failure.update(|first| {
            first.get_or_insert(error);
        });
    }

    /// Returns once a task has panicked.
    pub async fn failure(&self) -> Error {
        self.failure.wait_for(Option::clone).await
    }
}
