//! A control plane with one manager, on which many scenarios run at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use trimtab_testenv::{Change, Client, Port, Watch};

use super::manifests::ZONE;
use super::refusals;
use super::tracker::Tracker;
use crate::policy::metrics_api::MetricsApi;
use crate::support::*;

const FLAGS: &[&str] = &[
    // These would write for each new node and namespace, and play no part.
    "--controllers=*,-ttl-controller,-root-ca-certificate-publisher-controller,\
     -serviceaccount-controller",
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
type Trackers = Arc<Mutex<HashMap<String, Arc<Mutex<Tracker>>>>>;

pub struct Plane {
    _tasks: JoinSet<()>,
    pub t: Test,
    pub metrics: MetricsApi,
    pub trackers: Trackers,
    round_trips: Arc<AtomicU64>,
    _dead_webhook: Port,
}

impl Plane {
    /// Upstream's plane, and that of the manager under test.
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
            Self::start(reference, Which::Upstream),
            Self::start(candidate, Which::under_test()),
        ];
        for plane in &planes {
            plane
                .t
                .wait_until("the manager works", || plane.round_trips() > 1);
        }
        planes
    }

    fn start(t: Test, which: Which) -> Self {
        let metrics = MetricsApi::start(&t);
        let dead_webhook = Port::reserve().expect("a free port");
        t.create(refusals::webhooks(&dead_webhook));
        t.start(which, FLAGS);

        let mut tasks = JoinSet::new();
        let trackers = Trackers::default();
        for kind in WATCHED {
            let watch = t.client().watch(&t.resource(kind).collection(None));
            tasks.spawn_on(follow(kind, watch, trackers.clone()), runtime().handle());
        }
        let round_trips = Arc::default();
        let probe = t.path(&t.create(replica_set("probe", 0)).target());
        tasks.spawn_on(
            count_round_trips(which, t.client().clone(), probe, Arc::clone(&round_trips)),
            runtime().handle(),
        );
        Self {
            _tasks: tasks,
            t,
            metrics,
            trackers,
            round_trips,
            _dead_webhook: dead_webhook,
        }
    }

    /// How often a change has gone through the manager and back. Silence while this stands still
    /// proves nothing: the machine may only be busy.
    pub fn round_trips(&self) -> u64 {
        self.round_trips.load(Ordering::Relaxed)
    }
}

async fn count_round_trips(
    which: Which,
    client: Client,
    replica_set: String,
    round_trips: Arc<AtomicU64>,
) {
    let (collection, _) = replica_set.rsplit_once('/').expect("the path of an object");
    let mut watch = client.watch::<Value>(collection);
    for serial in 1.. {
        let change = json!({"spec": {"minReadySeconds": serial}});
        if let Ok(sent) = client.patch(&replica_set, Patch::Merge, &change).await {
            let start = Instant::now();
            let generation = sent.int("/metadata/generation");
            loop {
                if let Change::Put(seen) = watch.next().await
                    && seen.int("/status/observedGeneration") >= generation
                {
                    break;
                }
            }
            round_trips.fetch_add(1, Ordering::Relaxed);
            if start.elapsed() > Duration::from_secs(5) {
                println!(
                    "{which:?} took {:.0?} to answer a change, which may explain a difference in \
                     time",
                    start.elapsed()
                );
            }
        }
        tokio::time::sleep(Duration::from_millis(400)).await;
    }
}

/// Enters each change of a kind in the tracker of its namespace.
async fn follow(kind: &'static str, mut watch: Watch<Value>, trackers: Trackers) {
    let tracker_of = |object: &Value| {
        let namespace = if kind == "nodes" {
            object.label(ZONE)
        } else {
            object.text("/metadata/namespace")
        };
        trackers.lock().get(namespace).cloned()
    };
    let mut listed: Option<HashSet<String>> = None;
    loop {
        match watch.next().await {
            Change::Listing => listed = Some(HashSet::new()),
            Change::Put(object) => {
                if let Some(uids) = &mut listed {
                    uids.insert(object.uid().to_owned());
                }
                if let Some(tracker) = tracker_of(&object) {
                    tracker.lock().put(kind, object);
                }
            }
            Change::Gone(object) => {
                if let Some(tracker) = tracker_of(&object) {
                    tracker.lock().remove(kind, &object);
                }
            }
            _ => {
                let uids = listed.take().unwrap_or_default();
                for tracker in trackers.lock().values() {
                    tracker.lock().keep_only(kind, &uids);
                }
            }
        }
    }
}
