//! The kinds whose content matters to a forecast. Of any other only the metadata does.

use serde_json::Value;
use trimtab_api::Kind;

use crate::json::text;

pub const POD: Kind = Kind::namespaced("v1", "Pod", "pods");
pub const DEPLOYMENT: Kind = Kind::namespaced("apps/v1", "Deployment", "deployments");
pub const REPLICA_SET: Kind = Kind::namespaced("apps/v1", "ReplicaSet", "replicasets");
pub const STATEFUL_SET: Kind = Kind::namespaced("apps/v1", "StatefulSet", "statefulsets");
pub const DAEMON_SET: Kind = Kind::namespaced("apps/v1", "DaemonSet", "daemonsets");
pub const JOB: Kind = Kind::namespaced("batch/v1", "Job", "jobs");
pub const REPLICATION_CONTROLLER: Kind =
    Kind::namespaced("v1", "ReplicationController", "replicationcontrollers");
pub const REVISION: Kind = Kind::namespaced("apps/v1", "ControllerRevision", "controllerrevisions");
pub const CLAIM: Kind = Kind::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const VOLUME: Kind = Kind::cluster("v1", "PersistentVolume", "persistentvolumes");
pub const CLASS: Kind = Kind::cluster("storage.k8s.io/v1", "StorageClass", "storageclasses");
pub const NODE: Kind = Kind::cluster("v1", "Node", "nodes");
pub const NAMESPACE: Kind = Kind::cluster("v1", "Namespace", "namespaces");
pub const BUDGET: Kind =
    Kind::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const SERVICE: Kind = Kind::namespaced("v1", "Service", "services");
pub const QUOTA: Kind = Kind::namespaced("v1", "ResourceQuota", "resourcequotas");
pub const LIMIT_RANGE: Kind = Kind::namespaced("v1", "LimitRange", "limitranges");

pub const SECRET: Kind = Kind::namespaced("v1", "Secret", "secrets");
pub const ENDPOINTS: Kind = Kind::namespaced("v1", "Endpoints", "endpoints");
pub const CRON_JOB: Kind = Kind::namespaced("batch/v1", "CronJob", "cronjobs");
pub const AUTOSCALER: Kind = Kind::namespaced(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub const DEFINITION: Kind = Kind::cluster(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);

/// The kinds that make pods from a template.
pub static WORKLOADS: [Kind; 6] = [
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    DAEMON_SET,
    JOB,
    REPLICATION_CONTROLLER,
];
/// The other kinds that the simulated controllers act on.
static ACTED_ON: [Kind; 8] = [POD, REVISION, CLAIM, VOLUME, CLASS, NODE, NAMESPACE, BUDGET];
/// Those that only admission and the count of endpoints read.
static ONLY_READ: [Kind; 3] = [SERVICE, QUOTA, LIMIT_RANGE];

const COPIED: &str = "copy.trimtab.dev";

/// The groups of kube-apiserver that end in `.k8s.io`. Some custom resources have such groups too.
const BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

pub fn is_acted_on(kind: &Kind) -> bool {
    WORKLOADS.contains(kind) || ACTED_ON.contains(kind)
}

/// Whether its objects are copied whole.
pub fn is_modelled(kind: &Kind) -> bool {
    is_acted_on(kind) || ONLY_READ.contains(kind)
}

/// Whether only an operator knows what the objects of this group mean.
pub fn is_custom(group: &str) -> bool {
    let short = group.strip_suffix(".k8s.io").unwrap_or_default();
    group.contains('.') && !BUILT_IN_GROUPS.contains(&short)
}

/// The group of an object or of an owner reference, as the real cluster has it.
pub fn group_of(object: &Value) -> &str {
    let api_version = text(object, "/apiVersion");
    real_name(api_version.split_once('/').map_or("", |(group, _)| group))
}

/// The kind under which the simulation keeps an object. One that is not modelled becomes a custom
/// resource in a group of its own, so that no rule of its real kind applies.
pub fn in_copy(kind: &Kind) -> Kind {
    if is_modelled(kind) {
        return kind.clone();
    }
    let api_version = format!("{}.{COPIED}/v1", kind.group());
    Kind::new(
        api_version.trim_start_matches('.').to_owned(),
        kind.name().to_owned(),
        kind.plural().to_owned(),
        kind.is_namespaced(),
    )
}

/// What a group or a resource [in the copy](in_copy) is really called.
pub fn real_name(name: &str) -> &str {
    name.strip_suffix(COPIED)
        .map_or(name, |real| real.trim_end_matches('.'))
}

/// Whether an object or an owner reference is of this kind.
pub fn is(object: &Value, kind: &Kind) -> bool {
    object["kind"] == kind.name() && group_of(object) == kind.group()
}

pub fn is_workload(object: &Value) -> bool {
    WORKLOADS.iter().any(|kind| is(object, kind))
}

/// The `managedBy` of a Job that no other controller runs.
pub const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

/// The label of a volume that was made up, since the real one could not be read.
pub const STAND_IN: &str = "trimtab.dev/stand-in";
