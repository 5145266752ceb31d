//! What happens to single pods and nodes.

use std::time::Duration;

use serde_json::json;
use tracing::info;
use trimtab_api::Time;
use trimtab_world::{Object, nodes::PodState};

use super::{
    action::Action,
    pick,
    story::Story,
    workload::{Shape, Workload},
};

impl Story {
    /// The pod's kubelet reports this in its own time, which the story does not wait for.
    pub async fn fail(&self, pod: &Object) {
        info!("{}/{} fails", pod.namespace(), pod.name());
        let failure = self
            .cluster
            .nodes
            .set(pod.namespace(), pod.name(), PodState::Exited(1));
        let _ = tokio::time::timeout(Duration::from_millis(10), failure).await;
    }

    pub fn strike(&self, workload: &Workload, pod: &Object, action: Action) {
        let server = &self.cluster.server;
        let path = format!("{}/{}", workload.core("pods"), pod.name());
        let status = format!("{path}/status");
        let unready =
            json!([{"type": "Ready", "status": "False", "lastTransitionTime": Time::now()}]);
        info!("{action:?} {}/{}", pod.namespace(), pod.name());
        // A budget may refuse an eviction.
        let _ = match action {
            Action::EvictPod => server.create(&format!("{path}/eviction"), &json!({})),
            Action::MakePodUnready => {
                server.patch(&status, &json!({"status": {"conditions": unready}}))
            }
            _ => server.delete(&path, &json!({})),
        };
    }

    /// Several at once, since they compete for pod ranges.
    pub async fn add_nodes(&mut self) {
        for _ in 0..self.rng.i64(1..3).min(6 - self.cluster.node_count()) {
            self.nodes_added += 1;
            let name = format!("new-node-{}", self.nodes_added);
            info!("{name} joins");
            for workload in self
                .workloads
                .iter()
                .filter(|it| it.shape == Shape::DaemonSet)
            {
                self.widen(workload, |limits| limits.most_active += 1);
            }
            while self.cluster.nodes.add(&name, json!({})).await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    pub fn lose_node(&mut self, action: Action) {
        let nodes = self.cluster.server.objects("nodes");
        let name = pick(&mut self.rng, &nodes).name().to_owned();
        if action == Action::RemoveNode && nodes.len() <= 2 {
            return;
        }
        info!("{action:?} {name}");
        self.record().invariants.lost_nodes.insert(name.clone());
        if action == Action::RemoveNode {
            for workload in self
                .workloads
                .iter()
                .filter(|it| it.shape == Shape::DaemonSet)
            {
                // It wants one pod less, and no longer counts the ones that are left on that node.
                self.widen(workload, |limits| {
                    limits.least_available -= 1;
                    limits.most_active += 1;
                });
            }
            let removed = self
                .cluster
                .server
                .delete(&format!("/api/v1/nodes/{name}"), &json!({}));
            removed.expect("the node exists");
        } else {
            self.cluster
                .nodes
                .silence(&name)
                .expect("the node is simulated");
            self.silent_nodes.insert(name);
        }
    }
}
