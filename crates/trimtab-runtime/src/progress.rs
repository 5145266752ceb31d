//! What a test is told of each reconcile.

use std::{any::Any, sync::Arc, time::Duration};

use trimtab_api::Str;

/// The error of a reconcile that panicked begins with this.
pub(crate) const PANICKED: &str = "panicked: ";

pub(crate) type ProgressObserver = Arc<dyn Fn(&Progress<'_>) + Send + Sync>;

/// The beginning or the end of a reconcile.
#[derive(Debug)]
pub struct Progress<'a> {
    /// Its controller and its key.
    pub subject: String,
    /// `None` at the beginning.
    pub ending: Option<Ending<'a>>,
}

/// How a reconcile ended.
#[derive(Debug, Clone, Copy)]
pub struct Ending<'a> {
    /// Why it failed, if it did.
    pub error: Option<&'a str>,
    /// Whether the error is part of normal running, as a conflict is.
    pub is_routine: bool,
    /// Whether the key comes back after a backoff.
    pub is_retried: bool,
    /// When the key comes back by its timer.
    pub requeue_after: Option<Duration>,
}

impl Ending<'_> {
    /// Whether the error is a panic.
    pub fn has_panicked(&self) -> bool {
        self.error.is_some_and(|error| error.starts_with(PANICKED))
    }
}

/// Tells `observer` of a member cluster's reconciles.
pub(crate) fn of_member(observer: ProgressObserver, cluster: Str) -> ProgressObserver {
    Arc::new(move |progress| {
        observer(&Progress {
            subject: format!("{} in the cluster {cluster}", progress.subject),
            ending: progress.ending,
        });
    })
}

/// The text of a panic that was caught.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(text) => text,
        None => panic.downcast_ref::<&str>().unwrap_or(&"without a message"),
    }
}
