//! Simulated nodes: what kubelets and a scheduler would write, with no container behind it.
//!
//! They run on the in-memory server, and through `trimtab-testenv` on a real one.

mod client;
mod fit;
mod objects;
mod report;
mod script;
mod state;
mod tasks;

use std::{marker::PhantomData, net::Ipv4Addr, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{task::JoinSet, time::Instant};

pub use self::{
    client::{NodeClient, Observation},
    objects::{Node, PodInfo},
    script::{PodState, Shutdown},
};
use self::{
    state::Machine,
    tasks::{MERGE, Shared, node_path, pod_path},
};

/// How many pods the nodes work on at once.
const WORKERS: usize = 16;
const LIST_TIMEOUT: Duration = Duration::from_secs(600);
const SET_TIMEOUT: Duration = Duration::from_secs(60);

/// Options for [`Nodes`].
#[derive(Debug, Clone)]
#[must_use]
pub struct NodesBuilder<C> {
    client: PhantomData<C>,
    count: usize,
    bind: bool,
    heartbeat: Duration,
}

impl<C: NodeClient> NodesBuilder<C> {
    /// How many nodes to begin with, named `node-0`, `node-1` and so on. The default is 3.
    pub fn count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// Whether to bind pods, which is the default. Switch it off when a real scheduler runs.
    ///
    /// A pod goes to the emptiest node that its node selector, required node affinity and
    /// tolerations allow, once it has no scheduling gate.
    pub fn bind(self, bind: bool) -> Self {
        Self { bind, ..self }
    }

    /// How often each node renews its Lease. The default is a kubelet's 10 seconds.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// Registers the nodes, or takes over those of the same names, and runs them on the current
    /// Tokio runtime.
    pub async fn start(self, client: &C) -> Result<Nodes<C>, C::Error> {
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
        let Ok(Ok(())) = tokio::time::timeout(LIST_TIMEOUT, known).await else {
            return Err(C::error("cannot list pods".into()));
        };
        for _ in 0..WORKERS {
            nodes.tasks.spawn(shared.clone().work());
        }
        Ok(nodes)
    }
}

/// Simulated nodes that bind, start, finish and remove pods, and renew their Leases, until this
/// value is dropped.
///
/// Unless a script says otherwise, a pod turns ready at once, with an IPv4 and an IPv6 address at
/// which nothing listens. Pods on other nodes are left alone. A node whose object is deleted stops.
pub struct Nodes<C> {
    shared: Arc<Shared<C>>,
    tasks: JoinSet<()>,
}

impl<C: NodeClient> std::fmt::Debug for Nodes<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Nodes").field(&self.names()).finish()
    }
}

impl<C: NodeClient> Nodes<C> {
    /// Options, of which none is required.
    pub fn builder() -> NodesBuilder<C> {
        NodesBuilder {
            client: PhantomData,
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
    pub async fn add(&self, name: &str, extra: Value) -> Result<(), C::Error> {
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
        self.shared
            .create_if_missing("/api/v1/nodes", &node)
            .await?;
        // Admission taints a new node as not ready, and no controller may be running to take that
        // off.
        let taints = json!({"spec": {"taints": extra["spec"]["taints"]}});
        let node = self.shared.patch(&node_path(name), MERGE, &taints).await?;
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

    /// Runs nodes that the server has already, and writes nothing to their objects. One whose
    /// readiness is unknown is [silent](Self::silence).
    pub fn adopt(&self, nodes: impl IntoIterator<Item = Node>) {
        self.shared.change(|state| {
            for node in nodes {
                let address = report::FIRST_NODE_ADDRESS.to_bits() + state.machines_made;
                state.machines_made += 1;
                let machine = Machine {
                    address: Ipv4Addr::from_bits(address),
                    silent: node.status.ready() == "Unknown",
                    pods: 0,
                    node,
                };
                state.machines.insert(machine.node.name().into(), machine);
            }
            state.revisit_namespace("");
        });
    }

    /// Cuts a node off: it renews no Lease, gets no pod and touches none.
    pub fn silence(&self, name: &str) -> Result<(), C::Error> {
        self.set_silent(name, true)
    }

    /// Brings a silent node back. It reports itself and its pods again.
    pub async fn resume(&self, name: &str) -> Result<(), C::Error> {
        self.set_silent(name, false)?;
        self.shared.heartbeat(name).await
    }

    fn set_silent(&self, name: &str, silent: bool) -> Result<(), C::Error> {
        self.shared.change(|state| {
            let unknown = || C::error(format!("{name:?} is not a simulated node"));
            state.machines.get_mut(name).ok_or_else(unknown)?.silent = silent;
            state.revisit_node(name, true);
            Ok(())
        })
    }

    /// Decides the state of a namespace's pods, present and future, in place of any earlier script.
    /// The namespace `""` stands for all that have no script of their own.
    ///
    /// The script is asked again whenever a pod changes, so it should depend on the pod alone. It
    /// must not call back.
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

    /// Puts one pod in a state, whatever the script says, and waits until that is written or the
    /// pod has ended. A later pod of the same name follows the script.
    pub async fn set(&self, namespace: &str, name: &str, wanted: PodState) -> Result<(), C::Error> {
        let path = pod_path(namespace, name);
        let pod = self.shared.get(&path).await?;
        let uid = pod["metadata"]["uid"].as_str().unwrap_or_default();
        self.shared.change(|state| {
            state.overrides.insert(uid.into(), wanted);
            state.enqueue(uid);
        });
        let start = Instant::now();
        while start.elapsed() < SET_TIMEOUT {
            let has_reported = self.shared.state.lock().has_reported(uid, wanted);
            let is_done = match has_reported {
                Some(has_reported) => has_reported,
                // A pod that the nodes do not know is either too new for their watch, or gone.
                None => match self.shared.get(&path).await {
                    Ok(current) => current["metadata"]["uid"] != uid,
                    Err(error) => C::code(&error) == Some(404),
                },
            };
            if is_done || wanted == PodState::Untouched {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Err(C::error(format!(
            "pod {namespace}/{name} did not become {wanted:?}: is it on a live simulated node?"
        )))
    }
}
