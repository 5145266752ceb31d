//! The manager runs controllers and other runnables around one cache and one election.

pub(crate) mod extensions;
mod lifecycle;
#[cfg(test)]
mod lifecycle_tests;
mod members;
mod monitor;
mod permissions;
#[cfg(test)]
mod permissions_tests;
#[cfg(test)]
mod readiness_tests;
mod runnable;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};

use self::runnable::NamedRunnable;
use crate::{
    Cluster, Config, Error, Result, cluster,
    controller::{AnyController, Builder, Registrar},
    election::Election,
    gate::Leadership,
    queue::QueueKey,
    rbac::Rule,
};

pub(crate) use members::Members;
pub use members::{Member, MemberState};
pub use monitor::{Checked, Monitor};
pub use runnable::{Runnable, Stop};

/// The settings of a [`Manager`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The client and the cache.
    pub cluster: cluster::Options,
    /// Leader election. It is off by default, which is safe only with a single replica.
    pub election: Option<Election>,
    /// How long a controller waits for each of its caches before the manager fails. The default is
    /// two minutes. With `None` it waits for ever, and a denied watch makes the manager unready
    /// only if it is a controller's.
    pub sync_timeout: Option<Duration>,
    /// How long running reconciles get to finish on a stop. The default is 30 s.
    pub grace_period: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cluster: cluster::Options::default(),
            election: None,
            sync_timeout: Some(Duration::from_secs(120)),
            grace_period: Duration::from_secs(30),
        }
    }
}

/// Starts, in this order: runnables that need no leadership, the caches, and on winning the
/// election the controllers and the other runnables. It stops them in reverse.
pub struct Manager {
    options: Options,
    cluster: Cluster,
    other_clusters: Vec<Cluster>,
    runnables: Vec<NamedRunnable>,
    /// The rules that are no controller's, each with who declared it.
    rules: Vec<(String, Rule)>,
    monitor: Monitor,
    /// The first mistake in the set-up. Builders stay infallible, and `run` reports it.
    setup_error: Option<String>,
    /// Requested when the manager begins to end, and so before any runnable's own stop.
    pub(crate) ending: Stop,
}

impl Manager {
    /// A manager without controllers. No connection is made yet.
    pub fn new(config: Config, options: Options) -> Result<Self> {
        let cluster = Cluster::new(config, options.cluster.clone())?;
        if let Some(election) = &options.election {
            election.validate().map_err(Error::config)?;
            if options.cluster.dry_run {
                return Err(Error::Config(
                    "a dry run must not take the Lease from a real leader".into(),
                ));
            }
            cluster.gate().set_leadership(Leadership::Lacking);
        }
        Ok(Self::around(cluster, options))
    }

    pub(crate) fn around(cluster: Cluster, options: Options) -> Self {
        let monitor = Monitor::new(cluster.clone());
        monitor.parts.write().tolerates_unlistable_kinds = options.sync_timeout.is_none();
        Self {
            options,
            cluster,
            other_clusters: Vec::new(),
            runnables: Vec::new(),
            rules: Vec::new(),
            monitor,
            setup_error: None,
            ending: Stop::default(),
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// The cluster that it manages.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Connects to another cluster. Its cache runs with the manager's, and its writes need the
    /// manager's leadership. For clusters that come and go, see
    /// [`multicluster`](crate::multicluster).
    pub fn add_cluster(&mut self, config: Config, options: cluster::Options) -> Result<Cluster> {
        let cluster = Cluster::behind(self.cluster.shared_gate(), config, options)?;
        self.other_clusters.push(cluster.clone());
        Ok(cluster)
    }

    /// Begins a controller that reconciles objects. Its name must be unique; logs, metrics and
    /// events show it.
    pub fn controller(&mut self, name: &str) -> Builder<'_> {
        Builder::new(self, name)
    }

    /// Begins a controller with a key type of its own.
    pub fn controller_of<K: QueueKey>(&mut self, name: &str) -> Builder<'_, K> {
        Builder::new(self, name)
    }

    /// Adds a runnable. Its name is for error messages.
    pub fn add(&mut self, name: &str, runnable: impl Runnable) {
        for rule in runnable.rbac() {
            self.rules.push((format!("the runnable {name}"), rule));
        }
        self.runnables.push(NamedRunnable::new(name, runnable));
    }

    /// Adds a check that tells whether the process should be restarted. It must be quick.
    pub fn add_health_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) {
        self.monitor
            .parts
            .write()
            .health
            .push((name.into(), Box::new(check)));
    }

    /// Adds a check that tells whether the process should get traffic. It must be quick.
    pub fn add_readiness_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) {
        self.monitor
            .parts
            .write()
            .readiness
            .push((name.into(), Box::new(check)));
    }

    /// A handle to the manager's health, readiness and metrics.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Runs until SIGINT or SIGTERM, and then stops gracefully. A second signal cuts that short.
    pub async fn run(self) -> Result<()> {
        self.run_with_signals(std::future::pending()).await
    }

    async fn run_with_signals(self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        let listen = |kind| {
            signal(kind).map_err(|error| Error::config_from("cannot listen for signals", error))
        };
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let stop = tokio_util::sync::CancellationToken::new();
        let signals = async {
            for _ in 0..2 {
                futures::future::select(interrupt.recv().boxed(), terminate.recv().boxed()).await;
                stop.cancel();
            }
        };
        let either = async {
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                () = shutdown => {}
            }
        };
        tokio::select! {
                   biased;
                   result = self.run_until(either) => result,
                   () = signals => Err(Error::Runnable {
                       name: "manager".into(),
                       cause: "a second signal cut the stop short".into(),
        source: None,
                   }),
               }
    }

    /// Runs until `shutdown` completes, and then stops gracefully.
    pub async fn run_until(self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        match &self.setup_error {
            Some(setup_error) => Err(Error::config(setup_error.clone())),
            None => self.run_lifecycle(std::pin::pin!(shutdown)).await,
        }
    }

    fn controllers(&self) -> Vec<Arc<dyn AnyController>> {
        self.monitor.parts.read().controllers.clone()
    }

    fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        std::iter::once(&self.cluster).chain(&self.other_clusters)
    }
}

impl Registrar for Manager {
    fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    fn sync_timeout(&self) -> Option<Duration> {
        self.options.sync_timeout
    }

    fn add_controller(&mut self, controller: Arc<dyn AnyController>) {
        let name = controller.name();
        if self.controllers().iter().any(|known| known.name() == name) {
            self.reject(format!("two controllers are named {name}"));
            return;
        }
        self.monitor
            .parts
            .write()
            .controllers
            .push(controller.clone());
        self.runnables
            .push(NamedRunnable::of_controller(controller));
    }

    fn reject(&mut self, mistake: String) {
        self.setup_error.get_or_insert(mistake);
    }
}
