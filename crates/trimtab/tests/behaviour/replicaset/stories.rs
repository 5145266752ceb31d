//! What holds for ReplicaSets and ReplicationControllers alike.

use crate::support::*;

/// Makes the owner from its name and its replicas.
type Make = fn(&str, i64) -> Value;

pub fn keeps_the_wanted_number_of_pods(make: Make) {
    let t = Test::new();
    let history = t.record("pods");
    let metadata = json!({
        "name": "ignored",
        "annotations": {"note": "<é>"},
        "finalizers": ["example.com/keep"],
    });
    let owner =
        t.create(make("web", 3).with(json!({"spec": {"template": {"metadata": metadata}}})));
    let web = &owner.target();

    let pods = t.wait_ready_pods(3);
    for pod in &pods {
        pod["metadata"].assert_has(json!({
            "generateName": "web-",
            "labels": {"app": "web"},
            "annotations": {"note": "<é>"},
            "finalizers": ["example.com/keep"],
        }));
        assert_eq!(
            pod["metadata"]["ownerReferences"],
            json!([owner.owner_reference()])
        );
        assert!(
            pod.name().starts_with("web-") && pod.name().len() == "web-12345".len(),
            "{}",
            pod.name()
        );
    }
    t.wait_status(
        web,
        json!({
            "replicas": 3,
            "fullyLabeledReplicas": 3,
            "readyReplicas": 3,
            "availableReplicas": 3,
        }),
    );
    let event = t.wait_event(
        web,
        "SuccessfulCreate",
        &format!("Created pod: {}", pods[0].name()),
    );
    assert_eq!(event["type"], "Normal");

    // Pods that are terminating, failed or finished are replaced, and left in place.
    t.script_shutdown(|_| Shutdown::Hold);
    t.delete(&pods[0].target());
    t.set_pod(pods[1].name(), PodState::Exited(1));
    t.set_pod(pods[2].name(), PodState::Exited(0));
    t.wait_list("pods", "three replacements", |pods| {
        pods.len() == 6 && count(pods, Value::is_active) == 3
    });

    // A new template is for new pods only.
    t.set_image(web, "app:2");
    t.kubectl(&format!("scale {web} --replicas=4"));
    t.wait_status(web, json!({"replicas": 4, "readyReplicas": 4}));
    assert_eq!(count(&t.list("pods"), |pod| pod.image() == "app:2"), 1);

    t.scale(web, 0);
    t.wait_status(
        web,
        json!({"replicas": 0, "readyReplicas": 0, "availableReplicas": 0}),
    );
    t.wait_event(web, "SuccessfulDelete", "Deleted pod: web-");
    assert_eq!((history.created().len(), history.deleted().len()), (7, 5));
}

pub fn adopts_and_releases(make: Make) {
    let t = Test::new();
    let stranger = t
        .create(object("v1", "ConfigMap", "stranger"))
        .owner_reference();
    let bystander = stranger.clone().with(json!({"controller": false}));
    t.create(pod("orphan", "web").with(json!({"metadata": {"ownerReferences": [bystander]}})));
    t.create(pod("foreign", "web").with(json!({"metadata": {"ownerReferences": [stranger]}})));
    t.create(pod("unrelated", "other"));
    let elsewhere = t.another_namespace();
    elsewhere.create(pod("far", "web"));
    t.barrier();

    let owner = t.create(make("web", 2));
    let web = &owner.target();
    let ours = owner.owner_reference();
    t.wait_for(
        "pod/orphan",
        json!({"metadata": {"ownerReferences": [ours, bystander]}}),
    );
    t.wait_status(web, json!({"replicas": 2}));
    t.wait_ready_pods(4);

    // Relabelling takes a pod out of service without deleting it.
    t.patch(
        "pod/orphan",
        json!({"metadata": {"labels": {"app": "debug"}}}),
    );
    t.wait("pod/orphan", "released", |pod| {
        pod["metadata"]["ownerReferences"] == json!([bystander])
    });
    t.wait_ready_pods(5);

    // A pod that comes to match is adopted, which makes one too many.
    t.patch(
        "pod/unrelated",
        json!({"metadata": {"labels": {"app": "web"}, "annotations": {COST: "9"}}}),
    );
    t.wait("pod/unrelated", "adopted", |pod| *pod.controller() == ours);
    t.wait_ready_pods(4);

    // A reference that somebody strips is put back.
    t.patch(
        "pod/unrelated",
        json!({"metadata": {"ownerReferences": null}}),
    );
    t.wait("pod/unrelated", "adopted again", |pod| {
        *pod.controller() == ours
    });
    assert_eq!(*t.get("pod/foreign").controller(), stranger);
    assert!(elsewhere.get("pod/far").controller().is_null());
}

pub fn status_counts(make: Make) {
    let t = Test::new();
    t.script(|_| PodState::Unready);
    t.create(pod("half-labelled", "web"));
    t.barrier();
    let spec =
        json!({"minReadySeconds": 3600, "template": {"metadata": {"labels": {"tier": "front"}}}});
    let kept = json!({
        "labels": {"team": "a"},
        "annotations": {"note": "b"},
        "finalizers": ["example.com/keep"],
    });
    let web = &t
        .create(make("web", 3).with(json!({"metadata": kept, "spec": spec})))
        .target();
    t.wait_status(
        web,
        json!({
            "replicas": 3,
            "fullyLabeledReplicas": 2,
            "readyReplicas": 0,
            "availableReplicas": 0,
        }),
    );

    t.set_pod("half-labelled", PodState::Ready);
    t.wait_status(web, json!({"readyReplicas": 1, "availableReplicas": 0}));

    // Nothing but the passing of time makes these available.
    t.patch(web, json!({"spec": {"minReadySeconds": 2}}));
    t.wait_status(web, json!({"readyReplicas": 1}));
    t.script(|_| PodState::Ready);
    t.wait_status(web, json!({"readyReplicas": 3, "availableReplicas": 3}));

    t.set_pod("half-labelled", PodState::Unready);
    let last = t.wait_status(
        web,
        json!({"replicas": 3, "readyReplicas": 2, "availableReplicas": 2, "conditions": []}),
    );
    last["metadata"].assert_has(kept);
}

pub fn refused_creates(make: Make) {
    let t = Test::new();
    let spec = json!({"template": {"spec": {"serviceAccountName": "missing"}}});
    let web = &t
        .create(make("web", 200).with(json!({"spec": spec})))
        .target();

    let failure = t.wait_condition(web, "ReplicaFailure", "True", "FailedCreate");
    assert!(
        failure
            .text("/message")
            .contains(r#"serviceaccount "missing" not found"#),
        "{failure}"
    );
    assert_eq!(
        t.wait_event(web, "FailedCreate", "Error creating: ")["type"],
        "Warning"
    );
    let attempts = t
        .writes()
        .iter()
        .filter(|write| write.resource == "pods")
        .count();
    assert!(
        (1..50).contains(&attempts),
        "{attempts} attempts, where each round should stop at its first refusal"
    );

    t.scale(web, 2);
    t.create(object("v1", "ServiceAccount", "missing"));
    t.wait_status(web, json!({"replicas": 2, "conditions": []}));
}

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub fn order_of_deletion(make: Make) {
    let t = Test::new();
    t.script(|_| PodState::Untouched);
    let running = |ready: &str, since: &str, restarts: i64| {
        json!({
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
            "containerStatuses": [{
                "name": "app",
                "image": "app:1",
                "imageID": "",
                "ready": true,
                "restartCount": restarts,
            }],
        })
    };
    let old = "2001-01-01T00:00:00Z";
    let recent = &format!("{:.0}", jiff::Timestamp::now());
    // In the order in which they must go. Each is worse than the next in one way, and better in a
    // lesser one.
    let pods = [
        ("unscheduled", None, "9", json!({})),
        ("pending", Some("node-0"), "8", json!({})),
        ("unknown", Some("node-0"), "7", json!({"phase": "Unknown"})),
        ("unready", Some("node-0"), "6", running("False", old, 0)),
        ("cheap", Some("node-0"), "-1", running("True", old, 0)),
        (
            "just-ready",
            Some("node-0"),
            "0",
            running("True", recent, 0),
        ),
        ("restarted", Some("node-0"), "0", running("True", old, 5)),
        ("steady", Some("node-0"), "0", running("True", old, 0)),
        ("dear", Some("node-0"), "1", running("True", recent, 9)),
    ];
    for (name, node, cost, status) in &pods {
        t.create(
            pod(name, "web").with(
                json!({"metadata": {"annotations": {COST: cost}}, "spec": {"nodeName": node}}),
            ),
        );
        t.patch(&format!("pod/{name}/status"), json!({"status": status}));
    }
    t.barrier();
    let history = t.record("pods");
    let web = &t.create(make("web", 9)).target();
    t.wait_status(web, json!({"replicas": 9, "readyReplicas": 5}));

    for replicas in (0..9).rev() {
        t.scale(web, replicas);
        t.wait_status(web, json!({"replicas": replicas}));
    }
    let deleted = history.deleted();
    assert_eq!(
        deleted.iter().map(Value::name).collect::<Vec<_>>(),
        pods.map(|(name, ..)| name)
    );
}
