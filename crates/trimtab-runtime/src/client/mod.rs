//! Talking to the API server.

mod adapter;
mod apply;
#[cfg(test)]
mod apply_tests;
pub(crate) mod checkpoint;
mod child;
pub(crate) mod delete;
mod direct;
mod edits;
mod in_flight;
pub(crate) mod live;
#[cfg(test)]
mod mistake_tests;
pub(crate) mod mutation;
mod not_found;
mod options;
mod reads;
mod redaction;
mod response;
mod status;
mod subresource;
mod wait;
#[cfg(test)]
mod wait_tests;
mod writer;
#[cfg(test)]
mod writer_tests;
mod writes;

use std::sync::Arc;

use crate::{
    Result,
    cache::Cache,
    discovery::Discovery,
    gate::Gate,
    record::{Notice, Recorder},
    transport::session::Session,
};

pub use crate::transport::{Verb, config::Config, throttle::RateLimit};
pub use direct::{Direct, Query};
pub use edits::Upserted;

pub use subresource::Subresource;
pub use writes::Whole;

/// One controller's access to a cluster: an identity and a rate limit of its own, and the shared
/// cache.
///
/// Every write passes the same gate (leadership, dry run, journal), and its response is in the
/// cache by the time that the call returns. Get one from
/// [`Cluster::client`](crate::Cluster::client).
#[derive(Clone)]
pub struct Client {
    inner: Arc<Inner>,
    needs_leadership: bool,
    options: Option<Arc<options::WriteOptions>>,
}

struct Inner {
    session: Session,
    cache: Cache,
    discovery: Discovery,
    gate: Arc<Gate>,
    recorder: Recorder,
    management: Option<Client>,
}

impl Client {
    pub(crate) fn new(
        session: Session,
        cache: Cache,
        discovery: Discovery,
        gate: Arc<Gate>,
        recorder: Recorder,
        management: Option<Self>,
    ) -> Self {
        Self {
            inner: Arc::new(Inner {
                session,
                cache,
                discovery,
                gate,
                recorder,
                management,
            }),
            needs_leadership: true,
            options: None,
        }
    }

    /// The same client, but one that also writes while another replica leads, as a webhook may need
    /// to.
    #[must_use]
    pub fn without_leadership(&self) -> Self {
        Self {
            needs_leadership: false,
            ..self.clone()
        }
    }

    /// The same identity under a new rate limit of its own.
    #[must_use]
    pub fn with_rate_limit(&self, limit: RateLimit) -> Self {
        let Inner {
            session,
            cache,
            discovery,
            gate,
            recorder,
            management,
        } = &*self.inner;
        let client = Self::new(
            session.clone().limited(limit),
            cache.clone(),
            discovery.clone(),
            gate.clone(),
            recorder.clone(),
            management.clone(),
        );
        Self {
            inner: client.inner,
            ..self.clone()
        }
    }

    /// The cache that this client reads and keeps current.
    pub fn cache(&self) -> &Cache {
        &self.inner.cache
    }

    /// Which kinds the server has.
    pub fn discovery(&self) -> &Discovery {
        &self.inner.discovery
    }

    /// Records a Kubernetes Event in the background. Repeats are aggregated and floods are dropped.
    pub fn record(&self, notice: Notice) {
        self.inner.recorder.record(notice, self.needs_leadership);
    }

    /// The name that it was given: the source of its events, and by default its field manager in a
    /// server-side apply.
    pub fn name(&self) -> &str {
        self.inner.recorder.component()
    }

    /// Its cluster's [`name`](crate::Cluster::name), which is empty for a manager's own.
    pub fn cluster_name(&self) -> &str {
        self.session().scope().name().map_or("", |it| it.as_str())
    }

    /// The same client for its cluster's [`management`](crate::Cluster::management)
    /// cluster. Outside a member cluster, that is this client.
    #[must_use]
    pub fn management(&self) -> Self {
        let management = self.inner.management.as_ref().unwrap_or(self);
        Self {
            inner: management.inner.clone(),
            ..self.clone()
        }
    }

    pub(crate) fn session(&self) -> &Session {
        &self.inner.session
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.inner.gate
    }

    pub(crate) fn may_write(&self) -> Result<()> {
        if self.needs_leadership {
            self.gate().check()
        } else {
            Ok(())
        }
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
