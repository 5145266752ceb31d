//! Simulated nodes: what kubelets and a scheduler would write, with no container behind it.

mod fit;
mod objects;
mod report;
mod state;
mod tasks;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use objects::PodInfo;
use state::Machine;
use tasks::{Shared, node_path, pod_path};

use crate::error::Context;
use crate::{Client, Error, Patch, Result};

/// What a simulated node makes of a pod. One that has exited stays so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum PodState {
    /// Left as it is: not bound, and its status not written. A deletion is still carried out.
    Untouched,
    /// Bound, with its containers being created.
    Pending,
    /// Running but not ready.
    Unready,
    /// Running and ready.
    #[default]
    Ready,
    /// Running, with its containers in CrashLoopBackOff after this many restarts.
    Crashing(u32),
    /// Its containers have exited with this code: `Succeeded` for 0, otherwise `Failed`.
    Exited(i32),
    /// As `Exited`, with the containers' `finishedAt`. A time in the past cuts a Job's backoff short.
    ExitedAt(i32, Timestamp),
}

/// What a simulated node does with a pod that is being deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// Reports that its containers exited with this code, and then removes it, as a kubelet does.
    Exit(i32),
    /// Leaves it terminating. Its [`PodState`] can still change.
    Hold,
}

impl Default for Shutdown {
    /// The exit code of a process that SIGTERM ends.
    fn default() -> Self {
        Self::Exit(143)
    }
}

/// Options for [`Nodes`].
#[derive(Debug, Clone)]
#[must_use]
pub struct NodesBuilder {
    count: usize,
    bind: bool,
    heartbeat: Duration,
}

impl NodesBuilder {
    /// How many nodes to begin with, named `node-0`, `node-1` and so on. The default is 3.
    pub fn count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// Whether to bind pods, which is the default. Switch it off when a real scheduler runs.
    ///
    /// A pod goes to the emptiest node that its node selector, required node affinity and tolerations allow, once it
    /// has no scheduling gate.
    pub fn bind(self, bind: bool) -> Self {
        Self { bind, ..self }
    }

    /// How often each node renews its Lease. The default is a kubelet's 10 seconds.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// Registers the nodes, or takes over those of the same names, and runs them on the current Tokio runtime.
    pub async fn start(self, client: &Client) -> Result<Nodes> {
        let shared = Arc::new(Shared {
            client: client.clone(),
            state: Default::default(),
            wake: Default::default(),
        });
        let mut nodes = Nodes {
            shared: shared.clone(),
            tasks: JoinSet::new(),
        };
        shared.state.lock().bind = self.bind;
        for index in 0..self.count {
            nodes.add(&format!("node-{index}"), json!({})).await?;
        }
        let (listed, known) = tokio::sync::oneshot::channel();
        nodes.tasks.spawn(shared.clone().follow_nodes());
        nodes.tasks.spawn(shared.clone().beat(self.heartbeat));
        nodes.tasks.spawn(shared.clone().follow_pods(listed));
        let known = tokio::time::timeout(Duration::from_secs(600), known).await;
        known
            .context("cannot list pods")?
            .context("cannot list pods")?;
        for _ in 0..16 {
            nodes.tasks.spawn(shared.clone().work());
        }
        Ok(nodes)
    }
}

/// Simulated nodes that bind, start, finish and remove pods, and renew their Leases, until this value is dropped.
///
/// Unless a script says otherwise, a pod turns ready at once, with an IPv4 and an IPv6 address at which nothing
/// listens. Pods on other nodes are left alone. A node whose object is deleted stops.
pub struct Nodes {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

impl std::fmt::Debug for Nodes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Nodes").field(&self.names()).finish()
    }
}

impl Nodes {
    /// Options, of which none is required.
    pub fn builder() -> NodesBuilder {
        NodesBuilder {
            count: 3,
            bind: true,
            heartbeat: Duration::from_secs(10),
        }
    }

    /// The nodes' names, sorted.
    pub fn names(&self) -> Vec<String> {
        self.shared.state.lock().machines.keys().cloned().collect()
    }

    /// Adds a ready node. `extra` may hold `metadata.labels`, `metadata.annotations` and a `spec`.
    pub async fn add(&self, name: &str, extra: Value) -> Result<()> {
        let client = &self.shared.client;
        let index = self.shared.change(|state| {
            state.machines_made += 1;
            state.machines_made - 1
        });
        let address = Ipv4Addr::from_bits(report::FIRST_NODE_ADDRESS.to_bits() + index);
        let mut node = report::node(name, address);
        for field in ["labels", "annotations"] {
            for (key, value) in extra["metadata"][field].as_object().into_iter().flatten() {
                node["metadata"][field][key] = value.clone();
            }
        }
        node["spec"] = extra["spec"].clone();
        match client.create("/api/v1/nodes", &node).await {
            Err(error) if error.code() != Some(409) => return Err(error),
            _ => {}
        }
        // Admission taints a new node as not ready, and no controller may be running to take that off.
        let taints = json!({"spec": {"taints": extra["spec"]["taints"]}});
        let node = client
            .patch_as(&node_path(name), Patch::Merge, &taints)
            .await?;
        self.shared.change(|state| {
            state.machines.insert(
                name.into(),
                Machine {
                    node,
                    address,
                    silent: false,
                    pods: 0,
                },
            );
            state.revisit_node(name, true);
        });
        self.shared.heartbeat(name).await
    }

    /// Cuts a node off: it renews no Lease, gets no pod and touches none.
    pub fn silence(&self, name: &str) -> Result<()> {
        self.set_silent(name, true)
    }

    /// Brings a silent node back. It reports itself and its pods again.
    pub async fn resume(&self, name: &str) -> Result<()> {
        self.set_silent(name, false)?;
        self.shared.heartbeat(name).await
    }

    fn set_silent(&self, name: &str, silent: bool) -> Result<()> {
        self.shared.change(|state| {
            let unknown = || Error::Other(format!("{name:?} is not a simulated node"));
            state.machines.get_mut(name).ok_or_else(unknown)?.silent = silent;
            state.revisit_node(name, true);
            Ok(())
        })
    }

    /// Decides the state of a namespace's pods, present and future, in place of any earlier script. The namespace `""`
    /// stands for all that have no script of their own.
    ///
    /// The script is asked again whenever a pod changes, so it should depend on the pod alone. It must not call back.
    pub fn script(&self, namespace: &str, script: impl Fn(&PodInfo) -> PodState + Send + 'static) {
        self.shared.change(|state| {
            state.scripts.insert(namespace.into(), Box::new(script));
            state.revisit_namespace(namespace);
        });
    }

    /// As [`script`](Self::script), for pods that are being deleted.
    pub fn script_shutdown(
        &self,
        namespace: &str,
        script: impl Fn(&PodInfo) -> Shutdown + Send + 'static,
    ) {
        self.shared.change(|state| {
            state.shutdowns.insert(namespace.into(), Box::new(script));
            state.revisit_namespace(namespace);
        });
    }

    /// Puts one pod in a state, whatever the script says, and waits until that is written or the pod has ended.
    /// A later pod of the same name follows the script.
    pub async fn set(&self, namespace: &str, name: &str, wanted: PodState) -> Result<()> {
        let path = pod_path(namespace, name);
        let uid_now = || async {
            Ok::<_, Error>(self.shared.client.get(&path).await?["metadata"]["uid"].take())
        };
        let first = uid_now().await?;
        let uid = first.as_str().unwrap_or_default();
        self.shared.change(|state| {
            state.overrides.insert(uid.into(), wanted);
            state.enqueue(uid);
        });
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(60) {
            let done = self
                .shared
                .state
                .lock()
                .pods
                .get(uid)
                .map(|it| it.reported == Some(wanted) || it.has_ended());
            // A pod that the simulation does not know is either too new for the watch, or gone.
            let gone = done.is_none()
                && uid_now().await.map_or_else(
                    |error| error.code() == Some(404),
                    |current| current != first,
                );
            if gone || done == Some(true) || wanted == PodState::Untouched {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Err(Error::Other(format!(
            "pod {namespace}/{name} did not become {wanted:?}: is it on a live simulated node?"
        )))
    }
}
