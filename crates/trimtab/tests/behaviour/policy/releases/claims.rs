use super::grant;
use crate::{
    policy::quota::{container, pod_with, volume_claim},
    storage::resource_claim::{
        allocate, claim_template, pod_with_template, wait_generated, wait_reserved,
    },
    support::*,
};

pub fn claim_for(name: &str, class: &str, count: i64) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": class, "count": count}});
    object("resource.k8s.io/v1", "ResourceClaim", name)
        .with(json!({"spec": {"devices": {"requests": [request]}}}))
}

pub fn pod_asking_for(resource: &str, count: i64) -> Value {
    let amount = json!({resource: count.to_string()});
    let containers = [container("app", amount.clone(), amount)];
    pod_with(
        "web",
        json!({"containers": containers, "restartPolicy": "Never"}),
    )
}

/// The claim that the scheduler makes for a pod's extended resources.
pub fn claim_of_pod(pod: &Value, class: &str, count: i64) -> Value {
    claim_for("extended", class, count).with(json!({"metadata": {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "ownerReferences": [pod.owner_reference()],
    }}))
}

pub fn the_claim_of_an_extended_resource_goes_when_its_pod_ends(t: &Test) {
    if upstream_differs("before 1.35 it does not notice that such a pod has ended") {
        return;
    }
    t.script(|_| PodState::Untouched);
    let pod = t.create(pod_asking_for("example.com/gpu", 1));
    let claim = t.create(claim_of_pod(&pod, "gpu", 1)).target();
    allocate(t, &claim);
    let consumer = json!({"resource": "pods", "name": "web", "uid": pod.uid()});
    t.patch(
        &format!("{claim}/status"),
        json!({"status": {"reservedFor": [consumer]}}),
    );
    let mapping =
        json!({"containerName": "app", "resourceName": "example.com/gpu", "requestName": "gpu"});
    let named = json!({"resourceClaimName": "extended", "requestMappings": [mapping]});
    t.patch(
        "pod/web/status",
        json!({"status": {"extendedResourceClaimStatus": named}}),
    );
    wait_reserved(t, &claim, &["web"]);

    t.patch("pod/web/status", json!({"status": {"phase": "Succeeded"}}));

    t.wait_gone(&claim);
}

/// Without `DRAAdminAccess` and `DRAPrioritizedList`.
pub fn a_template_that_needs_a_gate_gives_no_claim(t: &Test) {
    let labels = json!({"resource.kubernetes.io/admin-access": "true"});
    t.patch(
        &format!("namespace/{}", t.namespace),
        json!({"metadata": {"labels": labels}}),
    );
    let admin = json!({"exactly": {"deviceClassName": "gpu", "adminAccess": true}});
    let list = json!({"firstAvailable": [{"name": "any", "deviceClassName": "gpu"}]});
    for (name, request, cause) in [
        ("admin", admin, "admin access is requested"),
        (
            "list",
            list,
            "template includes a prioritized list of subrequests",
        ),
    ] {
        let devices = json!({"requests": [request.with(json!({"name": "gpu"}))]});
        let template = json!({"metadata": {"name": name}, "spec": {"spec": {"devices": devices}}});
        t.create(claim_template().with(template));
        let entry = json!({"name": "gpu", "resourceClaimTemplateName": name});
        let pod = t.create(pod_with(name, json!({"resourceClaims": [entry]})));

        let message = format!("PodResourceClaim gpu: {cause}, but the feature is disabled");
        t.wait_event(&pod.target(), "FailedResourceClaimCreation", &message);
        assert!(t.list("resourceclaims").is_empty());
        t.delete_with(&pod.target(), json!({"gracePeriodSeconds": 0}));
    }
}

pub fn a_generated_claim_does_not_block_its_pod(t: &Test) {
    t.create(claim_template());
    let pod = t.create(pod_with_template("web"));

    let claim = wait_generated(t, "web");

    let reference = pod
        .owner_reference()
        .with(json!({"blockOwnerDeletion": null}));
    assert_eq!(*t.get(&claim).controller(), reference);
    allocate(t, &claim);
    wait_reserved(t, &claim, &["web"]);
}

fn bound_claim(t: &Test, name: &str) {
    t.create(volume_claim(name, "", "1Gi"));
    t.patch(
        &format!("pvc/{name}/status"),
        json!({"status": {"phase": "Bound"}}),
    );
}

pub fn a_volume_claim_says_whether_it_is_unused(t: &Test) {
    // The role of 1.34 may not write the condition, which must hold up no finalizer.
    bound_claim(t, "early");
    t.wait_until("the condition is refused", || {
        let writes = t.writes();
        writes
            .iter()
            .any(|it| it.subresource == "status" && it.code == 403)
    });
    t.patch("pvc/early", json!({"metadata": {"finalizers": null}}));
    let protected = json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}});
    t.wait_for("pvc/early", protected);
    t.delete("pvc/early");
    t.wait_gone("pvc/early");

    let rule = json!({
        "apiGroups": [""],
        "resources": ["persistentvolumeclaims/status"],
        "verbs": ["update"],
    });
    grant(t, "pvc-protection-controller", rule);
    t.create(volume_claim("unbound", "", "1Gi"));
    bound_claim(t, "data");
    let unused = t.wait_condition("pvc/data", "Unused", "True", "NoPodsUsingPVC");
    assert!(unused["lastTransitionTime"].is_string() && unused["lastProbeTime"].is_null());

    t.script(|_| PodState::Untouched);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    t.create(pod_with("web", json!({"volumes": [volume]})));
    t.wait_condition("pvc/data", "Unused", "False", "PodUsingPVC");

    t.patch("pod/web/status", json!({"status": {"phase": "Succeeded"}}));
    t.wait_condition("pvc/data", "Unused", "True", "NoPodsUsingPVC");
    assert!(t.get("pvc/unbound").condition("Unused").is_null());
}
