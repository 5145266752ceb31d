//! Protection, and the claims of ephemeral volumes.

use super::*;

#[test]
fn a_claim_outlasts_its_scheduled_pods_and_a_volume_its_claim() {
    let t = Test::new();
    bound(&t, "data", volume(&t, "data", "1Gi"));
    t.create(claim(&t, "spare", "1Gi"));
    t.create(pod_with("web", "data"));
    t.wait_ready_pods(1);
    t.set_pod("web", PodState::Exited(0));
    t.create(pod_with("unscheduled", "spare").with(unschedulable()));

    for target in [&pv(&t, "data"), "pvc/data", "pvc/spare"] {
        t.delete(target);
    }
    t.wait_gone("pvc/spare");
    t.wait_quiet();
    assert!(t.exists("pvc/data") && t.exists(&pv(&t, "data")));

    t.delete("pod/web");
    t.wait_gone("pvc/data");
    t.wait_gone(&pv(&t, "data"));
}

#[test]
fn an_attributes_class_outlasts_its_users_and_missing_finalizers_come_back() {
    let t = Test::new();
    if t.server_predates(34) {
        return;
    }
    let name = t.unique("fast");
    let using = json!({"spec": {"volumeAttributesClassName": t.unique("fast")}});
    let class = object("storage.k8s.io/v1", "VolumeAttributesClass", &name);
    let class = t
        .create(class.with(json!({"driverName": DRIVER, "parameters": {"iops": "9"}})))
        .target();
    t.create(csi_volume(&t, "v").with(using.clone()));
    t.create(claim(&t, "data", "9Gi").with(using));
    for (target, finalizer) in [(&*class, "vac"), (&pv(&t, "v"), "pv"), ("pvc/data", "pvc")] {
        t.patch(target, json!({"metadata": {"finalizers": null}}));
        t.wait_for(
            target,
            json!({"metadata": {"finalizers": [format!("kubernetes.io/{finalizer}-protection")]}}),
        );
    }

    t.delete(&class);
    for user in ["pvc/data", &pv(&t, "v")] {
        t.wait_quiet();
        assert!(t.exists(&class), "{user} uses it");
        t.delete(user);
        t.wait_gone(user);
    }
    t.wait_gone(&class);
}

pub fn pod_with_scratch(t: &Test, name: &str) -> Value {
    let template = json!({
        "metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}},
        "spec": claim_spec(t, "77Gi"),
    });
    pod(name, name).with(json!({"spec": {"volumes": [{
        "name": "scratch",
        "ephemeral": {"volumeClaimTemplate": template},
    }]}}))
}

#[test]
fn an_ephemeral_volume_gets_a_claim_of_its_own_and_never_a_stranger_s() {
    let t = Test::new();
    let stranger = t.create(claim(&t, "web-scratch", "1Gi"));
    let pod = t.create(
        pod_with_scratch(&t, "web").with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    );
    let text = format!(
        "PVC {0}/web-scratch was not created for pod {0}/web (pod is not owner)",
        t.namespace
    );
    t.wait_event(
        "pod/web",
        "FailedBinding",
        &format!("ephemeral volume scratch: {text}"),
    );
    t.wait_ready_pods(1);

    t.delete("pvc/web-scratch");
    let made = t.wait("pvc/web-scratch", "made anew", |claim| {
        claim.uid() != stranger.uid()
    });
    made.assert_has(json!({
        "metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}},
        "spec": claim_spec(&t, "77Gi"),
    }));
    assert_eq!(*made.controller(), pod.owner_reference());

    t.delete("pvc/web-scratch");
    t.wait_quiet();
    assert_eq!(t.get("pvc/web-scratch").uid(), made.uid());
    t.delete("pod/web");
    t.wait_gone("pvc/web-scratch");
    t.wait_quiet();
    assert!(t.exists("pod/web") && !t.exists("pvc/web-scratch"));
}
