//! What the manager's flags say to each controller. Every default is Go's.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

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
    /// `--root-ca-file`: published in every namespace and in token Secrets. Without it, the client's own CA is.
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

/// A certificate and its private key, as PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyPair {
    /// The certificate.
    pub cert_file: PathBuf,
    /// The private key.
    pub key_file: PathBuf,
}

/// The Endpoints controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    /// `--concurrent-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--endpoint-updates-batch-period`: how long a pod's change waits for others.
    pub batch_period: Duration,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
        }
    }
}

/// The EndpointSlice controller.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSlice {
    /// `--concurrent-service-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--endpointslice-updates-batch-period`: how long a pod's change waits for others.
    pub batch_period: Duration,
    /// `--max-endpoints-per-slice`, from 1 to 1000.
    pub max_endpoints_per_slice: usize,
}

impl Default for EndpointSlice {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
            max_endpoints_per_slice: 100,
        }
    }
}

/// The EndpointSlice mirroring controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Mirroring {
    /// `--mirroring-concurrent-service-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--mirroring-endpointslice-updates-batch-period`: how long a change waits for others.
    pub batch_period: Duration,
    /// `--mirroring-max-endpoints-per-subset`, from 1 to 1000.
    pub max_endpoints_per_subset: usize,
}

impl Default for Mirroring {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
            max_endpoints_per_subset: 1000,
        }
    }
}

/// The garbage collector.
#[derive(Clone, Debug, PartialEq)]
pub struct GarbageCollector {
    /// `--concurrent-gc-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--enable-garbage-collector`.
    pub enabled: bool,
}

impl Default for GarbageCollector {
    fn default() -> Self {
        Self {
            workers: 20,
            enabled: true,
        }
    }
}

/// The namespace controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// `--concurrent-namespace-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--namespace-sync-period`.
    pub sync_period: Duration,
}

impl Default for Namespace {
    fn default() -> Self {
        Self {
            workers: 10,
            sync_period: Duration::from_secs(300),
        }
    }
}

/// The node lifecycle controller.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeLifecycle {
    /// `--node-monitor-period`: how often heartbeats are checked.
    pub monitor_period: Duration,
    /// `--node-monitor-grace-period`: how long a node may be silent.
    pub monitor_grace_period: Duration,
    /// `--node-startup-grace-period`: the same for a node that has never reported.
    pub startup_grace_period: Duration,
    /// `--node-eviction-rate`: nodes per second in a healthy zone.
    pub eviction_rate: f32,
    /// `--secondary-node-eviction-rate`: nodes per second in a large unhealthy zone.
    pub secondary_eviction_rate: f32,
    /// `--large-cluster-size-threshold`: a zone with more nodes is large.
    pub large_cluster_size_threshold: usize,
    /// `--unhealthy-zone-threshold`: the share of unready nodes that makes a zone unhealthy.
    pub unhealthy_zone_threshold: f32,
    /// `--hold-pod-readiness-in-outage`: pods stay ready while no node is heard from.
    pub hold_pod_readiness_in_outage: bool,
}

impl Default for NodeLifecycle {
    fn default() -> Self {
        Self {
            monitor_period: Duration::from_secs(5),
            monitor_grace_period: Duration::from_secs(50),
            startup_grace_period: Duration::from_secs(60),
            eviction_rate: 0.1,
            secondary_eviction_rate: 0.01,
            large_cluster_size_threshold: 50,
            unhealthy_zone_threshold: 0.55,
            hold_pod_readiness_in_outage: false,
        }
    }
}

/// The node IPAM controller. The ranges are empty unless `allocate_node_cidrs` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeIpam {
    /// `--allocate-node-cidrs`: whether the controller runs.
    pub allocate_node_cidrs: bool,
    /// `--cluster-cidr`: at most one for each IP family, in the given order, without host bits.
    pub cluster_cidrs: Vec<IpNet>,
    /// `--service-cluster-ip-range`: never handed to a node.
    pub service_cidrs: Vec<IpNet>,
    /// `--node-cidr-mask-size-ipv4`, or `--node-cidr-mask-size` in an IPv4 cluster.
    pub mask_size_ipv4: u8,
    /// `--node-cidr-mask-size-ipv6`, or `--node-cidr-mask-size` in an IPv6 cluster.
    pub mask_size_ipv6: u8,
}

impl Default for NodeIpam {
    fn default() -> Self {
        Self {
            allocate_node_cidrs: false,
            cluster_cidrs: Vec::new(),
            service_cidrs: Vec::new(),
            mask_size_ipv4: 24,
            mask_size_ipv6: 64,
        }
    }
}

/// The pod garbage collector.
#[derive(Clone, Debug, PartialEq)]
pub struct PodGc {
    /// `--terminated-pod-gc-threshold`: how many finished pods are kept. `None` keeps all.
    pub terminated_threshold: Option<usize>,
}

impl Default for PodGc {
    fn default() -> Self {
        Self {
            terminated_threshold: Some(12_500),
        }
    }
}

/// The PersistentVolume binder.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeBinder {
    /// `--pvclaimbinder-sync-period`.
    pub sync_period: Duration,
    /// `--enable-dynamic-provisioning`.
    pub dynamic_provisioning: bool,
}

impl Default for VolumeBinder {
    fn default() -> Self {
        Self {
            sync_period: Duration::from_secs(15),
            dynamic_provisioning: true,
        }
    }
}

/// The attach/detach controller.
#[derive(Clone, Debug, PartialEq)]
pub struct AttachDetach {
    /// `--attach-detach-reconcile-sync-period`: how often a stuck attachment repeats its event.
    pub reconcile_sync_period: Duration,
    /// `--disable-attach-detach-reconcile-sync`.
    pub disable_reconcile_sync: bool,
    /// `--disable-force-detach-on-timeout`.
    pub disable_force_detach_on_timeout: bool,
}

impl Default for AttachDetach {
    fn default() -> Self {
        Self {
            reconcile_sync_period: Duration::from_secs(60),
            disable_reconcile_sync: false,
            disable_force_detach_on_timeout: false,
        }
    }
}

/// The ResourceQuota controller.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceQuota {
    /// `--concurrent-resource-quota-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--resource-quota-sync-period`: how often all usage is counted anew.
    pub sync_period: Duration,
}

impl Default for ResourceQuota {
    fn default() -> Self {
        Self {
            workers: 5,
            sync_period: Duration::from_secs(300),
        }
    }
}

/// The HorizontalPodAutoscaler controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    /// `--concurrent-horizontal-pod-autoscaler-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--horizontal-pod-autoscaler-sync-period`.
    pub sync_period: Duration,
    /// `--horizontal-pod-autoscaler-tolerance`.
    pub tolerance: f64,
    /// `--horizontal-pod-autoscaler-downscale-stabilization`.
    pub downscale_stabilization: Duration,
    /// `--horizontal-pod-autoscaler-cpu-initialization-period`.
    pub cpu_initialization_period: Duration,
    /// `--horizontal-pod-autoscaler-initial-readiness-delay`.
    pub initial_readiness_delay: Duration,
}

impl Default for Autoscaler {
    fn default() -> Self {
        Self {
            workers: 5,
            sync_period: Duration::from_secs(15),
            tolerance: 0.1,
            downscale_stabilization: Duration::from_secs(300),
            cpu_initialization_period: Duration::from_secs(300),
            initial_readiness_delay: Duration::from_secs(30),
        }
    }
}

/// The CSR signers. `--cluster-signing-{cert,key}-file` sets all four; one without a CA does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Signing {
    /// `--cluster-signing-duration`: the longest life of a certificate.
    pub duration: Duration,
    /// `--cluster-signing-kubelet-serving-{cert,key}-file`.
    pub kubelet_serving: Option<KeyPair>,
    /// `--cluster-signing-kubelet-client-{cert,key}-file`.
    pub kubelet_client: Option<KeyPair>,
    /// `--cluster-signing-kube-apiserver-client-{cert,key}-file`.
    pub kube_apiserver_client: Option<KeyPair>,
    /// `--cluster-signing-legacy-unknown-{cert,key}-file`.
    pub legacy_unknown: Option<KeyPair>,
}

impl Default for Signing {
    fn default() -> Self {
        Self {
            duration: Duration::from_secs(365 * 24 * 3600),
            kubelet_serving: None,
            kubelet_client: None,
            kube_apiserver_client: None,
            legacy_unknown: None,
        }
    }
}

/// The controllers of ServiceAccount token Secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    /// `--concurrent-serviceaccount-token-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--service-account-private-key-file`. Without it no token Secret is filled in.
    pub private_key_file: Option<PathBuf>,
    /// `--legacy-service-account-token-clean-up-period`: how long a token may go unused.
    pub legacy_clean_up_period: Duration,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            workers: 5,
            private_key_file: None,
            legacy_clean_up_period: Duration::from_secs(365 * 24 * 3600),
        }
    }
}
