//! The objects whose size is varied, each alone in a cluster, and the events that happen to them.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_api::Kind;
use trimtab_world::{Server, nodes::PodState};

use crate::served::World;

pub const NAMESPACE: &str = "scaling";
const NAME: &str = "subject";
/// The pods of a namespace with many quotas.
const FEW_PODS: usize = 10;
const CLAIM: Kind = Kind::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
const VOLUME: Kind = Kind::cluster("v1", "PersistentVolume", "persistentvolumes");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Subject {
    /// It selects pods that have no owner.
    Service,
    Job,
    StatefulSet,
    /// One quota, over many pods.
    Quota,
    /// Many quotas, of which one counts pods.
    Quotas,
}

/// What happens to one pod.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    TurnsUnready,
    TurnsReady,
    Succeeds,
    IsCreated,
    IsDeleted,
}

fn collection(api: &str, resource: &str) -> String {
    format!("{api}/namespaces/{NAMESPACE}/{resource}")
}

fn core(resource: &str) -> String {
    collection("/api/v1", resource)
}

fn labels() -> Value {
    json!({"app": NAME})
}

fn pod_spec() -> Value {
    let requests = json!({"cpu": "100m", "memory": "64Mi"});
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}]})
}

fn create_pod(server: &Server, name: &str) -> Result<()> {
    let pod = json!({"metadata": {"name": name, "labels": labels()}, "spec": pod_spec()});
    Ok(server.create(&core("pods"), &pod).map(drop)?)
}

/// Loads the claim that the StatefulSet would make for this ordinal, bound to a volume.
fn load_claim(server: &Server, ordinal: usize, mut spec: Value) -> Result<()> {
    let name = format!("data-{NAME}-{ordinal}");
    let capacity = spec["resources"]["requests"].clone();
    let modes = spec["accessModes"].clone();
    spec["volumeName"] = json!(name);
    let claim = json!({
        "metadata": {
            "namespace": NAMESPACE,
            "name": name,
            "labels": labels(),
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
            "finalizers": ["kubernetes.io/pvc-protection"],
        },
        "spec": spec,
        "status": {"phase": "Bound", "accessModes": modes, "capacity": capacity},
    });
    let claim = server.load(&CLAIM, claim)?;
    let volume = json!({
        "metadata": {"name": name, "finalizers": ["kubernetes.io/pv-protection"]},
        "spec": {
            "accessModes": modes,
            "capacity": capacity,
            "hostPath": {"path": "/data"},
            "claimRef": {"namespace": NAMESPACE, "name": name, "uid": claim.uid()},
        },
        "status": {"phase": "Bound"},
    });
    Ok(server.load(&VOLUME, volume).map(drop)?)
}

impl Subject {
    /// How many pods it has at this size.
    pub fn pods(self, size: usize) -> usize {
        if self == Self::Quotas { FEW_PODS } else { size }
    }

    pub fn create(self, world: &World, size: usize) -> Result<()> {
        world.create_namespace(NAMESPACE)?;
        let server = &world.server;
        let create = |collection: String, name: &str, spec: Value| {
            server.create(
                &collection,
                &json!({"metadata": {"name": name}, "spec": spec}),
            )
        };
        if matches!(self, Self::Quota | Self::Quotas) {
            // A pod on no node is deleted at once, which makes that one event.
            world.nodes.script(NAMESPACE, |_| PodState::Untouched);
        }
        if !matches!(self, Self::Job | Self::StatefulSet) {
            for index in 0..self.pods(size) {
                create_pod(server, &format!("pod-{index}"))?;
            }
        }
        let mut template = json!({"metadata": {"labels": labels()}, "spec": pod_spec()});
        match self {
            Self::Service => {
                let spec = json!({"selector": labels(), "ports": [{"port": 80}]});
                create(core("services"), NAME, spec)?;
            }
            Self::Job => {
                template["spec"]["restartPolicy"] = "Never".into();
                let spec = json!({
                    "completionMode": "Indexed",
                    "parallelism": size,
                    "completions": 2 * size,
                    "template": template,
                });
                create(collection("/apis/batch/v1", "jobs"), NAME, spec)?;
            }
            Self::StatefulSet => {
                let claim = json!({
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": "1Gi"}},
                });
                for ordinal in 0..size {
                    load_claim(server, ordinal, claim.clone())?;
                }
                let spec = json!({
                    "podManagementPolicy": "Parallel",
                    "replicas": size,
                    "serviceName": NAME,
                    "selector": {"matchLabels": labels()},
                    "template": template,
                    "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
                });
                create(collection("/apis/apps/v1", "statefulsets"), NAME, spec)?;
            }
            Self::Quota | Self::Quotas => {
                let hard = json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"});
                create(core("resourcequotas"), NAME, json!({"hard": hard}))?;
                let others = if self == Self::Quotas { size - 1 } else { 0 };
                for index in 0..others {
                    let spec = json!({"hard": {"services": "10", "secrets": "10"}});
                    create(core("resourcequotas"), &format!("other-{index}"), spec)?;
                }
            }
        }
        Ok(())
    }

    /// How many pods its controller reports: those that are ready, or that a quota counts.
    pub fn reported_pods(self, server: &Server) -> Option<usize> {
        let (resource, pointer) = match self {
            Self::Service => {
                let slices = server.objects("endpointslices.discovery.k8s.io");
                let endpoints = slices.iter().filter_map(|it| it["endpoints"].as_array());
                let is_ready = |endpoint: &&Value| endpoint["conditions"]["ready"] == true;
                return Some(endpoints.flatten().filter(is_ready).count());
            }
            Self::Job => ("jobs.batch", "/status/ready"),
            Self::StatefulSet => ("statefulsets.apps", "/status/readyReplicas"),
            Self::Quota | Self::Quotas => ("resourcequotas", "/status/used/pods"),
        };
        reported(server, resource, pointer)
    }
}

/// How many pods the Job counts as succeeded.
pub fn succeeded(server: &Server) -> usize {
    reported(server, "jobs.batch", "/status/succeeded").unwrap_or_default()
}

fn reported(server: &Server, resource: &str, pointer: &str) -> Option<usize> {
    let all = server.objects(resource);
    match all.iter().find(|it| it.name() == NAME)?.pointer(pointer)? {
        Value::String(quantity) => {
            // A quantity writes 4000 as 4k.
            let (digits, unit) = quantity
                .strip_suffix('k')
                .map_or((&**quantity, 1), |it| (it, 1000));
            Some(digits.parse::<usize>().ok()? * unit)
        }
        number => number.as_u64()?.try_into().ok(),
    }
}

impl Event {
    /// It happens to `pod`, except that a pod that comes and goes is named after `serial`.
    pub async fn happen(self, world: &World, pod: &str, serial: usize) -> Result<()> {
        let extra = format!("extra-{serial}");
        let state = match self {
            Self::TurnsUnready => PodState::Unready,
            Self::TurnsReady => PodState::Ready,
            Self::Succeeds => PodState::Exited(0),
            Self::IsCreated => return create_pod(&world.server, &extra),
            Self::IsDeleted => {
                let path = format!("{}/{extra}", core("pods"));
                return Ok(world.server.delete(&path, &json!({})).map(drop)?);
            }
        };
        Ok(world.nodes.set(NAMESPACE, pod, state).await?)
    }

    /// What it adds to the pods that are reported. One that succeeds is replaced.
    pub fn change(self) -> isize {
        match self {
            Self::TurnsUnready | Self::IsDeleted => -1,
            Self::TurnsReady | Self::IsCreated => 1,
            Self::Succeeds => 0,
        }
    }
}
