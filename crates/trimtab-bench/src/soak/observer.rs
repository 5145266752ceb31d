//! Watches the cluster past the proxies, and shows the rules every change in the order in which it
//! happened.
//!
//! All kinds live in one etcd, so their resource versions give that order. A change waits a while
//! for earlier ones that other watches have yet to bring.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;
use trimtab_testenv::{Change, Client};

use super::fields::text;
use super::objects::collection;
use super::rules::Rules;

const HOLD: Duration = Duration::from_secs(10);
const RESOURCES: [&str; 12] = [
    "pods",
    "deployments",
    "replicasets",
    "replicationcontrollers",
    "statefulsets",
    "daemonsets",
    "controllerrevisions",
    "jobs",
    "cronjobs",
    "services",
    "persistentvolumeclaims",
    "nodes",
];

struct Arrival {
    time: Instant,
    object: Value,
    is_gone: bool,
}

#[derive(Default)]
struct State {
    /// By resource version.
    waiting: BTreeMap<u64, Arrival>,
    position: u64,
    rules: Rules,
}

pub struct Observer {
    state: Arc<Mutex<State>>,
    _tasks: JoinSet<()>,
}

impl Observer {
    pub async fn start(client: &Client) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let mut tasks = JoinSet::new();
        for resource in RESOURCES {
            let mut watch = client.watch::<Value>(&collection(resource));
            let state = state.clone();
            // What is there before the churn begins is of no interest, but for the nodes, which are
            // yet to get ranges.
            while watch.next().await != Change::Listed {}
            tasks.spawn(async move {
                loop {
                    match watch.next().await {
                        Change::Put(object) => state.lock().arrive(object, false),
                        Change::Gone(object) => state.lock().arrive(object, true),
                        Change::Listing => state
                            .lock()
                            .rules
                            .report(format!("the observer lost track of {resource}")),
                        _ => {}
                    }
                }
            });
        }
        let shared = state.clone();
        tasks.spawn(async move {
            loop {
                // Counted in ticks, so that a pause of this process does not use the hold up.
                let before = Instant::now();
                for _ in 0..HOLD.as_secs() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                shared.lock().release(before);
            }
        });
        Self {
            state,
            _tasks: tasks,
        }
    }

    /// Says that a user, not the manager, is about to delete this pod.
    pub fn expect_deletion(&self, uid: &str) {
        self.state.lock().rules.deleted_by_user.insert(uid.into());
    }

    pub fn broken(&self) -> Vec<String> {
        self.state.lock().rules.broken.clone()
    }

    pub fn pending(&self) -> Vec<String> {
        self.state.lock().rules.pending()
    }

    pub fn summary(&self) -> String {
        let state = self.state.lock();
        let counts: Vec<_> = state
            .rules
            .checked
            .iter()
            .map(|(what, count)| format!("{count} {what}"))
            .collect();
        format!("checked {}", counts.join(", "))
    }
}

impl State {
    fn arrive(&mut self, object: Value, gone: bool) {
        let version = text(&object, "/metadata/resourceVersion")
            .parse()
            .unwrap_or_default();
        if version <= self.position {
            self.rules.report(format!(
                "the observer saw version {version} too late to judge it: the machine is too busy"
            ));
        }
        self.waiting.insert(
            version,
            Arrival {
                time: Instant::now(),
                object,
                is_gone: gone,
            },
        );
    }

    fn release(&mut self, before: Instant) {
        while let Some(first) = self
            .waiting
            .first_entry()
            .filter(|first| first.get().time < before)
        {
            let (version, arrival) = first.remove_entry();
            self.position = self.position.max(version);
            self.rules.see(arrival.object, arrival.is_gone);
        }
    }
}
