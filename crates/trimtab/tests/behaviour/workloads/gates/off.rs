//! Gates that are off in the manager, though the server may have stored their fields.

use super::*;

pub const GATES: &str = "--feature-gates=PodDeletionCost=false,JobManagedBy=false,\
                         PreferSameTrafficDistribution=false,PodObservedGenerationTracking=false";

pub fn a_stored_count_of_terminating_pods_is_removed(t: &Test) {
    wait_terminating_replicas(t, Value::Null);
}

pub fn max_unavailable_is_ignored(t: &Test) {
    start_db(
        t,
        json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}}),
    );
    t.script_shutdown(|_| Shutdown::Hold);
    t.set_image(DB, "app:2");
    assert_terminating(t, &["db-4"]);
}

/// Of the two on a crowded node one goes, although the pod on the other node is cheaper.
pub fn the_deletion_cost_is_ignored(t: &Test) {
    let owner = t
        .create(object("v1", "ConfigMap", "owner"))
        .owner_reference();
    for (name, node, cost) in [
        ("cheap", "node-0", "-9"),
        ("a", "node-1", "0"),
        ("b", "node-1", "0"),
    ] {
        let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
        let placed = json!({"metadata": {"annotations": annotations}, "spec": {"nodeName": node}});
        t.create(pod(name, "web").with(placed));
    }
    t.wait_ready_pods(3);
    // Only a set with an owner looks at how crowded the nodes are.
    t.create(replica_set("web", 3).with(json!({"metadata": {"ownerReferences": [owner]}})));
    t.wait_status("replicaset/web", json!({"readyReplicas": 3}));

    t.scale("replicaset/web", 2);

    assert!(names(&t.wait_count("pods", 2)).contains(&"cheap"));
}

pub fn managed_by_is_ignored(t: &Test) {
    t.script(|_| PodState::Exited(0));
    t.create(job("work").with(json!({"spec": {"managedBy": "example.com/queue"}})));
    t.wait_condition(WORK, "Complete", "True", "CompletionsReached");
}

pub fn only_prefer_close_gives_hints(t: &Test) {
    let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}});
    t.patch("node/node-0", zone);
    t.create(pod("one", "web").with(json!({"spec": {"nodeName": "node-0"}})));
    t.create(service("web"));
    let for_zone = json!({"forZones": [{"name": "a"}]});
    for (distribution, hints) in [
        ("PreferClose", &for_zone),
        ("PreferSameZone", &Value::Null),
        ("PreferClose", &for_zone),
        ("PreferSameNode", &Value::Null),
    ] {
        t.patch(
            "service/web",
            json!({"spec": {"trafficDistribution": distribution}}),
        );
        t.wait_list(
            "endpointslices",
            &format!("the hints of {distribution}"),
            |slices| slices.len() == 1 && slices[0]["endpoints"][0]["hints"] == *hints,
        );
    }
}

pub fn only_a_generation_that_is_there_is_kept_current(t: &Test) {
    let evicted = evict_by_taint(t);
    assert_eq!(evicted["status"], "True");
    assert!(evicted["observedGeneration"].is_null());

    let gated = json!({"spec": {"schedulingGates": [{"name": "never"}]}});
    let held = json!({"metadata": {"finalizers": ["test.trimtab.dev/hold"]}});
    for (name, stored, expected) in [
        ("without", Value::Null, Value::Null),
        ("with", json!(1), json!(2)),
    ] {
        let target = t
            .create(pod(name, "web").with(gated.clone()).with(held.clone()))
            .target();
        t.patch(&target, json!({"spec": {"activeDeadlineSeconds": 3600}}));
        let stale = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "lastTransitionTime": ago(3600),
            "observedGeneration": stored,
        });
        let status = json!({"status": {"observedGeneration": stored, "conditions": [stale]}});
        t.patch(&format!("{target}/status"), status);
        let taken_back = t.wait_condition(&target, "DisruptionTarget", "False", "");
        assert_eq!(
            taken_back["observedGeneration"], expected,
            "the disruption controller"
        );

        t.delete(&target);
        let collected = t.wait_status(&target, json!({"phase": "Failed"}));
        let observed = collected.int("/status/observedGeneration");
        assert!(
            if stored.is_null() {
                observed == 0
            } else {
                observed >= 2
            },
            "PodGC wrote {observed}"
        );
    }
}

pub fn a_job_completes_without_an_interim_condition(t: &Test) {
    t.script(|_| PodState::Ready);
    t.create(job("work"));
    t.wait_status(WORK, json!({"ready": 1}));
    set_suspended(t, true);
    set_suspended(t, false);

    t.script(|_| PodState::Exited(0));

    t.wait_condition(WORK, "Complete", "True", "CompletionsReached");
    let job = t.get(WORK);
    assert!(job.condition("SuccessCriteriaMet").is_null());
    assert!(job["status"]["terminating"].is_null());
}

pub fn a_job_fails_while_its_pod_is_still_terminating(t: &Test) {
    t.script(|_| PodState::Ready);
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(job("work"));
    t.wait_status(WORK, json!({"ready": 1}));

    t.patch(WORK, json!({"spec": {"activeDeadlineSeconds": 1}}));

    t.wait_condition(WORK, "Failed", "True", "DeadlineExceeded");
    t.wait_status(WORK, json!({"failed": 1}));
    assert!(t.list("pods")[0].is_terminating());
}

/// A StatefulSet's hash is of its revision's bytes, which upstream 1.33 compares after a handover.
pub fn revisions_have_the_names_that_upstream_1_33_gives(t: &Test) {
    t.create(stateful_set("db", 1));
    t.create(daemon_set("agent"));
    let revisions = t.wait_count("controllerrevisions", 2);
    assert_eq!(names(&revisions), ["agent-7768ddc7c7", "db-77dfd99c96"]);
}
