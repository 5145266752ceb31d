//! The objects of a scenario. All are named `web`.

use super::scenario::{Budget, Kind, Retention, Strategy, Workload};
use crate::support::*;

/// Each run has a zone of its own, named as its namespace. So its pods stay on its nodes, and no
/// other run's failed node counts toward its rate of eviction.
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn workload_of(spec: &Workload, zone: &str) -> Value {
    let replicas = i64::from(spec.replicas);
    let toleration = |key: &str, seconds: u16| {
        json!({
            "key": format!("node.kubernetes.io/{key}"),
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": seconds,
        })
    };
    let tolerations = [
        toleration("unreachable", spec.tolerations.unreachable),
        toleration("not-ready", spec.tolerations.not_ready),
    ];
    let placed = json!({"spec": {"template": {"spec": {
        "nodeSelector": {ZONE: zone},
        "tolerations": tolerations,
    }}}});
    let (object, details) = match spec.kind {
        Kind::Deployment(how) => (
            deployment("web", replicas),
            json!({"strategy": strategy(how)}),
        ),
        Kind::ReplicaSet => (replica_set("web", replicas), json!({})),
        Kind::ReplicationController => (
            object("v1", "ReplicationController", "web"),
            json!({"replicas": replicas, "template": template("web")}),
        ),
        Kind::StatefulSet { parallel, claims } => {
            let storage = json!({
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
            });
            let details = json!({
                "podManagementPolicy": if parallel {"Parallel"} else {"OrderedReady"},
                "volumeClaimTemplates": claims.map(|_| [json!({
                    "metadata": {"name": "data"},
                    "spec": storage,
                })]),
                "persistentVolumeClaimRetentionPolicy": claims.map(retention_policy),
            });
            (stateful_set("web", replicas), details)
        }
        Kind::DaemonSet(how) => (daemon_set("web"), json!({"updateStrategy": strategy(how)})),
        Kind::Job { indexed } => {
            let mode = if indexed { "Indexed" } else { "NonIndexed" };
            (
                job("web"),
                json!({
                    "parallelism": replicas,
                    "completions": 3,
                    "completionMode": mode,
                    "backoffLimit": 2,
                }),
            )
        }
        Kind::CronJob { concurrency } => {
            let details = json!({
                "suspend": true,
                "timeZone": "UTC",
                "concurrencyPolicy": concurrency,
                "successfulJobsHistoryLimit": 1,
                "jobTemplate": placed,
            });
            return cron_job("web", "@yearly").with(json!({"spec": details}));
        }
    };
    object.with(json!({"spec": details})).with(placed)
}

fn strategy(strategy: Strategy) -> Value {
    match strategy {
        Strategy::Rolling { surge, unavailable } => {
            json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
        }
        Strategy::Recreate => json!({"type": "Recreate"}),
        Strategy::OnDelete => json!({"type": "OnDelete"}),
    }
}

pub fn retention_policy(retention: Retention) -> Value {
    json!({"whenScaled": retention.when_scaled, "whenDeleted": retention.when_deleted})
}

pub fn budget(budget: Budget) -> Value {
    let limit = match budget {
        Budget::MinAvailable(pods) => json!({"minAvailable": pods}),
        Budget::MaxUnavailable(pods) => json!({"maxUnavailable": pods}),
    };
    let spec = limit.with(json!({"selector": {"matchLabels": {"app": "web"}}}));
    object("policy/v1", "PodDisruptionBudget", "web").with(json!({"spec": spec}))
}

/// How the autoscaler asks for its metric.
pub const LOAD: &str = "load labelSelector=app=web";

/// It wants one pod for each unit of load.
pub fn autoscaler(workload: &Value) -> Value {
    let target =
        json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": "web"});
    let external = json!({
        "metric": {"name": "load", "selector": {"matchLabels": {"app": "web"}}},
        "target": {"type": "AverageValue", "averageValue": "1"},
    });
    let spec = json!({
        "scaleTargetRef": target,
        "maxReplicas": 4,
        "metrics": [{"type": "External", "external": external}],
    });
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web").with(json!({"spec": spec}))
}
