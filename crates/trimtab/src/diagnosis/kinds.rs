//! The kinds that rules name, each as `Kind.group`, and how much is read of each kind.

pub const API_SERVICE: &str = "APIService.apiregistration.k8s.io";
pub const ATTACHMENT: &str = "VolumeAttachment.storage.k8s.io";
pub const AUTOSCALER: &str = "HorizontalPodAutoscaler.autoscaling";
pub const BUDGET: &str = "PodDisruptionBudget.policy";
pub const CERTIFICATE_REQUEST: &str = "CertificateSigningRequest.certificates.k8s.io";
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const CONFIG_MAP: &str = "ConfigMap";
pub const CRD: &str = "CustomResourceDefinition.apiextensions.k8s.io";
pub const CRON_JOB: &str = "CronJob.batch";
pub const DAEMON_SET: &str = "DaemonSet.apps";
pub const DEPLOYMENT: &str = "Deployment.apps";
pub const DEVICE_CLASS: &str = "DeviceClass.resource.k8s.io";
pub const ENDPOINTS: &str = "Endpoints";
pub const EVENT: &str = "Event";
pub const INGRESS: &str = "Ingress.networking.k8s.io";
pub const JOB: &str = "Job.batch";
pub const LEASE: &str = "Lease.coordination.k8s.io";
pub const NAMESPACE: &str = "Namespace";
pub const NODE: &str = "Node";
pub const POD: &str = "Pod";
pub const QUOTA: &str = "ResourceQuota";
pub const REPLICA_SET: &str = "ReplicaSet.apps";
pub const REPLICATION_CONTROLLER: &str = "ReplicationController";
pub const RESOURCE_CLAIM: &str = "ResourceClaim.resource.k8s.io";
pub const RESOURCE_CLAIM_TEMPLATE: &str = "ResourceClaimTemplate.resource.k8s.io";
pub const SERVICE: &str = "Service";
pub const SERVICE_ACCOUNT: &str = "ServiceAccount";
pub const SERVICE_CIDR: &str = "ServiceCIDR.networking.k8s.io";
pub const SLICE: &str = "EndpointSlice.discovery.k8s.io";
pub const STATEFUL_SET: &str = "StatefulSet.apps";
pub const STORAGE_CLASS: &str = "StorageClass.storage.k8s.io";
pub const VOLUME: &str = "PersistentVolume";

/// The kinds that have a pod template, or a Job's.
pub const WORKLOADS: [&str; 7] = [
    DEPLOYMENT,
    STATEFUL_SET,
    DAEMON_SET,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    JOB,
    CRON_JOB,
];

/// The built-in kinds that are mere data. Only a finalizer can hold one up, so only their metadata
/// is read.
const DATA: &[&str] = &[
    "CSIDriver.storage.k8s.io",
    "CSINode.storage.k8s.io",
    "ClusterRole.rbac.authorization.k8s.io",
    "ClusterRoleBinding.rbac.authorization.k8s.io",
    "ClusterTrustBundle.certificates.k8s.io",
    CONFIG_MAP,
    "ControllerRevision.apps",
    DEVICE_CLASS,
    ENDPOINTS,
    "FlowSchema.flowcontrol.apiserver.k8s.io",
    "IngressClass.networking.k8s.io",
    "LimitRange",
    "NetworkPolicy.networking.k8s.io",
    "PriorityClass.scheduling.k8s.io",
    "PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io",
    RESOURCE_CLAIM_TEMPLATE,
    "ResourceSlice.resource.k8s.io",
    "RuntimeClass.node.k8s.io",
    SERVICE_ACCOUNT,
    "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
    "VolumeAttributesClass.storage.k8s.io",
];

/// More such kinds, which the `view` role may not list. A survey leaves them out.
const GUARDED_DATA: &[&str] = &[
    "CSIStorageCapacity.storage.k8s.io",
    "IPAddress.networking.k8s.io",
    "LeaseCandidate.coordination.k8s.io",
    "PodTemplate",
    "Role.rbac.authorization.k8s.io",
    "RoleBinding.rbac.authorization.k8s.io",
    "Secret",
];

/// The kind's name and its group.
pub fn split(kind: &str) -> (&str, &str) {
    kind.split_once('.').unwrap_or((kind, ""))
}

/// `Deployment.apps`, or `Pod`.
pub fn joined(name: &str, group: &str) -> String {
    match group {
        "" => name.to_owned(),
        _ => format!("{name}.{group}"),
    }
}

/// Whether kubectl finds this group's kinds by their bare names, whatever CRDs there are.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || matches!(group, "storage.k8s.io" | "certificates.k8s.io")
}

pub fn is_data(kind: &str) -> bool {
    DATA.contains(&kind) || GUARDED_DATA.contains(&kind)
}

pub fn is_event(kind: &str) -> bool {
    matches!(kind, EVENT | "Event.events.k8s.io")
}

/// Whether a survey judges every object of this kind.
pub fn is_surveyed(kind: &str) -> bool {
    !GUARDED_DATA.contains(&kind) && !is_event(kind) && kind != LEASE
}
