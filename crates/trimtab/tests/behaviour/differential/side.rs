//! One run under one manager: a namespace, its nodes, and the pace at which those start and stop
//! pods.
//!
//! A real kubelet is far slower than a manager, and a simulated one is not. So that no race between
//! the two decides what is measured, a pod starts or finishes terminating only when
//! [`Side::release_pods`] says so.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::facts::{self, Facts};
use super::manifests::ZONE;
use super::plane::Plane;
use super::scenario::BROKEN_IMAGE;
use super::tracker::Tracker;
use crate::support::*;

pub struct Side<'a> {
    pub plane: &'a Plane,
    pub t: Test,
    pub tracker: Arc<Mutex<Tracker>>,
    kubelets: Arc<Mutex<Kubelets>>,
}

/// What the nodes have been told, by pod uid.
#[derive(Default)]
struct Kubelets {
    started: HashSet<String>,
    stopped: HashSet<String>,
    states: HashMap<String, PodState>,
    /// Pods start and stop at once, without being released.
    prompt: bool,
}

impl Kubelets {
    fn state_of(&self, pod: &PodInfo) -> PodState {
        match self.states.get(pod.uid()) {
            Some(state) => *state,
            None if !self.prompt && !self.started.contains(pod.uid()) => PodState::Untouched,
            None if pod.image() == BROKEN_IMAGE => PodState::Unready,
            None => PodState::Ready,
        }
    }

    fn shutdown_of(&self, pod: &PodInfo) -> Shutdown {
        if self.prompt || self.stopped.contains(pod.uid()) {
            Shutdown::default()
        } else {
            Shutdown::Hold
        }
    }
}

impl<'a> Side<'a> {
    pub fn new(plane: &'a Plane, namespace: &str, nodes: usize) -> Self {
        let side = Self {
            plane,
            t: plane.t.in_namespace(namespace),
            tracker: Arc::default(),
            kubelets: Arc::default(),
        };
        plane
            .trackers
            .lock()
            .insert(namespace.into(), side.tracker.clone());
        side.t.create(object("v1", "Namespace", namespace));
        side.instruct(|_| {});
        for index in 0..nodes {
            let labels = json!({"metadata": {"labels": {ZONE: namespace}}});
            block_on(side.t.nodes().add(&format!("{namespace}-{index}"), labels))
                .expect("the node is added");
        }
        side
    }

    pub fn facts(&self) -> Facts {
        facts::facts(&self.tracker.lock())
    }

    pub fn all(&self, kind: &'static str) -> Vec<Value> {
        self.tracker.lock().all(kind).cloned().collect()
    }

    pub fn active_pods(&self) -> Vec<Value> {
        self.all("pods")
            .into_iter()
            .filter(Value::is_active)
            .collect()
    }

    pub fn active_pods_on(&self, node: &str) -> Vec<Value> {
        self.active_pods()
            .into_iter()
            .filter(|pod| pod.text("/spec/nodeName") == node)
            .collect()
    }

    /// Lets the pods that exist now start, and those that are terminating go. It says whether any
    /// was waiting.
    pub fn release_pods(&self) -> bool {
        let mut waiting = false;
        self.instruct(|kubelets| {
            for pod in self.tracker.lock().all("pods") {
                let released = if pod.is_terminating() {
                    &mut kubelets.stopped
                } else {
                    &mut kubelets.started
                };
                waiting |= released.insert(pod.uid().to_owned());
            }
        });
        waiting
    }

    pub fn set_prompt(&self, prompt: bool) {
        self.instruct(|kubelets| kubelets.prompt = prompt);
    }

    pub fn set_state(&self, pod: &Value, state: PodState) {
        self.instruct(|kubelets| {
            kubelets.states.insert(pod.uid().to_owned(), state);
        });
    }

    pub fn heal_pods(&self) {
        self.instruct(|kubelets| {
            kubelets
                .states
                .retain(|_, state| *state != PodState::Unready)
        });
    }

    /// Setting the scripts again makes the nodes look at every pod again.
    fn instruct(&self, change: impl FnOnce(&mut Kubelets)) {
        change(&mut self.kubelets.lock());
        let kubelets = self.kubelets.clone();
        self.t.script(move |pod| kubelets.lock().state_of(pod));
        let kubelets = self.kubelets.clone();
        self.t
            .script_shutdown(move |pod| kubelets.lock().shutdown_of(pod));
    }
}

/// Deleting a namespace takes over a hundred requests. It is cheaper to delete only what would go
/// on causing work.
impl Drop for Side<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.plane.trackers.lock().remove(&self.t.namespace);
        let at_once = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        let workloads = [
            "deployments",
            "replicasets",
            "replicationcontrollers",
            "statefulsets",
            "daemonsets",
            "cronjobs",
            "jobs",
        ];
        for kind in workloads
            .into_iter()
            .chain(["pods", "persistentvolumeclaims", "nodes"])
        {
            for object in self.all(kind) {
                // The garbage collector may have been quicker.
                let _ = block_on(
                    self.t
                        .client()
                        .delete(&self.t.path(&format!("{kind}/{}", object.name())), &at_once),
                );
            }
        }
        let _ = block_on(self.t.client().delete(&self.t.path("hpa/web"), &at_once));
    }
}
