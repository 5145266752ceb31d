//! ResourceClaims in `v1`, which came with 1.34. `policy::releases` has a test for 1.33.

use super::*;

const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

fn devices() -> Value {
    json!({"devices": {"requests": [{
        "name": "gpu",
        "exactly": {"deviceClassName": "gpu.example.com"},
    }]}})
}

pub fn claim_template() -> Value {
    let spec =
        json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "spec": devices()});
    object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu").with(json!({"spec": spec}))
}

pub fn pod_with_template(name: &str) -> Value {
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    pod(name, name).with(json!({"spec": {"restartPolicy": "Never", "resourceClaims": claims}}))
}

/// The target of the claim that was generated for a pod.
pub fn wait_generated(t: &Test, pod: &str) -> String {
    let name = |pod: &Value| {
        pod.text("/status/resourceClaimStatuses/0/resourceClaimName")
            .to_owned()
    };
    format!(
        "resourceclaim/{}",
        name(&t.wait(&format!("pod/{pod}"), "has a claim", |pod| {
            !name(pod).is_empty()
        }))
    )
}

/// As the scheduler does it.
pub fn allocate(t: &Test, claim: &str) {
    t.patch(claim, json!({"metadata": {"finalizers": [FINALIZER]}}));
    let device = json!({"request": "gpu", "driver": "gpu.example.com", "pool": "p", "device": "d"});
    t.patch(
        &format!("{claim}/status"),
        json!({"status": {"allocation": {"devices": {"results": [device]}}}}),
    );
}

fn allocated(t: &Test, name: &str) -> String {
    let claim = t
        .create(
            object("resource.k8s.io/v1", "ResourceClaim", name).with(json!({"spec": devices()})),
        )
        .target();
    allocate(t, &claim);
    claim
}

fn a_vanished_pod() -> Value {
    json!({"resource": "pods", "name": "a", "uid": "an-earlier-one"})
}

pub fn wait_reserved(t: &Test, claim: &str, users: &[&str]) -> Value {
    t.wait(claim, &format!("reserved for {users:?}"), |claim| {
        let reserved = claim.items("/status/reservedFor");
        reserved.len() == users.len()
            && users
                .iter()
                .all(|user| reserved.iter().any(|it| it["name"] == *user))
    })
}

#[test]
fn a_pod_gets_one_claim_from_its_template_until_it_has_ended() {
    let t = Test::new();
    if t.server_predates(34) {
        return;
    }
    let pod = t.create(pod_with_template("web"));
    let text = "PodResourceClaim gpu: resource claim template \"gpu\": \
        resourceclaimtemplate.resource.k8s.io \"gpu\" not found";
    t.wait_event("pod/web", "FailedResourceClaimCreation", text);
    let history = t.record("resourceclaims");
    t.create(claim_template());

    let claim = wait_generated(&t, "web");
    let annotations = json!({"c": "d", "resource.kubernetes.io/pod-claim-name": "gpu"});
    t.get(&claim).assert_has(json!({
        "spec": devices(),
        "metadata": {
            "generateName": "web-gpu-",
            "labels": {"a": "b"},
            "annotations": annotations,
            "ownerReferences": [pod.owner_reference()],
        },
    }));
    t.wait_ready_pods(1);

    allocate(&t, &claim);
    wait_reserved(&t, &claim, &["web"]);
    t.set_pod("web", PodState::Exited(0));
    t.wait_gone(&claim);
    t.wait_quiet();
    assert_eq!(history.created().len(), 1);
}

#[test]
fn a_shared_claim_is_deallocated_when_its_last_consumer_is_gone() {
    let t = Test::new();
    if t.server_predates(34) {
        return;
    }
    let [shared, stale, unused] = ["shared", "stale", "unused"].map(|name| allocated(&t, name));
    for name in ["a", "b"] {
        t.create(pod(name, name).with(
            json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}}),
        ));
    }
    wait_reserved(&t, &shared, &["a", "b"]);

    t.patch(
        &format!("{stale}/status"),
        json!({"status": {"reservedFor": [a_vanished_pod()]}}),
    );
    assert!(wait_reserved(&t, &stale, &[])["status"]["allocation"].is_null());

    t.delete("pod/a");
    assert!(wait_reserved(&t, &shared, &["b"])["status"]["allocation"].is_object());
    t.delete("pod/b");
    assert_eq!(
        t.wait_for(&shared, json!({"metadata": {"finalizers": []}}))["status"],
        json!({})
    );

    t.delete(&unused);
    t.wait_gone(&unused);
}

#[test]
fn a_deleted_claim_is_replaced_at_once_and_a_consumer_that_is_no_pod_stops_no_clean_up() {
    if upstream_differs(
        "it does not replace the claim promptly, and gives up at a consumer that is no pod",
    ) {
        return;
    }
    let t = Test::new();
    if t.server_predates(34) {
        return;
    }
    t.create(claim_template());
    t.create(pod_with_template("web").with(unschedulable()));
    let first = wait_generated(&t, "web");
    t.delete(&first);
    t.wait_until("a new claim", || wait_generated(&t, "web") != first);

    let claim = allocated(&t, "foreign");
    let widget = json!({"apiGroup": "example.com", "resource": "widgets", "name": "w", "uid": "w"});
    t.patch(
        &format!("{claim}/status"),
        json!({"status": {"reservedFor": [a_vanished_pod(), widget]}}),
    );
    assert!(wait_reserved(&t, &claim, &["w"])["status"]["allocation"].is_object());
}
