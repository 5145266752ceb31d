//! What a user does to a cluster, and what each of these lets the manager do.

use std::sync::Arc;

use serde_json::json;
use tracing::info;
use trimtab_world::Object;

use super::{
    action::Action,
    pick, some_of, storage,
    story::Story,
    workload::{BROKEN_IMAGE, IMAGES, MOST_REPLICAS, NAME, ROOMY_QUOTA, Shape, Workload},
};
use crate::support::{image, is_active, items};

impl Story {
    /// The actions of one episode.
    pub fn choose_actions(&mut self) -> Vec<Action> {
        use Action::*;
        let mut actions = vec![pick(
            &mut self.rng,
            &[Roll, Roll, Roll, Scale, EvictPod, UseStorage],
        )];
        actions.extend(some_of(
            &mut self.rng,
            &[Roll, Scale, DeletePod, EvictPod, ChangeQuota],
            4,
        ));
        let rare = [
            Delete,
            DeleteNamespace,
            FailPod,
            MakePodUnready,
            UseStorage,
            AddNode,
            RemoveNode,
            SilenceNode,
        ];
        actions.extend(some_of(&mut self.rng, &rare, 8));
        actions
    }

    pub async fn act(&mut self, action: Action) {
        let index = self.rng.usize(..self.workloads.len());
        let mut workload = self.workloads[index].clone();
        match action {
            Action::UseStorage => {
                let what = storage::act_by_hand(&self.cluster.server, &mut self.rng);
                info!("the user {what}");
            }
            Action::AddNode => self.add_nodes().await,
            Action::RemoveNode | Action::SilenceNode => self.lose_node(action),
            _ if workload.is_deleted => {}
            Action::Roll if workload.rolls() => {
                let image = pick(&mut self.rng, &IMAGES);
                self.roll(&mut workload, image);
            }
            Action::Scale if workload.keeps_pods() && workload.shape != Shape::DaemonSet => {
                self.scale(&mut workload)
            }
            Action::Roll | Action::Scale => {}
            Action::Delete => self.delete(&mut workload),
            Action::DeleteNamespace => {
                info!("the user deletes the namespace {}", workload.namespace);
                self.give_up(&mut workload, true);
                let path = format!("/api/v1/namespaces/{}", workload.namespace);
                self.cluster
                    .server
                    .delete(&path, &json!({}))
                    .expect("the namespace exists");
            }
            Action::ChangeQuota => {
                let pods = pick(&mut self.rng, &[0, workload.replicas, ROOMY_QUOTA]);
                self.set_quota(&workload, pods);
            }
            Action::DeletePod | Action::EvictPod | Action::FailPod | Action::MakePodUnready => {
                let mut pods = self.cluster.objects("pods", &workload.namespace);
                pods.retain(|pod| is_active(pod));
                if let Some(pod) = self.rng.choice(pods) {
                    if action == Action::FailPod {
                        self.fail(&pod).await;
                    } else {
                        self.strike(&workload, &pod, action);
                    }
                }
            }
        }
        self.workloads[index] = workload;
    }

    /// One that is deleted gets its new spec when it is made again.
    fn apply(&self, workload: &Workload) {
        if !workload.is_deleted {
            let applied = self
                .cluster
                .server
                .patch(&workload.path(), &workload.manifest());
            applied.expect("the workload exists");
        }
    }

    fn roll(&self, workload: &mut Workload, image: &'static str) {
        if workload.image == image {
            return;
        }
        info!("the user rolls {} to {image}", workload.namespace);
        self.widen(workload, |limits| {
            // An update that overtakes another does not wait for a lower ordinal that is down.
            if limits.may_delete_pods
                && matches!(
                    workload.shape,
                    Shape::StatefulSet {
                        is_parallel: true,
                        ..
                    }
                )
            {
                limits.least_available -= 1;
            }
            limits.may_delete_pods = true;
            limits.budget = None;
        });
        workload.image = image;
        self.apply(workload);
    }

    fn scale(&mut self, workload: &mut Workload) {
        let replicas = self.rng.i64(0..=MOST_REPLICAS);
        let is_lower = replicas < workload.replicas;
        info!("the user scales {} to {replicas}", workload.namespace);
        self.widen(workload, |limits| {
            limits.most_active = limits.most_active.max(replicas + workload.surge);
            // Scaling is no step of a rollout. A Deployment spreads it over its ReplicaSets, ready
            // or not.
            limits.least_available = 0;
            limits.may_delete_pods |= is_lower;
            limits.budget = None;
            if is_lower && workload.retention().is_some_and(|it| it.when_scaled) {
                limits.give_up_claims_from(replicas);
            }
        });
        workload.replicas = replicas;
        self.apply(workload);
    }

    fn delete(&mut self, workload: &mut Workload) {
        let mut policy = pick(&mut self.rng, &["Background", "Foreground", "Orphan"]);
        // A Job that is made anew has another selector, and would leave its orphans where they are.
        if !workload.keeps_pods() && policy == "Orphan" {
            policy = "Background";
        }
        info!(
            "the user deletes the workload in {}: {policy}",
            workload.namespace
        );
        if policy == "Orphan" {
            workload.is_deleted = true;
        } else {
            let deletes_claims = workload.retention().is_some_and(|it| it.when_deleted);
            self.give_up(workload, deletes_claims);
        }
        let deleted = self
            .cluster
            .server
            .delete(&workload.path(), &json!({"propagationPolicy": policy}));
        deleted.expect("the workload exists");
    }

    fn give_up(&self, workload: &mut Workload, with_claims: bool) {
        workload.is_deleted = true;
        self.widen(workload, |limits| {
            limits.may_delete_pods = true;
            limits.least_available = 0;
            limits.budget = None;
            if with_claims {
                limits.give_up_claims_from(0);
            }
        });
    }

    /// Whether the collector is done with what a deleted workload had.
    pub fn is_cleared_away(&self, workload: &Workload) -> bool {
        let resources = [
            "pods",
            "replicasets.apps",
            "jobs.batch",
            "controllerrevisions.apps",
            "persistentvolumeclaims",
        ];
        let objects = resources
            .map(|resource| self.cluster.objects(resource, &workload.namespace))
            .concat();
        // The pods of an orphaned ReplicaSet keep their owner.
        let is_free = |object: &Arc<Object>| {
            let owners = items(&object["metadata"]["ownerReferences"]);
            !object.is_deleting()
                && owners
                    .iter()
                    .all(|owner| objects.iter().any(|it| owner["uid"] == it.uid()))
        };
        objects.iter().all(is_free)
    }

    fn set_quota(&self, workload: &Workload, pods: i64) {
        let path = format!("{}/{NAME}", workload.core("resourcequotas"));
        if self
            .cluster
            .server
            .patch(&path, &json!({"spec": {"hard": {"pods": pods}}}))
            .is_ok()
        {
            info!("the quota of {} is {pods} pods", workload.namespace);
        }
    }

    /// Jobs and CronJobs have nothing to do in a settled cluster, so each episode gives them work.
    pub fn start_batch_work(&mut self) {
        for index in 0..self.workloads.len() {
            match self.workloads[index].shape {
                Shape::CronJob { .. } => {
                    self.workloads[index].is_suspended = false;
                    self.apply(&self.workloads[index]);
                }
                Shape::Job { .. } => {
                    let workload = &self.workloads[index];
                    let server = &self.cluster.server;
                    let deleted = server.delete(
                        &workload.path(),
                        &json!({"propagationPolicy": "Background"}),
                    );
                    let made = deleted
                        .and_then(|_| server.create(&workload.collection(), &workload.manifest()));
                    made.expect("the Job can be replaced");
                }
                _ => {}
            }
        }
    }

    /// Undoes whatever would keep the cluster from settling.
    pub fn take_back_bad_ideas(&mut self) {
        self.silent_nodes.clear();
        for index in 0..self.workloads.len() {
            let mut workload = self.workloads[index].clone();
            self.set_quota(&workload, ROOMY_QUOTA);
            if workload.image == BROKEN_IMAGE {
                self.roll(&mut workload, IMAGES[0]);
            }
            if !workload.is_suspended {
                workload.is_suspended = true;
                self.apply(&workload);
            }
            self.workloads[index] = workload;
        }
    }

    /// A StatefulSet waits for a pod that will never be ready, until its user deletes that pod.
    pub fn free_stuck_stateful_set(&self, workload: &Workload) {
        if matches!(workload.shape, Shape::StatefulSet { .. }) {
            for pod in self.cluster.objects("pods", &workload.namespace) {
                if is_active(&pod) && image(&pod) == BROKEN_IMAGE {
                    self.strike(workload, &pod, Action::DeletePod);
                }
            }
        }
    }
}
