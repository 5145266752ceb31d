//! The few fields of pods and nodes that the simulated nodes read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub deletion_grace_period_seconds: Option<i64>,
}

impl Meta {
    pub fn is_older_than(&self, other: &Self) -> bool {
        let number = |meta: &Self| meta.resource_version.parse::<u64>().unwrap_or_default();
        number(self) < number(other)
    }
}

/// A pod, as a script sees it.
#[derive(Debug, Deserialize, Default)]
#[serde(default)]
pub struct PodInfo {
    pub(super) metadata: Meta,
    pub(super) spec: PodSpec,
    pub(super) status: Status,
}

impl PodInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    /// Its uid, which tells it from an earlier pod of the same name.
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// The image of its first container.
    pub fn image(&self) -> &str {
        self.spec
            .containers
            .first()
            .map_or("", |container| &container.image)
    }

    /// Whether it is meant to finish, as a Job's pod is: its restart policy is not `Always`.
    pub fn runs_to_completion(&self) -> bool {
        self.spec.restart_policy != "Always"
    }
}

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub node_selector: Labels,
    pub affinity: Value,
    pub tolerations: Vec<Taint>,
    pub scheduling_gates: Vec<Value>,
    pub host_network: bool,
    pub restart_policy: String,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub restart_policy: Option<String>,
    pub resources: Option<Box<serde_json::value::RawValue>>,
    pub volume_mounts: Vec<Mount>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Mount {
    pub name: String,
    pub mount_path: String,
}

/// Of a pod or of a node.
#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub phase: String,
    pub conditions: Vec<Condition>,
    pub start_time: Option<String>,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<std::net::IpAddr>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind)
    }

    pub fn ready(&self) -> &str {
        self.condition("Ready").map_or("", |ready| &ready.status)
    }
}

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub restart_count: u32,
}

#[derive(Debug, Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub last_transition_time: Option<String>,
}

/// A taint, or with an operator a toleration.
#[derive(Debug, Deserialize, Default, PartialEq)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

/// A node, as far as it decides which pods it takes.
#[derive(Debug, Deserialize, Default)]
#[serde(default)]
pub struct Node {
    pub(super) metadata: Meta,
    pub(super) spec: NodeSpec,
    pub(super) status: Status,
}

#[derive(Debug, Deserialize, Default, PartialEq)]
#[serde(default)]
pub struct NodeSpec {
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
}
