//! The in-memory world, served on loopback to a trimtab that runs as another process.

mod credentials;
mod front;

use std::{
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::oneshot;
use trimtab_testenv::Process;
use trimtab_world::{Connection, Server, nodes::Nodes};

pub use self::front::Entry;
use self::{credentials::Credentials, front::Front};
use crate::{
    Args,
    manager::{self, Manager, Which},
};

/// The names of the connections.
pub const CLIENTS: &str = "clients";
const KUBELETS: &str = "kubelets";

const POLL: Duration = Duration::from_millis(50);
/// Longer than any one wait takes.
const PATIENCE: Duration = Duration::from_secs(300);

/// The trimtab program, and the flags that the user gave it.
pub struct Program {
    path: PathBuf,
    flags: Vec<String>,
}

impl Program {
    pub fn of(args: &Args) -> Result<Self> {
        Ok(Self {
            path: args.trimtab.clone().map_or_else(manager::build, Ok)?,
            flags: args.common_flags(),
        })
    }
}

pub struct World {
    pub server: Server,
    pub nodes: Nodes<Connection>,
    front: Arc<Front>,
    credentials: Credentials,
    _serving: oneshot::Sender<()>,
}

/// Of one length, so that a copy of an encoded pod can take any node's.
pub fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

impl World {
    pub async fn start(node_count: usize) -> Result<Self> {
        let server = Server::new();
        let kubelets = server.connect(KUBELETS);
        let nodes = Nodes::builder().count(0).start(&kubelets).await?;
        let add = async |index| nodes.add(&node_name(index), json!({})).await;
        let added = stream::iter(0..node_count).map(&add).buffer_unordered(64);
        added.try_collect::<()>().await?;

        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let credentials = Credentials::new(socket.local_addr()?)?;
        let front = Arc::new(Front {
            server: server.clone(),
            connection: server.connect(CLIENTS),
            workers: tokio::runtime::Handle::current(),
            log: Default::default(),
            longest_stall: Default::default(),
        });
        Ok(Self {
            _serving: front.clone().start(socket, credentials.tls.clone())?,
            server,
            nodes,
            front,
            credentials,
        })
    }

    /// With its account, so that pods are admitted before a manager runs.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        let named = |name| json!({"metadata": {"name": name}});
        self.server.create("/api/v1/namespaces", &named(name))?;
        let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
        self.server.create(&accounts, &named("default"))?;
        Ok(())
    }

    pub fn run(&self, program: &Program, elects_leader: bool) -> Result<Manager> {
        let mut command = Command::new(&program.path);
        command
            .args(self.credentials.flags())
            .args(["--use-service-account-credentials=true", "--secure-port=0"])
            .arg(format!("--leader-elect={elects_leader}"))
            .args(&program.flags);
        let log = self.credentials.dir().join("trimtab.log");
        Ok(Manager {
            which: Which::Trimtab,
            process: Process::spawn(&mut command, log)?,
        })
    }

    /// The requests that have arrived since `start`, in the order of their answers.
    pub fn requests_since(&self, start: Instant) -> Vec<Entry> {
        let log = self.front.log.lock();
        let recent = log.iter().filter(|entry| entry.arrived >= start);
        recent.cloned().collect()
    }

    /// When the newest request that `is_wanted` arrived.
    pub fn last_request(&self, is_wanted: impl Fn(&Entry) -> bool) -> Option<Instant> {
        let log = self.front.log.lock();
        log.iter().rfind(|it| is_wanted(it)).map(|it| it.arrived)
    }

    /// Waits until no controller has written for this long.
    pub async fn quiet(&self, pause: Duration) -> Result<()> {
        let start = Instant::now();
        until("the writes end", || {
            let last = self.last_request(Entry::is_write).unwrap_or(start);
            Ok(last.max(start).elapsed() >= pause)
        })
        .await
    }

    /// The longest that the world may have held up a renewal, since this was last asked.
    pub fn take_longest_stall(&self) -> Duration {
        std::mem::take(&mut *self.front.longest_stall.lock())
    }

    /// Breaks the clients' watches, and leaves them no history from which to resume.
    pub fn force_relist(&self) -> Result<()> {
        // A watch that has seen the newest version could resume.
        let mark = json!({"metadata": {"generateName": "compacted-"}});
        let maps = "/api/v1/namespaces/default/configmaps";
        self.server.create(maps, &mark)?;
        self.server.compact();
        self.front.connection.cut_watches();
        Ok(())
    }
}

/// Waits for a condition, which `what` states.
pub async fn until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() > PATIENCE {
            bail!("waited for {PATIENCE:?} in vain until {what}");
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Says how long a step took.
pub async fn timed<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let start = Instant::now();
    let outcome = work.await?;
    eprintln!("{what}: {:.1} s", start.elapsed().as_secs_f64());
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use trimtab_testenv::{Change, Client};

    use super::*;

    #[tokio::test]
    async fn a_real_client_lists_watches_and_writes() {
        const MAPS: &str = "/api/v1/namespaces/kube-public/configmaps";
        let start = Instant::now();
        let world = World::start(0).await.unwrap();
        let named = |name| json!({"metadata": {"name": name}});
        let old = world.server.create(MAPS, &named("old")).unwrap();
        let kubeconfig = world.credentials.dir().join("kubeconfig");
        let client = Client::from_kubeconfig(&kubeconfig).await.unwrap();

        let mut watch = client.watch::<Value>(MAPS);
        assert_eq!(watch.next().await, Change::Listing);
        assert!(matches!(watch.next().await, Change::Put(it) if it["metadata"] == old["metadata"]));
        assert_eq!(watch.next().await, Change::Listed);
        let new = client.create(MAPS, &named("new")).await.unwrap();
        assert_eq!(watch.next().await, Change::Put(new));

        let requests = world.requests_since(start);
        let mut verbs: Vec<_> = requests.iter().map(|it| &*it.info.verb).collect();
        verbs.sort_unstable();
        assert_eq!(verbs, ["create", "list", "watch"]);
    }
}
