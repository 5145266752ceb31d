//! What the simulated nodes know, and the next step for each pod. No I/O.

use std::{
    collections::{BTreeMap, VecDeque},
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use serde_json::Value;
use trimtab_api::collections::{HashMap, HashSet};

use super::{
    fit,
    objects::{Node, PodInfo},
    report,
    script::{PodState, Shutdown},
};

pub type Script<T> = Box<dyn Fn(&PodInfo) -> T + Send>;

pub struct Machine {
    pub node: Node,
    pub address: Ipv4Addr,
    pub silent: bool,
    pub pods: usize,
}

pub struct Tracked {
    pod: Arc<PodInfo>,
    /// Known from our own binding before the watch tells.
    node: Option<String>,
    /// The last state reported. A status is written only when this differs from the wanted one, so
    /// what a test or a controller writes there stands.
    reported: Option<PodState>,
    removed: bool,
    queued: bool,
    busy: bool,
}

pub enum Step {
    Bind(String),
    Report(PodState, Value),
    Remove,
}

#[derive(Default)]
pub struct State {
    pub bind: bool,
    pub machines: BTreeMap<String, Machine>,
    pub machines_made: u32,
    pub pods: HashMap<String, Tracked>,
    /// By namespace, with "" for the rest.
    pub scripts: HashMap<String, Script<PodState>>,
    pub shutdowns: HashMap<String, Script<Shutdown>>,
    /// By pod uid.
    pub overrides: HashMap<String, PodState>,
    queue: VecDeque<String>,
    last_address: u32,
}

/// The state that a pod's status shows, if it runs.
fn shown_state(pod: &PodInfo) -> Option<PodState> {
    match (pod.status.phase.as_str(), pod.status.ready()) {
        ("Running", "True") => Some(PodState::Ready),
        ("Running", _) => Some(PodState::Unready),
        _ => None,
    }
}

/// What the script of a pod's namespace says, or else that of all namespaces.
fn ask<T>(scripts: &HashMap<String, Script<T>>, pod: &PodInfo) -> Option<T> {
    let script = scripts.get(pod.namespace()).or_else(|| scripts.get(""))?;
    Some(script(pod))
}

impl Tracked {
    fn has_ended(&self) -> bool {
        matches!(&*self.pod.status.phase, "Succeeded" | "Failed")
    }
}

impl State {
    pub fn put_pod(&mut self, pod: PodInfo) {
        if let Some(IpAddr::V4(address)) = pod.status.pod_ip
            && address.octets()[0] == 10
        {
            self.last_address = self.last_address.max(address.to_bits());
        }
        let uid = pod.metadata.uid.clone();
        let pod = Arc::new(pod);
        let tracked = self.pods.entry(uid.clone()).or_insert_with(|| Tracked {
            pod: pod.clone(),
            node: None,
            reported: shown_state(&pod),
            removed: false,
            queued: false,
            busy: false,
        });
        if !pod.metadata.is_older_than(&tracked.pod.metadata) {
            tracked.pod = pod.clone();
        }
        if pod.spec.node_name.is_some() {
            self.place(&uid, pod.spec.node_name.clone());
        }
        self.enqueue(&uid);
    }

    /// After a restore of etcd a list shows a pod as it was, and what we did to it since is undone.
    pub fn forget_if_newer_than(&mut self, listed: &PodInfo) {
        let uid = &listed.metadata.uid;
        if let Some(tracked) = self.pods.get(uid)
            && listed.metadata.is_older_than(&tracked.pod.metadata)
        {
            self.place(uid, None);
            self.pods.remove(uid);
        }
    }

    pub fn put_node(&mut self, node: Node, may_be_older: bool) {
        let name = node.metadata.name.clone();
        let Some(machine) = self.machines.get_mut(&name) else {
            return;
        };
        if node.metadata.is_older_than(&machine.node.metadata) && !may_be_older {
            return;
        }
        let old = std::mem::replace(&mut machine.node, node);
        if old.spec != machine.node.spec || old.metadata.labels != machine.node.metadata.labels {
            self.revisit_node(&name, false);
        }
    }

    /// Whether this state is written, or can no longer be. `None` for an unknown pod.
    pub fn has_reported(&self, uid: &str, state: PodState) -> Option<bool> {
        let tracked = self.pods.get(uid)?;
        Some(tracked.reported == Some(state) || tracked.has_ended())
    }

    pub fn forget_pod(&mut self, uid: &str) {
        self.place(uid, None);
        self.pods.remove(uid);
        self.overrides.remove(uid);
    }

    pub fn keep_only(&mut self, listed: &HashSet<String>) {
        let gone: Vec<_> = self
            .pods
            .keys()
            .filter(|uid| !listed.contains(*uid))
            .cloned()
            .collect();
        for uid in &gone {
            self.forget_pod(uid);
        }
    }

    fn place(&mut self, uid: &str, node: Option<String>) {
        let Some(tracked) = self.pods.get_mut(uid) else {
            return;
        };
        if let Some(machine) = tracked
            .node
            .as_ref()
            .and_then(|old| self.machines.get_mut(old))
        {
            machine.pods = machine.pods.saturating_sub(1);
        }
        if let Some(machine) = node.as_ref().and_then(|new| self.machines.get_mut(new)) {
            machine.pods += 1;
        }
        tracked.node = node;
    }

    /// Looks again at the pods that wait for a node, and at those of `node` as a kubelet that
    /// starts would.
    pub fn revisit_node(&mut self, node: &str, restarted: bool) {
        for (uid, tracked) in &mut self.pods {
            let here = restarted && tracked.node.as_deref() == Some(node);
            if here && !tracked.has_ended() {
                tracked.reported = shown_state(&tracked.pod);
            }
            if (here || tracked.node.is_none()) && !tracked.queued {
                tracked.queued = true;
                self.queue.push_back(uid.clone());
            }
        }
    }

    pub fn revisit_namespace(&mut self, namespace: &str) {
        let inside = self
            .pods
            .iter()
            .filter(|(_, tracked)| namespace.is_empty() || tracked.pod.namespace() == namespace);
        let uids: Vec<_> = inside.map(|(uid, _)| uid.clone()).collect();
        for uid in &uids {
            self.enqueue(uid);
        }
    }

    pub fn enqueue(&mut self, uid: &str) {
        if let Some(tracked) = self.pods.get_mut(uid)
            && !tracked.queued
        {
            tracked.queued = true;
            self.queue.push_back(uid.into());
        }
    }

    /// The next thing to do. Its pod gets no other step before `finish`.
    pub fn take(&mut self) -> Option<(Arc<PodInfo>, Step)> {
        while let Some(uid) = self.queue.pop_front() {
            let Some(tracked) = self.pods.get_mut(&uid) else {
                continue;
            };
            tracked.queued = false;
            if tracked.busy {
                continue;
            }
            let Some(step) = self.step(&uid) else {
                continue;
            };
            if let Step::Bind(node) = &step {
                self.place(&uid, Some(node.clone()));
            }
            let tracked = self.pods.get_mut(&uid)?;
            tracked.busy = true;
            return Some((tracked.pod.clone(), step));
        }
        None
    }

    pub fn finish(&mut self, uid: &str, step: &Step, done: bool) {
        let Some(tracked) = self.pods.get_mut(uid) else {
            return;
        };
        tracked.busy = false;
        match step {
            Step::Report(state, _) if done => tracked.reported = Some(*state),
            Step::Remove => tracked.removed = done,
            Step::Bind(_) if !done => {
                let node = tracked.pod.spec.node_name.clone();
                self.place(uid, node);
            }
            _ => {}
        }
        self.enqueue(uid);
    }

    fn step(&mut self, uid: &str) -> Option<Step> {
        let tracked = self.pods.get(uid)?;
        let pod = &*tracked.pod;
        let grace = pod.metadata.deletion_grace_period_seconds;
        let mut wanted = self
            .overrides
            .get(uid)
            .copied()
            .or_else(|| ask(&self.scripts, pod))
            .unwrap_or_default();
        let Some(node) = &tracked.node else {
            let bindable = self.bind
                && grace.is_none()
                && pod.spec.scheduling_gates.is_empty()
                && !tracked.has_ended();
            if !bindable || wanted == PodState::Untouched {
                return None;
            }
            let fitting = self
                .machines
                .iter()
                .filter(|(_, it)| !it.silent && fit::fits(&pod.spec, &it.node));
            return fitting
                .min_by_key(|(_, machine)| machine.pods)
                .map(|(name, _)| Step::Bind(name.clone()));
        };
        let host = self
            .machines
            .get(node)
            .filter(|machine| !machine.silent)?
            .address;
        if let Some(grace) = grace
            && let Shutdown::Exit(code) = ask(&self.shutdowns, pod).unwrap_or_default()
        {
            if tracked.has_ended() {
                return (grace > 0 && !tracked.removed).then_some(Step::Remove);
            }
            wanted = PodState::Exited(code);
        }
        if tracked.has_ended() || wanted == PodState::Untouched || tracked.reported == Some(wanted)
        {
            return None;
        }
        if pod.status.pod_ip.is_none() {
            self.last_address = (self.last_address + 1).max(report::FIRST_POD_ADDRESS.to_bits());
        }
        let address = if pod.spec.host_network {
            host
        } else {
            self.last_address.into()
        };
        Some(Step::Report(
            wanted,
            report::pod(pod, wanted, host, address),
        ))
    }
}
