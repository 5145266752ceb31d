//! The benchmark's cluster in small, on the in-memory server.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{runtime::Runtime, time::Instant};
use trimtab_api::{Time, clock, collections};
use trimtab_controllers::{options::Options, registry::Selection};
use trimtab_runtime::{Config, Manager, client::RateLimit, manager};
use trimtab_world::{Object, Server, nodes::Nodes};

use crate::shape;

const SEED: u64 = 1;
const BEGINNING: Time = Time::from_unix(1_893_456_000);
/// No run is longer.
const SECONDS_BETWEEN_RUNS: i64 = 60;
/// How long a node takes for each step in a pod's life.
const NODE_STEP: Duration = Duration::from_millis(100);
/// In this time a rollout ends, and its last statuses and events are sent.
const ROLLOUT: Duration = Duration::from_secs(20);

const PODS: &str = "/api/v1/namespaces/default/pods";
const SERVICES: &str = "/api/v1/namespaces/default/services";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

pub struct World {
    pub server: Server,
    runs: i64,
}

/// A paused clock and its tasks, which end when this is dropped. Unlike with `simulate`, time
/// passes a piece at a time, so that each piece can be measured.
pub struct Run {
    runtime: Runtime,
    _clock: clock::Replacement,
}

impl Run {
    pub fn start(&self, build: impl FnOnce() -> Manager) {
        let _context = self.runtime.enter();
        let manager = build();
        self.runtime
            .spawn(manager.run_until(std::future::pending()));
    }

    pub fn pass(&self, time: Duration) {
        self.runtime
            .block_on(async { tokio::time::sleep(time).await });
    }
}

pub fn built_in_controllers(config: Config) -> Manager {
    let mut options = manager::Options::default();
    options.cluster.rate_limit = RateLimit::None;
    let mut manager = Manager::new(config, options).expect("a manager");
    Selection::parse(&["*"])
        .expect("a selection")
        .install(&mut manager, &Options::default(), Default::default(), false)
        .expect("the default controllers");
    manager
}

impl World {
    pub fn new() -> Self {
        collections::fix_process_seed();
        fastrand::seed(SEED);
        Self {
            server: Server::new(),
            runs: 0,
        }
    }

    pub fn config(&self) -> Config {
        Config::from_transport(self.server.connect("manager"))
    }

    pub fn run(&mut self) -> Run {
        fastrand::seed(SEED);
        self.runs += 1;
        let beginning = BEGINNING.plus_seconds(self.runs * SECONDS_BETWEEN_RUNS);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .expect("a runtime");
        let start = runtime.block_on(async { Instant::now() });
        Run {
            runtime,
            _clock: clock::replace(move || beginning + start.elapsed()),
        }
    }

    /// Adds nodes and so many Deployments with their Services, and lets them settle.
    pub fn fill(&mut self, deployments: usize) {
        let run = self.run();
        run.start(|| built_in_controllers(self.config()));
        let _nodes = run.runtime.block_on(async {
            let connection = self.server.connect("nodes");
            let nodes = Nodes::builder().start(&connection).await;
            for index in 0..deployments {
                self.create(SERVICES, &shape::service(index));
                self.create(DEPLOYMENTS, &shape::deployment(index));
            }
            nodes.expect("nodes")
        });
        run.pass(ROLLOUT);
        let pods = self.server.objects("pods");
        let running = pods.iter().filter(|pod| is_running(pod));
        assert_eq!(running.count(), deployments * shape::REPLICAS);
    }

    /// Rolls the first Deployments. It plays the nodes itself, between the calls of `pass`, since
    /// the allocations of simulated nodes could not be told from the manager's.
    pub fn roll(&self, run: &Run, deployments: usize, mut pass: impl FnMut(Duration)) {
        let _context = run.runtime.enter();
        let model = self.server.objects("pods").swap_remove(0);
        for index in 0..deployments {
            let mut template = shape::deployment(index)["spec"]["template"].take();
            template["spec"]["containers"][0]["image"] = shape::image(index, "2.0.0").into();
            let path = format!("{DEPLOYMENTS}/{}", shape::name(index));
            self.patch(&path, &json!({"spec": {"template": template}}));
        }
        for _ in 0..ROLLOUT.as_millis() / NODE_STEP.as_millis() {
            pass(NODE_STEP);
            for pod in self.server.objects("pods") {
                self.advance(&pod, &model);
            }
        }
    }

    /// Takes a pod one step further: to the node of `model`, to its status, or away.
    fn advance(&self, pod: &Object, model: &Object) {
        let path = format!("{PODS}/{}", pod.name());
        if pod.is_deleting() {
            let deleted = self.server.delete(&path, &json!({"gracePeriodSeconds": 0}));
            deleted.expect("a delete");
        } else if pod["spec"]["nodeName"].is_null() {
            let target = json!({"name": model["spec"]["nodeName"]});
            let binding = json!({"metadata": {"name": pod.name()}, "target": target});
            self.create(&format!("{path}/binding"), &binding);
        } else if !is_running(pod) {
            let [.., high, low] = self.server.version().to_be_bytes();
            let address = format!("10.200.{high}.{low}");
            let mut status = model["status"].clone();
            status["podIPs"] = json!([{"ip": address}]);
            status["podIP"] = address.into();
            self.patch(&format!("{path}/status"), &json!({"status": status}));
        }
    }

    fn create(&self, path: &str, object: &Value) {
        self.server.create(path, object).expect("a create");
    }

    fn patch(&self, path: &str, patch: &Value) {
        self.server.patch(path, patch).expect("a patch");
    }
}

fn is_running(pod: &Object) -> bool {
    pod["status"]["phase"] == "Running"
}
