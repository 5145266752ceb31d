//! The simulation's conversations with the API server.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, oneshot};

use super::objects::{Node, PodInfo};
use super::report;
use super::state::{State, Step};
use crate::client::escape;
use crate::{Change, Client, Patch, Result};

pub struct Shared {
    pub client: Client,
    pub state: Mutex<State>,
    pub wake: Notify,
}

pub fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{}", escape(name))
}

pub fn pod_path(namespace: &str, name: &str) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        escape(namespace),
        escape(name)
    )
}

impl Shared {
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.wake.notify_one();
        outcome
    }

    /// Reports on `listed` once it knows every pod, and with them the addresses that are taken.
    pub async fn follow_pods(self: Arc<Self>, listed: oneshot::Sender<()>) {
        let mut listed = Some(listed);
        let mut watch = self.client.watch::<PodInfo>("/api/v1/pods");
        let mut listing = None;
        loop {
            match watch.next().await {
                Change::Listing => listing = Some(HashSet::new()),
                Change::Listed => {
                    self.change(|state| state.keep_only(&listing.take().unwrap_or_default()));
                    listed.take().map(|listed| listed.send(()));
                }
                Change::Put(pod) => {
                    listing
                        .as_mut()
                        .map(|uids| uids.insert(pod.metadata.uid.clone()));
                    self.change(|state| state.put_pod(pod));
                }
                Change::Gone(pod) => self.change(|state| state.forget_pod(&pod.metadata.uid)),
            }
        }
    }

    pub async fn follow_nodes(self: Arc<Self>) {
        let mut watch = self.client.watch::<Node>("/api/v1/nodes");
        loop {
            match watch.next().await {
                Change::Put(node) => self.change(|state| {
                    let name = node.metadata.name.clone();
                    let Some(machine) = state.machines.get_mut(&name) else {
                        return;
                    };
                    if !node.metadata.is_older_than(&machine.node.metadata) {
                        let old = std::mem::replace(&mut machine.node, node);
                        if old.spec != machine.node.spec
                            || old.metadata.labels != machine.node.metadata.labels
                        {
                            state.revisit_node(&name, false);
                        }
                    }
                }),
                Change::Gone(node) => self.change(|state| {
                    state
                        .machines
                        .retain(|_, machine| machine.node.metadata.uid != node.metadata.uid);
                }),
                _ => {}
            }
        }
    }

    pub async fn work(self: Arc<Self>) {
        loop {
            let next = self.state.lock().take();
            let Some((pod, step)) = next else {
                self.wake.notified().await;
                continue;
            };
            // More may be waiting, and each change wakes only one worker.
            self.wake.notify_one();
            let outcome = self.perform(&pod, &step).await;
            if let Err(error) = &outcome {
                tracing::debug!(pod = pod.name(), %error, "a simulated node's request failed");
                match error.code() {
                    Some(404) => self.state.lock().forget_pod(&pod.metadata.uid),
                    _ => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
            self.state
                .lock()
                .finish(&pod.metadata.uid, &step, outcome.is_ok());
        }
    }

    async fn perform(&self, pod: &PodInfo, step: &Step) -> Result<()> {
        let path = pod_path(pod.namespace(), pod.name());
        let uid = &pod.metadata.uid;
        match step {
            Step::Bind(node) => {
                let binding =
                    json!({"metadata": {"name": pod.name(), "uid": uid}, "target": {"name": node}});
                self.client
                    .create(&format!("{path}/binding"), &binding)
                    .await?;
            }
            Step::Report(_, patch) => {
                let pod = self
                    .client
                    .patch_as(&format!("{path}/status"), Patch::Strategic, patch)
                    .await?;
                let mut state = self.state.lock();
                if state.pods.contains_key(uid) {
                    state.put_pod(pod);
                }
            }
            Step::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.client
                    .fetch(
                        http::Method::DELETE,
                        &path,
                        "application/json",
                        Some(&options),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// Spreads the nodes' heartbeats over the interval, as those of real kubelets are.
    pub async fn beat(self: Arc<Self>, interval: Duration) {
        loop {
            let names: Vec<_> = self.state.lock().machines.keys().cloned().collect();
            let round = tokio::time::Instant::now();
            let mut beats = tokio::task::JoinSet::new();
            for (index, name) in names.iter().enumerate() {
                tokio::time::sleep_until(
                    round + interval.mul_f64(index as f64 / names.len() as f64),
                )
                .await;
                // Side by side, or a slow server would make the last of many nodes look dead.
                let this = self.clone();
                let name = name.clone();
                beats.spawn(async move {
                    if let Err(error) = this.heartbeat(&name).await {
                        tracing::debug!(node = name, %error, "a simulated node's heartbeat failed");
                    }
                });
            }
            beats.join_all().await;
            tokio::time::sleep_until(round + interval).await;
        }
    }

    pub async fn heartbeat(&self, name: &str) -> Result<()> {
        let (uid, given_up) = match self.state.lock().machines.get(name) {
            Some(it) if !it.silent => (
                it.node.metadata.uid.clone(),
                it.node.status.ready() == "Unknown",
            ),
            _ => return Ok(()),
        };
        let lease = format!(
            "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{}",
            escape(name)
        );
        let renewed = report::lease(name, &uid);
        // A merge costs the server far less than an apply, which tells with thousands of nodes.
        match self.client.patch(&lease, Patch::Merge, &renewed).await {
            Err(error) if error.code() == Some(404) => {
                self.client.patch(&lease, Patch::Apply, &renewed).await?
            }
            other => other?,
        };
        // Only `Unknown` is the manager's verdict. Any other condition was put there by a test, and stands.
        if given_up {
            let status = json!({"status": {"conditions": report::healthy_conditions()}});
            self.client
                .patch(
                    &format!("{}/status", node_path(name)),
                    Patch::Strategic,
                    &status,
                )
                .await?;
            self.change(|state| state.revisit_node(name, true));
        }
        Ok(())
    }
}
