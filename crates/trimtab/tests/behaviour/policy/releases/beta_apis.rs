//! 1.33, which has devices and attributes classes only behind gates and in beta APIs.

use super::{autoscaler, quota::any_attributes_class, run};
use crate::{
    policy::{
        autoscaler::FLAGS,
        metrics_api::MetricsApi,
        quota::{expect_count, volume_claim, wait_used},
    },
    storage::resource_claim::{allocate, pod_with_template, wait_generated, wait_reserved},
    support::*,
};

const GATES: &str = "--feature-gates=DynamicResourceAllocation=true,VolumeAttributesClass=true,\
    DRAPrioritizedList=true,PodLevelResources=true";

fn a_claim_is_made_charged_reserved_and_freed(t: &Test) {
    let requests = json!([
        {"name": "gpu", "deviceClassName": "gpu", "count": 2},
        {"name": "more", "firstAvailable": [{"name": "any", "deviceClassName": "gpu", "count": 3}]},
    ]);
    let spec = json!({"devices": {"requests": requests}});
    let template = object("resource.k8s.io/v1beta1", "ResourceClaimTemplate", "gpu");
    t.create(template.with(json!({"spec": {"spec": spec}})));
    t.create(pod_with_template("web"));

    let claim = wait_generated(t, "web");
    t.get(&claim).assert_has(json!({"spec": spec}));
    let used = |devices: &str| json!({"gpu.deviceclass.resource.k8s.io/devices": devices});
    expect_count(t, "gpus", json!({}), &used("5"));
    t.wait_ready_pods(1);
    allocate(t, &claim);
    wait_reserved(t, &claim, &["web"]);

    t.set_pod("web", PodState::Exited(0));
    t.wait_gone(&claim);
    wait_used(t, "gpus", &used("0"));
}

fn an_attributes_class_is_a_scope_and_outlasts_its_claim(t: &Test) {
    let class = object("storage.k8s.io/v1beta1", "VolumeAttributesClass", "fast")
        .with(json!({"driverName": "csi.example.com", "parameters": {"iops": "9"}}));
    let class = t.create(class).target();
    let tuned = json!({"spec": {"volumeAttributesClassName": "fast"}});
    t.create(volume_claim("tuned", "", "2Gi").with(tuned));
    expect_count(
        t,
        "fast",
        any_attributes_class(),
        &json!({"requests.storage": "2Gi"}),
    );

    t.delete(&class);
    t.patch("pvc/tuned", json!({"metadata": {"finalizers": null}}));
    let protected = json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}});
    t.wait_for("pvc/tuned", protected);
    assert!(t.exists(&class));

    t.delete("pvc/tuned");
    t.wait_gone(&class);
}

/// Without `RecoverVolumeExpansionFailure`.
fn quota_ignores_what_was_allocated(t: &Test) {
    t.create(volume_claim("data", "", "1Gi"));
    let allocated = json!({"allocatedResources": {"storage": "5Gi"}});
    let claim = t.patch("pvc/data/status", json!({"status": allocated}));
    claim.assert_has(json!({"status": allocated}));
    expect_count(t, "storage", json!({}), &json!({"requests.storage": "1Gi"}));
}

/// Without `OrderedNamespaceDeletion`.
fn a_namespaces_content_does_not_wait_for_its_pods(t: &Test) {
    t.create(pod("held", "web").with(json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    t.create(object("v1", "Secret", "plain"));

    t.delete(&format!("namespace/{}", t.namespace));

    t.wait_gone("secret/plain");
    t.wait("pod/held", "terminating", Value::is_terminating);
}

#[test]
#[ignore = "long: installs Kubernetes 1.33"]
fn long_claims_and_quotas_work_on_the_beta_apis_of_1_33() {
    let t = Test::own_cluster()
        .version("1.33.4")
        .api_server_flag(GATES)
        .api_server_flag(
            "--runtime-config=resource.k8s.io/v1beta1=true,storage.k8s.io/v1beta1=true",
        )
        .start();
    let api = &MetricsApi::start(&t);
    let gates =
        format!("{GATES},OrderedNamespaceDeletion=false,RecoverVolumeExpansionFailure=false");
    t.start_manager(&[FLAGS, &[&gates]].concat());
    run(
        &t,
        &[
            &a_claim_is_made_charged_reserved_and_freed,
            &an_attributes_class_is_a_scope_and_outlasts_its_claim,
            &quota_ignores_what_was_allocated,
            &a_namespaces_content_does_not_wait_for_its_pods,
            &|t| autoscaler::shows_memory_as(t, api, "2097152"),
            &|t| autoscaler::measures_against_a_pods_own_requests(t, api, false),
        ],
    );
}
