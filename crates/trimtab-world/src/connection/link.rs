//! What the requests and watches of one connection share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{Fault, RequestInfo, Server};

type Script = Box<dyn FnMut(&RequestInfo) -> Option<Fault> + Send>;

pub struct Link {
    pub server: Server,
    pub name: Arc<str>,
    pub faults: Mutex<Faults>,
    pub faults_changed: Notify,
}

#[derive(Default)]
pub struct Faults {
    pub script: Option<Script>,
    /// By resource, with "" for the rest.
    pub lags: BTreeMap<String, Duration>,
    /// How often the watches have been cut.
    pub cuts: u64,
    pub silent_until: Option<Instant>,
    pub is_killed: bool,
}

impl Link {
    pub fn new(server: Server, name: &str) -> Self {
        Self {
            server,
            name: name.into(),
            faults: Mutex::default(),
            faults_changed: Notify::new(),
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.faults.lock());
        self.faults_changed.notify_waiters();
    }

    /// A killed program gets no further than this.
    pub async fn stop_if_killed(&self) {
        if self.faults.lock().is_killed {
            std::future::pending::<()>().await;
        }
    }

    /// Waits for the end of a silence, and says whether there was one.
    pub async fn outlast_silence(&self) -> bool {
        let until = self.faults.lock().silent_until;
        let Some(until) = until.filter(|until| *until > Instant::now()) else {
            return false;
        };
        tokio::time::sleep_until(until).await;
        true
    }
}

/// The time that a message takes one way. It varies, so that each seed has its own order of events.
pub fn latency() -> Duration {
    Duration::from_millis(fastrand::u64(1..=2))
}
