//! A control plane with one manager, on which many scenarios run at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use trimtab_testenv::{Change, Client, Port, Watch};

use super::ledger::Ledger;
use super::manifests::ZONE;
use super::refusals;
use crate::policy::metrics_api::MetricsApi;
use crate::support::*;

const FLAGS: &[&str] = &[
    // These would write for each new node and namespace, and play no part.
    "--controllers=*,-ttl-controller,-root-ca-certificate-publisher-controller,-serviceaccount-controller",
    "--node-monitor-period=1s",
    "--node-monitor-grace-period=20s",
    "--node-eviction-rate=10",
    "--horizontal-pod-autoscaler-sync-period=2s",
    "--horizontal-pod-autoscaler-downscale-stabilization=1s",
];

const WATCHED: &[&str] = &[
    "pods",
    "persistentvolumeclaims",
    "nodes",
    "deployments",
    "replicasets",
    "replicationcontrollers",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
    "endpoints",
    "endpointslices",
    "poddisruptionbudgets",
];

/// By namespace.
type Ledgers = Arc<Mutex<HashMap<String, Arc<Mutex<Ledger>>>>>;

pub struct Plane {
    _tasks: JoinSet<()>,
    pub t: Test,
    pub metrics: MetricsApi,
    pub ledgers: Ledgers,
    pulses: Arc<AtomicU64>,
    _dead_webhook: Port,
}

impl Plane {
    /// Go's plane, and that of the manager under test.
    pub fn start_both() -> [Self; 2] {
        // The API servers are the bottleneck, so they do nothing that no scenario looks at.
        let [reference, candidate] = Test::own_cluster()
            .nodes(0)
            .heartbeat(Duration::from_secs(5))
            .api_server_flag("--audit-log-path=")
            .api_server_flag("--enable-priority-and-fairness=false")
            .api_server_flag("--disable-admission-plugins=ServiceAccount")
            .start_two();
        let planes = [
            Self::start(reference, Which::Go),
            Self::start(candidate, Which::under_test()),
        ];
        for plane in &planes {
            plane.t.until("the manager works", || {
                (plane.pulses() > 1).then_some(()).ok_or_else(String::new)
            });
        }
        planes
    }

    fn start(t: Test, which: Which) -> Self {
        let metrics = MetricsApi::start(&t);
        let dead_webhook = Port::reserve().expect("a free port");
        t.create(refusals::webhooks(&dead_webhook));
        t.start(which, FLAGS);

        let mut tasks = JoinSet::new();
        let ledgers = Ledgers::default();
        for kind in WATCHED {
            let watch = t.client().watch(&t.resource(kind).collection(None));
            tasks.spawn_on(follow(kind, watch, ledgers.clone()), runtime().handle());
        }
        let pulses = Arc::default();
        let probe = t.path(&t.create(replica_set("pulse", 0)).target());
        tasks.spawn_on(
            pulse(which, t.client().clone(), probe, Arc::clone(&pulses)),
            runtime().handle(),
        );
        Self {
            _tasks: tasks,
            t,
            metrics,
            ledgers,
            pulses,
            _dead_webhook: dead_webhook,
        }
    }

    /// How often a change has gone through the manager and back. Silence while this stands still proves nothing: the
    /// machine may only be busy.
    pub fn pulses(&self) -> u64 {
        self.pulses.load(Ordering::Relaxed)
    }
}

async fn pulse(which: Which, client: Client, replica_set: String, pulses: Arc<AtomicU64>) {
    let (collection, _) = replica_set.rsplit_once('/').expect("the path of an object");
    let mut watch = client.watch::<Value>(collection);
    for serial in 1.. {
        let change = json!({"spec": {"minReadySeconds": serial}});
        if let Ok(sent) = client.patch(&replica_set, Patch::Merge, &change).await {
            let start = Instant::now();
            let generation = sent.int("/metadata/generation");
            while !matches!(watch.next().await, Change::Put(seen) if seen.int("/status/observedGeneration") >= generation)
            {
            }
            pulses.fetch_add(1, Ordering::Relaxed);
            if start.elapsed() > Duration::from_secs(5) {
                println!(
                    "{which:?} took {:.0?} to answer a change, which may explain a difference in time",
                    start.elapsed()
                );
            }
        }
        tokio::time::sleep(Duration::from_millis(400)).await;
    }
}

/// Enters each change of a kind in the ledger of its namespace.
async fn follow(kind: &'static str, mut watch: Watch<Value>, ledgers: Ledgers) {
    let ledger_of = |object: &Value| {
        let namespace = if kind == "nodes" {
            object.label(ZONE)
        } else {
            object.text("/metadata/namespace")
        };
        ledgers.lock().get(namespace).cloned()
    };
    let mut listed = None;
    loop {
        match watch.next().await {
            Change::Listing => listed = Some(HashSet::new()),
            Change::Put(object) => {
                listed
                    .as_mut()
                    .map(|uids| uids.insert(object.uid().to_owned()));
                if let Some(ledger) = ledger_of(&object) {
                    ledger.lock().put(kind, object);
                }
            }
            Change::Gone(object) => {
                if let Some(ledger) = ledger_of(&object) {
                    ledger.lock().remove(kind, &object);
                }
            }
            _ => {
                let uids = listed.take().unwrap_or_default();
                for ledger in ledgers.lock().values() {
                    ledger.lock().keep_only(kind, &uids);
                }
            }
        }
    }
}
