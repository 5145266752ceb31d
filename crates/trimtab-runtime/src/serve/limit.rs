//! The limit on open connections. At the limit the idlest one is closed, so a probe always gets in.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{task::AbortHandle, time::Instant};

const MAX_CONNECTIONS: usize = 1024;

/// When a connection was accepted, or last brought a request.
pub(super) struct Activity(Mutex<Instant>);

impl Activity {
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub fn touch(&self) {
        *self.0.lock() = Instant::now();
    }
}

pub(super) struct OpenConnections {
    limit: usize,
    open: Vec<(AbortHandle, Arc<Activity>)>,
}

impl OpenConnections {
    /// One server takes a quarter of the process's descriptors at most, which leaves room for the
    /// API server's connections even beside a second server.
    pub fn new() -> Self {
        let descriptors = getrlimit(Resource::Nofile)
            .current
            .and_then(|limit| usize::try_from(limit).ok());
        Self {
            limit: MAX_CONNECTIONS.min(descriptors.unwrap_or(usize::MAX) / 4),
            open: Vec::new(),
        }
    }

    fn idlest(&self) -> Option<usize> {
        let last_active = self.open.iter().map(|(_, activity)| *activity.0.lock());
        let (position, _) = last_active.enumerate().min_by_key(|(_, time)| *time)?;
        Some(position)
    }

    pub fn admit(&mut self, task: AbortHandle, activity: Arc<Activity>) {
        self.open.retain(|(task, _)| !task.is_finished());
        if self.open.len() >= self.limit
            && let Some(idlest) = self.idlest()
        {
            let (task, _) = self.open.swap_remove(idlest);
            task.abort();
        }
        self.open.push((task, activity));
    }
}

/// Raises the process's soft limit on open descriptors to its hard limit, as every Go program does
/// at its start.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::debug!(err = %error, "Cannot raise the limit on open files");
    }
}
