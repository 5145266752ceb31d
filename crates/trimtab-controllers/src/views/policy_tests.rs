//! The field numbers of the views behind quotas, autoscalers, certificates and tokens.

use serde_json::{Value, json};

use super::{
    autoscaler::Autoscaler,
    certificate_request::CertificateRequest,
    cluster_tests::same,
    device_class::DeviceClass,
    fixtures,
    pod::Pod,
    pod_resources::{Accounting, ResizeRule, Resources},
    resource_claim::ResourceClaim,
    resource_quota::Quota,
    service::Service,
    service_account::ServiceAccount,
    volume_claim::VolumeClaim,
};
use crate::testing::TestObject;

#[test]
fn autoscaler_fields_have_their_numbers() {
    let (autoscaler, json) = fixtures::view::<Autoscaler>("autoscaling.v2.HorizontalPodAutoscaler");
    let spec = &autoscaler.spec;
    let status = &autoscaler.status;
    let metric = &spec.metrics[0];
    let rules = &spec.behavior.as_ref().unwrap().down;
    let seen = &status.current_metrics[0];
    same!(json,
        "/spec/scaleTargetRef/apiVersion" => spec.target.api_version,
        "/spec/minReplicas" => spec.min_replicas,
        "/spec/maxReplicas" => spec.max_replicas,
        "/spec/metrics/0/object/describedObject/kind" => metric.object.object.kind,
        "/spec/metrics/0/object/metric/name" => metric.object.metric.name,
        "/spec/metrics/0/pods/target/averageUtilization" => metric.pods.target.average_utilization,
        "/spec/metrics/0/resource/name" => metric.resource.name,
        "/spec/metrics/0/external/metric/name" => metric.external.metric.name,
        "/spec/metrics/0/containerResource/container" => metric.container_resource.container,
        "/spec/behavior/scaleDown/stabilizationWindowSeconds" => rules.window_seconds,
        "/spec/behavior/scaleDown/policies/0/periodSeconds" => rules.policies[0].period_seconds,
        "/spec/behavior/scaleDown/tolerance" => rules.tolerance,
        "/status/observedGeneration" => status.observed_generation,
        "/status/lastScaleTime" => status.last_scale,
        "/status/desiredReplicas" => status.desired_replicas,
        "/status/conditions/0/reason" => status.conditions[0].reason,
        "/status/currentMetrics/0/object/describedObject/name"
            => seen.object.as_ref().unwrap().object.name,
        "/status/currentMetrics/0/containerResource/container"
            => seen.container_resource.as_ref().unwrap().container,
    );
}

#[test]
fn the_fields_that_a_quota_reads_have_their_numbers() {
    let (quota, json) = fixtures::view::<Quota>("core.v1.ResourceQuota");
    same!(json,
        "/spec/hard" => quota.spec.hard,
        "/spec/scopeSelector/matchExpressions/0/values" => quota.spec.selector.terms[0].values,
        "/status/used" => quota.status.used,
    );
    let (pod, json) = fixtures::view::<Pod>("core.v1.Pod");
    same!(json,
        "/spec/activeDeadlineSeconds" => pod.shared_spec.active_deadline_seconds,
        "/spec/priorityClassName" => pod.shared_spec.priority_class,
        "/spec/containers/0/resources/limits"
            => Resources::read(&pod.shared_spec.containers[0].resources).limits,
        "/spec/resources/requests" => Resources::read(&pod.shared_spec.resources).requests,
        "/status/startTime" => pod.started,
    );
    let accounting = Accounting {
        resize: ResizeRule::LargestPerContainer,
        pod_level: true,
    };
    let requests = Resources::of_pod(&pod.shared_spec, &pod.resource_state, accounting).requests;
    assert_eq!(
        requests.keys().collect::<Vec<_>>(),
        ["allocatedResourcesKey", "overheadKey", "requestsKey"]
    );
    assert!(pod.resource_state.crosses_namespaces);
    let (service, json) = fixtures::view::<Service>("core.v1.Service");
    same!(json,
        "/spec/allocateLoadBalancerNodePorts" => service.spec.allocates_node_ports,
        "/spec/ports/0/nodePort" => service.spec.ports[0].node_port,
    );
}

#[test]
fn the_fields_of_extended_resources_and_of_a_claims_conditions_have_their_numbers() {
    let (class, json) = fixtures::view::<DeviceClass>("resource.k8s.io.v1.DeviceClass");
    same!(json, "/spec/extendedResourceName" => class.extended_resource);
    let (pod, json) = fixtures::view::<Pod>("core.v1.Pod");
    same!(json,
        "/status/extendedResourceClaimStatus/resourceClaimName" => pod.extended_resource_claim(),
    );
    let (claim, json) = fixtures::view::<VolumeClaim>("core.v1.PersistentVolumeClaim");
    let condition = &claim.conditions().unwrap()[0];
    same!(json,
        "/status/conditions/0/type" => condition.kind,
        "/status/conditions/0/lastProbeTime" => condition.last_probe,
        "/status/conditions/0/lastTransitionTime" => condition.last_transition,
        "/status/conditions/0/reason" => condition.reason,
        "/status/conditions/0/message" => condition.message,
    );
}

#[test]
fn a_resource_claim_is_read_in_every_version() {
    for kind in ResourceClaim::KINDS {
        let version = kind.version();
        let (bytes, json) = fixtures::load(&format!("resource.k8s.io.{version}.ResourceClaim"));
        let claim = TestObject(bytes).view_as::<ResourceClaim>(kind);
        let alternative = &claim.requests[0].first_available[0];
        same!(json,
            "/spec/devices/requests/0/firstAvailable/0/deviceClassName" => alternative.class,
            "/spec/devices/requests/0/firstAvailable/0/count" => alternative.count,
            "/status/reservedFor/0/name" => claim.reserved_for[0].name,
        );
    }
}

#[test]
fn certificate_request_and_account_fields_have_their_numbers() {
    let (request, json) =
        fixtures::view::<CertificateRequest>("certificates.k8s.io.v1.CertificateSigningRequest");
    same!(json,
        "/spec/username" => request.spec.username,
        "/spec/uid" => request.spec.uid,
        "/spec/groups" => request.spec.groups,
        "/spec/usages" => request.spec.usages,
        "/spec/extra/extraKey" => request.spec.extra["extraKey"].items,
        "/spec/signerName" => request.spec.signer,
        "/spec/expirationSeconds" => request.spec.expiration_seconds,
        "/status/conditions/0/status" => request.conditions[0].status,
        "/status/conditions/0/lastUpdateTime" => request.conditions[0].last_update,
    );
    let (account, json) = fixtures::view::<ServiceAccount>("core.v1.ServiceAccount");
    same!(json, "/secrets/0/name" => account.secrets[0]);
}
