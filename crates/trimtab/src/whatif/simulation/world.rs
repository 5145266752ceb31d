//! The copy with all who act on it: the controllers, the kubelets, a scheduler and the drivers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::JoinHandle;
use trimtab_api::Time;
use trimtab_controllers::{features::Features, options::Options, registry::Selection};
use trimtab_runtime::{Config, Manager, client::RateLimit, discovery::Catalog, manager};
use trimtab_world::{
    Connection, Server,
    nodes::{Node, Nodes, PodState},
};

use super::{
    admission::RealAdmission,
    bridge::Bridge,
    drivers::Drivers,
    endpoints::Tallies,
    loading,
    quota::Quotas,
    records::{Records, Shared},
    rest::Patience,
    scheduler::Scheduler,
};
use crate::{
    json::{items, text},
    whatif::{change::Step, copy::Excerpt, kinds::POD},
};

/// Those that make and delete pods, claims and volumes. Left out are those that act by the clock or
/// by metrics, and those whose work a part of a cluster cannot show.
const CONTROLLERS: [&str; 16] = [
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "node-lifecycle-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "statefulset-controller",
    "taint-eviction-controller",
];

/// Heartbeats would be most of the work. So no node sends or needs one within a simulation.
const NEVER: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long a pod takes to start or to stop. The controllers must be quicker, as they really are:
/// only then does a rollout take as many pods down at once as it may.
const POD_TIME: Duration = Duration::from_secs(5);
/// A real pod that has been pending for longer may never start.
const USUAL_START: Duration = Duration::from_secs(120);
const TICK: Duration = Duration::from_secs(1);

pub struct World {
    pub server: Server,
    pub records: Shared,
    pub nodes: Nodes<Connection>,
    pub catalog: Arc<Catalog>,
    scheduler: Scheduler,
    drivers: Drivers,
    patience: Patience,
    manager: JoinHandle<trimtab_runtime::Result<()>>,
}

impl World {
    pub async fn start(
        bridge: Bridge,
        excerpt: &Excerpt,
        steps: &[Step],
        features: Features,
    ) -> Result<Self> {
        let server = Server::new();
        let catalog = bridge.remote().catalog.clone();
        loading::define_kinds(&server, excerpt, steps)?;
        let records = Arc::new(Mutex::new(Records {
            history: Default::default(),
            inventory: Default::default(),
            endpoints: Tallies::new(excerpt.other_pods.clone()),
            quotas: Quotas::new(features),
            doubts: Default::default(),
            commits: 0,
        }));
        let observer = records.clone();
        server.observe(move |commit| observer.lock().record(commit));
        loading::load(&server, excerpt, &catalog)?;
        let loaded = {
            let Records {
                history,
                inventory,
                quotas,
                commits,
                ..
            } = &mut *records.lock();
            history.end_loading();
            quotas.end_loading(inventory);
            *commits
        };
        server.set_admission(RealAdmission::new(bridge.clone(), records.clone(), steps));

        let patience = Patience::new(loaded);
        let connection = server.connect("manager");
        // A million new pods could all be made between two looks at the limit.
        let most_commits = patience.most_commits();
        let counted = records.clone();
        connection.script(move |_| {
            let records = counted.lock();
            let is_over = records.commits > most_commits || records.history.is_looping();
            is_over.then_some(trimtab_world::Fault::Delay(NEVER))
        });
        Ok(Self {
            nodes: start_kubelets(&server, excerpt).await?,
            manager: start_manager(connection, features)?,
            scheduler: Scheduler::new(bridge, excerpt),
            drivers: Drivers::new(excerpt),
            patience,
            server,
            records,
            catalog,
        })
    }

    pub fn begin_change(&mut self) {
        self.scheduler.begin_change();
        self.drivers.begin_change();
        let mut records = self.records.lock();
        records.history.begin_change();
        records.endpoints.begin_change();
        records.doubts = Default::default();
    }

    /// Lets a second pass, and says whether there is any point in waiting for more.
    pub async fn tick(&mut self) -> Result<bool> {
        tokio::time::sleep(TICK).await;
        if self.manager.is_finished() {
            (&mut self.manager).await??;
            bail!("the simulated controllers stopped");
        }
        let commits = self.records.lock().commits;
        let has_changed = self.patience.note(commits);
        if self.limit_reached().is_some() {
            return Ok(false);
        }
        if has_changed {
            self.scheduler.schedule(&self.server, &self.records)?;
            self.drivers.act(&self.server, &self.records)?;
        }
        Ok(!self.patience.is_at_rest(&self.records.lock().history))
    }

    pub async fn come_to_rest(&mut self) -> Result<()> {
        while self.tick().await? {}
        Ok(())
    }

    /// What has been used up, if the simulation was cut short.
    pub fn limit_reached(&self) -> Option<String> {
        self.patience.limit_reached(&self.records.lock().history)
    }
}

/// Whether a pod has only just come to its node, and shows no fault.
fn is_starting(pod: &Value) -> bool {
    let created = Time::deserialize(&pod["metadata"]["creationTimestamp"]).unwrap_or_default();
    let lists = ["/status/containerStatuses", "/status/initContainerStatuses"];
    let is_sound = |container: &Value| {
        let waits_for = text(container, "/state/waiting/reason");
        ["", "ContainerCreating", "PodInitializing"].contains(&waits_for)
            && container["restartCount"] == 0
    };
    pod["status"]["phase"] == "Pending"
        && Time::now().since(created) < USUAL_START
        && lists.iter().flat_map(|list| items(pod, list)).all(is_sound)
}

/// New pods become ready, and so do those that are starting. The others stay as they are.
async fn start_kubelets(server: &Server, excerpt: &Excerpt) -> Result<Nodes<Connection>> {
    let connection = server.connect("nodes");
    connection.lag_watches("pods", POD_TIME);
    let nodes = Nodes::builder().count(0).bind(false).heartbeat(NEVER);
    let nodes = nodes.start(&connection).await?;
    let placed = excerpt.items().filter(|it| {
        it.kind == POD && it.json["spec"]["nodeName"].is_string() && !is_starting(&it.json)
    });
    let placed: HashSet<_> = placed.map(|it| it.uid().to_owned()).collect();
    nodes.script("", move |pod| {
        if placed.contains(pod.uid()) {
            PodState::Untouched
        } else {
            PodState::Ready
        }
    });
    let all: Result<Vec<_>, _> = server
        .objects("nodes")
        .iter()
        .map(|it| Node::deserialize(&***it))
        .collect();
    nodes.adopt(all.map_err(|error| anyhow!("cannot copy a node: {error}"))?);
    Ok(nodes)
}

fn start_manager(
    connection: Connection,
    features: Features,
) -> Result<JoinHandle<trimtab_runtime::Result<()>>> {
    let mut options = manager::Options::default();
    options.cluster.rate_limit = RateLimit::None;
    options.sync_timeout = None;
    let mut manager = Manager::new(Config::from_transport(connection), options)?;
    let mut options = Options::default();
    options.node_lifecycle.monitor_grace_period = NEVER;
    options.node_lifecycle.startup_grace_period = NEVER;
    options.pod_gc.terminated_threshold = None;
    Selection::parse(&CONTROLLERS)?.install(&mut manager, &options, features, false)?;
    Ok(tokio::spawn(manager.run_until(std::future::pending())))
}
