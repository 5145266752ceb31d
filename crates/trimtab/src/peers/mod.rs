//! Watches the cluster's other managers, so that no controller runs twice.

mod division;
mod lease;
mod role;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};
use trimtab_api::{DecodeError, Raw};
use trimtab_controllers::features::Release;
use trimtab_runtime::{
    Cluster, Error, Key, Kind,
    cache::{Informer, Selection},
    source::Subscription,
    view::{Dynamic, Format, View},
};

pub use self::{
    division::{Division, Sighting},
    lease::{ANNOTATION, announcement},
    role::{Controllers, Role},
};
use self::{
    division::{ManagerPod, divide},
    lease::{Held, Renewals},
};
use crate::{
    container::Container,
    flags::{self, Parsed, Settings},
    json::{items, text},
};

const LEASES: Kind = Kind::namespaced("coordination.k8s.io/v1", "Lease", "leases");
const PODS: Kind = Kind::namespaced("v1", "Pod", "pods");
/// The labels by which distributions mark a manager's pod. Watching all of `kube-system` would
/// cost by the number of nodes.
const POD_SELECTORS: [&str; 2] = [
    "component in (kube-controller-manager,trimtab)",
    "k8s-app in (kube-controller-manager,trimtab),!component",
];
/// How long the start waits for lists that neither end nor fail.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// A pod, if its command line is a manager's and can be read.
struct PodView(Option<(ManagerPod, Box<Settings>)>);

impl View for PodView {
    const FORMAT: Format = Format::Json;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self(read_pod(&Dynamic::decode(object)?.0)))
    }

    fn keeps_annotation(_key: &str) -> bool {
        false
    }
}

/// Its role is left empty, since that depends on the server's release.
fn read_pod(pod: &Value) -> Option<(ManagerPod, Box<Settings>)> {
    if matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") {
        return None;
    }
    let container = Container::find(pod)?;
    let Ok(Parsed::Run(settings)) = flags::parse(&container.args) else {
        return None;
    };
    let is_static = pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string();
    let connection = &settings.connection;
    let is_running = items(pod, "/status/containerStatuses")
        .iter()
        .any(|it| it["name"] == container.spec["name"] && it["state"]["running"].is_object());
    let pod = ManagerPod {
        name: text(pod, "/metadata/name").to_owned(),
        node: text(pod, "/spec/nodeName").to_owned(),
        role: Role::default(),
        is_local: is_static || (connection.kubeconfig.is_none() && connection.master.is_none()),
        is_running,
        is_trimtab: container.has_trimtabs_image(),
    };
    Some((pod, settings))
}

/// Whether the server is at work, and turns the request down.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(401 | 403 | 404))
}

/// The Leases and pods that show other managers.
pub struct Peers<'a> {
    settings: &'a Settings,
    cluster: Cluster,
    pods: Vec<Informer<PodView>>,
    /// By namespace and name. An empty name stands for all.
    leases: HashMap<Key, Informer<Dynamic>>,
    renewals: Renewals,
    /// When the first of the live Leases expires.
    next_expiry: Option<Instant>,
    changed: Arc<Notify>,
    subscriptions: Vec<Subscription>,
}

impl<'a> Peers<'a> {
    /// Returns once the first lists have ended or failed. It starts the cluster's cache.
    pub async fn watch(cluster: &Cluster, settings: &'a Settings) -> anyhow::Result<Self> {
        let mut peers = Self {
            settings,
            cluster: cluster.clone(),
            pods: Vec::new(),
            leases: HashMap::new(),
            renewals: Renewals::default(),
            next_expiry: None,
            changed: Arc::default(),
            subscriptions: Vec::new(),
        };
        if !settings.yields_to_others {
            return Ok(peers);
        }
        for selector in POD_SELECTORS {
            let selection = Selection::all().namespaces(["kube-system"]);
            let informer = peers.informer(&PODS, selection.labels(selector.parse()?));
            peers.pods.push(informer);
        }
        peers.watch_leases(Key::new("kube-system", ""));
        if let Some(election) = &settings.leader_election {
            peers.watch_leases(Key::new(&election.namespace, ""));
        }
        cluster.cache().start();
        let listed = async {
            peers.listed().await;
            // The pods may lead to further Leases.
            peers.look(Release::NEWEST);
            peers.listed().await;
        };
        let _ = timeout(LIST_TIMEOUT, listed).await;
        Ok(peers)
    }

    /// Why something could not be listed, if so.
    pub fn failure(&self) -> Option<Error> {
        let informers = self.cluster.cache().informers();
        informers.iter().find_map(|it| it.error())
    }

    /// A server that has just started refuses what it will allow, so a failure is not the end.
    async fn listed(&self) {
        let is_usual = Role::new(self.settings, Release::NEWEST).has_usual_lease();
        let informers = self.cluster.cache().informers();
        while !informers
            .iter()
            .all(|it| it.has_synced() || (is_usual && it.error().is_some()))
        {
            sleep(Duration::from_millis(2)).await;
        }
    }

    fn informer<V: View>(&mut self, kind: &Kind, selection: Selection) -> Informer<V> {
        let informer = self.cluster.cache().informer_with(kind, selection);
        let changed = self.changed.clone();
        let subscription = informer.subscribe(move |_| changed.notify_one());
        self.subscriptions.push(subscription);
        informer
    }

    fn watch_leases(&mut self, key: Key) {
        let whole_namespace = Key::new(&key.namespace, "");
        if self.leases.contains_key(&key) || self.leases.contains_key(&whole_namespace) {
            return;
        }
        let mut selection = Selection::all().namespaces([&key.namespace]);
        if !key.name.is_empty() {
            selection = selection.field("metadata.name", &key.name);
        }
        let informer = self.informer(&LEASES, selection);
        self.leases.insert(key, informer);
    }

    /// What the cluster shows now.
    pub fn look(&mut self, server: Release) -> Sighting {
        let mut pods = Vec::new();
        for object in self.pods.iter().flat_map(Informer::all) {
            if let Some((pod, settings)) = &object.view().0 {
                let role = Role::new(settings, server);
                pods.push(ManagerPod {
                    role,
                    ..pod.clone()
                });
            }
        }
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        let kubelet_lease = |pod: &ManagerPod| Key::new("kube-node-lease", &pod.node);
        for pod in &pods {
            match &pod.role.lease {
                Some(lease) => self.watch_leases(lease.clone()),
                None if pod.is_running => self.watch_leases(kubelet_lease(pod)),
                None => {}
            }
        }
        let leases = self.held_leases();
        // The pod of a dead node stays Running for as long as no controller sees to it.
        for pod in &mut pods {
            pod.is_running &= leases.iter().any(|held| held.key == kubelet_lease(pod));
        }
        Sighting { leases, pods }
    }

    fn held_leases(&mut self) -> Vec<Held> {
        let mut held = Vec::new();
        let mut expiries = Vec::new();
        for informer in self.leases.values() {
            let error = informer.error();
            let is_server_away = error.is_some_and(|error| !is_refusal(&error));
            for lease in informer.all() {
                let key = lease.meta.key();
                if let Some(expiry) = self.renewals.expiry(&key, &lease.0, is_server_away) {
                    expiries.push(expiry);
                    held.push(Held::new(key, &lease.0));
                }
            }
        }
        let exists = |key: &Key| self.leases.values().any(|it| it.get(key).is_some());
        self.renewals.retain(exists);
        self.next_expiry = expiries.into_iter().min();
        held.sort_by_key(|it| it.key.to_string());
        held
    }

    /// What this manager is to run, given a sighting.
    pub fn divide(&self, server: Release, sighting: &Sighting) -> Division {
        let role = Role::new(self.settings, server);
        divide(&role, &role::set_apart(self.settings), sighting)
    }

    /// What this manager is to run now.
    pub fn division(&mut self, server: Release) -> Division {
        let sighting = self.look(server);
        self.divide(server, &sighting)
    }

    /// Waits until the division is another than `current`.
    pub async fn next(&mut self, server: Release, current: &Division) -> Division {
        loop {
            let division = self.division(server);
            if division != *current {
                return division;
            }
            match self.next_expiry {
                Some(expiry) => _ = timeout_at(expiry, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }
}
