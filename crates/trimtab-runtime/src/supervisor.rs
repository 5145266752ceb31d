//! Background tasks whose death must not go unnoticed.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::{sync::watch, task::JoinHandle};

use crate::Error;

/// Remembers the first of its tasks that panicked. Without its watch task a cache would stay frozen and look healthy,
/// so the manager stops.
#[derive(Clone, Default)]
pub(crate) struct Supervisor(Arc<watch::Sender<Option<Error>>>);

impl Supervisor {
    pub fn spawn(
        &self,
        name: String,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let failure = self.0.clone();
        tokio::spawn(
            AssertUnwindSafe(task.boxed())
                .catch_unwind()
                .map(move |result| {
                    if result.is_err() {
                        tracing::error!(task = name, "A background task panicked");
                        let error = Error::Runnable {
                            name,
                            cause: "it panicked".into(),
                        };
                        failure.send_modify(|first| _ = first.get_or_insert(error));
                    }
                }),
        )
    }

    /// Returns once a task has panicked.
    pub async fn failure(&self) -> Error {
        let mut failures = self.0.subscribe();
        loop {
            if let Some(error) = failures.borrow_and_update().clone() {
                return error;
            }
            let _ = failures.changed().await;
        }
    }
}
