//! The gates of Kubernetes 1.33 to 1.37 that no setting of trimtab depends on. The others are in
//! [`trimtab_controllers::features`].

/// Each makes upstream guard against a fault, as trimtab always does.
pub(super) const ALWAYS_ON: &str = "\
    ControllerManagerReleaseLeaderElectionLockOnExit NodeControllerLeaseCircuitBreaker \
    StaleControllerConsistencyDaemonSet StaleControllerConsistencyHPA \
    StaleControllerConsistencyJob StaleControllerConsistencyReplicaSet \
    StaleControllerConsistencyStatefulSet StatefulSetSemanticRevisionComparison";

/// These concern the manager, and are locked in every release that has them.
pub(super) const LOCKED_ON: &str = "\
    AnyVolumeDataSource CSIMigrationPortworx ComponentSLIs CronJobsScheduledAnnotation \
    ElasticIndexedJob HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy \
    LogarithmicScaleDown PodDisruptionConditions PodIndexLabel ServiceTrafficDistribution \
    SidecarContainers StatefulSetAutoDeletePVC StatefulSetStartOrdinal TopologyAwareHints";

/// These concern other components, or the inside of upstream's libraries.
pub(super) const UNRELATED: &str = "\
    APIResponseCompression APIServerTracing APIServerWebhookAuthenticationToken \
    APIServingWithRoutine AggregatedDiscoveryRemoveBetaType AllowDNSOnlyNodeCSR \
    AllowInsecureKubeletCertificateSigningRequests \
    AllowOverwriteTerminationGracePeriodSeconds AllowParsingUserUIDFromCertAuth \
    AllowServiceExternalIPs AllowServiceLBStatusOnNonLB AllowUnsafeMalformedObjectDeletion \
    AnonymousAuthConfigurableEndpoints AtomicFIFO AtomicWriteVolumeUserFields \
    AuthorizeNodeWithSelectors AuthorizePodWebsocketUpgradeCreatePermission AuthorizeWithSelectors \
    BtreeWatchCache CBORServingAndStorage CPUManagerPolicyAlphaOptions CPUManagerPolicyBetaOptions \
    CPUManagerPolicyOptions CRDObservedGenerationTracking CRDValidationRatcheting CRIListStreaming \
    CSIServiceAccountTokenSecrets CSIVolumeHealth ChangeContainerStatusOnKubeletRestart \
    ClearingNominatedNodeNameAfterBinding ClientsAllowCARotation ClientsAllowCBOR \
    ClientsAllowTLSCacheGC ClientsPreferCBOR CloudControllerManagerWatchBasedRoutesReconciliation \
    CloudControllerManagerWebhook ClusterTrustBundleProjection CompositePodGroup \
    ConcurrentWatchObjectDecode ConsistentListFromCache ConsistentListFromCacheSkipTimeoutFallback \
    ConstrainedImpersonation ContainerCheckpoint ContainerRestartRules ContainerStopSignals \
    ContextualLogging CrossNamespaceVolumeDataSource CustomCPUCFSQuotaPeriod \
    CustomResourceFieldSelectors DRAConsumableCapacity DRADerivedAttributes \
    DRADeviceBindingConditions DRADeviceCompatibilityGroups DRAFractionalCapacityRange \
    DRAListTypeAttributes DRANodeAllocatableResources DRAOptionalNodeOperations \
    DRAPartitionableDevices DRAPartitionableDevicesType DRAResourceClaimDeviceStatus \
    DRAResourceClaimGranularStatusAuthorization DRASchedulerFilterTimeout DeclarativeValidation \
    DeclarativeValidationBeta DeclarativeValidationTakeover DefaultPodSysctls \
    DetectCacheInconsistency DevicePluginCDIDevices DisableAllocatorDualWrite \
    DisableCPUQuotaWithExclusiveCPUs DisableNodeKubeProxyVersion EmptyDirVolumeMode EnvFiles \
    EtcdRangeStream EventedPLEG EvictionRequestAPI ExcludeAdmissionWebhookVirtualResources \
    ExecProbeTimeout ExtendWebSocketsToKubelet ExternalServiceAccountTokenSigner \
    GRPCContainerProbeTLS GangScheduling GitRepoVolumeDriver GracefulNodeShutdown \
    GracefulNodeShutdownBasedOnPodPriority H2CContainerProbe HPAOptimizedSelectorStore \
    HostnameOverride HugepageAwareEviction ImageMaximumGCAge ImageVolume ImageVolumeWithDigest \
    InOrderInformers InOrderInformersBatchProcess InPlacePodLevelResourcesVerticalScaling \
    InPlacePodVerticalScalingAllocatedStatus \
    InPlacePodVerticalScalingExclusiveCPUs InPlacePodVerticalScalingExclusiveMemory \
    InPlacePodVerticalScalingInitContainers InPlacePodVerticalScalingMemoryBackedVolumes \
    InPlacePodVerticalScalingSchedulerPreemption \
    InformerResourceVersion InterPodAffinityHostnameFastPath KMSv1 KubeProxyIPVS \
    KubeProxyNFTablesLocalhostNodePorts KubeletAllocatedPodsEndpoint KubeletCgroupDriverFromCRI \
    KubeletCrashLoopBackOffMax KubeletEnsureSecretPulledImages KubeletFineGrainedAuthz \
    KubeletInUserNamespace KubeletPSI KubeletPodResourcesDynamicResources KubeletPodResourcesGet \
    KubeletPodResourcesListUseActivePods KubeletRegistrationGetOnExistsOnly KubeletSeparateDiskGC \
    KubeletServiceAccountTokenForCredentialProviders KubeletTracing LegacySidecarContainers \
    ListFromCacheSnapshot LoadBalancerIPMode LocalStorageCapacityIsolationFSQuotaMonitoring \
    LoggingAlphaOptions LoggingBetaOptions ManifestBasedAdmissionControlConfig \
    MatchLabelKeysInPodAffinity MatchLabelKeysInPodTopologySpread \
    MatchLabelKeysInPodTopologySpreadSelectorMerge MemoryManager MemoryQoS \
    MutableCSINodeAllocatableCount MutablePVNodeAffinity MutablePodResourcesForSuspendedJobs \
    MutatingAdmissionPolicy NFTablesNetlink \
    NFTablesProxyMode NativeHistograms NodeDeclaredFeatures NodeInclusionPolicyInPodTopologySpread \
    NodeLifecycleConditions NodeLogQuery NodeSwap NominatedNodeNameForExpectation OpenAPIEnums \
    OpportunisticBatching PLEGOnDemandRelist PodAndContainerStatsFromCRI PodGroupPreemptionPolicy \
    PodLevelResourceManagers PodLevelResourcesFixDefaulting PodLevelResourcesFixKubeletQOSClass \
    PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PodLogsQuerySplitStreams \
    PodReadyToStartContainersCondition PodSchedulingReadiness PodTopologyLabelsAdmission PodsAPI \
    PortForwardWebsockets PreventStaticPodAPIReferences ProbeHostPodSecurityStandards \
    ProcMountType QOSReserved RecursiveReadOnlyMounts ReduceDefaultCrashLoopBackOffDecay \
    RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation RelaxedServiceNameValidation \
    ReloadKubeletClientCAFile ReloadKubeletServerCertificateFile RemoteRequestHeaderUID \
    ResilientWatchCacheInitialization ResourceHealthStatus ResourceHealthStatusMessage \
    RestartAllContainersOnContainerExits RetryGenerateName RotateKubeletServerCertificate \
    RuntimeClassInImageCriApi SELinuxMount SchedulerAsyncAPICalls \
    SchedulerAsyncPreemption SchedulerPopFromBackoffQ SchedulerPreQueueingHints \
    SchedulerQueueingHints SeparateCacheWatchRPC ServiceAccountNodeAudienceRestriction \
    ServiceAccountTokenJTI ServiceAccountTokenNodeBinding ServiceAccountTokenNodeBindingValidation \
    ServiceAccountTokenPodNodeInfo ServiceCIDRStatusFieldWiping ShardedListAndWatch \
    SizeBasedListCostEstimate SizeMemoryBackedVolumes StorageCapacityScoring StorageNamespaceIndex \
    StorageVersionHash StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf \
    StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks StrictIPCIDRValidation \
    StructuredAuthenticationConfiguration StructuredAuthenticationConfigurationEgressSelector \
    StructuredAuthenticationConfigurationJWKSMetrics StructuredAuthorizationConfiguration \
    SupplementalGroupsPolicy SystemdWatchdog TokenRequestServiceAccountUIDValidation \
    TopologyAwareWorkloadScheduling TopologyManagerPolicyAlphaOptions \
    TopologyManagerPolicyBetaOptions TopologyManagerPolicyOptions \
    TranslateStreamCloseWebsocketRequests UnauthenticatedHTTP2DOSMitigation \
    UnknownVersionInteroperabilityProxy UnlockWhileProcessingFIFO UserNamespacesHostNetworkSupport \
    UserNamespacesPodSecurityStandards UserNamespacesSupport VolumeBindMountOptions \
    VolumeLimitScaling WatchCacheInitializationPostStartHook \
    WatchFromStorageWithoutResourceVersion WatchList WatchListClient WatchListCompression \
    WebhookRoundTripLoadBalancing WinDSR WinOverlay WindowsCPUAndMemoryAffinity \
    WindowsGracefulNodeShutdown WindowsHostNetwork WorkloadAwarePreemption featureC";
