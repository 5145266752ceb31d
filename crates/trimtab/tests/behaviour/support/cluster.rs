//! The control plane that tests share, and those that they have to themselves.

use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Runtime;
use trimtab_testenv::{
    AuditEntry, AuditLog, Binaries, ControlPlane, ControlPlaneBuilder, Nodes, NodesBuilder,
};

use super::{Manager, Test, Which};

/// The runtime on which clients and simulated nodes live. Spawn a test's own servers and operators on it.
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
    pub nodes: Nodes,
    pub plane: ControlPlane,
    pub writes: Mutex<(AuditLog, Vec<AuditEntry>)>,
    slot: Option<Arc<Slot>>,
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
            nodes,
            plane,
            writes,
            slot,
        })
    }

    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<trimtab_testenv::Result<Arc<Cluster>>> = LazyLock::new(|| {
            let cluster = Cluster::start(ControlPlane::builder(), Nodes::builder(), None)?;
            Manager::start(&cluster, Which::under_test(), &[])?;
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

/// The right to run a control plane besides the shared one. More than two would starve each other of CPU.
struct Slot;

static FREE_SLOTS: (Mutex<usize>, Condvar) = (Mutex::new(2), Condvar::new());

impl Slot {
    fn take() -> Self {
        let free = FREE_SLOTS
            .1
            .wait_while(lock(&FREE_SLOTS.0), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *lock(&FREE_SLOTS.0) += 1;
        FREE_SLOTS.1.notify_one();
    }
}

/// Options for a cluster that one test has to itself. It costs several seconds of CPU, and starts with no manager.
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

    /// The release of the API server and of Go's manager, such as `1.33.4`.
    pub fn version(self, version: &str) -> Self {
        Self {
            plane: self.plane.binaries(Binaries::version(version)),
            ..self
        }
    }

    pub fn start(self) -> Test {
        self.start_in(Arc::new(Slot::take()))
    }

    /// Two clusters alike. They share one slot: a test that held one and waited for another could wait for ever.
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
