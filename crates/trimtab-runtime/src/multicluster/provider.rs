//! Where member clusters come from.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::Str;

use super::restart::{Backoff, failure_of};
use crate::{Cluster, Config, Failure, Result, journal, observable::Observable, rbac::Rule};

const MAX_NAME: usize = 253;

/// Says which member clusters there are. An `async fn(Clusters) -> Result<(), Failure>` is one.
pub trait Provider: Send + Sync + 'static {
    /// Keeps `clusters` current. It runs on every replica, and is dropped when the manager stops.
    ///
    /// If it fails or panics, the clusters stay as they are, and it is run again after a pause. So
    /// it must not remove any because a read failed. If it returns `Ok`, they stay too.
    fn run(&self, clusters: Clusters) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Declares its requests to the management cluster. By default it makes none.
    fn rbac(&self) -> Vec<Rule> {
        Vec::new()
    }
}

impl<F, R> Provider for F
where
    F: Fn(Clusters) -> R + Send + Sync + 'static,
    R: Future<Output = Result<(), Failure>> + Send,
{
    fn run(&self, clusters: Clusters) -> impl Future<Output = Result<(), Failure>> + Send {
        self(clusters)
    }
}

/// The member clusters of a manager, for its [`Provider`] to change. Clones are the same set.
#[derive(Clone)]
pub struct Clusters(Arc<Inner>);

struct Inner {
    management: Cluster,
    known: Observable<Known>,
    health: Mutex<Health>,
}

#[derive(Default)]
pub(super) struct Known {
    pub entries: BTreeMap<Str, Entry>,
    /// Grows with each change.
    pub generation: u64,
}

#[derive(Default)]
pub(super) struct Entry {
    /// The last configuration that could be used.
    pub usable: Option<Versioned>,
    /// Why the latest one cannot.
    pub error: Option<Str>,
}

#[derive(Clone)]
pub(super) struct Versioned {
    pub version: u64,
    pub config: Arc<Config>,
}

#[derive(Default)]
struct Health {
    has_worked: bool,
    /// Why the provider failed, unless it has worked since.
    failure: Option<String>,
}

impl Clusters {
    pub(super) fn new(management: Cluster) -> Self {
        Self(Arc::new(Inner {
            management,
            known: Observable::default(),
            health: Mutex::default(),
        }))
    }

    /// The management cluster.
    pub fn management(&self) -> &Cluster {
        &self.0.management
    }

    /// Adds a cluster, or restarts it with `config` if `version` differs from the last one. The
    /// version is anything that changes when the configuration does, such as the kubeconfig's text.
    ///
    /// An error is logged and shown, so it must hold no secret. The cluster then goes on with its
    /// last configuration, if it has one. A name is up to 253 letters, digits, `.`, `-` and `_`.
    pub fn insert(&self, name: &str, version: impl Hash, config: Result<Config>) {
        self.note_success();
        let version = hash_of(version);
        let config = config.map_err(|error| journal::bounded(&error.to_string()));
        let config = check_name(name).and(config);
        let is_same = |entry: &Entry| match &config {
            Ok(_) => entry.error.is_none() && entry.version() == Some(version),
            Err(error) => entry.error.as_ref() == Some(error),
        };
        if self.0.known.read().entries.get(name).is_some_and(is_same) {
            return;
        }
        match &config {
            Ok(_) => tracing::info!(cluster = name, "Read a cluster's configuration"),
            Err(error) => tracing::error!(
                cluster = name,
                err = error.as_str(),
                "Ignoring a cluster's configuration"
            ),
        }
        self.change(|entries| {
            let entry = entries.entry(name.into()).or_default();
            entry.error = config.as_ref().err().cloned();
            if let Ok(config) = config.map(Arc::new) {
                entry.usable = Some(Versioned { version, config });
            }
        });
    }

    /// Stops a cluster's manager, and forgets the cluster. Nothing in it is deleted.
    pub fn remove(&self, name: &str) {
        self.note_success();
        if self.0.known.read().entries.contains_key(name) {
            tracing::info!(cluster = name, "Removing a cluster");
            self.change(|entries| drop(entries.remove(name)));
        }
    }

    /// [`Remove`](Self::remove)s each cluster but those whose names `keep` says yes to.
    pub fn retain(&self, mut keep: impl FnMut(&str) -> bool) {
        self.note_success();
        let names: Vec<_> = self.0.known.read().entries.keys().cloned().collect();
        for name in names.iter().filter(|name| !keep(name)) {
            self.remove(name);
        }
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<Str, Entry>)) {
        self.0.known.update(|known| {
            change(&mut known.entries);
            known.generation += 1;
        });
    }

    fn note_success(&self) {
        *self.0.health.lock() = Health {
            has_worked: true,
            failure: None,
        };
    }

    pub(super) fn known(&self) -> &Observable<Known> {
        &self.0.known
    }

    pub(super) fn is_provider_failing(&self) -> bool {
        self.0.health.lock().failure.is_some()
    }

    /// It fails only if the provider has never worked, so that a rollout stops at such a replica.
    pub(super) fn readiness(&self) -> Result<(), String> {
        let health = self.0.health.lock();
        match &health.failure {
            Some(failure) if !health.has_worked => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    /// Runs `provider` until it ends without a failure.
    pub(super) async fn follow(self, provider: &impl Provider) {
        let mut backoff = Backoff::default();
        loop {
            let began = Instant::now();
            let run = async { provider.run(self.clone()).await };
            let Some(failure) = failure_of(run).await else {
                return self.note_success();
            };
            let before = self.0.health.lock().failure.replace(failure.clone());
            if before.as_ref() != Some(&failure) {
                tracing::error!(
                    err = failure,
                    "Keeping the clusters, as their provider failed"
                );
            }
            tokio::time::sleep(backoff.after(began.elapsed())).await;
        }
    }
}

impl std::fmt::Debug for Clusters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let known = self.0.known.read();
        f.debug_set().entries(known.entries.keys()).finish()
    }
}

impl Entry {
    pub fn version(&self) -> Option<u64> {
        self.usable.as_ref().map(|usable| usable.version)
    }
}

/// It holds only within this process.
pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn check_name(name: &str) -> Result<(), Str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_allowed) {
        return Err(format!("its name must be 1 to {MAX_NAME} letters, digits, ., - and _").into());
    }
    Ok(())
}
