//! Fleets on in-memory servers. The process has one page of metrics, so each test gives its
//! clusters names of their own.

mod members;
mod providers;
mod replicas;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use trimtab_world::{Connection, Server};

use super::Clusters;
use crate::{
    Action, Client, Config, Failure, Manager, Request, Result,
    election::Election,
    kind,
    manager::{MemberState, Monitor, Options, Stop},
    test_cluster::{MAPS, key, named, pass},
};

/// A management cluster, and members that each have the ConfigMap `a`.
struct World {
    management: Server,
    members: BTreeMap<String, Server>,
    usage: Arc<Mutex<Usage>>,
}

#[derive(Default)]
struct Usage {
    /// The replica that runs each cluster.
    running: BTreeMap<String, String>,
    starts: usize,
    overlaps: usize,
}

struct Replica {
    connection: Connection,
    monitor: Monitor,
    clusters: Clusters,
    stop: CancellationToken,
    task: JoinHandle<Result<()>>,
}

/// Notes a cluster as running while it lives.
struct Run(Arc<Mutex<Usage>>, String);

impl Run {
    fn begin(usage: Arc<Mutex<Usage>>, cluster: String, replica: String) -> Self {
        let mut locked = usage.lock();
        let other = locked.running.insert(cluster.clone(), replica);
        locked.starts += 1;
        locked.overlaps += usize::from(other.is_some());
        drop(locked);
        Self(usage, cluster)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.0.lock().running.remove(&self.1);
    }
}

/// Writes the cluster's name into each ConfigMap.
async fn stamp(request: Request, client: Client) -> Result<Action, Failure> {
    if let Some(map) = client.get::<ConfigMap>(&request).await? {
        let data = [("cluster".into(), client.cluster_name().into())].into();
        client.modify(&map, |map| map.data = Some(data)).await?;
    }
    Ok(Action::Done)
}

fn add_stamper(member: &mut Manager) {
    let stamper = member.controller("stamper");
    stamper.for_(kind::<ConfigMap>()).reconcile(stamp);
}

impl World {
    /// Its members are `PREFIX-0` and so on.
    fn new(prefix: &str, members: usize) -> Self {
        let member = |index| {
            let server = Server::new();
            server.create(MAPS, &named("a")).unwrap();
            (format!("{prefix}-{index}"), server)
        };
        Self {
            management: Server::new(),
            members: (0..members).map(member).collect(),
            usage: Arc::default(),
        }
    }

    /// A replica in an election, which stamps every member.
    async fn join(&self, identity: &str) -> Replica {
        let usage = self.usage.clone();
        let replica = identity.to_owned();
        let set_up = move |member: &mut Manager| {
            add_stamper(member);
            let run = (
                usage.clone(),
                member.cluster().name().to_owned(),
                replica.clone(),
            );
            member.add("usage", move |stop: Stop| {
                let run = Run::begin(run.0.clone(), run.1.clone(), run.2.clone());
                async move {
                    let _run = run;
                    stop.requested().await;
                    pass(1).await;
                    Ok(())
                }
            });
            Ok(())
        };
        let replica = self.start(Some(identity), set_up).await;
        self.insert_all(&replica);
        replica
    }

    /// A replica that knows no cluster yet. Without an identity there is no election.
    async fn start(
        &self,
        identity: Option<&str>,
        set_up: impl Fn(&mut Manager) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Replica {
        self.start_with(identity, |_| {}, set_up).await
    }

    /// `set_up_own` adds to the replica's own manager.
    async fn start_with(
        &self,
        identity: Option<&str>,
        set_up_own: impl FnOnce(&mut Manager),
        set_up: impl Fn(&mut Manager) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Replica {
        let election = identity.map(|identity| Election {
            identity: identity.into(),
            campaign_again: true,
            ..Election::new(key("operator"))
        });
        let options = Options {
            election,
            ..Options::default()
        };
        let connection = self.management.connect("replica");
        let config = Config::from_transport(connection.clone());
        let mut manager = Manager::new(config, options).unwrap();
        set_up_own(&mut manager);
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let provider = move |clusters: Clusters| {
            sender.send(clusters).unwrap();
            async { Ok(()) }
        };
        manager.add_provider(provider, Default::default(), set_up);
        let monitor = manager.monitor();
        let stop = CancellationToken::new();
        let task = tokio::spawn(manager.run_until(stop.clone().cancelled_owned()));
        Replica {
            clusters: receiver.recv().await.unwrap(),
            connection,
            monitor,
            stop,
            task,
        }
    }

    fn insert(&self, replica: &Replica, name: &str, version: u32) -> Connection {
        let connection = self.members[name].connect(&format!("version {version}"));
        let config = Config::from_transport(connection.clone());
        replica.clusters.insert(name, version, Ok(config));
        connection
    }

    fn insert_all(&self, replica: &Replica) {
        for name in self.members.keys() {
            self.insert(replica, name, 1);
        }
    }

    /// How many clusters each replica runs, in rising order. None may ever have run twice.
    fn shares(&self) -> Vec<usize> {
        let usage = self.usage.lock();
        assert_eq!(usage.overlaps, 0);
        let mut shares = BTreeMap::<_, usize>::new();
        for replica in usage.running.values() {
            *shares.entry(replica).or_default() += 1;
        }
        let mut shares: Vec<_> = shares.into_values().collect();
        shares.sort();
        shares
    }

    fn take_starts(&self) -> usize {
        std::mem::take(&mut self.usage.lock().starts)
    }

    fn create_everywhere(&self, map: &str) {
        for server in self.members.values() {
            server.create(MAPS, &named(map)).unwrap();
        }
    }

    /// The members whose ConfigMap of this name lacks their stamp.
    fn unstamped(&self, map: &str) -> Vec<&str> {
        let lacks = |(name, server): &(&String, &Server)| {
            server.get(&format!("{MAPS}/{map}")).unwrap()["data"]["cluster"] != **name
        };
        let members = self.members.iter().filter(lacks);
        members.map(|(name, _)| name.as_str()).collect()
    }

    fn lease_names(&self) -> Vec<String> {
        let leases = self.management.objects("leases.coordination.k8s.io");
        leases.iter().map(|it| it.name().to_owned()).collect()
    }
}

impl Replica {
    fn states(&self) -> Vec<MemberState> {
        let members = self.monitor.members().into_iter();
        members.map(|member| member.state).collect()
    }

    /// The lines of the metrics about clusters whose names begin so.
    fn series(&self, prefix: &str) -> Vec<String> {
        let page = self.monitor.metrics();
        let label = format!("cluster=\"{prefix}");
        let lines = page.lines().filter(|line| line.contains(&label));
        lines.map(String::from).collect()
    }

    fn is_well(&self) -> bool {
        let checks = [self.monitor.health(), self.monitor.readiness()].concat();
        !self.task.is_finished() && checks.iter().all(|check| check.failure.is_none())
    }

    async fn leave(self) {
        self.stop.cancel();
        self.task.await.unwrap().unwrap();
    }
}

const NONE: [&str; 0] = [];

fn alive_tasks() -> usize {
    let runtime = tokio::runtime::Handle::current();
    runtime.metrics().num_alive_tasks()
}
