//! An in-memory server with simulated nodes and with replicas of the manager.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use trimtab_world::{Connection, Object, Server, nodes::Nodes};

use super::{Replica, Settings, text};

pub struct Cluster {
    pub server: Server,
    pub nodes: Nodes<Connection>,
    /// Delay its requests to slow the kubelets down.
    pub nodes_connection: Connection,
    pub replicas: Vec<Replica>,
    settings: Settings,
    replicas_started: usize,
}

impl Cluster {
    /// It has no replica yet.
    pub async fn start(server: Server, nodes: usize, settings: Settings) -> Self {
        let nodes_connection = server.connect("nodes");
        let nodes = Nodes::builder().count(nodes).start(&nodes_connection).await;
        tokio::spawn(attach_volumes(server.clone()));
        Self {
            server,
            nodes: nodes.expect("the nodes start"),
            nodes_connection,
            replicas: Vec::new(),
            settings,
            replicas_started: 0,
        }
    }

    pub fn start_replica(&mut self) -> &Replica {
        self.replicas_started += 1;
        self.replicas.push(Replica::start(
            &self.server,
            self.replicas_started,
            &self.settings,
        ));
        &self.replicas[self.replicas.len() - 1]
    }

    /// The index of the replica that the Lease names.
    pub fn leader(&self) -> Option<usize> {
        let leases = self.objects("leases.coordination.k8s.io", "kube-system");
        let lease = leases.iter().find(|lease| lease.name() == Replica::LEASE)?;
        let holder = text(&lease["spec"]["holderIdentity"]);
        self.replicas
            .iter()
            .position(|replica| replica.name == holder)
    }

    pub fn node_count(&self) -> i64 {
        self.server.objects("nodes").iter().map(|_| 1).sum()
    }

    /// The objects of a resource such as `deployments.apps` in one namespace.
    pub fn objects(&self, resource: &str, namespace: &str) -> Vec<Arc<Object>> {
        let mut objects = self.server.objects(resource);
        objects.retain(|object| object.namespace() == namespace);
        objects
    }
}

/// What the attacher of a CSI driver does.
async fn attach_volumes(server: Server) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        for attachment in server.objects("volumeattachments.storage.k8s.io") {
            if attachment["status"]["attached"] != true {
                let path = format!(
                    "/apis/storage.k8s.io/v1/volumeattachments/{}/status",
                    attachment.name()
                );
                server
                    .patch(&path, &json!({"status": {"attached": true}}))
                    .expect("the attachment exists");
            }
        }
    }
}
