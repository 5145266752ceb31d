//! Every controller that upstream has, by name, and whether it runs by default.

use crate::features::Features;

/// Whether `*` includes a controller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Default,
    /// It runs only if it is named.
    OnRequest,
    /// trimtab lacks it, for this reason. Upstream does not run it by default either.
    LeftOut(&'static str),
}

/// A controller as `--controllers` knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    pub name: &'static str,
    /// The name from before 1.28, or empty.
    pub alias: &'static str,
    pub presence: Presence,
}

impl Descriptor {
    pub(super) fn answers_to(&self, name: &str) -> bool {
        !name.is_empty() && (self.name == name || self.alias == name)
    }

    /// Whether its feature gates let it run. As with upstream, naming it does not override them.
    pub fn is_allowed_by(&self, features: &Features) -> bool {
        match self.name {
            "device-taint-eviction-controller" => {
                features.dynamic_resources && features.device_taints
            }
            "kube-apiserver-serving-clustertrustbundle-publisher-controller" => {
                features.cluster_trust_bundles
            }
            "podcertificaterequest-cleaner-controller" => features.pod_certificate_requests,
            "podgroup-protection-controller" => features.pod_groups,
            "resourceclaim-controller" => features.dynamic_resources,
            "selinux-warning-controller" => features.selinux_change_policy,
            "service-cidr-controller" => features.service_cidrs,
            "storage-version-migrator-controller" => features.storage_version_migrator,
            "storageversion-garbage-collector-controller" => {
                features.api_server_identity && features.storage_version_api
            }
            "taint-eviction-controller" => features.separate_taint_eviction,
            "volumeattributesclass-protection-controller" => features.volume_attributes_classes,
            _ => true,
        }
    }
}

const fn on(name: &'static str, alias: &'static str) -> Descriptor {
    Descriptor {
        name,
        alias,
        presence: Presence::Default,
    }
}

const fn with(presence: Presence, name: &'static str, alias: &'static str) -> Descriptor {
    Descriptor {
        name,
        alias,
        presence,
    }
}

const CLOUD: Presence =
    Presence::LeftOut("it does nothing without a cloud provider; run a cloud-controller-manager");
const ALPHA: Presence = Presence::LeftOut(
    "its feature gate, DRAResourcePoolStatus, is alpha; leave it to kube-controller-manager",
);

pub const DESCRIPTORS: &[Descriptor] = &[
    with(
        Presence::OnRequest,
        "bootstrap-signer-controller",
        "bootstrapsigner",
    ),
    on(
        "certificatesigningrequest-approving-controller",
        "csrapproving",
    ),
    on("certificatesigningrequest-cleaner-controller", "csrcleaner"),
    on("certificatesigningrequest-signing-controller", "csrsigning"),
    with(
        CLOUD,
        "cloud-node-lifecycle-controller",
        "cloud-node-lifecycle",
    ),
    on(
        "clusterrole-aggregation-controller",
        "clusterrole-aggregation",
    ),
    on("cronjob-controller", "cronjob"),
    on("daemonset-controller", "daemonset"),
    on("deployment-controller", "deployment"),
    on("device-taint-eviction-controller", ""),
    on("disruption-controller", "disruption"),
    on("endpoints-controller", "endpoint"),
    on("endpointslice-controller", "endpointslice"),
    on(
        "endpointslice-mirroring-controller",
        "endpointslicemirroring",
    ),
    on("ephemeral-volume-controller", "ephemeral-volume"),
    on("garbage-collector-controller", "garbagecollector"),
    on(
        "horizontal-pod-autoscaler-controller",
        "horizontalpodautoscaling",
    ),
    on("job-controller", "job"),
    on(
        "kube-apiserver-serving-clustertrustbundle-publisher-controller",
        "",
    ),
    on(
        "legacy-serviceaccount-token-cleaner-controller",
        "legacy-service-account-token-cleaner",
    ),
    on("namespace-controller", "namespace"),
    on("node-ipam-controller", "nodeipam"),
    on("node-lifecycle-controller", "nodelifecycle"),
    with(CLOUD, "node-route-controller", "route"),
    on("persistentvolume-attach-detach-controller", "attachdetach"),
    on(
        "persistentvolume-binder-controller",
        "persistentvolume-binder",
    ),
    on(
        "persistentvolume-expander-controller",
        "persistentvolume-expander",
    ),
    on("persistentvolume-protection-controller", "pv-protection"),
    on(
        "persistentvolumeclaim-protection-controller",
        "pvc-protection",
    ),
    on("pod-garbage-collector-controller", "podgc"),
    on("podgroup-protection-controller", ""),
    on("podcertificaterequest-cleaner-controller", ""),
    on("replicaset-controller", "replicaset"),
    on("replicationcontroller-controller", "replicationcontroller"),
    on("resourceclaim-controller", "resource-claim-controller"),
    with(ALPHA, "resourcepoolstatusrequest-controller", ""),
    on("resourcequota-controller", "resourcequota"),
    on(
        "root-ca-certificate-publisher-controller",
        "root-ca-cert-publisher",
    ),
    with(Presence::OnRequest, "selinux-warning-controller", ""),
    on("service-cidr-controller", ""),
    with(CLOUD, "service-lb-controller", "service"),
    on("serviceaccount-controller", "serviceaccount"),
    on("serviceaccount-token-controller", "serviceaccount-token"),
    on("statefulset-controller", "statefulset"),
    on("storage-version-migrator-controller", "svm"),
    on(
        "storageversion-garbage-collector-controller",
        "storage-version-gc",
    ),
    on("taint-eviction-controller", ""),
    with(
        Presence::OnRequest,
        "token-cleaner-controller",
        "tokencleaner",
    ),
    on("ttl-after-finished-controller", "ttl-after-finished"),
    on("ttl-controller", "ttl"),
    on("validatingadmissionpolicy-status-controller", ""),
    on("volumeattributesclass-protection-controller", ""),
];
