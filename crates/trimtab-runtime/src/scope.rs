//! Which member cluster a task works for.
//!
//! A member's tasks carry its name into their metrics and log lines, and end when it is removed.

use std::sync::Arc;

use futures::{FutureExt, future::Either};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};
use trimtab_api::Str;

tokio::task_local! {
    static CURRENT: Scope;
}

/// One run of a member cluster. The default is the process's own scope, which never closes.
#[derive(Clone, Default)]
pub(crate) struct Scope(Option<Arc<Member>>);

struct Member {
    name: Str,
    span: Span,
    closed: CancellationToken,
}

impl Scope {
    pub fn of_member(name: Str, span: Span) -> Self {
        let closed = CancellationToken::new();
        Self(Some(Arc::new(Member { name, span, closed })))
    }

    /// That of the running task.
    pub fn current() -> Self {
        CURRENT.try_with(Clone::clone).unwrap_or_default()
    }

    /// The member's name.
    pub fn name(&self) -> Option<&Str> {
        self.0.as_ref().map(|member| &member.name)
    }

    /// Ends the tasks that it [`own`](Self::own)s.
    pub fn close(&self) {
        if let Some(member) = &self.0 {
            member.closed.cancel();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.0.iter().any(|member| member.closed.is_cancelled())
    }

    /// Runs `work` in this scope, whatever the running task's is.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }

    /// As [`enter`](Self::enter), for a future that the running task awaits.
    pub fn within<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Puts a task that is about to be spawned in this scope. Whoever spawns it has to end it.
    pub fn attach<F>(&self, task: F) -> impl Future<Output = F::Output> + use<F>
    where
        F: Future + Send + 'static,
    {
        let Some(member) = &self.0 else {
            return Either::Left(task);
        };
        // Boxed, so that a process without members has no larger tasks.
        let task = self.within(task.instrument(member.span.clone()));
        Either::Right(task.boxed())
    }

    /// As [`attach`](Self::attach), and the task ends when the scope closes.
    pub fn own<F>(&self, task: F) -> impl Future<Output = ()> + use<F>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let Some(member) = &self.0 else {
            return Either::Left(task);
        };
        let task = member.closed.clone().run_until_cancelled_owned(task);
        Either::Right(self.attach(task.map(drop)).boxed())
    }
}
