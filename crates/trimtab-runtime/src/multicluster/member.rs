//! One member cluster, for as long as this replica has it: its Lease, and within that one manager
//! after another.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};
use trimtab_api::Str;

use super::{
    leases::Leases,
    provider::{Clusters, Entry, Known, Versioned},
    restart::{Backoff, failure_of},
    status::{Held, Statuses, starting},
};
use crate::{
    Cluster, Config, Failure, Manager,
    gate::{Gate, Leadership},
    manager::{self, Checked, MemberState, Monitor},
    metrics,
    progress::{self, Ending, Progress, Stage},
    scope::Scope,
};

const FIRST_CHECK: Duration = Duration::from_millis(125);
const CHECK_PERIOD: Duration = Duration::from_secs(2);
/// A health check that fails for this long restarts the member, as a kubelet would a process.
const UNHEALTHY_LIMIT: Duration = Duration::from_secs(30);

type SetUp = Box<dyn Fn(&mut Manager) -> Result<(), Failure> + Send + Sync>;

/// What each member's manager is made from.
pub(super) struct Blueprint {
    pub clusters: Clusters,
    pub statuses: Arc<Statuses>,
    pub options: manager::Options,
    pub set_up: SetUp,
}

pub(super) struct Member {
    blueprint: Arc<Blueprint>,
    name: Str,
    gate: Arc<Gate>,
    span: Span,
    stop: CancellationToken,
}

impl Member {
    pub fn new(blueprint: Arc<Blueprint>, name: Str, stop: CancellationToken) -> Self {
        let management = blueprint.clusters.management().gate();
        let gate = Gate::new(management.dry_run);
        if let Some(observer) = management.observer.get() {
            let observer = progress::of_member(observer.clone(), name.clone());
            gate.observer.get_or_init(|| observer);
        }
        Self {
            // At this level no filter lets a line pass without it.
            span: tracing::error_span!(parent: None, "member", cluster = name.as_str()),
            gate: Arc::new(gate),
            blueprint,
            name,
            stop,
        }
    }

    /// Runs the cluster until the stop. With `leases`, it also ends if the cluster's Lease is
    /// refused or lost.
    pub async fn run(self, leases: Option<Arc<Leases>>) {
        let _closes = ClosesGate(&self.gate);
        let span = self.span.clone();
        match leases {
            Some(leases) => self.run_under_lease(&leases).instrument(span).await,
            None => self.keep_running().instrument(span).await,
        }
    }

    async fn run_under_lease(&self, leases: &Leases) {
        self.gate.set_leadership(Leadership::Lacking);
        let mut elector = leases.elector_of_cluster(&self.name, self.gate.clone());
        if !elector.try_acquire().await {
            return;
        }
        tokio::select! {
            biased;
            cause = elector.hold() => {
                return tracing::warn!(err = cause, "Lost the cluster's Lease");
            }
            () = self.keep_running() => {}
        }
        elector.step_down();
        if !self.gate.is_settled() {
            tracing::warn!("Letting the Lease expire, since a write may still take effect");
        } else if let Err(error) = elector.release().await {
            tracing::warn!(err = %error, "Cannot release the Lease; it will expire");
        }
    }

    async fn keep_running(&self) {
        let Blueprint {
            clusters, statuses, ..
        } = &*self.blueprint;
        let held = statuses.hold(self.name.clone(), self.gate.journal.clone());
        let mut backoff = Backoff::default();
        loop {
            let usable = |known: &Known| known.entries.get(&self.name)?.usable.clone();
            let Versioned { version, config } = tokio::select! {
                biased;
                () = self.stop.cancelled() => break,
                versioned = clusters.known().wait_for(usable) => versioned,
            };
            tracing::info!(server = config.server(), "Starting the cluster's manager");
            let began = Instant::now();
            let failure = failure_of(self.run_manager(&config, version, &held)).await;
            let mut ended = None;
            held.update(|status| {
                ended = status.monitor.take();
                status.state = failure.clone().map_or_else(starting, MemberState::NotReady);
                status.restarts += u64::from(failure.is_some());
            });
            drop(ended);
            self.tell_observer(failure.as_deref());
            if let Some(failure) = failure {
                let pause = backoff.after(began.elapsed());
                tracing::error!(err = failure, ?pause, "The cluster's manager failed");
                let _ = tokio::time::timeout(pause, self.superseded(version)).await;
            }
        }
        self.tell_observer(None);
        tracing::info!("Stopped the cluster's manager");
    }

    /// A test hears of a manager's failure as it does of a reconcile's.
    fn tell_observer(&self, error: Option<&str>) {
        let Some(observer) = self.gate.observer.get() else {
            return;
        };
        let ending = Ending {
            error,
            is_routine: false,
            is_retried: error.is_some(),
            requeue_after: None,
        };
        observer(&Progress {
            controller: "the manager".into(),
            stage: Stage::Ended("its run".into(), ending),
        });
    }

    /// Returns on the stop, or once the cluster's configuration is no longer this one.
    async fn superseded(&self, version: u64) {
        let current = |known: &Known| known.entries.get(&self.name).and_then(Entry::version);
        let known = self.blueprint.clusters.known();
        let changed = known.wait_until(|known| current(known) != Some(version));
        self.stop.run_until_cancelled(changed).await;
    }

    async fn run_manager(
        &self,
        config: &Config,
        version: u64,
        held: &Held<'_>,
    ) -> Result<(), Failure> {
        let scope = Scope::of_member(self.name.clone(), self.span.clone());
        let _closes = ClosesScope(&scope);
        let cluster = self.connect(config.clone(), scope.clone()).await?;
        let mut manager = Manager::around(cluster, self.blueprint.options.clone());
        scope.enter(|| (self.blueprint.set_up)(&mut manager))?;
        let monitor = manager.monitor();
        held.update(|status| status.monitor = Some(monitor.clone()));

        let mut unhealthy = None;
        let ending = async {
            tokio::select! {
                biased;
                () = self.superseded(version) => {}
                cause = self.watch_health(&monitor, held) => unhealthy = Some(cause),
            }
        };
        scope.within(Box::pin(manager.run_until(ending))).await?;
        unhealthy.map_or(Ok(()), |cause| Err(cause.into()))
    }

    async fn connect(&self, config: Config, scope: Scope) -> Result<Cluster, Failure> {
        let management = self.blueprint.clusters.management().clone();
        let options = self.blueprint.options.cluster.clone();
        let gate = self.gate.clone();
        let may_read_files = config.transport.is_none();
        let connect = move || management.member(gate, config, options, scope);
        if may_read_files {
            Ok(tokio::task::spawn_blocking(connect).await??)
        } else {
            Ok(connect()?)
        }
    }

    /// Keeps the member's state current. Returns once a health check has failed for too long.
    async fn watch_health(&self, monitor: &Monitor, held: &Held<'_>) -> String {
        let mut pause = FIRST_CHECK;
        let mut last_healthy = Instant::now();
        loop {
            sleep(pause).await;
            pause = CHECK_PERIOD.min(pause * 2);
            let unhealthy = first_failure(monitor.health());
            match &unhealthy {
                Some(cause) if last_healthy.elapsed() >= UNHEALTHY_LIMIT => return cause.clone(),
                Some(_) => {}
                None => last_healthy = Instant::now(),
            }
            let problem = unhealthy
                .or_else(|| broken_watch(monitor.cluster()))
                .or_else(|| first_failure(monitor.readiness()));
            let state = problem.map_or(MemberState::Ready, MemberState::NotReady);
            let mut was_ready = false;
            held.update(|status| {
                was_ready = status.state == MemberState::Ready;
                status.state = state.clone();
            });
            match state {
                MemberState::Ready if !was_ready => {
                    tracing::info!("The cluster is ready");
                    self.tell_observer(None);
                }
                MemberState::NotReady(err) if was_ready => {
                    tracing::warn!(err, "The cluster is not ready");
                }
                _ => {}
            }
        }
    }
}

fn first_failure(checks: Vec<Checked>) -> Option<String> {
    let describe = |Checked { name, failure }| Some(format!("{name}: {}", failure?));
    checks.into_iter().find_map(describe)
}

/// A kind that is missing or forbidden may be optional, so that is left to the readiness checks.
fn broken_watch(cluster: &Cluster) -> Option<String> {
    let informers = cluster.cache().informers();
    let mut errors = informers.iter().filter_map(|informer| informer.error());
    let error = errors.find(|error| !matches!(error.code(), Some(403 | 404)));
    error.map(|error| error.to_string())
}

/// Keeps a client that has outlived its member from writing.
struct ClosesGate<'a>(&'a Gate);

impl Drop for ClosesGate<'_> {
    fn drop(&mut self) {
        self.0.set_leadership(Leadership::Lacking);
    }
}

/// Ends a manager's background tasks and its series, however the manager itself ends.
struct ClosesScope<'a>(&'a Scope);

impl Drop for ClosesScope<'_> {
    fn drop(&mut self) {
        self.0.close();
        if let Some(name) = self.0.name() {
            metrics::forget_member(name);
        }
    }
}
