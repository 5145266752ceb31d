//! The simulated nodes' conversations with the API server.

use std::{sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use trimtab_api::collections::HashSet;

use super::{
    client::{NodeClient, Observation},
    objects::{Node, PodInfo},
    report,
    state::{State, Step},
};

const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Shared<C> {
    pub client: C,
    pub state: Mutex<State>,
    pub wake: Notify,
}

/// Makes any text safe as one segment of a path.
fn escape(text: &str) -> impl std::fmt::Display {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, UNSAFE)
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

impl<C: NodeClient> Shared<C> {
    /// Changes the state, and wakes a worker for what may follow from that.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.wake.notify_one();
        outcome
    }

    pub async fn get(&self, path: &str) -> Result<Value, C::Error> {
        self.client
            .request(Method::GET, path, JSON, &Value::Null)
            .await
    }

    pub async fn patch<T: DeserializeOwned>(
        &self,
        path: &str,
        media_type: &str,
        patch: &Value,
    ) -> Result<T, C::Error> {
        self.client
            .request(Method::PATCH, path, media_type, patch)
            .await
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<(), C::Error> {
        self.client
            .request::<IgnoredAny>(method, path, JSON, body)
            .await?;
        Ok(())
    }

    pub async fn create_if_missing(&self, path: &str, object: &Value) -> Result<(), C::Error> {
        match self.send(Method::POST, path, object).await {
            Err(error) if C::code(&error) == Some(409) => Ok(()),
            other => other,
        }
    }

    /// Reports on `listed` once it knows every pod, and with them the addresses that are taken.
    pub async fn follow_pods(self: Arc<Self>, listed: oneshot::Sender<()>) {
        let mut listed = Some(listed);
        let mut listing = None;
        let observe = |observation: Observation<PodInfo>| match observation {
            Observation::ListBegins => listing = Some(HashSet::default()),
            Observation::ListEnds => {
                self.change(|state| state.keep_only(&listing.take().unwrap_or_default()));
                if let Some(listed) = listed.take() {
                    let _ = listed.send(());
                }
            }
            Observation::Exists(pod) => self.change(|state| {
                if let Some(uids) = &mut listing {
                    uids.insert(pod.metadata.uid.clone());
                    state.forget_if_newer_than(&pod);
                }
                state.put_pod(pod);
            }),
            Observation::Gone(pod) => self.change(|state| state.forget_pod(&pod.metadata.uid)),
        };
        self.client.follow("/api/v1/pods", observe).await;
    }

    pub async fn follow_nodes(self: Arc<Self>) {
        // The first list may be older than the answers to our own writes. A later one is older
        // only after a restore of etcd, and then it is the truth.
        let mut lists = 0;
        // The nodes that the running list has not shown. At its end they are known to be deleted.
        let mut unlisted = HashSet::default();
        let observe = |observation: Observation<Node>| match observation {
            Observation::ListBegins => {
                lists += 1;
                if lists > 1 {
                    unlisted = self.state.lock().machines.keys().cloned().collect();
                }
            }
            Observation::ListEnds => self.change(|state| {
                for name in unlisted.drain() {
                    state.machines.remove(&name);
                }
            }),
            Observation::Exists(node) => {
                unlisted.remove(&node.metadata.name);
                self.change(|state| state.put_node(node, lists > 1));
            }
            Observation::Gone(node) => self.change(|state| {
                state
                    .machines
                    .retain(|_, machine| machine.node.metadata.uid != node.metadata.uid);
            }),
        };
        self.client.follow("/api/v1/nodes", observe).await;
    }

    /// Takes one pod's next step after another.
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
            let is_done = outcome.is_ok();
            if let Err(error) = outcome {
                tracing::debug!(pod = pod.name(), %error, "A simulated node's request failed");
                if C::code(&error) == Some(404) {
                    self.state.lock().forget_pod(&pod.metadata.uid);
                } else {
                    sleep(RETRY_PAUSE).await;
                }
            }
            self.state.lock().finish(&pod.metadata.uid, &step, is_done);
        }
    }

    async fn perform(&self, pod: &PodInfo, step: &Step) -> Result<(), C::Error> {
        let path = pod_path(pod.namespace(), pod.name());
        let uid = &pod.metadata.uid;
        match step {
            Step::Bind(node) => {
                let binding =
                    json!({"metadata": {"name": pod.name(), "uid": uid}, "target": {"name": node}});
                self.send(Method::POST, &format!("{path}/binding"), &binding)
                    .await
            }
            Step::Report(_, patch) => {
                let pod = self
                    .patch(&format!("{path}/status"), STRATEGIC, patch)
                    .await?;
                let mut state = self.state.lock();
                if state.pods.contains_key(uid) {
                    state.put_pod(pod);
                }
                Ok(())
            }
            Step::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.send(Method::DELETE, &path, &options).await
            }
        }
    }

    /// Spreads the nodes' heartbeats over the interval, as those of real kubelets are.
    pub async fn beat(self: Arc<Self>, interval: Duration) {
        loop {
            let names: Vec<_> = self.state.lock().machines.keys().cloned().collect();
            let round = Instant::now();
            let spacing = interval.div_f64(names.len().max(1) as f64);
            // Side by side, or a slow server would make the last of many nodes look dead.
            let mut beats = JoinSet::new();
            for (index, name) in (0..).zip(names) {
                sleep_until(round + spacing * index).await;
                let this = self.clone();
                beats.spawn(async move {
                    if let Err(error) = this.heartbeat(&name).await {
                        tracing::debug!(node = name, %error, "A simulated node's heartbeat failed");
                    }
                });
            }
            beats.join_all().await;
            sleep_until(round + interval).await;
        }
    }

    pub async fn heartbeat(&self, name: &str) -> Result<(), C::Error> {
        let (lease, is_taken_for_dead) = match self.state.lock().machines.get(name) {
            // Only `Unknown` comes from the manager. Any other condition is a test's, and stands.
            Some(machine) if !machine.silent => (
                report::lease(name, &machine.node.metadata.uid),
                machine.node.status.ready() == "Unknown",
            ),
            _ => return Ok(()),
        };
        match self
            .patch(&format!("{LEASES}/{}", escape(name)), MERGE, &lease)
            .await
        {
            Ok(IgnoredAny) => {}
            Err(error) if C::code(&error) != Some(404) => return Err(error),
            Err(_) => self.create_if_missing(LEASES, &lease).await?,
        }
        if is_taken_for_dead {
            let status = json!({"status": {"conditions": report::healthy_conditions()}});
            let path = format!("{}/status", node_path(name));
            self.patch::<IgnoredAny>(&path, STRATEGIC, &status).await?;
            self.change(|state| state.revisit_node(name, true));
        }
        Ok(())
    }
}
