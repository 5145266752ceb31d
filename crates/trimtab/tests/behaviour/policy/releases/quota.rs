use super::claims::{claim_for, claim_of_pod, pod_asking_for};
use crate::{
    policy::quota::{cpu, expect_count, pod_with, volume_claim, wait_used},
    support::*,
};

pub fn charges_devices_to_extended_resources(t: &Test, is_charged: bool) {
    let class = t.unique("gpu");
    let resource = format!("example.com/{class}");
    let explicit = format!("requests.{resource}");
    let implicit = format!("requests.deviceclass.resource.kubernetes.io/{class}");
    let devices = format!("{class}.deviceclass.resource.k8s.io/devices");
    let spec = json!({"extendedResourceName": resource});
    t.create(object("resource.k8s.io/v1", "DeviceClass", &class).with(json!({"spec": spec})));
    t.script(|_| PodState::Untouched);
    let pod = t.create(pod_asking_for(&resource, 2));
    t.create(claim_of_pod(&pod, &class, 2));
    t.create(claim_for("plain", &class, 3));
    if !is_charged {
        expect_count(
            t,
            "gpus",
            json!({}),
            &json!({&explicit: "2", &devices: "5"}),
        );
        return;
    }

    let used = |by_name: &str, by_class: &str| json!({&explicit: by_name, &implicit: by_class});
    expect_count(t, "gpus", json!({}), &used("5", "5"));
    t.delete("resourceclaim/plain");
    wait_used(t, "gpus", &used("2", "2"));
    let unnamed = json!({"spec": {"extendedResourceName": null}});
    t.patch(&format!("deviceclass/{class}"), unnamed);
    wait_used(t, "gpus", &used("2", "0"));
}

/// Without `PodLevelResources` and `InPlacePodVerticalScaling`.
pub fn counts_only_the_spec_of_containers(t: &Test) {
    t.script(|_| PodState::Untouched);
    let whole = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}});
    t.create(pod_with(
        "whole",
        json!({"resources": whole, "containers": [cpu("app", "1")]}),
    ));
    t.create(pod_with(
        "resized",
        json!({"containers": [cpu("app", "100m")]}),
    ));
    let granted = cpu("app", "300m").with(json!({"imageID": "", "ready": true, "restartCount": 0}));
    t.patch(
        "pod/resized/status",
        json!({"status": {"containerStatuses": [granted]}}),
    );

    expect_count(
        t,
        "cpu",
        json!({}),
        &json!({"pods": "2", "requests.cpu": "1100m"}),
    );
}

pub fn has_no_scope_of_attributes_classes(t: &Test) {
    let tuned = json!({"spec": {"volumeAttributesClassName": "fast"}});
    t.create(volume_claim("tuned", "", "2Gi").with(tuned));
    expect_count(t, "all", json!({}), &json!({"requests.storage": "2Gi"}));
    expect_count(
        t,
        "fast",
        any_attributes_class(),
        &json!({"requests.storage": "0"}),
    );
}

pub fn any_attributes_class() -> Value {
    let term = json!({"scopeName": "VolumeAttributesClass", "operator": "Exists"});
    json!({"scopeSelector": {"matchExpressions": [term]}})
}
