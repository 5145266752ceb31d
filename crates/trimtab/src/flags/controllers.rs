//! The flags of the controllers.

use std::time::Duration;

use ipnet::IpNet;
use trimtab_controllers::options::{
    AttachDetach, Autoscaler, EndpointSlice, Endpoints, GarbageCollector, Mirroring, Namespace,
    NodeIpam, NodeLifecycle, Options, PodGc, Recycler, ResourceQuota, Signing, StatefulSet, Tokens,
    VolumeBinder, Workers,
};

use super::{FlagError, Values, invalid, require};

pub(super) fn options(values: &Values, notes: &mut Vec<String>) -> Result<Options, FlagError> {
    let count = |kind: &str| values.int_in(&format!("concurrent-{kind}-syncs"), 1..=i64::MAX);
    let workers = |kind| count(kind).map(|workers| Workers { workers });
    Ok(Options {
        deployment: workers("deployment")?,
        replica_set: workers("replicaset")?,
        replication_controller: workers("rc")?,
        stateful_set: StatefulSet {
            workers: count("statefulset")?,
            replace_abandoned_pods: values.bool("statefulset-replace-abandoned-pods"),
        },
        daemon_set: workers("daemonset")?,
        job: workers("job")?,
        cron_job: workers("cron-job")?,
        ttl_after_finished: workers("ttl-after-finished")?,
        ephemeral_volume: workers("ephemeralvolume")?,
        resource_claim: workers("resourceclaim")?,
        device_taint_eviction: workers("device-taint-eviction")?,
        disruption: workers("disruption")?,
        admission_policy_status: workers("validating-admission-policy-status")?,
        endpoints: Endpoints {
            workers: count("endpoint")?,
            batch_period: values.duration("endpoint-updates-batch-period")?,
        },
        endpoint_slice: EndpointSlice {
            workers: values.int_in("concurrent-service-endpoint-syncs", 1..=50)?,
            batch_period: values.duration("endpointslice-updates-batch-period")?,
            max_endpoints_per_slice: values.int_in("max-endpoints-per-slice", 1..=1000)?,
        },
        mirroring: Mirroring {
            workers: values.int_in("mirroring-concurrent-service-endpoint-syncs", 1..=50)?,
            batch_period: values.duration("mirroring-endpointslice-updates-batch-period")?,
            max_endpoints_per_subset: values
                .int_in("mirroring-max-endpoints-per-subset", 1..=1000)?,
        },
        garbage_collector: GarbageCollector {
            workers: count("gc")?,
            enabled: values.bool("enable-garbage-collector"),
        },
        namespace: Namespace {
            workers: count("namespace")?,
            sync_period: values.duration("namespace-sync-period")?,
        },
        node_lifecycle: node_lifecycle(values)?,
        node_ipam: node_ipam(values, notes)?,
        pod_gc: PodGc {
            terminated_threshold: values
                .int_in("terminated-pod-gc-threshold", 1..=i64::MAX)
                .ok(),
        },
        volume_binder: volume_binder(values)?,
        attach_detach: attach_detach(values)?,
        resource_quota: ResourceQuota {
            workers: count("resource-quota")?,
            sync_period: values.duration("resource-quota-sync-period")?,
        },
        autoscaler: autoscaler(values)?,
        signing: signing(values, notes)?,
        tokens: Tokens {
            workers: count("serviceaccount-token")?,
            private_key_file: values.path("service-account-private-key-file"),
            legacy_clean_up_period: above_zero(
                values,
                "legacy-service-account-token-clean-up-period",
            )?,
        },
        root_ca_file: values.path("root-ca-file"),
    })
}

fn above_zero(values: &Values, flag: &str) -> Result<Duration, FlagError> {
    let duration = values.duration(flag)?;
    require(!duration.is_zero(), flag, "must be above zero")?;
    Ok(duration)
}

fn node_lifecycle(values: &Values) -> Result<NodeLifecycle, FlagError> {
    Ok(NodeLifecycle {
        monitor_period: values.duration("node-monitor-period")?,
        monitor_grace_period: values.duration("node-monitor-grace-period")?,
        startup_grace_period: values.duration("node-startup-grace-period")?,
        eviction_rate: values.float("node-eviction-rate") as f32,
        secondary_eviction_rate: values.float("secondary-node-eviction-rate") as f32,
        large_cluster_size_threshold: values
            .int("large-cluster-size-threshold")
            .try_into()
            .unwrap_or(0),
        unhealthy_zone_threshold: values.float("unhealthy-zone-threshold") as f32,
        hold_pod_readiness_in_outage: values.bool("hold-pod-readiness-in-outage"),
    })
}

fn autoscaler(values: &Values) -> Result<Autoscaler, FlagError> {
    Ok(Autoscaler {
        workers: values.int_in("concurrent-horizontal-pod-autoscaler-syncs", 1..=i64::MAX)?,
        sync_period: above_zero(values, "horizontal-pod-autoscaler-sync-period")?,
        tolerance: values.float("horizontal-pod-autoscaler-tolerance"),
        downscale_stabilization: values
            .duration("horizontal-pod-autoscaler-downscale-stabilization")?,
        cpu_initialization_period: values
            .duration("horizontal-pod-autoscaler-cpu-initialization-period")?,
        initial_readiness_delay: values
            .duration("horizontal-pod-autoscaler-initial-readiness-delay")?,
    })
}

fn volume_binder(values: &Values) -> Result<VolumeBinder, FlagError> {
    let recycler = |plugin: &str, increment_flag: &str| Recycler {
        pod_template_file: values.path(&format!("pv-recycler-pod-template-filepath-{plugin}")),
        minimum_seconds: values.int(&format!("pv-recycler-minimum-timeout-{plugin}")),
        seconds_per_gibibyte: values.int(increment_flag),
    };
    Ok(VolumeBinder {
        sync_period: values.duration("pvclaimbinder-sync-period")?,
        dynamic_provisioning: values.bool("enable-dynamic-provisioning"),
        host_path_provisioning: values.bool("enable-hostpath-provisioner"),
        nfs_recycler: recycler("nfs", "pv-recycler-increment-timeout-nfs"),
        host_path_recycler: recycler("hostpath", "pv-recycler-timeout-increment-hostpath"),
        ..VolumeBinder::default()
    })
}

fn attach_detach(values: &Values) -> Result<AttachDetach, FlagError> {
    let flag = "attach-detach-reconcile-sync-period";
    let reconcile_sync_period = values.duration(flag)?;
    require(
        reconcile_sync_period >= Duration::from_secs(1),
        flag,
        "must be at least 1s",
    )?;
    Ok(AttachDetach {
        reconcile_sync_period,
        disable_reconcile_sync: values.bool("disable-attach-detach-reconcile-sync"),
        disable_force_detach_on_timeout: values.bool("disable-force-detach-on-timeout"),
    })
}

fn signing(values: &Values, notes: &mut Vec<String>) -> Result<Signing, FlagError> {
    let shared = values.key_pair("cluster-signing-cert-file", "cluster-signing-key-file");
    let shared = shared.unwrap_or_else(|half| {
        notes.push(format!("{half}, so no signer runs with it"));
        None
    });
    let signer = |name: &str| {
        let cert = format!("cluster-signing-{name}-cert-file");
        let own = values.key_pair(&cert, &format!("cluster-signing-{name}-key-file"))?;
        require(
            own.is_none() || shared.is_none(),
            &cert,
            "cannot be combined with --cluster-signing-cert-file",
        )?;
        Ok(own.or_else(|| shared.clone()))
    };
    Ok(Signing {
        duration: values.duration("cluster-signing-duration")?,
        kubelet_serving: signer("kubelet-serving")?,
        kubelet_client: signer("kubelet-client")?,
        kube_apiserver_client: signer("kube-apiserver-client")?,
        legacy_unknown: signer("legacy-unknown")?,
    })
}

const CLUSTER_CIDR: &str = "cluster-cidr";
const SERVICE_CIDR: &str = "service-cluster-ip-range";
const MASK: &str = "node-cidr-mask-size";
const MASK_IPV4: &str = "node-cidr-mask-size-ipv4";
const MASK_IPV6: &str = "node-cidr-mask-size-ipv6";

fn node_ipam(values: &Values, notes: &mut Vec<String>) -> Result<NodeIpam, FlagError> {
    let allocator = "cidr-allocator-type";
    let is_known = matches!(values.text(allocator), "" | "RangeAllocator");
    require(is_known, allocator, "must be RangeAllocator")?;
    let mut ipam = NodeIpam::default();
    if !values.bool("allocate-node-cidrs") {
        for flag in [CLUSTER_CIDR, SERVICE_CIDR, MASK, MASK_IPV4, MASK_IPV6] {
            if !values.is_default(flag) {
                notes.push(format!(
                    "--{flag} has no effect without --allocate-node-cidrs"
                ));
            }
        }
        return Ok(ipam);
    }
    ipam.allocate_node_cidrs = true;
    let cluster_cidrs = ranges(values, CLUSTER_CIDR).collect::<Result<_, _>>()?;
    ipam.cluster_cidrs = one_per_family(CLUSTER_CIDR, cluster_cidrs)?;
    let service_cidrs = ranges(values, SERVICE_CIDR).filter_map(|range| {
        let note = |error: &FlagError| notes.push(format!("{error}, and has no effect"));
        range.inspect_err(note).ok()
    });
    ipam.service_cidrs = one_per_family(SERVICE_CIDR, service_cidrs.collect())?;
    if ipam.cluster_cidrs.is_empty() {
        return Err(invalid("allocate-node-cidrs", "needs --cluster-cidr"));
    }

    let is_set = |flag| values.int(flag) != 0;
    let is_dual_stack = ipam.cluster_cidrs.len() > 1;
    if is_set(MASK) && (is_dual_stack || is_set(MASK_IPV4) || is_set(MASK_IPV6)) {
        let problem = "is for single-stack clusters, without its -ipv4 and -ipv6 forms";
        return Err(invalid(MASK, problem));
    }
    let ipv4 = ipam.cluster_cidrs.iter().find(|it| it.addr().is_ipv4());
    let ipv6 = ipam.cluster_cidrs.iter().find(|it| it.addr().is_ipv6());
    ipam.mask_size_ipv4 = mask_size(values, MASK_IPV4, ipv4, ipam.mask_size_ipv4)?;
    ipam.mask_size_ipv6 = mask_size(values, MASK_IPV6, ipv6, ipam.mask_size_ipv6)?;
    Ok(ipam)
}

/// The prefix length of a node's range in one IP family, of which `range` is the cluster's range.
fn mask_size(
    values: &Values,
    family_flag: &str,
    range: Option<&IpNet>,
    default: u8,
) -> Result<u8, FlagError> {
    let is_set = |flag| values.int(flag) != 0;
    let Some(range) = range else {
        if is_set(family_flag) {
            return Err(invalid(
                family_flag,
                "--cluster-cidr has no range of that IP family",
            ));
        }
        return Ok(default);
    };
    let flag = if is_set(MASK) { MASK } else { family_flag };
    let size = if is_set(flag) {
        values.int_in(flag, 1..=range.max_prefix_len().into())?
    } else {
        default
    };
    if size < range.prefix_len() {
        return Err(invalid(flag, format!("a /{size} does not fit in {range}")));
    }
    if range.addr().is_ipv6() && size - range.prefix_len() > 16 {
        let problem = format!("/{size} is more than 16 bits longer than {range}");
        return Err(invalid(flag, problem));
    }
    Ok(size)
}

fn ranges(values: &Values, flag: &str) -> impl Iterator<Item = Result<IpNet, FlagError>> {
    let items = values.text(flag).trim().split_terminator(',');
    items.map(
        move |text| match without_leading_zeros(text.trim()).parse::<IpNet>() {
            Ok(range) => Ok(range.trunc()),
            Err(_) => Err(invalid(
                flag,
                format!("{text:?} is not a range, such as 10.244.0.0/16"),
            )),
        },
    )
}

/// Upstream reads `010.0.0.0/8` as `10.0.0.0/8`.
fn without_leading_zeros(range: &str) -> String {
    let parts = range.split('.').map(|part| {
        let digits = part.bytes().take_while(u8::is_ascii_digit).count();
        let zeros = part.bytes().take_while(|byte| *byte == b'0').count();
        &part[zeros.min(digits.saturating_sub(1))..]
    });
    Vec::from_iter(parts).join(".")
}

fn one_per_family(flag: &str, ranges: Vec<IpNet>) -> Result<Vec<IpNet>, FlagError> {
    match ranges[..] {
        [] | [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => Ok(ranges),
        _ => Err(invalid(flag, "takes at most one range of each IP family")),
    }
}
