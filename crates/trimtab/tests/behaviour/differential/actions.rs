//! What each step does, on both sides. A step that finds no pod or node to act on does nothing.

use std::time::Instant;

use super::facts::{HEALTHY, describe_node, describe_pod};
use super::manifests::{self, LOAD};
use super::pair::Pair;
use super::refusals;
use super::scenario::{Kind, Pick, Step};
use super::side::Side;
use crate::policy::metrics_api::reading;
use crate::support::*;

const TAINT: &str = "test.trimtab.dev/repair";

impl Pair<'_> {
    pub fn act(&mut self, step: Step) {
        match step {
            Step::Create => self.create(),
            Step::Scale(load) if self.workload.autoscaler => self.set_load(load),
            Step::Scale(pods) if self.workload.kind.is_batch() => {
                self.edit(json!({"parallelism": pods}))
            }
            Step::Scale(replicas) => self.edit(json!({"replicas": replicas})),
            Step::SetImage(image) => {
                self.each(|side| {
                    side.t.set_image(&self.target(), image);
                });
            }
            Step::Pause(on) if self.workload.kind.is_batch() => self.edit(json!({"suspend": on})),
            Step::Pause(on) => self.edit(json!({"paused": on})),
            Step::SetPartition(at) => {
                self.edit(json!({"updateStrategy": {"rollingUpdate": {"partition": at}}}))
            }
            Step::SetRetention(retention) => {
                self.edit(json!({
                    "persistentVolumeClaimRetentionPolicy": manifests::retention_policy(retention),
                }));
            }
            Step::OrphanAndRecreate(image) => {
                self.each(|side| orphan_and_recreate(&side.t, &self.target(), image))
            }
            Step::NextRun => self.run_next_minute(),
            Step::DeletePod(pick) => self.on_pod(pick, |side, pod| side.t.delete(&pod.target())),
            // An end in the past spares the run a Job's backoff.
            Step::FailPod(pick) => self.on_pod(pick, |side, pod| {
                side.set_state(pod, PodState::ExitedAt(1, ago(600)))
            }),
            Step::CompletePod(pick) => {
                self.on_pod(pick, |side, pod| side.set_state(pod, PodState::Exited(0)))
            }
            Step::UnreadyPod(pick) => {
                self.on_pod(pick, |side, pod| side.set_state(pod, PodState::Unready))
            }
            Step::UnreadyAllPods => {
                self.each(|side| {
                    for pod in &side.active_pods() {
                        side.set_state(pod, PodState::Unready);
                    }
                });
            }
            Step::EvictTwo => self.evict_two(),
            Step::Taint(pick, effect) => {
                let taints = json!({"spec": {"taints": [{"key": TAINT, "effect": effect}]}});
                self.on_node(pick, |side, node| {
                    side.t.patch(node, taints.clone());
                });
            }
            Step::Drain(pick) => {
                self.on_node(pick, |side, node| {
                    side.t.patch(node, json!({"spec": {"unschedulable": true}}));
                });
            }
            Step::LoseNode(pick) => self.lose_node(pick),
            Step::ReturnNotReady => self.bring_node_back("False"),
            Step::DeleteNode(pick) => self.delete_node(pick),
            Step::Heal => self.heal(),
            Step::Refuse(refusal) => {
                self.act(Step::Allow);
                self.each(|side| refusals::begin(&side.t, refusal));
                self.refusing = Some((refusal, Instant::now()));
            }
            Step::Wait(seconds) => self.pass_time(seconds.into()),
            Step::Allow => {
                if let Some((refusal, _)) = self.refusing.take() {
                    self.each(|side| refusals::end(&side.t, refusal));
                }
            }
            Step::Delete(policy) => self.each(|side| {
                side.t
                    .delete_with(&self.target(), json!({"propagationPolicy": policy}))
            }),
        }
    }

    /// Tries once to evict each pod of a cordoned node, as `kubectl drain` does in a loop. It says
    /// whether any went.
    pub fn drain(&self) -> bool {
        if matches!(self.workload.kind, Kind::DaemonSet(_)) {
            return false;
        }
        let mut evicted = false;
        for side in &self.sides {
            let cordoned = side
                .all("nodes")
                .into_iter()
                .filter(|node| node["spec"]["unschedulable"] == true);
            let mut pods: Vec<_> = cordoned
                .flat_map(|node| side.active_pods_on(node.name()))
                .collect();
            pods.sort_by_key(describe_pod);
            for pod in &pods {
                evicted |= evict(side, pod);
            }
        }
        evicted
    }

    /// Changes an annotation of everything that a controller works on, which cuts any backoff
    /// short.
    pub fn nudge(&self) {
        let patch = json!({"metadata": {"annotations": {
            "test.trimtab.dev/nudged": jiff::Timestamp::now(),
        }}});
        self.each(|side| {
            let children = ["replicasets", "jobs"]
                .into_iter()
                .flat_map(|kind| side.all(kind));
            let mut targets: Vec<_> = children
                .filter(|child| child.name() != "web")
                .map(|child| child.target())
                .collect();
            targets.push(self.target());
            if self.workload.service {
                targets.push("service/web".into());
            }
            for target in targets {
                // A child may be gone by now.
                let _ = side.t.try_patch(&target, Patch::Merge, patch.clone());
            }
        });
    }

    fn target(&self) -> String {
        manifests::workload_of(&self.workload, "").target()
    }

    fn each(&self, action: impl Fn(&Side)) {
        for side in &self.sides {
            action(side);
        }
    }

    fn edit(&self, spec: Value) {
        self.each(|side| {
            side.t.patch(&self.target(), json!({"spec": spec}));
        });
    }

    fn on_pod(&self, pick: Pick, action: impl Fn(&Side, &Value)) {
        let Some(pods) = self.pick_pods(pick) else {
            return;
        };
        for (side, pod) in self.sides.iter().zip(&pods) {
            action(side, pod);
        }
    }

    fn on_node(&self, pick: Pick, action: impl Fn(&Side, &str)) {
        let Some(names) = self.pick_nodes(pick) else {
            return;
        };
        for (side, name) in self.sides.iter().zip(&names) {
            action(side, &format!("node/{name}"));
        }
    }

    /// For what the scenario says takes time, such as a toleration.
    fn pass_time(&self, seconds: u64) {
        self.wait(Duration::from_secs(seconds), || false);
    }

    fn create(&self) {
        self.each(|side| {
            let workload = side
                .t
                .create(manifests::workload_of(&self.workload, &side.t.namespace));

            side.plane.metrics.set(
                &side.t,
                LOAD,
                vec![reading("", &self.workload.replicas.to_string())],
            );
            if self.workload.service {
                side.t.create(service("web"));
            }
            if let Some(budget) = self.workload.budget {
                side.t.create(manifests::budget(budget));
            }
            if self.workload.autoscaler {
                side.t.create(manifests::autoscaler(&workload));
            }
        });
        if matches!(self.workload.kind, Kind::CronJob { .. }) {
            self.run_next_minute();
        }
        self.wait_both(PATIENCE, |side| !side.active_pods().is_empty());
    }

    fn set_load(&self, load: u8) {
        self.each(|side| {
            side.plane
                .metrics
                .set(&side.t, LOAD, vec![reading("", &load.to_string())])
        });
        let target = self.target();
        self.wait_both(Duration::from_secs(15), |side| {
            let kind = side.t.resource(target.trim_end_matches("/web")).plural;
            side.facts()
                .get(&kind)
                .is_some_and(|fact| fact.contains(&format!("replicas={load}")))
        });
    }

    fn run_next_minute(&self) {
        // With time enough for both managers to see the edit first.
        let due = jiff::Timestamp::from_second((ago(0).as_second() + 65) / 60 * 60)
            .expect("a time near the present");
        self.edit(json!({"schedule": due.strftime("%M %H * * *").to_string(), "suspend": false}));
        self.wait(PATIENCE, || ago(0) > due);
    }

    fn evict_two(&self) {
        let Some(first) = self.pick_pods(0) else {
            return;
        };
        let second = self.pick_pods(1);
        self.each(|side| side.set_prompt(true));
        for (index, side) in self.sides.iter().enumerate() {
            evict(side, &first[index]);
            if let Some(pod) = second
                .as_ref()
                .map(|pods| &pods[index])
                .filter(|pod| pod.uid() != first[index].uid())
            {
                std::thread::sleep(Duration::from_millis(150));
                self.wait(Duration::from_secs(5), || evict(side, pod));
            }
        }
        self.settle(Duration::ZERO);
        self.each(|side| side.set_prompt(false));
    }

    fn lose_node(&mut self, pick: Pick) {
        if self.lost.is_some() {
            return;
        }
        let Some(names) = self.pick_nodes(pick) else {
            return;
        };
        for (side, name) in self.sides.iter().zip(&names) {
            side.t.nodes().silence(name).expect("the node is simulated");
        }
        self.lost = Some(names);
        self.wait_for_taint("unreachable:NoExecute");
    }

    fn bring_node_back(&self, ready: &str) {
        let Some(names) = &self.lost else { return };
        for (side, name) in self.sides.iter().zip(names) {
            // Resuming makes a node report itself healthy, unless it has reported something else.
            if ready == "True" {
                block_on(side.t.nodes().resume(name)).expect("the node resumes");
            }
            let condition = json!({
                "type": "Ready",
                "status": ready,
                "lastHeartbeatTime": ago(0),
                "lastTransitionTime": ago(0),
            });
            side.t.patch_strategic(
                &format!("node/{name}/status"),
                json!({"status": {"conditions": [condition]}}),
            );
        }
        if ready == "False" {
            self.wait_for_taint("not-ready:NoExecute");
            for (side, name) in self.sides.iter().zip(names) {
                block_on(side.t.nodes().resume(name)).expect("the node resumes")
            }
        }
    }

    fn wait_for_taint(&self, taint: &str) {
        self.wait_both(Duration::from_secs(40), |side| {
            side.all("nodes")
                .iter()
                .any(|node| describe_node(node).contains(taint))
        });
        // The short tolerations run out.
        self.pass_time(3);
    }

    fn delete_node(&self, pick: Pick) {
        self.on_node(pick, |side, node| side.t.delete(node));
        self.settle(Duration::ZERO);
        // The pod garbage collector gives a missing node up to 80 s to come back.
        self.wait_both(PATIENCE, |side| {
            let nodes = side.all("nodes");
            let has_node = |pod: &Value| {
                pod["spec"]["nodeName"].is_null()
                    || names(&nodes).contains(&pod.text("/spec/nodeName"))
            };
            side.active_pods().iter().all(has_node)
        });
    }

    fn heal(&mut self) {
        self.bring_node_back("True");
        self.lost = None;
        self.each(|side| {
            side.heal_pods();
            for node in side.all("nodes") {
                if node["spec"]["unschedulable"] == true {
                    side.t
                        .patch(&node.target(), json!({"spec": {"unschedulable": null}}));
                } else if describe_node(&node).contains(TAINT) {
                    side.t
                        .patch(&node.target(), json!({"spec": {"taints": null}}));
                }
            }
        });
        self.wait_both(Duration::from_secs(15), |side| {
            side.all("nodes")
                .iter()
                .all(|node| describe_node(node) == HEALTHY)
        });
    }
}

fn evict(side: &Side, pod: &Value) -> bool {
    let eviction = object("policy/v1", "Eviction", pod.name());
    let eviction = eviction.with(json!({"deleteOptions": {"preconditions": {"uid": pod.uid()}}}));
    let allowed = side
        .t
        .try_post(&format!("pod/{}/eviction", pod.name()), eviction)
        .is_ok();
    side.tracker.lock().counts.evictions_allowed += usize::from(allowed);
    allowed
}

fn orphan_and_recreate(t: &Test, target: &str, image: &str) {
    let old = t.get(target);
    t.delete_with(target, json!({"propagationPolicy": "Orphan"}));
    t.wait_gone(target);
    let mut new = object(old.text("/apiVersion"), old.text("/kind"), "web")
        .with(json!({"spec": old["spec"]}));
    new["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    t.create(new);
}
