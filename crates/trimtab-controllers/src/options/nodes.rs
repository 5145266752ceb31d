//! The options of the controllers that look after nodes.

use std::time::Duration;

use ipnet::IpNet;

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
