//! A workload and what stands beside it, as its user writes them.

use fastrand::Rng;
use serde_json::{Value, json};
use trimtab_controllers::features::Features;

use super::{one_in, pick, storage};
use crate::invariants::Limits;

pub const NAME: &str = "web";
/// There are few images, so that many a rollout is a rollback.
pub const IMAGES: [&str; 4] = ["app:1", "app:2", "app:3", BROKEN_IMAGE];
/// Its pods never become ready.
pub const BROKEN_IMAGE: &str = "app:broken";
pub const MOST_REPLICAS: i64 = 5;
pub const ROOMY_QUOTA: i64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Rolling,
    Recreate,
    ReplicaSet,
    ReplicationController,
    StatefulSet {
        is_parallel: bool,
        claims: Option<Retention>,
    },
    DaemonSet,
    Job {
        is_indexed: bool,
        replaces_terminating: bool,
    },
    CronJob {
        concurrency: &'static str,
    },
}

/// When a StatefulSet's claims are deleted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub when_scaled: bool,
    pub when_deleted: bool,
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub namespace: String,
    pub shape: Shape,
    /// For a Job its parallelism. A DaemonSet ignores it.
    pub replicas: i64,
    pub image: &'static str,
    pub surge: i64,
    pub unavailable: i64,
    pub min_ready_seconds: i64,
    pub has_service: bool,
    pub has_quota: bool,
    /// The `minAvailable` of its disruption budget.
    pub budget: Option<i64>,
    /// Of a CronJob.
    pub is_suspended: bool,
    /// Its user has deleted it, and will make it again.
    pub is_deleted: bool,
}

impl Workload {
    pub fn random(namespace: String, features: &Features, rng: &mut Rng) -> Self {
        let retention = Retention {
            when_scaled: rng.bool(),
            when_deleted: rng.bool(),
        };
        let shape = match rng.u32(..14) {
            0..3 => Shape::Rolling,
            3 => Shape::Recreate,
            4 => pick(rng, &[Shape::ReplicaSet, Shape::ReplicationController]),
            5..8 => Shape::StatefulSet {
                is_parallel: rng.bool(),
                claims: pick(rng, &[None, Some(retention)]),
            },
            8..11 => Shape::DaemonSet,
            11 | 12 => Shape::Job {
                is_indexed: rng.bool(),
                replaces_terminating: rng.bool(),
            },
            _ => Shape::CronJob {
                concurrency: pick(rng, &["Allow", "Forbid", "Replace"]),
            },
        };
        let (surge, unavailable) = match shape {
            Shape::Rolling => pick(rng, &[(1, 0), (0, 1), (2, 1), (1, 2)]),
            Shape::DaemonSet => pick(rng, &[(1, 0), (0, 1), (0, 1), (2, 0), (0, 2)]),
            Shape::StatefulSet { .. } if features.stateful_set_max_unavailable => {
                (0, rng.i64(1..=3))
            }
            Shape::StatefulSet { .. } => (0, 1),
            Shape::Recreate => (0, MOST_REPLICAS),
            _ => (0, 0),
        };
        let mut workload = Self {
            namespace,
            shape,
            replicas: rng.i64(2..=MOST_REPLICAS),
            image: IMAGES[0],
            surge,
            unavailable,
            min_ready_seconds: pick(rng, &[0, 0, 5]),
            has_service: rng.bool(),
            has_quota: one_in(rng, 3),
            budget: None,
            is_suspended: true,
            is_deleted: false,
        };
        if workload.keeps_pods() && one_in(rng, 3) {
            workload.budget = Some(rng.i64(1..3));
        }
        workload
    }

    pub fn keeps_pods(&self) -> bool {
        !matches!(self.shape, Shape::Job { .. } | Shape::CronJob { .. })
    }

    /// Whether a change of its template replaces its pods.
    pub fn rolls(&self) -> bool {
        self.keeps_pods() && !matches!(self.shape, Shape::ReplicaSet | Shape::ReplicationController)
    }

    pub fn retention(&self) -> Option<Retention> {
        match self.shape {
            Shape::StatefulSet { claims, .. } => claims,
            _ => None,
        }
    }

    pub fn wanted_pods(&self, nodes: i64) -> i64 {
        if self.shape == Shape::DaemonSet {
            nodes
        } else {
            self.replicas
        }
    }

    /// What the manager may do once it is settled, until its user does something.
    pub fn limits(&self, nodes: i64) -> Limits {
        Limits {
            most_active: self.wanted_pods(nodes) + self.surge,
            least_available: if self.keeps_pods() {
                self.wanted_pods(nodes) - self.unavailable
            } else {
                0
            },
            min_ready_seconds: self.min_ready_seconds,
            may_delete_pods: self.shape
                == Shape::CronJob {
                    concurrency: "Replace",
                },
            first_expendable_claim: None,
            has_one_owner_at_a_time: self.shape == Shape::Recreate,
            budget: self.budget,
        }
    }

    pub fn collection(&self) -> String {
        let (root, plural) = match self.shape {
            Shape::Rolling | Shape::Recreate => ("apis/apps/v1", "deployments"),
            Shape::ReplicaSet => ("apis/apps/v1", "replicasets"),
            Shape::ReplicationController => ("api/v1", "replicationcontrollers"),
            Shape::StatefulSet { .. } => ("apis/apps/v1", "statefulsets"),
            Shape::DaemonSet => ("apis/apps/v1", "daemonsets"),
            Shape::Job { .. } => ("apis/batch/v1", "jobs"),
            Shape::CronJob { .. } => ("apis/batch/v1", "cronjobs"),
        };
        format!("/{root}/namespaces/{}/{plural}", self.namespace)
    }

    pub fn path(&self) -> String {
        format!("{}/{NAME}", self.collection())
    }

    /// The path of a collection of the core group in its namespace.
    pub fn core(&self, plural: &str) -> String {
        format!("/api/v1/namespaces/{}/{plural}", self.namespace)
    }

    /// The collection and the manifest of each other object in its namespace.
    pub fn companions(&self) -> Vec<(String, Value)> {
        let with_spec = |spec: Value| json!({"metadata": {"name": NAME}, "spec": spec});
        let mut companions = vec![(self.core("configmaps"), json!({"metadata": {"name": NAME}}))];
        if self.has_service {
            companions.push((
                self.core("services"),
                with_spec(json!({"selector": labels(), "ports": [{"port": 80}]})),
            ));
        }
        if self.has_quota {
            companions.push((
                self.core("resourcequotas"),
                with_spec(json!({"hard": {"pods": ROOMY_QUOTA}})),
            ));
        }
        if let Some(least) = self.budget {
            let budgets = format!(
                "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
                self.namespace
            );
            companions.push((
                budgets,
                with_spec(json!({"selector": {"matchLabels": labels()}, "minAvailable": least})),
            ));
        }
        companions
    }

    pub fn manifest(&self) -> Value {
        let mut spec = json!({
            "replicas": self.replicas,
            "selector": {"matchLabels": labels()},
            "template": self.template(),
            "minReadySeconds": self.min_ready_seconds,
            "revisionHistoryLimit": 1,
        });
        let rolling =
            json!({"rollingUpdate": {"maxSurge": self.surge, "maxUnavailable": self.unavailable}});
        match self.shape {
            Shape::Rolling => spec["strategy"] = rolling,
            Shape::Recreate => spec["strategy"] = json!({"type": "Recreate"}),
            Shape::ReplicaSet => {}
            Shape::ReplicationController => spec["selector"] = labels(),
            Shape::DaemonSet => spec["updateStrategy"] = rolling,
            Shape::StatefulSet {
                is_parallel,
                claims,
            } => {
                spec["updateStrategy"] =
                    json!({"rollingUpdate": {"maxUnavailable": self.unavailable}});
                spec["podManagementPolicy"] = if is_parallel {
                    "Parallel"
                } else {
                    "OrderedReady"
                }
                .into();
                if let Some(Retention {
                    when_scaled,
                    when_deleted,
                }) = claims
                {
                    let policy = |deletes| if deletes { "Delete" } else { "Retain" };
                    spec["volumeClaimTemplates"] =
                        json!([storage::claim("data", storage::PROVISIONED, 1)]);
                    spec["persistentVolumeClaimRetentionPolicy"] = json!({
                        "whenScaled": policy(when_scaled),
                        "whenDeleted": policy(when_deleted),
                    });
                }
            }
            Shape::Job {
                is_indexed,
                replaces_terminating,
            } => {
                spec = self.job(8);
                spec["completionMode"] = if is_indexed { "Indexed" } else { "NonIndexed" }.into();
                spec["podReplacementPolicy"] = if replaces_terminating {
                    "TerminatingOrFailed"
                } else {
                    "Failed"
                }
                .into();
            }
            // With no history, no taken name stands in the way of a second run.
            Shape::CronJob { concurrency } => {
                spec = json!({
                    "schedule": "* * * * *",
                    "concurrencyPolicy": concurrency,
                    "suspend": self.is_suspended,
                    "successfulJobsHistoryLimit": 0,
                    "jobTemplate": {"spec": self.job(2)},
                });
            }
        }
        json!({"metadata": {"name": NAME}, "spec": spec})
    }

    fn job(&self, completions: i64) -> Value {
        let mut template = self.template();
        template["spec"]["restartPolicy"] = "Never".into();
        json!({
            "parallelism": self.replicas,
            "completions": completions,
            "backoffLimit": 1000,
            "template": template,
        })
    }

    /// A lost node evicts its pods after 20 s, and not after the usual five minutes.
    fn template(&self) -> Value {
        let impatience = json!({
            "key": "node.kubernetes.io/unreachable",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 20,
        });
        json!({
            "metadata": {"labels": labels()},
            "spec": {
                "containers": [{"name": "app", "image": self.image}],
                "tolerations": [impatience],
            },
        })
    }
}

fn labels() -> Value {
    json!({"app": NAME})
}
