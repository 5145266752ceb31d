//! The latest writes, each with what triggered it, why it was made and how it ended.
//!
//! The journal is bounded in memory and holds names and reasons, never the content of an object.

use std::{cell::OnceCell, collections::VecDeque, fmt, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use trimtab_api::{Key, Str, Time};

const CAPACITY: usize = 2048;
const MAX_TEXT: usize = 512;

/// The event that put a key in a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Trigger {
    pub kind: Str,
    pub key: Key,
    pub change: &'static str,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.kind, self.key, self.change)
    }
}

/// The reconcile on whose behalf a task writes.
pub(crate) struct ReconcileInfo {
    controller: Str,
    key: Box<dyn fmt::Display + Send>,
    trigger: Option<Trigger>,
    /// The key and the trigger as text. Most reconciles write nothing, and never need them.
    texts: OnceCell<(Str, Str)>,
}

impl ReconcileInfo {
    pub fn new(
        controller: Str,
        key: Box<dyn fmt::Display + Send>,
        trigger: Option<Trigger>,
    ) -> Self {
        Self {
            controller,
            key,
            trigger,
            texts: OnceCell::new(),
        }
    }

    fn texts(&self) -> &(Str, Str) {
        self.texts.get_or_init(|| {
            let trigger = self.trigger.as_ref().map(ToString::to_string);
            let key = self.key.to_string();
            (key.into(), trigger.unwrap_or_default().into())
        })
    }
}

tokio::task_local! {
    pub(crate) static CURRENT_RECONCILE: ReconcileInfo;
}

/// One write.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// When the write ended.
    pub time: Time,
    /// The controller that made it; empty outside a reconcile.
    pub controller: Str,
    /// The key that was being reconciled.
    pub subject: Str,
    /// The event that led to the reconcile; empty for a timer or a retry.
    pub trigger: Str,
    /// Why the write was made.
    pub decision: Str,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: Str,
    /// The resource, such as `deployments.apps`.
    pub resource: Str,
    /// The subresource, such as `status`, or empty.
    pub subresource: Str,
    /// The namespace of the object written.
    pub namespace: Str,
    /// Its name.
    pub name: Str,
    /// `ok`, `dry run`, or the error.
    pub outcome: Str,
}

/// The journal of one cluster's clients.
#[derive(Debug, Clone, Default)]
pub struct Journal(Arc<Mutex<VecDeque<Entry>>>);

impl Journal {
    /// The entries, oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.0.lock().iter().cloned().collect()
    }

    /// The writes to the object with this key, and those made while reconciling that key, oldest
    /// first.
    pub fn entries_about(&self, key: &Key) -> Vec<Entry> {
        let subject = Str::from(key.to_string());
        let about = |entry: &&Entry| {
            entry.subject == subject || (entry.name == key.name && entry.namespace == key.namespace)
        };
        self.0.lock().iter().filter(about).cloned().collect()
    }

    pub(crate) fn add(&self, mut entry: Entry) {
        let _ = CURRENT_RECONCILE.try_with(|info| {
            entry.controller = info.controller.clone();
            (entry.subject, entry.trigger) = info.texts().clone();
        });
        let mut entries = self.0.lock();
        if entries.len() == CAPACITY {
            entries.pop_front();
        }
        entries.push_back(entry);
    }
}

/// Cuts a text from outside to the length that the journal allows.
pub(crate) fn bounded(text: &str) -> Str {
    text[..text.floor_char_boundary(MAX_TEXT)].into()
}
