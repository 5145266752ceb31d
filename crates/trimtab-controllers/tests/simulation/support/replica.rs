//! One running manager, set up as the `trimtab` binary sets it up.

use tokio::{sync::oneshot, task::JoinHandle};
use trimtab_controllers::{features::Features, options::Options, registry::Selection};
use trimtab_runtime::{Config, Key, Manager, client::RateLimit, election::Election, manager};
use trimtab_world::{Connection, Server};

/// What the command line would say.
#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    pub features: Features,
    pub rate_limit: RateLimit,
    pub uses_service_accounts: bool,
}

impl Default for Settings {
    /// The default controllers, and the one that hands out pod ranges.
    fn default() -> Self {
        let mut options = Options::default();
        options.node_ipam.allocate_node_cidrs = true;
        options.node_ipam.cluster_cidrs = vec!["10.244.0.0/16".parse().expect("it is a range")];
        Self {
            options,
            features: Features::default(),
            rate_limit: RateLimit::Fixed {
                qps: 20.0,
                burst: 30,
            },
            uses_service_accounts: true,
        }
    }
}

pub struct Replica {
    /// Its identity in the Lease, and the author of its writes.
    pub name: String,
    pub connection: Connection,
    pub monitor: manager::Monitor,
    stop: oneshot::Sender<()>,
    task: JoinHandle<trimtab_runtime::Result<()>>,
}

impl Replica {
    pub const NAME_PREFIX: &str = "replica-";
    pub const LEASE: &str = "kube-controller-manager";

    pub fn start(server: &Server, number: usize, settings: &Settings) -> Self {
        let name = format!("{}{number}", Self::NAME_PREFIX);
        let connection = server.connect(&name);
        let mut election = Election::new(Key::new("kube-system", Self::LEASE));
        election.identity = name.clone();
        election.campaign_again = true;
        let mut options = manager::Options::default();
        options.election = Some(election);
        options.sync_timeout = None;
        options.cluster.rate_limit = settings.rate_limit;

        let config = Config::from_transport(connection.clone());
        let mut manager = Manager::new(config, options).expect("the options are valid");
        let controllers = Selection::parse(&["*"]).expect("the selection is valid");
        let installed = controllers.install(
            &mut manager,
            &settings.options,
            settings.features,
            settings.uses_service_accounts,
        );
        installed.expect("the controllers start");

        let monitor = manager.monitor();
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(manager.run_until(async {
            let _ = stopped.await;
        }));
        Self {
            name,
            connection,
            monitor,
            stop,
            task,
        }
    }

    /// A manager that campaigns again never ends unasked.
    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    /// As SIGTERM does. Waits until it has ended.
    pub async fn stop(self) -> trimtab_runtime::Result<()> {
        let _ = self.stop.send(());
        let result = self.task.await.expect("the manager does not panic");
        self.connection.kill();
        result
    }

    /// As SIGKILL does.
    pub fn kill(self) {
        self.connection.kill();
        self.task.abort();
    }
}
