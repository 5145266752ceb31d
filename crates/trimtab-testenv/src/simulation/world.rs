//! One run's cluster, as its story sees it.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab_runtime::k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use trimtab_runtime::webhook::{Endpoint, Webhooks};
use trimtab_runtime::{Config, Failure, internal::answer_review};
use trimtab_world::Server;

use super::{
    operator::Process,
    record::{Children, OPERATOR, Record, TEST},
    rest::{self, Outlook},
};
use crate::{Client, Nodes, Running, controllers};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// In this time the built-in controllers have started, and namespaces have their service accounts.
const START: Duration = Duration::from_millis(100);
/// How long an error that is being retried at the end of a story gets to pass.
const GRACE: Duration = Duration::from_secs(120);

/// What is installed before the operator starts.
#[derive(Default)]
pub struct Contents {
    pub crds: Vec<apiextensions::v1::CustomResourceDefinition>,
    pub webhooks: Vec<Webhooks>,
}

/// The cluster of a [`Simulation`](crate::Simulation). The operator, the built-in controllers and
/// three nodes are running.
pub struct World {
    server: Server,
    client: Client,
    nodes: Nodes,
    _controllers: Running,
    process: Process,
    record: Record,
    /// The operator's children at each rest so far.
    rests: RefCell<Vec<Children>>,
    /// The same of the run without faults, unless this is that run.
    usual_rests: Option<Vec<Children>>,
    writes_in_story: Cell<usize>,
}

impl World {
    /// An administrator's client, which no fault strikes.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The simulated nodes.
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// Waits until the operator is at rest: faults have run their course, and it has changed
    /// nothing for 20 s. Under faults, its children are then compared with those at the same point
    /// without faults. So call it before the story deletes the children's owner.
    ///
    /// # Panics
    /// If the operator never falls silent, or if the children differ.
    pub async fn settle(&self) {
        if let Err(failure) = self.rest_and_compare().await {
            panic!("{failure}");
        }
    }

    /// Kills the operator and starts it again, with empty caches and a new call of its set-up.
    pub fn restart_operator(&self) {
        self.process.restart();
    }

    pub(super) async fn start(
        contents: &Contents,
        process: Process,
        record: Record,
        usual_rests: Option<Vec<Children>>,
    ) -> Result<Self, String> {
        let server = Server::new();
        for crd in &contents.crds {
            let installed = server.create(DEFINITIONS, &json!(crd));
            installed.map_err(|error| format!("cannot install a CRD: {error}"))?;
        }
        let nodes_client = Client::in_memory(server.connect("nodes"));
        let nodes = Nodes::builder().start(&nodes_client).await;
        let nodes = nodes.map_err(|error| format!("cannot start the nodes: {error}"))?;
        let config = Config::from_transport(server.connect("controllers"));
        let controllers = controllers::start(config, None).await;
        let controllers = controllers.map_err(|error| error.to_string())?;
        sleep(START).await;

        for webhooks in &contents.webhooks {
            install(webhooks, &server);
        }
        server.track_fields_of(OPERATOR);
        server.track_fields_of(TEST);
        let observer = record.clone();
        server.observe(move |commit| observer.add(commit));
        Ok(Self {
            client: Client::in_memory(server.connect(TEST)),
            server,
            nodes,
            _controllers: controllers,
            process,
            record,
            rests: RefCell::default(),
            usual_rests,
            writes_in_story: Cell::new(0),
        })
    }

    /// Runs the operator. Returns why that cannot go on.
    pub(super) async fn operate(&self) -> String {
        tokio::select! {
            biased;
            cause = self.record.hot_loop() => cause,
            cause = self.process.keep_running(&self.server) => cause,
        }
    }

    /// Runs the story, and checks how it leaves the operator.
    pub(super) async fn tell(
        &self,
        story: impl AsyncFnOnce(&Self) -> Result<(), Failure>,
    ) -> Result<(), String> {
        let told = story(self).await;
        told.map_err(|failure| format!("the story failed: {failure}"))?;
        self.rest_and_compare().await?;
        self.writes_in_story.set(self.process.writes());
        self.check_ending().await
    }

    /// Lets periodic work come round, which must not go on changing objects.
    pub(super) async fn check_stays_silent(&self) -> Result<(), String> {
        self.rest(Outlook::FAR).await?;
        self.check_ending().await
    }

    pub(super) async fn check_restart_changes_nothing(&self) -> Result<(), String> {
        let before = self.record.changes();
        self.process.restart();
        self.rest(Outlook::NEAR).await?;
        if self.record.changes() > before {
            return Err("a restart at rest makes the operator change objects: \
                        does it keep state only in memory?"
                .into());
        }
        self.check_ending().await
    }

    pub(super) fn writes_in_story(&self) -> usize {
        self.writes_in_story.get()
    }

    pub(super) fn children_at_rests(&self) -> Vec<Children> {
        self.rests.take()
    }

    async fn rest(&self, outlook: Outlook) -> Result<(), String> {
        rest::wait(&self.process, &self.record, outlook).await
    }

    async fn rest_and_compare(&self) -> Result<(), String> {
        self.rest(Outlook::NEAR).await?;
        let number = self.rests.borrow().len();
        self.rests.borrow_mut().push(self.record.children());
        let Some(usual) = self.usual_rests.as_ref().and_then(|all| all.get(number)) else {
            return Ok(());
        };
        let compare = || rest::compare(usual, &self.record.children());
        self.allow_time_for(compare).await
    }

    async fn check_ending(&self) -> Result<(), String> {
        let reconciles = &self.process.reconciles;
        if reconciles.awaits_retry() {
            sleep(GRACE).await;
            self.rest(Outlook::NEAR).await?;
        }
        reconciles.verdict()?;
        self.allow_time_for(|| self.record.check_finalizers()).await
    }

    /// What is amiss at rest may yet be mended by periodic work.
    async fn allow_time_for(&self, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
        if check().is_err() {
            self.rest(Outlook::FAR).await?;
        }
        check()
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("World").finish_non_exhaustive()
    }
}

fn install(webhooks: &Webhooks, server: &Server) {
    // Without a host, a webhook's URL is its path.
    for configuration in webhooks.configurations("simulation", &Endpoint::url("")) {
        let is_mutating = configuration["kind"] == "MutatingWebhookConfiguration";
        for entry in configuration["webhooks"].as_array().into_iter().flatten() {
            let path = entry["clientConfig"]["url"].as_str().unwrap_or_default();
            let (webhooks, path) = (webhooks.clone(), path.to_owned());
            let answer = move |request: Value| {
                let response = answer_review(&webhooks, &path, request).now_or_never()?;
                let denial = |message| json!({"status": {"code": 500, "message": message}});
                Some(response.unwrap_or_else(denial))
            };
            server.add_webhook(entry.clone(), is_mutating, answer);
        }
    }
}
