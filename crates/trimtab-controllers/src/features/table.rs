//! Every gate and every release's change that makes a controller behave differently.

use super::{
    gate::{Gate, Period, Stage},
    release::Release,
    switches::Switches,
};

const ON: bool = true;
const OFF: bool = false;

const fn alpha(minor: u16) -> Period {
    Period::new(minor, Stage::Alpha, OFF)
}

const fn beta(minor: u16, default: bool) -> Period {
    Period::new(minor, Stage::Beta, default)
}

const fn unlocked(minor: u16, default: bool) -> Period {
    Period::new(minor, Stage::Unlocked, default)
}

const fn locked(minor: u16) -> Period {
    Period::new(minor, Stage::Locked, ON)
}

/// Declares [`Features`] and [`GATES`]. A gate lists its periods, each by the minor version that
/// begins it. A change that had no gate gives the minor version that made it.
macro_rules! features {
    (
        gates { $($(#[$gate_doc:meta])* $gate:ident = $name:literal [$($period:expr),+];)* }
        changes { $($(#[$change_doc:meta])* $change:ident = since $minor:literal;)* }
    ) => {
        /// What is turned on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Features {
            $($(#[$gate_doc])* pub $gate: bool,)*
            $($(#[$change_doc])* pub $change: bool,)*
        }

        /// The gates that trimtab honours.
        pub const GATES: &[Gate] = &[$(Gate { name: $name, periods: &[$($period),+] },)*];

        impl Features {
            /// The features of a release, with the gates that `--feature-gates` sets.
            pub fn resolve(release: Release, switches: &Switches) -> Self {
                Self {
                    $($gate: switches.is_on(
                        &Gate { name: $name, periods: const { &[$($period),+] } },
                        release,
                    ),)*
                    $($change: release.minor >= $minor,)*
                }
            }
        }
    };
}

features! {
    gates {
        // Workloads.

        /// Statuses count the pods that are being deleted.
        terminating_replicas = "DeploymentReplicaSetTerminatingReplicas" [alpha(33), beta(35, ON)];
        /// A scale-down heeds `controller.kubernetes.io/pod-deletion-cost`.
        pod_deletion_cost = "PodDeletionCost" [beta(33, ON)];
        /// A StatefulSet may update several pods at once.
        stateful_set_max_unavailable = "MaxUnavailableStatefulSet"
            [alpha(33), beta(35, ON), beta(35, OFF).since_patch(4), beta(37, ON)];
        /// A Job may name another controller.
        job_managed_by = "JobManagedBy" [beta(33, ON), locked(35)];
        /// A Job may wait for its terminating pods, and counts them.
        job_pod_replacement_policy = "JobPodReplacementPolicy" [beta(33, ON), locked(34)];
        /// Suspending a Job clears its `startTime`.
        job_mutable_scheduling = "MutableSchedulingDirectivesForSuspendedJobs"
            [alpha(35), beta(36, ON)];

        // Services and nodes.

        /// `PreferSameZone` and `PreferSameNode` give hints.
        prefer_same_traffic = "PreferSameTrafficDistribution" [alpha(33), beta(34, ON), locked(35)];
        /// The ServiceCIDR controller runs.
        service_cidrs = "MultiCIDRServiceAllocator" [unlocked(33, ON), locked(34)];
        /// Taint eviction is a controller of its own, and no part of the node lifecycle's.
        separate_taint_eviction = "SeparateTaintEvictionController" [beta(33, ON), locked(34)];
        /// A pod's condition says which generation it is about.
        pod_observed_generation = "PodObservedGenerationTracking"
            [alpha(33), beta(34, ON), locked(35)];

        // Namespaces, quotas and autoscalers.

        /// A namespace's pods go before its other content.
        ordered_namespace_deletion = "OrderedNamespaceDeletion" [beta(33, ON), locked(34)];
        /// Quota weighs the resources in a container's status.
        in_place_resize = "InPlacePodVerticalScaling" [beta(33, ON), locked(35)];
        /// A pod's own requests and limits count.
        pod_level_resources = "PodLevelResources" [alpha(33), beta(34, ON)];
        /// An autoscaler may have a tolerance of its own.
        autoscaler_tolerance = "HPAConfigurableTolerance" [alpha(33), beta(35, ON), locked(37)];
        /// An autoscaler may scale to zero and back.
        autoscaler_scale_to_zero = "HPAScaleToZero" [alpha(33), beta(37, ON)];
        /// An autoscaler's status has `observedGeneration`.
        autoscaler_generation = "HPAGeneration" [beta(37, ON)];

        // Devices.

        /// ResourceClaims are made, released and charged to quota.
        dynamic_resources = "DynamicResourceAllocation"
            [beta(33, OFF), unlocked(34, ON), locked(35)];
        /// A claim's template may ask for administrative access.
        device_admin_access = "DRAAdminAccess" [alpha(33), beta(34, ON), locked(36)];
        /// A request for a device may list alternatives.
        device_prioritized_list = "DRAPrioritizedList"
            [alpha(33), beta(34, ON), unlocked(36, ON), locked(37)];
        /// A device class may stand for an extended resource.
        device_extended_resources = "DRAExtendedResource" [alpha(34), beta(36, ON), locked(37)];
        /// A PodGroup may have ResourceClaims.
        workload_resource_claims = "DRAWorkloadResourceClaims" [alpha(36), beta(37, OFF)];

        // Volumes.

        /// VolumeAttributesClasses are protected, matched and charged to quota.
        volume_attributes_classes = "VolumeAttributesClass"
            [beta(33, OFF), unlocked(34, ON), locked(36)];
        /// Quota weighs a claim's allocated size.
        volume_expansion_recovery = "RecoverVolumeExpansionFailure" [beta(33, ON), locked(34)];
        /// A claim has an `Unused` condition.
        claim_unused_condition = "PersistentVolumeClaimUnusedSinceTime" [alpha(36), beta(37, ON)];
        /// The SELinux warning controller may run.
        selinux_change_policy = "SELinuxChangePolicy" [beta(33, ON), locked(36)];
        /// Volumes may be mounted with an SELinux label, so that pods can be in conflict.
        selinux_mount_labels = "SELinuxMountReadWriteOncePod" [beta(33, ON), locked(36)];
        /// No kubelet has the in-tree Portworx plugin, whatever its CSINode says.
        portworx_unregistered = "InTreePluginPortworxUnregister" [alpha(33)];

        // Controllers that a gate turns on.

        /// Pods are evicted from tainted devices.
        device_taints = "DRADeviceTaints" [alpha(33), beta(36, ON), unlocked(37, ON)];
        /// A DeviceTaintRule taints devices.
        device_taint_rules = "DRADeviceTaintRules" [alpha(35), beta(36, OFF), unlocked(37, ON)];
        /// The root CA is published as a ClusterTrustBundle.
        cluster_trust_bundles = "ClusterTrustBundle" [beta(33, OFF), unlocked(37, ON)];
        /// Old PodCertificateRequests are deleted.
        pod_certificate_requests = "PodCertificateRequest"
            [alpha(34), beta(35, OFF), unlocked(37, ON)];
        /// StorageVersionMigrations are carried out.
        storage_version_migrator = "StorageVersionMigrator"
            [alpha(33), beta(35, OFF), unlocked(37, ON)];
        /// StorageVersions forget the API servers that have gone.
        storage_version_api = "StorageVersionAPI" [alpha(33)];
        /// Each API server has a Lease.
        api_server_identity = "APIServerIdentity" [beta(33, ON)];
        /// A PodGroup stays while it has pods.
        pod_groups = "GenericWorkload" [alpha(35), beta(37, OFF)];

        // The program.

        /// The API server chooses the leader among LeaseCandidates.
        coordinated_election = "CoordinatedLeaderElection" [beta(33, OFF)];
        /// `/flagz` is served.
        flagz = "ComponentFlagz" [alpha(33), beta(36, ON)];
        /// `/statusz` is served.
        statusz = "ComponentStatusz" [alpha(33), beta(36, ON)];
    }
    changes {
        // Workloads.

        /// Under `maxUnavailable`, a Parallel StatefulSet first replaces the outdated pods that are
        /// unavailable.
        stateful_set_replaces_unavailable_first = since 37;
        /// A StatefulSet's update is complete only once its surplus pods have gone.
        stateful_set_completes_without_surplus = since 37;
        /// A Job's spec has the field `scheduling`.
        job_scheduling_field = since 37;
        /// Pod templates have `hostnameOverride` and 1.34's other new fields. Each field, set or
        /// not, is part of a DaemonSet's hash.
        template_fields_of_1_34 = since 34;
        /// Likewise `workloadRef` and 1.35's others.
        template_fields_of_1_35 = since 35;
        /// Likewise `schedulingGroup`, which replaces `workloadRef`.
        template_fields_of_1_36 = since 36;
        /// Likewise `evictionResponders` and 1.37's others.
        template_fields_of_1_37 = since 37;

        // Quotas, autoscalers and devices.

        /// An autoscaler says by its `ScaledToZero` condition whether it scaled its target to zero.
        scaled_to_zero_condition = since 36;
        /// An autoscaler measures against a pod's own requests, if `PodLevelResources` is on.
        autoscaler_pod_level_requests = since 34;
        /// An autoscaler's status shows memory in units such as `Mi`.
        autoscaler_binary_memory = since 34;
        /// Quota knows the extended resources that stand for device classes.
        quota_device_classes = since 35;
        /// During a resize, quota takes the largest of a pod's totals, and not of each container's.
        quota_compares_pod_totals = since 37;
        /// A foreground deletion of a pod does not wait for the claims that were made for it.
        resource_claims_never_block = since 35;

        // Volumes.

        /// Portworx volumes go to CSI whatever a node's CSINode says.
        portworx_always_migrates = since 36;
        /// The built-in recycler pod has a newer image.
        newer_recycler_image = since 34;
        /// For SELinux warnings, a pod without a label counts as having the policy `Recursive`.
        unlabelled_is_recursive = since 37;

        // Controllers that a gate turns on.

        /// DeviceTaintRules have a gate and a status of their own, and reach a device whether or
        /// not a ResourceSlice lists it.
        device_rules_stand_alone = since 35;
        /// A migration of a custom resource trims its definition's `storedVersions`.
        migration_updates_definitions = since 36;

        // The program.

        /// `/flagz` and `/statusz` can be had as objects.
        structured_pages = since 35;
        /// Those objects also have the version `v1beta1`.
        beta_pages = since 36;
    }
}

/// The alpha gates that would change a controller and that trimtab lacks, each with what it does.
pub const LACKING_GATES: &[(Gate, &str)] = &[
    lacking(
        "DRAResourcePoolStatus",
        &[alpha(36)],
        "answers ResourcePoolStatusRequests",
    ),
    lacking(
        "StatefulSetRecreateStrategy",
        &[alpha(37)],
        "gives StatefulSets the strategy Recreate",
    ),
    lacking(
        "TaintTolerationComparisonOperators",
        &[alpha(35)],
        "lets tolerations use Gt and Lt",
    ),
    lacking(
        "WorkloadWithJob",
        &[alpha(36)],
        "makes Workloads and PodGroups for Jobs",
    ),
];

const fn lacking(
    name: &'static str,
    periods: &'static [Period],
    effect: &'static str,
) -> (Gate, &'static str) {
    (Gate { name, periods }, effect)
}
