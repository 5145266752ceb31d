//! The field numbers of the views behind quotas, autoscalers, certificates and tokens.

use serde_json::{Value, json};

use super::{
    autoscaler::Autoscaler, certificate_request::CertificateRequest, cluster_tests::same, fixtures,
    pod::Pod, pod_resources::Resources, resource_quota::Quota, service::Service,
    service_account::ServiceAccount,
};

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
    let requests = Resources::of_pod(&pod.shared_spec, &pod.resource_state).requests;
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
