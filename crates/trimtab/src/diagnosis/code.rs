//! The root causes. Scripts rely on their names, and docs/explain.md lists them.

use serde::Serialize;

/// What is the matter. It is spelled as `crash-loop`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// A container keeps exiting.
    CrashLoop,
    /// A container keeps being killed for its memory.
    OutOfMemory,
    /// An image cannot be pulled.
    ImagePull,
    /// A ConfigMap or Secret that a pod needs, or a key of it, does not exist.
    ConfigMissing,
    /// The kubelet cannot create or start a container.
    ContainerError,
    /// A volume cannot be mounted.
    MountFailed,
    /// The kubelet cannot set up the pod's sandbox or network.
    SandboxFailed,
    /// A pod's containers have yet to start.
    Starting,
    /// A container runs, but does not pass its probe.
    NotReady,
    /// A readiness gate is not set.
    ReadinessGate,
    /// A pod's node cannot give it its new resources.
    ResizeInfeasible,
    /// A pod has failed for good.
    PodFailed,
    /// The kubelet has evicted a pod.
    Evicted,
    /// A deleted pod has yet to be stopped by its kubelet.
    Terminating,

    /// A scheduling gate holds a pod back.
    SchedulingGated,
    /// No node has the labels that a pod asks for.
    NoMatchingNode,
    /// Each node that would do has a taint that the pod does not tolerate.
    UntoleratedTaint,
    /// No node has room for a pod.
    InsufficientResources,
    /// The scheduler finds no node, for another reason.
    Unschedulable,
    /// No scheduler has looked at a pod.
    AwaitsScheduler,

    /// A node is silent, or reports that it is not ready.
    NodeNotReady,
    /// A pod's node does not exist.
    NodeMissing,
    /// A node is short of memory, disk or process ids, or has no network.
    NodePressure,
    /// Each node that would do is cordoned.
    NodeCordoned,
    /// The controller manager's Lease has run out.
    ManagerDown,
    /// The scheduler's Lease has run out.
    SchedulerDown,
    /// A built-in controller has yet to act.
    AwaitsController,
    /// An aggregated API does not answer.
    ApiUnavailable,

    /// A quota has no room for what a controller creates.
    QuotaExceeded,
    /// Containers lack the requests or limits that a quota or an autoscaler needs.
    RequestsMissing,
    /// A LimitRange refuses the pods.
    LimitRange,
    /// The namespace's Pod Security level refuses the pods.
    PodSecurity,
    /// The pods' service account does not exist.
    ServiceAccountMissing,
    /// The pods' PriorityClass or RuntimeClass does not exist.
    ClassMissing,
    /// An admission webhook does not answer.
    WebhookDown,
    /// An admission webhook or policy denies a write.
    AdmissionDenied,
    /// The API server refuses a controller's write, for another reason.
    WriteRefused,

    /// A Deployment is paused before its rollout has ended.
    Paused,
    /// A Deployment is past its progress deadline, with no deeper cause.
    ProgressDeadline,
    /// Pods are ready, but not yet for long enough.
    MinReadySeconds,
    /// A StatefulSet waits for a broken pod of an earlier template.
    OutdatedPodBlocks,
    /// A pod that is not the StatefulSet's has the name that it needs.
    NameTaken,
    /// A Job has failed.
    JobFailed,
    /// A Job runs, or waits to try again.
    JobRunning,
    /// A Job is suspended, or its parallelism is 0.
    JobSuspended,
    /// A CronJob's schedule can never start a run.
    InvalidSchedule,
    /// A CronJob's runs do not start.
    RunsMissed,
    /// A Job that does not end keeps a CronJob from starting the next.
    RunsBlocked,

    /// An autoscaler's target does not exist.
    TargetMissing,
    /// An autoscaler gets no metrics.
    MetricsUnavailable,
    /// An autoscaler cannot act, for another reason.
    CannotScale,
    /// A budget keeps pods on a cordoned node.
    BudgetBlocksDrain,
    /// A budget allows no eviction even with all its pods healthy.
    BudgetAllowsNone,
    /// A pod on a cordoned node has several budgets, so it cannot be evicted.
    BudgetsOverlap,
    /// A budget cannot be worked out.
    BudgetInvalid,

    /// A Service's selector matches no running pod.
    NoPodsSelected,
    /// No pod has the port that a Service names.
    PortNotFound,
    /// A Service without a selector has no endpoints.
    NoEndpoints,
    /// A LoadBalancer has no address.
    NoAddress,
    /// An Ingress sends traffic to a Service that does not exist.
    ServiceMissing,
    /// A deleted ServiceCIDR still has addresses in use.
    AddressesInUse,

    /// A pod's claim, ResourceClaim or template of one does not exist.
    ClaimMissing,
    /// A claim's StorageClass does not exist.
    StorageClassMissing,
    /// No volume fits a claim, and none will be provisioned.
    NoVolume,
    /// The volume that a claim names does not exist.
    VolumeMissing,
    /// The volume that a claim names belongs to another.
    VolumeTaken,
    /// A provisioner has yet to make or delete a volume.
    AwaitsProvisioner,
    /// A provisioner fails to make a volume.
    ProvisioningFailed,
    /// A claim has yet to reach its new size.
    Resizing,
    /// A released volume cannot be deleted or recycled.
    ReclaimFailed,
    /// A volume cannot be attached or detached.
    AttachFailed,
    /// A driver has yet to attach a volume.
    AwaitsAttacher,
    /// A ResourceClaim's DeviceClass does not exist.
    DeviceClassMissing,

    /// A finalizer holds a deleted object.
    Finalizer,
    /// A deleted claim or volume is still in use.
    InUse,
    /// An object is on its way out.
    Deleting,

    /// Nobody has approved a certificate request.
    AwaitsApproval,
    /// Nobody has signed an approved request.
    AwaitsSigner,
    /// A certificate request was denied, or its signing failed.
    RequestDenied,

    /// An object's own status says that it is not well.
    Condition,
    /// An object's operator has yet to report on its latest spec.
    AwaitsOperator,
    /// An object keeps getting Warnings.
    Warnings,
    /// An object reports nothing to judge it by.
    NoEvidence,
    /// Something that the verdict depends on cannot be read.
    Unreadable,
    /// An object that was named does not exist.
    NotFound,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
