//! The control plane that tests share, and those that they have to themselves.

use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Runtime;
use trimtab_testenv::{
    AuditEntry, AuditLog, Binaries, Client, ControlPlane, ControlPlaneBuilder, Nodes, NodesBuilder,
};

use super::{Manager, Test, Which};

/// The name of an ignored test begins with one of these, which says how to run it.
pub const IGNORED_PREFIXES: [&str; 3] = ["slow_", "long_", "shared_"];

/// Every controller runs on the shared cluster, and none waits minutes for its next round.
const SHARED_FLAGS: &[&str] = &[
    "--controllers=*,bootstrapsigner,tokencleaner",
    "--allocate-node-cidrs",
    "--cluster-cidr=10.244.0.0/16",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--legacy-service-account-token-clean-up-period=1s",
];

/// The test that runs on this thread, without its modules.
pub(super) fn test_name() -> String {
    let thread = std::thread::current();
    let name = thread.name().and_then(|name| name.rsplit("::").next());
    name.unwrap_or("test").to_owned()
}

/// The runtime on which clients and simulated nodes live. Spawn a test's own servers and operators
/// on it.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Runtime::new().expect("a Tokio runtime starts"));
    &RUNTIME
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

/// One failed test must not fail the others by poisoning a lock.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Cluster {
    /// Every manager started here, for the logs of a failed test.
    pub managers: Mutex<Vec<Manager>>,
    pub client: Client,
    /// `None` on real nodes, where kubeadm has set up the control plane.
    local: Option<Local>,
    slot: Option<Arc<Slot>>,
}

/// A control plane on loopback, with simulated nodes.
pub(super) struct Local {
    pub nodes: Nodes,
    pub plane: ControlPlane,
    pub writes: Mutex<(AuditLog, Vec<AuditEntry>)>,
}

impl Cluster {
    fn start(
        plane: ControlPlaneBuilder,
        nodes: NodesBuilder,
        slot: Option<Arc<Slot>>,
    ) -> trimtab_testenv::Result<Self> {
        let plane = block_on(plane.audit().start())?;
        let nodes = block_on(nodes.start(plane.client()))?;
        let writes = Mutex::new((plane.audit_log()?, Vec::new()));
        Ok(Self {
            managers: Mutex::default(),
            client: plane.client().clone(),
            local: Some(Local {
                nodes,
                plane,
                writes,
            }),
            slot,
        })
    }

    /// The cluster that `start` sets up by other means.
    pub fn foreign(start: impl FnOnce() -> Client) -> Self {
        let slot = Some(Arc::new(Slot::take()));
        Self {
            managers: Mutex::default(),
            client: start(),
            local: None,
            slot,
        }
    }

    #[track_caller]
    pub fn local(&self) -> &Local {
        let local = self.local.as_ref();
        local.expect("this helper needs a control plane with simulated nodes")
    }

    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<trimtab_testenv::Result<Arc<Cluster>>> = LazyLock::new(|| {
            let cluster = Cluster::start(ControlPlane::builder(), Nodes::builder(), None)?;
            Manager::start(&cluster, Which::under_test(), SHARED_FLAGS)?;
            Ok(Arc::new(cluster))
        });
        SHARED
            .as_ref()
            .unwrap_or_else(|error| panic!("the shared cluster did not start: {error}"))
            .clone()
    }

    pub fn is_shared(&self) -> bool {
        self.slot.is_none()
    }
}

/// The right to run a control plane besides the shared one.
///
/// Only ignored tests may take a slot. That keeps the default run short, since a control plane
/// costs seconds of CPU, and no test thread of that run is ever blocked here.
struct Slot;

/// More control planes than this would starve each other of CPU.
static FREE_SLOTS: Mutex<usize> = Mutex::new(4);
static SLOT_FREED: Condvar = Condvar::new();

impl Slot {
    fn take() -> Self {
        // With `--test-threads=1` the thread is `main`, and does not tell the test's name.
        let test = test_name();
        assert!(
            test == "main" || IGNORED_PREFIXES.iter().any(|it| test.starts_with(it)),
            "{test} starts a control plane. Use the shared one, with Test::new(), or name the test \
             slow_{test} and mark it #[ignore = \"slow: starts a control plane\"]"
        );
        let free = SLOT_FREED.wait_while(lock(&FREE_SLOTS), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *lock(&FREE_SLOTS) += 1;
        SLOT_FREED.notify_one();
    }
}

/// Options for a cluster that one test has to itself. It costs several seconds of CPU, and starts
/// with no manager.
#[derive(Clone)]
#[must_use]
pub struct OwnCluster {
    plane: ControlPlaneBuilder,
    nodes: NodesBuilder,
}

impl OwnCluster {
    pub(super) fn new() -> Self {
        // A quick heartbeat lets a test shorten --node-monitor-grace-period.
        Self {
            plane: ControlPlane::builder(),
            nodes: Nodes::builder().heartbeat(Duration::from_secs(1)),
        }
    }

    /// The default is 3.
    pub fn nodes(self, count: usize) -> Self {
        Self {
            nodes: self.nodes.count(count),
            ..self
        }
    }

    /// How often each node renews its Lease. The default is a second.
    pub fn heartbeat(self, interval: Duration) -> Self {
        Self {
            nodes: self.nodes.heartbeat(interval),
            ..self
        }
    }

    /// For a test that starts the real scheduler.
    pub fn without_binding(self) -> Self {
        Self {
            nodes: self.nodes.bind(false),
            ..self
        }
    }

    pub fn api_server_flag(self, flag: &str) -> Self {
        Self {
            plane: self.plane.api_server_flag(flag),
            ..self
        }
    }

    /// The release of the API server and of the upstream manager, such as `1.33.4`.
    pub fn version(self, version: &str) -> Self {
        Self {
            plane: self.plane.binaries(Binaries::version(version)),
            ..self
        }
    }

    pub fn start(self) -> Test {
        self.start_in(Arc::new(Slot::take()))
    }

    /// Two clusters alike. They share one slot: a test that held one and waited for another could
    /// wait for ever.
    pub fn start_two(self) -> [Test; 2] {
        let slot = Arc::new(Slot::take());
        [self.clone().start_in(slot.clone()), self.start_in(slot)]
    }

    fn start_in(self, slot: Arc<Slot>) -> Test {
        let cluster = Cluster::start(self.plane, self.nodes, Some(slot));
        Test::on(Arc::new(cluster.unwrap_or_else(|error| {
            panic!("the cluster did not start: {error}")
        })))
    }
}

/// Runs `body`, which starts a control plane by other means, within the limit on those.
pub(super) fn with_slot<T>(body: impl FnOnce() -> T) -> T {
    let _slot = Slot::take();
    body()
}
