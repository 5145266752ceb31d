//! A cluster with one replica of the manager, and the time of every change in it.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use trimtab_world::{Commit, Connection, Fault, Object, RequestInfo, Server};

use crate::support::{Cluster, Settings, text};

/// Objects are in the namespace `default` unless they name another. A resource is written as in
/// `deployments.apps`.
pub struct Scenario {
    pub cluster: Cluster,
    commits: Arc<Mutex<Vec<(Instant, Commit)>>>,
}

/// When the requests of one sort left the manager.
#[derive(Clone, Default)]
pub struct Attempts(Arc<Mutex<Vec<(Instant, RequestInfo)>>>);

impl Attempts {
    pub fn times_of(&self, selects: impl Fn(&RequestInfo) -> bool) -> Vec<Instant> {
        let attempts = self.0.lock();
        let selected = attempts.iter().filter(|(_, request)| selects(request));
        selected.map(|(time, _)| *time).collect()
    }

    pub fn times(&self) -> Vec<Instant> {
        self.times_of(|_| true)
    }
}

impl Scenario {
    pub async fn start(nodes: usize) -> Self {
        Self::start_with(nodes, Settings::default()).await
    }

    /// Returns once the manager leads and has nothing left to do.
    pub async fn start_with(nodes: usize, settings: Settings) -> Self {
        let mut cluster = Cluster::start(Server::new(), nodes, settings).await;
        cluster.start_replica();
        pass(5).await;
        let commits = Arc::<Mutex<Vec<_>>>::default();
        let log = commits.clone();
        let record = move |commit: &Commit| log.lock().push((Instant::now(), commit.clone()));
        cluster.server.observe(record);
        Self { cluster, commits }
    }

    /// That of the oldest replica.
    pub fn connection(&self) -> &Connection {
        &self.cluster.replicas[0].connection
    }

    /// Answers the manager's requests that `selects` with this status, until the connection heals.
    pub fn refuse(
        &self,
        code: u16,
        selects: impl Fn(&RequestInfo) -> bool + Send + 'static,
    ) -> Attempts {
        self.intercept(Some(Fault::Refuse(code)), selects)
    }

    /// Notes the manager's requests that `selects`, and lets them pass.
    pub fn record(&self, selects: impl Fn(&RequestInfo) -> bool + Send + 'static) -> Attempts {
        self.intercept(None, selects)
    }

    fn intercept(
        &self,
        fault: Option<Fault>,
        selects: impl Fn(&RequestInfo) -> bool + Send + 'static,
    ) -> Attempts {
        let attempts = Attempts::default();
        let log = attempts.clone();
        self.connection().script(move |request| {
            if !selects(request) {
                return None;
            }
            log.0.lock().push((Instant::now(), request.clone()));
            fault.clone()
        });
        attempts
    }

    #[track_caller]
    pub fn create(&self, resource: &str, object: &Value) {
        self.create_in("default", resource, object);
    }

    #[track_caller]
    pub fn create_in(&self, namespace: &str, resource: &str, object: &Value) {
        let path = collection(namespace, resource);
        let created = self.cluster.server.create(&path, object);
        created.expect("the server takes the object");
    }

    /// Sends a merge patch. `name` may end in a subresource.
    #[track_caller]
    pub fn patch(&self, resource: &str, name: &str, patch: &Value) {
        let path = format!("{}/{name}", collection("default", resource));
        let patched = self.cluster.server.patch(&path, patch);
        patched.expect("the server takes the patch");
    }

    #[track_caller]
    pub fn delete(&self, resource: &str, name: &str) {
        let path = format!("{}/{name}", collection("default", resource));
        let deleted = self.cluster.server.delete(&path, &Value::Null);
        deleted.expect("the object exists");
    }

    /// The objects of all namespaces, in the order of their names.
    pub fn list(&self, resource: &str) -> Vec<Arc<Object>> {
        self.cluster.server.objects(resource)
    }

    #[track_caller]
    pub fn get(&self, resource: &str, name: &str) -> Arc<Object> {
        let found = self.list(resource).into_iter().find(|it| it.name() == name);
        found.expect("the object exists")
    }

    /// The event with this reason whose message contains `words`.
    #[track_caller]
    pub fn event(&self, reason: &str, words: &str) -> Arc<Object> {
        let mut events = self.list("events").into_iter();
        let found =
            events.find(|it| it["reason"] == reason && text(&it["message"]).contains(words));
        found.expect("the event was recorded")
    }

    /// When the changes to this resource that `selects` were stored.
    pub fn times(&self, resource: &str, selects: impl Fn(&Commit) -> bool) -> Vec<Instant> {
        let commits = self.commits.lock();
        let selected = commits
            .iter()
            .filter(|(_, commit)| commit.resource == resource && selects(commit));
        selected.map(|(time, _)| *time).collect()
    }

    /// Each time that an object came to fulfil `holds`.
    pub fn onsets(&self, resource: &str, holds: impl Fn(&Object) -> bool) -> Vec<Instant> {
        self.times(resource, |commit| {
            commit.new.as_deref().is_some_and(&holds) && !commit.old.as_deref().is_some_and(&holds)
        })
    }

    /// When each pod with the label `app: APP` was made.
    pub fn pod_creations(&self, app: &str) -> Vec<Instant> {
        self.onsets("pods", |pod| pod["metadata"]["labels"]["app"] == app)
    }

    /// When this pod's deletion began, if it has.
    pub fn pod_deletion(&self, name: &str) -> Option<Instant> {
        let deletions = self.times("pods", |commit| {
            let pod = commit.object();
            pod.name() == name && (pod.is_deleting() || commit.new.is_none())
        });
        deletions.first().copied()
    }
}

fn collection(namespace: &str, resource: &str) -> String {
    match resource.split_once('.') {
        Some((plural, group)) => format!("/apis/{group}/v1/namespaces/{namespace}/{plural}"),
        None if matches!(resource, "namespaces" | "nodes" | "persistentvolumes") => {
            format!("/api/v1/{resource}")
        }
        None => format!("/api/v1/namespaces/{namespace}/{resource}"),
    }
}

/// Lets simulated seconds pass.
pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// The time from each moment to the next, to the nearest second.
pub fn intervals(times: &[Instant]) -> Vec<u64> {
    let pairs = times.windows(2);
    pairs
        .map(|pair| seconds_between(pair[0], pair[1]))
        .collect()
}

/// To the nearest second.
pub fn seconds_between(earlier: Instant, later: Instant) -> u64 {
    (later - earlier + Duration::from_millis(500)).as_secs()
}

#[track_caller]
pub fn assert_within(seconds: u64, expected: RangeInclusive<u64>, what: &str) {
    assert!(
        expected.contains(&seconds),
        "{what} after {seconds} s, and not {expected:?}"
    );
}
