mod recreate;
mod refusals;
mod revisions;
mod rolling;
mod scaling;
mod status;

use crate::support::*;

const WEB: &str = "deployment/web";
const REVISION: &str = "deployment.kubernetes.io/revision";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MAX: &str = "deployment.kubernetes.io/max-replicas";

fn rolling(replicas: i64, surge: Value, unavailable: Value) -> Value {
    let bounds = json!({"maxSurge": surge, "maxUnavailable": unavailable});
    deployment("web", replicas).with(json!({"spec": {"strategy": {"rollingUpdate": bounds}}}))
}

/// Waits until the rollout is complete and every pod runs the image.
#[track_caller]
fn wait_rolled_out(t: &Test, image: &str) -> Value {
    let replicas = t.get(WEB).int("/spec/replicas");
    t.wait_list("pods", &format!("{replicas} of {image}"), |pods| {
        pods.len() as i64 == replicas
            && pods
                .iter()
                .all(|pod| pod.image() == image && pod.is_active())
    });
    let done = json!([{"type": "Progressing", "reason": "NewReplicaSetAvailable"}]);
    let counts =
        json!({"replicas": replicas, "updatedReplicas": replicas, "availableReplicas": replicas});
    t.wait_status(WEB, counts.with(json!({"conditions": done})))
}

/// Waits until the ReplicaSets are exactly these, by image, with that many pods wanted and present.
#[track_caller]
fn wait_sizes(t: &Test, sizes: &[(&str, i64)]) {
    t.wait_list("rs", &format!("sizes {sizes:?}"), |sets| {
        let is = |set: &Value, image, size| {
            set.image() == image
                && set.int("/spec/replicas") == size
                && set.int("/status/replicas") == size
        };
        sets.len() == sizes.len()
            && sizes
                .iter()
                .all(|(image, size)| sets.iter().any(|set| is(set, *image, *size)))
    });
}

#[track_caller]
fn set_of(t: &Test, image: &str) -> Value {
    t.list("rs")
        .into_iter()
        .find(|set| set.image() == image)
        .expect("a ReplicaSet has the image")
}

#[test]
fn a_new_deployment_gets_a_replica_set_named_by_its_template() {
    let t = Test::new();
    let annotations =
        json!({"team": "a", "kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let web =
        t.create(deployment("web", 4).with(json!({"metadata": {"annotations": annotations}})));
    let done = wait_rolled_out(&t, "app:1");

    let set = set_of(&t, "app:1");
    let hash = set.label("pod-template-hash");
    assert!(
        (1..=10).contains(&hash.len()) && hash.chars().all(|c| "bcdf456789".contains(c)),
        "{hash}"
    );
    assert_eq!(set.name(), format!("web-{hash}"));
    let labels = json!({"app": "web", "pod-template-hash": hash});
    for place in [
        "/metadata/labels",
        "/spec/selector/matchLabels",
        "/spec/template/metadata/labels",
    ] {
        assert_eq!(set.pointer(place), Some(&labels), "{place}");
    }
    assert_eq!(
        set["metadata"]["annotations"],
        json!({"team": "a", REVISION: "1", DESIRED: "4", MAX: "5"})
    );
    assert_eq!(
        set["metadata"]["ownerReferences"],
        json!([web.owner_reference()])
    );
    assert_eq!(t.list("pods")[0]["metadata"]["labels"], labels);

    assert_eq!(done.annotation(REVISION), "1");
    assert_eq!(done["spec"], web["spec"]);
    done["status"].assert_has(
        json!({"readyReplicas": 4, "unavailableReplicas": 0, "conditions": [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable",
             "message": "Deployment has minimum availability."},
            {"type": "Progressing", "status": "True",
             "message": format!("ReplicaSet \"{}\" has successfully progressed.", set.name())},
        ]}),
    );
    let event = t.wait_event(
        WEB,
        "ScalingReplicaSet",
        &format!("Scaled up replica set {} from 0 to 4", set.name()),
    );
    event.assert_has(json!({"type": "Normal", "source": {"component": "deployment-controller"}}));

    t.wait_creation_events(&set.target());
    t.assert_settled(WEB);
}

#[test]
fn fields_that_no_controller_reads_reach_the_pods_and_survive_status_writes() {
    let t = Test::new();
    let obscure = json!({
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a.example"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
        "os": {"name": "linux"},
        "securityContext": {
            "supplementalGroupsPolicy": "Strict",
            "appArmorProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{
            "name": "app",
            "image": "app:1",
            "env": [{"name": "A", "value": "<\u{2028}é&>"}],
            "lifecycle": {"preStop": {"sleep": {"seconds": 9}}},
        }],
    });
    let kept = json!({
        "labels": {"team": "a"},
        "annotations": {"note": "b"},
        "finalizers": ["example.com/keep"],
    });
    let web = t.create(
        deployment("web", 1)
            .with(json!({"metadata": kept, "spec": {"template": {"spec": obscure}}})),
    );
    wait_rolled_out(&t, "app:1");
    t.patch(&set_of(&t, "app:1").target(), json!({"metadata": kept}));

    t.scale(WEB, 2);
    let after = wait_rolled_out(&t, "app:1");

    let set = set_of(&t, "app:1");
    for object in [&after, &set] {
        object["metadata"].assert_has(kept.clone());
        assert_eq!(
            object["spec"]["template"]["spec"],
            web["spec"]["template"]["spec"]
        );
    }
    for pod in &t.list("pods") {
        pod["spec"].assert_has(obscure.clone());
    }
}
