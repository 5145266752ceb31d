//! The users: they edit, delete and make things anew, and now and then a pod of theirs dies.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use trimtab_testenv::{Client, Nodes, Patch, PodState};

use super::fields::text;
use super::objects::{self, APP, collection};
use super::observer::Observer;

const PAUSE: Duration = Duration::from_secs(3);
const FREE_VOLUMES: usize = 3;
const SPARE_NODES: usize = 3;

#[derive(Clone)]
struct Workload {
    resource: &'static str,
    spec: Value,
    /// It gets a new one each time that it is made anew.
    name: String,
}

pub struct Churn<'a> {
    client: &'a Client,
    nodes: &'a Nodes,
    observer: &'a Observer,
    rng: Rng,
    workloads: Vec<Workload>,
    spare_nodes: VecDeque<String>,
    /// No name is used twice, so whatever is remembered by name shows as growth.
    serial: u64,
    pub edits: u64,
}

impl<'a> Churn<'a> {
    pub async fn start(
        client: &'a Client,
        nodes: &'a Nodes,
        observer: &'a Observer,
        rng: Rng,
    ) -> Result<Self> {
        let workloads = objects::shapes()
            .into_iter()
            .map(|(resource, spec)| Workload {
                resource,
                spec,
                name: String::new(),
            })
            .collect();
        let mut churn = Self {
            client,
            nodes,
            observer,
            rng,
            workloads,
            spare_nodes: VecDeque::new(),
            serial: 0,
            edits: 0,
        };
        for slot in 0..churn.workloads.len() {
            churn.create(slot).await?;
        }
        for (name, policy) in objects::CRON_JOBS {
            client
                .create(&collection("cronjobs"), &objects::cron_job(name, policy))
                .await?;
        }
        Ok(churn)
    }

    pub async fn run(&mut self) -> Result<()> {
        loop {
            tokio::time::sleep(PAUSE).await;
            // On a busy machine the server may time out, and a pod may be gone before it is killed.
            match self.edit().await.and(self.supply_volumes().await) {
                Ok(()) => self.edits += 1,
                Err(error) => super::log(format_args!("An edit failed: {error}")),
            }
        }
    }

    /// Leaves a cluster that can settle.
    pub async fn stop(&mut self) -> Result<()> {
        for (name, _) in objects::CRON_JOBS {
            self.patch("cronjobs", name, json!({"suspend": true}))
                .await?;
        }
        for slot in 0..self.workloads.len() {
            self.set_image(slot, "app:last").await?;
        }
        while let Some(name) = self.spare_nodes.pop_front() {
            self.delete("nodes", &name, "Background").await?;
        }
        Ok(())
    }

    async fn edit(&mut self) -> Result<()> {
        let slot = self.rng.usize(..self.workloads.len());
        let Workload { resource, name, .. } = self.workloads[slot].clone();
        match self.rng.u32(..100) {
            0..4 if resource == "deployments" => self.set_image(slot, "broken").await?,
            0..40 => {
                let image = self.name("app:");
                self.set_image(slot, &image).await?;
            }
            40..58 if resource != "daemonsets" => {
                let replicas = self.rng.u32(1..=5);
                self.patch(resource, &name, json!({"replicas": replicas}))
                    .await?;
            }
            40..76 => self.kill_pod(&name).await?,
            76..83 => {
                let policy = if self.rng.bool() {
                    "Foreground"
                } else {
                    "Background"
                };
                self.delete(resource, &name, policy).await?;
                self.create(slot).await?;
            }
            83..94 => {
                let job = objects::job(&self.name("job-"), self.rng.bool());
                self.client.create(&collection("jobs"), &job).await?;
            }
            _ => {
                let name = self.name("spare-");
                self.client
                    .create(&collection("nodes"), &objects::spare_node(&name))
                    .await?;
                self.spare_nodes.push_back(name);
                if self.spare_nodes.len() > SPARE_NODES
                    && let Some(oldest) = self.spare_nodes.pop_front()
                {
                    self.delete("nodes", &oldest, "Background").await?;
                }
            }
        }
        Ok(())
    }

    fn name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    async fn create(&mut self, slot: usize) -> Result<()> {
        let Workload { resource, spec, .. } = self.workloads[slot].clone();
        let name = self.name(&format!("{resource:.6}{slot}-"));
        let made = self
            .client
            .create(
                &collection(resource),
                &objects::workload(resource, &name, spec),
            )
            .await?;
        self.workloads[slot].name = name;
        self.client
            .create(&collection("services"), &objects::service(&made))
            .await?;
        Ok(())
    }

    async fn patch(&self, resource: &str, name: &str, spec: Value) -> Result<()> {
        self.client
            .patch(
                &format!("{}/{name}", collection(resource)),
                Patch::Merge,
                &json!({"spec": spec}),
            )
            .await?;
        Ok(())
    }

    async fn set_image(&self, slot: usize, image: &str) -> Result<()> {
        let Workload { resource, name, .. } = &self.workloads[slot];
        self.patch(
            resource,
            name,
            json!({"template": {"spec": objects::pod_spec(image)}}),
        )
        .await
    }

    async fn delete(&self, resource: &str, name: &str, policy: &str) -> Result<()> {
        self.client
            .delete(
                &format!("{}/{name}", collection(resource)),
                &json!({"propagationPolicy": policy}),
            )
            .await?;
        Ok(())
    }

    async fn kill_pod(&mut self, app: &str) -> Result<()> {
        let choice = self.rng.usize(..);
        let fail = self.rng.bool();
        let pods = self
            .client
            .list(&format!("{}?labelSelector={APP}={app}", collection("pods")))
            .await?;
        let Some(pod) = pods.get(choice % pods.len().max(1)) else {
            return Ok(());
        };
        let name = text(pod, "/metadata/name");
        if fail {
            return Ok(self.nodes.set("default", name, PodState::Exited(1)).await?);
        }
        let uid = text(pod, "/metadata/uid");
        self.observer.expect_deletion(uid);
        self.client
            .delete(
                &format!("{}/{name}", collection("pods")),
                &json!({"preconditions": {"uid": uid}}),
            )
            .await?;
        Ok(())
    }

    /// Keeps a few volumes free, and removes those whose claim is gone.
    pub async fn supply_volumes(&mut self) -> Result<()> {
        let volumes = self.client.list(&collection("persistentvolumes")).await?;
        for volume in volumes
            .iter()
            .filter(|volume| volume["status"]["phase"] == "Released")
        {
            if volume["metadata"]["deletionTimestamp"].is_null() {
                self.delete(
                    "persistentvolumes",
                    text(volume, "/metadata/name"),
                    "Background",
                )
                .await?;
            }
        }
        let free = volumes
            .iter()
            .filter(|volume| volume["spec"]["claimRef"].is_null());
        for _ in free.count()..FREE_VOLUMES {
            let volume = objects::volume(&self.name("volume-"));
            self.client
                .create(&collection("persistentvolumes"), &volume)
                .await?;
        }
        Ok(())
    }
}
