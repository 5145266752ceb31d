mod claims;
mod refusals;
mod updates;

use crate::support::*;

const DB: &str = "statefulset/db";
const HASH: &str = "controller-revision-hash";

fn db(replicas: i64, spec: Value) -> Value {
    stateful_set("db", replicas).with(json!({"spec": spec}))
}

/// Waits until every pod runs the image, and the status says that the update is complete.
#[track_caller]
fn wait_rolled_out(t: &Test, image: &str) -> Value {
    let n = t.get(DB).int("/spec/replicas");
    let revision = t.wait_images(&vec![image; n as usize])[0]
        .label(HASH)
        .to_owned();
    let counts =
        json!({"replicas": n, "readyReplicas": n, "availableReplicas": n, "currentReplicas": n});
    t.wait_status(
        DB,
        counts.with(
            json!({"updatedReplicas": n, "currentRevision": revision, "updateRevision": revision}),
        ),
    )
}

#[track_caller]
fn wait_names(t: &Test, wanted: &[&str]) -> Vec<Value> {
    t.wait_list("pods", &format!("exactly {wanted:?}"), |pods| {
        names(pods) == wanted
    })
}

fn in_order(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Value::name).collect()
}

#[test]
fn pods_get_their_identity_and_come_and_go_in_order() {
    let t = Test::new();
    t.script(|_| PodState::Unready);
    let pods = t.record("pods");
    let set = t.create(db(3, json!({})).with(json!({"metadata": {"annotations": {"team": "a"}}})));
    t.wait_status(DB, json!({"replicas": 1, "readyReplicas": 0}));
    t.barrier();
    wait_names(&t, &["db-0"]);
    t.script(|_| PodState::Ready);
    let done = wait_rolled_out(&t, "app:1");

    let revision = t.wait_history(&[(1, "app:1")]).remove(0);
    let hash = revision.label("controller.kubernetes.io/hash");
    assert_eq!(revision.name(), format!("db-{hash}"));
    assert_eq!(
        revision["metadata"]["labels"],
        json!({"app": "db", "controller.kubernetes.io/hash": hash})
    );
    assert_eq!(revision["metadata"]["annotations"], json!({"team": "a"}));
    assert_eq!(
        revision["metadata"]["ownerReferences"],
        json!([set.owner_reference()])
    );
    assert_eq!(done["status"]["collisionCount"], 0);
    assert_eq!(done["spec"], set["spec"]);
    let pod = t.get("pod/db-1");
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"app": "db", HASH: revision.name(), "statefulset.kubernetes.io/pod-name": "db-1",
               "apps.kubernetes.io/pod-index": "1"})
    );
    pod.assert_has(
        json!({"metadata": {"generateName": "db-", "ownerReferences": [set.owner_reference()]},
                          "spec": {"hostname": "db-1", "subdomain": "peers"}}),
    );
    let event = t.wait_event(
        DB,
        "SuccessfulCreate",
        "create Pod db-1 in StatefulSet db successful",
    );
    event.assert_has(json!({"source": {"component": "statefulset-controller"}}));
    t.wait_creation_events(DB);
    t.assert_settled(DB);

    t.script_shutdown(|_| Shutdown::Hold);
    t.scale(DB, 1);
    t.wait("pod/db-2", "terminating", Value::is_terminating);
    t.barrier();
    assert!(!t.get("pod/db-1").is_terminating());
    t.script_shutdown(|_| Shutdown::Exit(0));
    wait_rolled_out(&t, "app:1");
    t.wait_event(
        DB,
        "SuccessfulDelete",
        "delete Pod db-1 in StatefulSet db successful",
    );
    assert_eq!(in_order(&pods.created()), ["db-0", "db-1", "db-2"]);
    assert_eq!(in_order(&pods.deleted()), ["db-2", "db-1"]);
}

#[test]
fn parallel_pods_wait_for_nobody_and_follow_the_start_ordinal() {
    let t = Test::new();
    t.script(|_| PodState::Unready);
    t.create(db(
        3,
        json!({"podManagementPolicy": "Parallel", "ordinals": {"start": 5}}),
    ));
    let before = wait_names(&t, &["db-5", "db-6", "db-7"]);
    t.patch(DB, json!({"spec": {"ordinals": {"start": 7}}}));
    assert_eq!(
        wait_names(&t, &["db-7", "db-8", "db-9"])[0].uid(),
        before[2].uid()
    );
    t.wait_status(
        DB,
        json!({"replicas": 3, "readyReplicas": 0, "updatedReplicas": 3}),
    );
}

#[test]
fn a_pod_that_ended_is_replaced_and_a_lost_identity_label_is_restored() {
    let t = Test::new();
    t.create(db(2, json!({})));
    wait_rolled_out(&t, "app:1");
    for (name, code) in [("db-0", 1), ("db-1", 0)] {
        let target = format!("pod/{name}");
        let old = t.get(&target);
        t.set_pod(name, PodState::Exited(code));
        t.wait(&target, "replaced", |pod| {
            pod.uid() != old.uid() && pod.is_ready()
        });
    }
    t.patch(
        "pod/db-1",
        json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}}),
    );
    t.wait_for(
        "pod/db-1",
        json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": "db-1"}}}),
    );
}

#[test]
fn a_set_made_again_adopts_its_pods_and_revisions_but_no_stranger() {
    let t = Test::new();
    t.create(db(2, json!({})));
    wait_rolled_out(&t, "app:1");
    // What the garbage collector does for `--cascade=orphan`, on a set that a finalizer holds
    // meanwhile.
    t.patch(
        DB,
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    t.delete(DB);
    t.barrier();
    let children = [t.list("pods"), t.list("controllerrevisions")].concat();
    for child in &children {
        t.patch(
            &child.target(),
            json!({"metadata": {"ownerReferences": null}}),
        );
    }
    t.patch(DB, json!({"metadata": {"finalizers": null}}));
    t.wait_gone(DB);
    t.create(pod("other-0", "db"));

    let set = t.create(db(2, json!({})));
    for child in &children {
        let adopted = t.wait(&child.target(), "adopted", |child| {
            child.controller()["uid"] == set.uid()
        });
        assert_eq!(adopted.uid(), child.uid());
    }
    t.wait_status(DB, json!({"replicas": 2, "updatedReplicas": 2}));
    t.wait_history(&[(1, "app:1")]);
    assert!(t.get("pod/other-0").controller().is_null());

    // A released pod keeps its name, so its ordinal stays empty.
    t.patch(
        "pod/db-1",
        json!({"metadata": {"labels": {"app": "debug"}}}),
    );
    t.wait("pod/db-1", "released", |pod| pod.controller().is_null());
    t.wait_status(DB, json!({"replicas": 1}));
}

#[test]
fn a_create_that_is_refused_does_not_hold_up_a_scale_down() {
    if upstream_differs("it stops at the first write that fails") {
        return;
    }
    let t = Test::new();
    t.create(db(4, json!({"podManagementPolicy": "Parallel"})));
    wait_rolled_out(&t, "app:1");
    t.create(object("v1", "ResourceQuota", "pods").with(json!({"spec": {"hard": {"pods": "3"}}})));
    t.patch(
        "resourcequota/pods/status",
        json!({"status": {"hard": {"pods": "3"}, "used": {"pods": "3"}}}),
    );
    t.until("the quota holds", || {
        t.try_kubectl(&["run", "x", "--image=x", "--dry-run=server"])
            .status
            .code()
            .filter(|code| *code != 0)
            .ok_or_else(String::new)
    });
    t.delete("pod/db-1");
    t.wait_event(
        DB,
        "FailedCreate",
        "create Pod db-1 in StatefulSet db failed error: ",
    );

    t.scale(DB, 2);
    t.wait_gone("pod/db-2");
    t.wait_gone("pod/db-3");
    // The quota controller's part, should it not be running.
    t.patch(
        "resourcequota/pods/status",
        json!({"status": {"used": {"pods": "1"}}}),
    );
    wait_names(&t, &["db-0", "db-1"]);
}

#[test]
#[ignore = "shared: reads Kubernetes' own manifests from the folder in TRIMTAB_SHARED"]
fn shared_cassandra_rolls_out_updates_and_rolls_back() {
    let t = Test::new();
    t.kubectl(&format!(
        "apply -l app=cassandra -f {}",
        shared_file("manifests/cassandra-statefulset.yaml").display()
    ));
    let first = t.get("statefulset/cassandra").image().to_owned();
    for (command, image) in [
        ("get", &*first),
        ("set image", "cassandra:2"),
        ("rollout undo", &first),
    ] {
        let argument = if command == "set image" {
            "cassandra=cassandra:2"
        } else {
            ""
        };
        t.kubectl(&format!("{command} statefulset/cassandra {argument}"));
        t.wait_images(&[image; 3]);
        t.kubectl("rollout status statefulset/cassandra --timeout=90s");
    }
    assert_eq!(t.list("pvc").len(), 3);
}
