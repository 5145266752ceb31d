use std::{fmt, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use trimtab_api::{Key, SharedError};

use super::Work;
use crate::{
    Client, Error,
    client::checkpoint::CHECKPOINT,
    error::with_causes,
    queue::{QueueKey, Requeue},
    reconcile::{ReconcileContext, ReconcileResult},
};

/// The object that is to be reconciled.
pub type Request = Key;

/// What should happen after a reconcile that went well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing, until the next event.
    Done,
    /// Another reconcile after the rate limiter's backoff.
    Requeue,
    /// Another reconcile after this long, or sooner on an event.
    RequeueAfter(Duration),
}

/// Why a reconcile failed. `?` makes one from any error. The key is retried with backoff.
#[derive(Debug)]
pub struct Failure {
    error: Box<dyn std::error::Error + Send + Sync>,
    terminal: bool,
}

impl Failure {
    /// A failure that a retry cannot mend. The key is reconciled again only on its next event.
    pub fn terminal(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self {
            error: error.into(),
            terminal: true,
        }
    }

    /// Whether it is [`terminal`](Self::terminal).
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The cause.
    pub fn error(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        self.error.as_ref()
    }

    pub(crate) fn into_source(self) -> SharedError {
        SharedError::new(self.error)
    }

    /// Whether it is a conflict, however wrapped, that the retry will mend.
    fn is_routine(&self) -> bool {
        let error: &(dyn std::error::Error + 'static) = self.error();
        let mut chain = std::iter::successors(Some(error), |error| error.source());
        // One behind another of our errors answered some other request, such as that for a token.
        let outermost = chain.find_map(|error| error.downcast_ref::<Error>());
        !self.terminal && outermost.is_some_and(Error::is_conflict)
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            terminal: false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(self.error()))
    }
}

/// Brings one object to its desired state. An
/// `async fn(Request, Client) -> Result<Action, Failure>` is one.
pub trait Reconciler<K = Request>: Send + Sync + 'static {
    /// Reads the state of `request` and acts on it. The object may be gone.
    fn reconcile(
        &self,
        request: K,
        client: Client,
    ) -> impl Future<Output = Result<Action, Failure>> + Send;
}

impl<K, F, R> Reconciler<K> for F
where
    F: Fn(K, Client) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Action, Failure>> + Send,
{
    fn reconcile(
        &self,
        request: K,
        client: Client,
    ) -> impl Future<Output = Result<Action, Failure>> + Send {
        self(request, client)
    }
}

pub(super) struct Reconciling<R>(pub R);

impl<K: QueueKey, R: Reconciler<K>> Work<K> for Reconciling<R> {
    fn run(
        self: Arc<Self>,
        key: K,
        context: Arc<ReconcileContext>,
    ) -> BoxFuture<'static, ReconcileResult> {
        async move {
            if context.stop.is_cancelled() {
                return ReconcileResult::failed(&Error::Stopping);
            }
            if context.unverified_kind(key.namespace()).is_some()
                && let Err(error) = context.verify(key.namespace()).await
            {
                return ReconcileResult::failed(&error);
            }
            let checkpoint = Arc::new(context.caught_up_checkpoint(key.namespace()).await);
            let reconcile = self.0.reconcile(key, context.client.clone());
            let result = match CHECKPOINT.scope(checkpoint.clone(), reconcile).await {
                Ok(Action::Done) => ReconcileResult::default(),
                Ok(Action::Requeue) => Requeue::WITH_BACKOFF.into(),
                Ok(Action::RequeueAfter(delay)) => Requeue::after(delay).into(),
                Err(failure) => ReconcileResult {
                    requeue: Requeue {
                        retry: !failure.terminal,
                        after: None,
                    },
                    error: Some(failure.to_string()),
                    routine: failure.is_routine(),
                },
            };
            result.soon_if_withheld(&checkpoint)
        }
        .boxed()
    }
}
