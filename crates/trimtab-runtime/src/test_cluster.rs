//! What the unit tests of the cache, the writer and the executor share: a cluster on the in-memory
//! server. Use it within `trimtab_world::simulate`.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use trimtab_api::Key;
use trimtab_world::{Connection, Fault, RequestInfo, Server};

use crate::{
    Client, Cluster, Config,
    cache::{Informer, event::Subscription},
    cluster,
    source::Event,
    view::Ref,
};

pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// A cluster whose cache holds every ConfigMap.
pub struct TestCluster {
    pub server: Server,
    pub connection: Connection,
    pub cluster: Cluster,
    pub client: Client,
    pub maps: Informer<ConfigMap>,
}

impl TestCluster {
    /// It begins with ConfigMaps of these names, and with a watch that has been open for a while.
    pub async fn start(names: &[&str]) -> Self {
        let server = Server::new();
        for name in names {
            server.create(MAPS, &named(name)).unwrap();
        }
        let connection = server.connect("test");
        let cluster = cluster_on(&connection);
        let maps = cluster.cache().informer::<ConfigMap>();
        cluster.cache().start();
        pass(2).await;
        assert!(maps.is_current());
        Self {
            client: cluster.client("test"),
            server,
            connection,
            cluster,
            maps,
        }
    }

    pub fn cached(&self, name: &str) -> Ref<ConfigMap> {
        self.maps.get(&key(name)).expect("it is in the cache")
    }

    /// Sorted.
    pub fn cached_names(&self) -> Vec<String> {
        let metas = self.maps.metas();
        let mut names: Vec<_> = metas.iter().map(|meta| meta.name().to_string()).collect();
        names.sort();
        names
    }

    /// Sorted.
    pub fn stored_names(&self) -> Vec<String> {
        let maps = self.server.objects("configmaps");
        maps.iter().map(|map| map.name().to_owned()).collect()
    }

    /// Changes a ConfigMap behind the client's back.
    pub fn change_on_server(&self, name: &str) -> Value {
        let patch = json!({"data": {"version": self.server.version().to_string()}});
        self.server.patch(&path(name), &patch).unwrap()
    }

    pub fn delete_on_server(&self, name: &str) {
        self.server.delete(&path(name), &Value::Null).unwrap();
    }

    /// Logs what handlers hear from now on, such as `update a`, while the subscription lives.
    pub fn subscribe(&self) -> (Log<String>, Subscription) {
        let heard = Log::default();
        let log = heard.clone();
        let subscription = self.maps.subscribe(move |event| {
            let verb = match event {
                Event::Create(_) => "create",
                Event::Delete(_) => "delete",
                Event::Update { .. } | Event::Generic(_) => "update",
            };
            log.push(format!("{verb} {}", event.object().meta.name()));
        });
        heard.take();
        (heard, subscription)
    }

    /// Logs when each request that `selects` leaves, and gives it the next of `faults`, if any.
    pub fn intercept(
        &self,
        selects: impl Fn(&RequestInfo) -> bool + Send + 'static,
        faults: impl IntoIterator<Item = Fault, IntoIter: Send + 'static>,
    ) -> Log<Instant> {
        let times = Log::default();
        let log = times.clone();
        let mut faults = faults.into_iter();
        self.connection.script(move |request| {
            if !selects(request) {
                return None;
            }
            log.push(Instant::now());
            faults.next()
        });
        times
    }
}

/// A list that callbacks add to.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().push(entry);
    }

    /// The entries since this was last called.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub fn cluster_on(connection: &Connection) -> Cluster {
    let config = Config::from_transport(connection.clone());
    Cluster::new(config, cluster::Options::default()).unwrap()
}

/// Lets simulated seconds pass.
pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub fn key(name: &str) -> Key {
    Key::new("default", name)
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"namespace": "default", "name": name}})
}

pub fn config_map(name: &str) -> ConfigMap {
    serde_json::from_value(named(name)).unwrap()
}

fn path(name: &str) -> String {
    format!("{MAPS}/{name}")
}
