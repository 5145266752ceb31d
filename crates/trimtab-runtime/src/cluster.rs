//! A connection to one cluster.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio_util::task::TaskTracker;
use trimtab_api::Key;

use crate::{
    Client, Config, Error, Result,
    cache::{self, Cache},
    client::RateLimit,
    discovery::Discovery,
    gate::Gate,
    journal::Journal,
    record::{EventSink, Recorder},
    scope::Scope,
    transport::{
        Lane, call::Call, metered::MeteredTransport, session::Session, token::TokenSource,
    },
    view::{Format, from_json},
};

/// The settings of a [`Cluster`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The `User-Agent`, whose part before the first `/` the server records as the field manager.
    /// The default is the program's file name.
    pub user_agent: Option<String>,
    /// The limit that each client gets for itself. By default there is none.
    pub rate_limit: RateLimit,
    /// Has the server check every write without storing it, and records no events. It cannot stop
    /// what a reconciler does by other means.
    pub dry_run: bool,
    /// Leaves the API server's warnings, such as of a deprecated API or an unknown field, out of
    /// the log. By default each is logged once an hour, up to 100 of them.
    pub suppress_warnings: bool,
    /// What is cached of each kind.
    pub cache: cache::Options,
}

impl Options {
    pub(crate) fn check_dry_run(&self, gate: &Gate) -> Result<()> {
        if self.dry_run && !gate.dry_run {
            return Err(Error::Config(
                "a dry run holds for all the clusters of a manager; set it there".into(),
            ));
        }
        Ok(())
    }
}

/// One cluster: its configuration, its cache and the source of its clients.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    config: Config,
    user_agent: String,
    rate_limit: RateLimit,
    logs_warnings: bool,
    transport: Arc<MeteredTransport>,
    /// Without the kubeconfig's user, whose certificate would outrank a token.
    anonymous: OnceLock<Result<Arc<MeteredTransport>>>,
    cache: Cache,
    discovery: Discovery,
    gate: Arc<Gate>,
    recorders: TaskTracker,
    /// For a member, the management cluster behind the member's gate.
    management: Option<Cluster>,
}

impl Cluster {
    /// Prepares to talk to a cluster. No connection is made yet.
    pub fn new(config: Config, options: Options) -> Result<Self> {
        let gate = Arc::new(Gate::new(options.dry_run));
        Self::build(gate, config, options, Scope::default(), None)
    }

    /// A cluster whose writes pass a gate that exists already.
    pub(crate) fn behind(gate: Arc<Gate>, config: Config, options: Options) -> Result<Self> {
        Self::build(gate, config, options, Scope::current(), None)
    }

    /// A member of which this is the management cluster.
    pub(crate) fn member(
        &self,
        gate: Arc<Gate>,
        config: Config,
        options: Options,
        scope: Scope,
    ) -> Result<Self> {
        let management = self.with_gate(gate.clone());
        Self::build(gate, config, options, scope, Some(management))
    }

    /// The same connections and cache, for writes that pass another gate.
    pub(crate) fn with_gate(&self, gate: Arc<Gate>) -> Self {
        Self(Arc::new(Inner {
            gate,
            recorders: TaskTracker::new(),
            ..Inner::clone(&self.0)
        }))
    }

    fn build(
        gate: Arc<Gate>,
        config: Config,
        options: Options,
        scope: Scope,
        management: Option<Self>,
    ) -> Result<Self> {
        options.check_dry_run(&gate)?;
        let user_agent = options.user_agent.unwrap_or_else(program_name);
        let logs_warnings = !options.suppress_warnings;
        let transport = MeteredTransport::new(&config)?.within(scope);
        let transport = Arc::new(transport.logging_warnings(logs_warnings));
        let informers = Session::new(
            transport.clone(),
            &format!("{user_agent}/shared-informers"),
            RateLimit::None,
        );
        let cache = Cache::new(informers.clone().on(Lane::Watches), options.cache);
        Ok(Self(Arc::new(Inner {
            discovery: Discovery::new(informers, cache.clone()),
            cache,
            gate,
            rate_limit: options.rate_limit,
            logs_warnings,
            anonymous: OnceLock::new(),
            recorders: TaskTracker::new(),
            config,
            user_agent,
            transport,
            management,
        })))
    }

    /// The name that its [provider](crate::multicluster) gave it. It is empty for a manager's own
    /// cluster.
    pub fn name(&self) -> &str {
        self.scope().name().map_or("", |name| name.as_str())
    }

    /// For a [member](crate::multicluster), the cluster of the manager that it was added to, and
    /// otherwise this one. All members share its cache, and a write needs the member's Lease.
    pub fn management(&self) -> &Self {
        self.0.management.as_ref().unwrap_or(self)
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The cache that all clients and controllers share.
    pub fn cache(&self) -> &Cache {
        &self.0.cache
    }

    /// Which kinds the server has. All clients and controllers share it.
    pub fn discovery(&self) -> &Discovery {
        &self.0.discovery
    }

    /// The limit that each client gets for itself.
    pub fn rate_limit(&self) -> RateLimit {
        self.0.rate_limit
    }

    /// The latest writes of all clients.
    pub fn journal(&self) -> &Journal {
        &self.0.gate.journal
    }

    /// A client with the configuration's credentials. `name` is the source of its events.
    pub fn client(&self, name: &str) -> Client {
        self.assemble(name, self.session(name, self.0.rate_limit), None)
    }

    /// A client that acts as a service account. The configuration's user requests its tokens, and
    /// creates the account if it is missing.
    pub fn client_as(&self, name: &str, service_account: Key) -> Result<Client> {
        let anonymous = self.0.anonymous.get_or_init(|| {
            let mut config = self.0.config.clone();
            config.kube.auth_info = Default::default();
            let transport = MeteredTransport::new(&config)?.within(self.scope().clone());
            Ok(Arc::new(transport.logging_warnings(self.0.logs_warnings)))
        });
        let Key {
            namespace,
            name: account,
        } = &service_account;
        let user_agent = format!(
            "{}/system:serviceaccount:{namespace}:{account}",
            self.0.user_agent
        );
        let token = TokenSource::new(self.session("tokens", RateLimit::None), service_account);
        Ok(self.assemble(
            name,
            Session::new(anonymous.clone()?, &user_agent, self.0.rate_limit).with_token(token),
            None,
        ))
    }

    /// Runs a task that something else relies on, such as one that keeps a derived cache current.
    /// If it panics, the manager stops with an error that has this name. Call it within a Tokio
    /// runtime. A member cluster's task ends when the member does.
    pub fn supervise(&self, name: &str, task: impl Future<Output = ()> + Send + 'static) {
        self.0.cache.supervisor().spawn(name.into(), task);
    }

    /// The server's version, such as `v1.34.3`. As it needs no right, it also tells whether the
    /// server is there.
    pub async fn server_version(&self) -> Result<String> {
        let info = self.version_info(Lane::Requests).await?;
        Ok(info["gitVersion"].as_str().unwrap_or_default().into())
    }

    /// The body of `/version`.
    pub(crate) async fn version_info(&self, lane: Lane) -> Result<serde_json::Value> {
        let call = Call {
            deadline: Duration::from_secs(5),
            ..Call::get("/version".into()).accept(Format::Json)
        };
        let session = self.session("version", RateLimit::None).on(lane);
        Ok(from_json(&session.fetch(&call).await?.body)?)
    }

    /// A client that hands its events to `sink`, and not to the server.
    #[cfg(feature = "testing")]
    pub(crate) fn client_with_event_sink(&self, name: &str, sink: EventSink) -> Client {
        self.assemble(name, self.session(name, self.0.rate_limit), Some(sink))
    }

    fn assemble(&self, name: &str, session: Session, sink: Option<EventSink>) -> Client {
        let recorder = Recorder::new(
            name,
            session.clone(),
            self.0.gate.clone(),
            self.0.recorders.clone(),
            sink,
        );
        Client::new(
            session,
            self.0.cache.clone(),
            self.0.discovery.clone(),
            self.0.gate.clone(),
            recorder,
            self.0.management.as_ref().map(|it| it.client(name)),
        )
    }

    pub(crate) fn session(&self, name: &str, limit: RateLimit) -> Session {
        Session::new(
            self.0.transport.clone(),
            &format!("{}/{name}", self.0.user_agent),
            limit,
        )
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.0.transport.scope
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.0.gate
    }

    pub(crate) fn shared_gate(&self) -> Arc<Gate> {
        self.0.gate.clone()
    }

    /// Waits until the events recorded so far are sent.
    pub(crate) async fn flush_events(&self) {
        self.0.recorders.close();
        self.0.recorders.wait().await;
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster")
            .field("server", &self.0.config.server())
            .finish_non_exhaustive()
    }
}

pub(crate) fn program_name() -> String {
    let program = std::env::args_os().next().map(std::path::PathBuf::from);
    program
        .and_then(|path| Some(path.file_name()?.to_str()?.to_owned()))
        .unwrap_or_else(|| "trimtab".into())
}
