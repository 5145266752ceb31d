//! What the manager's flags say to each controller. Every default is upstream's.

mod identity;
mod network;
mod nodes;
mod ownership;
mod policy;
mod storage;

use std::path::PathBuf;

pub use self::{
    identity::{KeyPair, Signing, Tokens},
    network::{EndpointSlice, Endpoints, Mirroring},
    nodes::{NodeIpam, NodeLifecycle, PodGc},
    ownership::{GarbageCollector, Namespace},
    policy::{Autoscaler, ResourceQuota},
    storage::{AttachDetach, Recycler, VolumeBinder},
};

/// The settings of all controllers.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// `--concurrent-deployment-syncs`.
    pub deployment: Workers,
    /// `--concurrent-replicaset-syncs`.
    pub replica_set: Workers,
    /// `--concurrent-rc-syncs`.
    pub replication_controller: Workers,
    /// The StatefulSet controller.
    pub stateful_set: StatefulSet,
    /// `--concurrent-daemonset-syncs`.
    pub daemon_set: Workers,
    /// `--concurrent-job-syncs`.
    pub job: Workers,
    /// `--concurrent-cron-job-syncs`.
    pub cron_job: Workers,
    /// `--concurrent-ttl-after-finished-syncs`.
    pub ttl_after_finished: Workers,
    /// `--concurrent-ephemeralvolume-syncs`.
    pub ephemeral_volume: Workers,
    /// `--concurrent-resourceclaim-syncs`.
    pub resource_claim: Workers,
    /// `--concurrent-device-taint-eviction-syncs`.
    pub device_taint_eviction: Workers,
    /// `--concurrent-disruption-syncs`.
    pub disruption: Workers,
    /// `--concurrent-validating-admission-policy-status-syncs`.
    pub admission_policy_status: Workers,
    /// The Endpoints controller.
    pub endpoints: Endpoints,
    /// The EndpointSlice controller.
    pub endpoint_slice: EndpointSlice,
    /// The EndpointSlice mirroring controller.
    pub mirroring: Mirroring,
    /// The garbage collector.
    pub garbage_collector: GarbageCollector,
    /// The namespace controller.
    pub namespace: Namespace,
    /// The node lifecycle controller.
    pub node_lifecycle: NodeLifecycle,
    /// The node IPAM controller.
    pub node_ipam: NodeIpam,
    /// The pod garbage collector.
    pub pod_gc: PodGc,
    /// The PersistentVolume binder.
    pub volume_binder: VolumeBinder,
    /// The attach/detach controller.
    pub attach_detach: AttachDetach,
    /// The ResourceQuota controller.
    pub resource_quota: ResourceQuota,
    /// The HorizontalPodAutoscaler controller.
    pub autoscaler: Autoscaler,
    /// The CSR signers.
    pub signing: Signing,
    /// The controllers of ServiceAccount token Secrets.
    pub tokens: Tokens,
    /// `--root-ca-file`: published in every namespace and in token Secrets. Without it, the
    /// client's own CA is.
    pub root_ca_file: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            deployment: Workers { workers: 5 },
            replica_set: Workers { workers: 5 },
            replication_controller: Workers { workers: 5 },
            stateful_set: StatefulSet {
                workers: 5,
                replace_abandoned_pods: false,
            },
            daemon_set: Workers { workers: 2 },
            job: Workers { workers: 5 },
            cron_job: Workers { workers: 5 },
            ttl_after_finished: Workers { workers: 5 },
            ephemeral_volume: Workers { workers: 5 },
            resource_claim: Workers { workers: 50 },
            device_taint_eviction: Workers { workers: 8 },
            disruption: Workers { workers: 4 },
            admission_policy_status: Workers { workers: 5 },
            endpoints: Endpoints::default(),
            endpoint_slice: EndpointSlice::default(),
            mirroring: Mirroring::default(),
            garbage_collector: GarbageCollector::default(),
            namespace: Namespace::default(),
            node_lifecycle: NodeLifecycle::default(),
            node_ipam: NodeIpam::default(),
            pod_gc: PodGc::default(),
            volume_binder: VolumeBinder::default(),
            attach_detach: AttachDetach::default(),
            resource_quota: ResourceQuota::default(),
            autoscaler: Autoscaler::default(),
            signing: Signing::default(),
            tokens: Tokens::default(),
            root_ca_file: None,
        }
    }
}

/// A controller whose only setting is its concurrency.
#[derive(Clone, Debug, PartialEq)]
pub struct Workers {
    /// How many objects are worked on at once; at least 1.
    pub workers: usize,
}

/// The StatefulSet controller.
#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSet {
    /// `--concurrent-statefulset-syncs`.
    pub workers: usize,
    /// `--statefulset-replace-abandoned-pods`.
    pub replace_abandoned_pods: bool,
}
