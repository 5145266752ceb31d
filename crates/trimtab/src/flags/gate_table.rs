//! The feature gates that kube-controller-manager 1.34.3 knows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Alpha,
    Beta,
    /// Stable or deprecated, and still free to be set.
    Unlocked,
    /// Stable or deprecated, and fixed at its default.
    Locked,
}

/// Names, grouped by stage and default.
pub(super) const GATES: &[(Stage, bool, &str)] = &[
    (
        Stage::Alpha,
        false,
        "APIServingWithRoutine AllowUnsafeMalformedObjectDeletion CBORServingAndStorage \
         CPUManagerPolicyAlphaOptions CSIVolumeHealth ClearingNominatedNodeNameAfterBinding \
         ClientsAllowCBOR ClientsPreferCBOR CloudControllerManagerWebhook ComponentFlagz \
         ComponentStatusz ContainerRestartRules ContainerStopSignals \
         CrossNamespaceVolumeDataSource CustomCPUCFSQuotaPeriod DRAConsumableCapacity \
         DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource DRAPartitionableDevices \
         DeploymentReplicaSetTerminatingReplicas EnvFiles EventedPLEG HPAConfigurableTolerance \
         HPAScaleToZero HostnameOverride InPlacePodVerticalScalingExclusiveCPUs \
         InPlacePodVerticalScalingExclusiveMemory InTreePluginPortworxUnregister \
         InformerResourceVersion KubeletCrashLoopBackOffMax KubeletEnsureSecretPulledImages \
         KubeletInUserNamespace LoggingAlphaOptions MaxUnavailableStatefulSet MemoryQoS \
         NominatedNodeNameForExpectation PodAndContainerStatsFromCRI PodCertificateRequest \
         PodLogsQuerySplitStreams PodTopologyLabelsAdmission QOSReserved \
         ReduceDefaultCrashLoopBackOffDecay RelaxedServiceNameValidation ResourceHealthStatus \
         RuntimeClassInImageCriApi StorageCapacityScoring StorageVersionAPI StorageVersionMigrator \
         StrictIPCIDRValidation TopologyManagerPolicyAlphaOptions \
         UnknownVersionInteroperabilityProxy UserNamespacesPodSecurityStandards \
         WindowsCPUAndMemoryAffinity",
    ),
    (
        Stage::Beta,
        false,
        "ClusterTrustBundle ClusterTrustBundleProjection ConcurrentWatchObjectDecode \
         CoordinatedLeaderElection DeclarativeValidationTakeover ImageVolume \
         LocalStorageCapacityIsolationFSQuotaMonitoring MutableCSINodeAllocatableCount \
         MutatingAdmissionPolicy NodeLogQuery SELinuxMount SchedulerAsyncAPICalls \
         WatchCacheInitializationPostStartHook",
    ),
    (
        Stage::Beta,
        true,
        "APIResponseCompression APIServerIdentity AllowParsingUserUIDFromCertAuth \
         CPUManagerPolicyBetaOptions ContainerCheckpoint ContextualLogging DRAAdminAccess \
         DRAPrioritizedList DRAResourceClaimDeviceStatus DRASchedulerFilterTimeout \
         DeclarativeValidation DetectCacheInconsistency DisableCPUQuotaWithExclusiveCPUs \
         ExternalServiceAccountTokenSigner GracefulNodeShutdown \
         GracefulNodeShutdownBasedOnPodPriority ImageMaximumGCAge InOrderInformers \
         InPlacePodVerticalScaling JobManagedBy KubeletFineGrainedAuthz KubeletPSI \
         KubeletPodResourcesDynamicResources KubeletPodResourcesGet KubeletSeparateDiskGC \
         KubeletServiceAccountTokenForCredentialProviders ListFromCacheSnapshot LoggingBetaOptions \
         MatchLabelKeysInPodTopologySpread MatchLabelKeysInPodTopologySpreadSelectorMerge \
         OpenAPIEnums PodDeletionCost PodLevelResources PodObservedGenerationTracking \
         PodReadyToStartContainersCondition PortForwardWebsockets PreferSameTrafficDistribution \
         PreventStaticPodAPIReferences ProcMountType ReloadKubeletServerCertificateFile \
         RemoteRequestHeaderUID RotateKubeletServerCertificate SELinuxChangePolicy \
         SELinuxMountReadWriteOncePod SchedulerAsyncPreemption SchedulerPopFromBackoffQ \
         ServiceAccountNodeAudienceRestriction SizeBasedListCostEstimate \
         StatefulSetSemanticRevisionComparison StorageVersionHash \
         StructuredAuthenticationConfigurationEgressSelector SupplementalGroupsPolicy \
         SystemdWatchdog TokenRequestServiceAccountUIDValidation TopologyManagerPolicyBetaOptions \
         TranslateStreamCloseWebsocketRequests UnauthenticatedHTTP2DOSMitigation \
         UserNamespacesSupport WatchList WatchListClient WindowsGracefulNodeShutdown",
    ),
    (
        Stage::Locked,
        false,
        "AllowServiceLBStatusOnNonLB WatchFromStorageWithoutResourceVersion",
    ),
    (
        Stage::Locked,
        true,
        "APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource \
         AuthorizeNodeWithSelectors AuthorizeWithSelectors BtreeWatchCache CPUManagerPolicyOptions \
         CRDValidationRatcheting CSIMigrationPortworx ComponentSLIs ConsistentListFromCache \
         CronJobsScheduledAnnotation CustomResourceFieldSelectors HonorPVReclaimPolicy \
         JobBackoffLimitPerIndex JobPodReplacementPolicy JobSuccessPolicy \
         KubeletCgroupDriverFromCRI KubeletTracing LoadBalancerIPMode LogarithmicScaleDown \
         MatchLabelKeysInPodAffinity MemoryManager MultiCIDRServiceAllocator NFTablesProxyMode \
         NodeInclusionPolicyInPodTopologySpread NodeSwap OrderedNamespaceDeletion PodIndexLabel \
         PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PodSchedulingReadiness \
         ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure RecursiveReadOnlyMounts \
         RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation \
         ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints \
         SeparateTaintEvictionController ServiceAccountTokenJTI ServiceAccountTokenNodeBinding \
         ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo \
         ServiceTrafficDistribution SidecarContainers SizeMemoryBackedVolumes \
         StatefulSetAutoDeletePVC StreamingCollectionEncodingToJSON \
         StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP \
         StrictCostEnforcementForWebhooks StructuredAuthenticationConfiguration \
         StructuredAuthorizationConfiguration TopologyAwareHints WinDSR WinOverlay",
    ),
    (
        Stage::Unlocked,
        false,
        "AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests \
         AllowOverwriteTerminationGracePeriodSeconds GitRepoVolumeDriver \
         InPlacePodVerticalScalingAllocatedStatus KMSv1 KubeletRegistrationGetOnExistsOnly \
         SeparateCacheWatchRPC WindowsHostNetwork",
    ),
    (
        Stage::Unlocked,
        true,
        "AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DisableNodeKubeProxyVersion \
         DynamicResourceAllocation ExecProbeTimeout KubeletPodResourcesListUseActivePods \
         StorageNamespaceIndex TopologyManagerPolicyOptions VolumeAttributesClass",
    ),
];

/// The gates, other than locked ones, that change what a controller or the election does.
pub(super) const BEHAVIOURAL: &str = "\
    AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests ClusterTrustBundle \
    CoordinatedLeaderElection DRAAdminAccess DRADeviceTaints DRAExtendedResource \
    DRAPrioritizedList DeploymentReplicaSetTerminatingReplicas DynamicResourceAllocation \
    HPAConfigurableTolerance InPlacePodVerticalScaling JobManagedBy MaxUnavailableStatefulSet \
    PodCertificateRequest PodDeletionCost PodLevelResources PodObservedGenerationTracking \
    PreferSameTrafficDistribution StatefulSetSemanticRevisionComparison StorageVersionAPI \
    StorageVersionMigrator VolumeAttributesClass";
