//! What a test is told of each reconcile.

use std::{any::Any, sync::Arc, time::Duration};

use trimtab_api::Str;

/// The error of a reconcile that panicked begins with this.
pub(crate) const PANICKED: &str = "panicked: ";

pub(crate) type ProgressObserver = Arc<dyn Fn(&Progress<'_>) + Send + Sync>;

/// What one controller has come to.
#[derive(Debug)]
pub struct Progress<'a> {
    /// Its name, and its cluster's if that is a member.
    pub controller: String,
    /// What has happened.
    pub stage: Stage<'a>,
}

/// A step in a controller's work.
#[derive(Debug, Clone)]
pub enum Stage<'a> {
    /// The reconcile of this key begins.
    Began(String),
    /// The reconcile of this key has ended.
    Ended(String, Ending<'a>),
    /// Its term is over, and no key comes back.
    Stopped,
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
            controller: format!("{} in the cluster {cluster}", progress.controller),
            stage: progress.stage.clone(),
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
