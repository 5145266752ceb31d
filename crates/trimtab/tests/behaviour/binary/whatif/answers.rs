//! What the forecast says, on the shared cluster.

use super::*;

fn with_container(workload: Value, fields: Value) -> Value {
    let container = json!({"name": "app", "image": "app:1"}).with(fields);
    workload.with(json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

fn forecast(t: &Test, objects: &[Value]) -> Ran {
    let (_file, line) = applying(objects);
    whatif(t, &line)
}

#[test]
fn a_rollout_names_its_field_and_counts_the_endpoints_of_other_pods_too() {
    let t = Test::new();
    let strategy =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}}});
    let unscaled = workload("Deployment", "web").with(strategy);
    let with_variable = with_container(
        unscaled.clone(),
        json!({"env": [{"name": "MODE", "value": "a"}]}),
    );
    let labels = json!({"app": "web", "track": "stable"});
    let stable = json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}},
    }});
    let (_file, line) = applying(&[with_variable.with(stable.clone()), service("web")]);
    t.kubectl(&line);
    // As an autoscaler would. The manifest has no replicas, so these stay.
    t.scale("deployment/web", 3);
    t.create(pod("canary", "web"));
    t.wait_ready_pods(4);

    forecast(&t, &[unscaled.with(stable), service("web")]).assert(
        0,
        &[
            "Restarted:\n  3 pods of Deployment",
            "/web: spec.template.spec.containers[app].env[MODE] is removed\nReady endpoints:",
            "/web: 4 now, 2 at the fewest, 4 in the end\nNo claim or volume is lost",
        ],
    );
}

#[test]
fn claims_and_volumes_come_first_and_json_has_an_entry_for_each_object() {
    let t = Test::new();
    let spec = json!({
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [claim_template("none")],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    });
    t.create(stateful_set("db", 3).with(json!({"spec": spec})));
    let claims = t.wait_count("pvc", 3);
    let policies = ["Delete", "Retain", "Delete"];
    let volumes: Vec<_> = claims
        .iter()
        .zip(policies)
        .map(|(claim, it)| t.create(volume_for(claim, it)))
        .collect();
    t.wait_ready_pods(3);

    let ran = whatif(&t, "scale statefulset/db --replicas=1 -o json");
    ran.assert(
        6,
        &[
            "whenScaled is Delete; its volume is retained",
            "its data is lost",
        ],
    );
    let answer: Value = serde_json::from_str(&ran.out).unwrap();
    let deleted: Vec<_> = answer
        .items("/deleted")
        .iter()
        .map(|it| it.text("/name"))
        .collect();
    assert_eq!(
        deleted,
        ["data-db-1", "data-db-2", volumes[2].name(), "db-1", "db-2"]
    );
    answer.assert_has(json!({
        "created": [],
        "stuck": [],
        "notEvaluated": [],
        "deleted": [{"kind": "Pod", "namespace": t.namespace, "name": "db-1"}],
    }));
}

#[test]
fn a_quota_counts_the_pods_outside_the_copy_and_an_old_problem_is_only_a_note() {
    let t = Test::new();
    t.create(deployment("web", 2));
    t.create(pod("other", "other"));
    t.wait_ready_pods(3);
    t.enforce_quota("small", json!({"pods": "4"}));
    t.wait_for("quota/small", json!({"status": {"used": {"pods": "3"}}}));

    whatif(&t, "scale deploy web --replicas 5")
        .assert(3, &["Created:\n  Pod", "Stuck:\n  Deployment", "small"]);

    t.scale("deployment/web", 5);
    t.wait_ready_pods(4);
    t.wait_for("quota/small", json!({"status": {"used": {"pods": "4"}}}));
    let pods = t.list("pods?labelSelector=app=web");
    whatif(&t, &format!("delete pod {}", pods[0].name())).assert(
        0,
        &[
            "Restarted:\n  1 pod of",
            "Notes:",
            "without this change too: ResourceQuota",
        ],
    );
}

#[test]
#[ignore = "slow: runs the program many times"]
fn slow_the_servers_admission_and_others_objects_are_part_of_the_answer() {
    let t = Test::new();
    refusals_are_results(&t.another_namespace());
    a_new_namespace_and_a_new_kind_are_foretold_without_a_dry_run(&t.another_namespace());
    an_operators_object_is_listed_and_takes_its_dependents_along(&t.another_namespace());
    a_starting_pod_becomes_ready_and_a_crashing_one_does_not(&t.another_namespace());
    what_cannot_be_foreseen_is_listed(&t);
}

fn refusals_are_results(t: &Test) {
    t.create(deployment("web", 1));
    t.wait_ready_pods(1);
    let labels = json!({"app": "web", "new": "yes"});
    let spec =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    forecast(t, &[deployment("web", 1).with(json!({"spec": spec}))]).assert(
        3,
        &[
            "Stuck:",
            "the server refuses it (",
            ".yaml:",
            "spec.selector: field is immutable",
        ],
    );

    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "300"}}]);
    t.create(object("v1", "LimitRange", "large").with(json!({"spec": {"limits": limits}})));
    t.until("the default request is too large for any node", || {
        let ran = whatif(t, "scale deploy/web --replicas=2");
        if ran.code == Some(3) && ran.out.contains("cpu") {
            Ok(())
        } else {
            Err(format!("{ran:?}"))
        }
    });

    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    t.patch(&format!("namespace/{}", t.namespace), restricted);
    t.until("Pod Security refuses the replacement", || {
        let ran = whatif(t, "delete pods -l app=web");
        if ran.code == Some(3) && ran.out.contains("restricted") {
            Ok(())
        } else {
            Err(format!("{ran:?}"))
        }
    });
}

fn a_new_namespace_and_a_new_kind_are_foretold_without_a_dry_run(t: &Test) {
    let name = t.unique("fresh");
    let group = format!("{name}.example.com");
    let all = [
        object("v1", "Namespace", &name),
        widget_definition(&group),
        object(&format!("{group}/v1"), "Widget", "w"),
        deployment("web", 2),
    ];
    forecast(&t.in_namespace(&name), &all).assert(
        5,
        &[
            "Created:",
            "Namespace",
            "Pod ",
            "Widget",
            "Not evaluated:",
            "a dry run cannot see the change to Namespace",
        ],
    );
    assert!(!t.exists(&format!("namespace/{name}")));
}

fn an_operators_object_is_listed_and_takes_its_dependents_along(t: &Test) {
    let group = format!("{}.example.com", t.unique("owned"));
    t.create(widget_definition(&group));
    let held = json!({"metadata": {"finalizers": ["example.com/backup"]}});
    let widget = t.create(object(&format!("{group}/v1"), "Widget", "w").with(held));
    let owned = json!({"metadata": {"ownerReferences": [widget.owner_reference()]}});
    t.create(deployment("web", 1).with(owned.clone()));
    t.create(object("v1", "Secret", "key").with(owned.clone()));
    t.create(
        object("v1", "PersistentVolumeClaim", "data")
            .with(claim_template("none"))
            .with(owned),
    );
    t.wait_ready_pods(1);

    whatif(t, &format!("delete crd widgets.{group}")).assert(
        6,
        &[
            "PersistentVolumeClaim",
            "Deleted:",
            "Deployment",
            "Pod",
            "Secret",
            "Widget",
            "Not evaluated:",
            "example.com/backup",
        ],
    );
    // The owner is in the copy, so nothing is collected.
    let ran = whatif(t, "scale deploy/web --replicas=2");
    ran.assert(
        5,
        &["Created:", "Not evaluated:\n  Widget", "its operator may"],
    );
    assert!(!ran.out.contains("Deleted"), "{ran:?}");
}

fn a_starting_pod_becomes_ready_and_a_crashing_one_does_not(t: &Test) {
    t.script(|_| PodState::Pending);
    t.create(stateful_set("db", 1));
    t.wait_for(
        "pod/db-0",
        json!({"status": {"containerStatuses": [{"name": "app"}]}}),
    );
    whatif(t, "scale sts/db --replicas=2").assert(0, &["Created:", "/db-1: "]);

    t.set_pod("db-0", PodState::Crashing(3));
    whatif(t, "scale sts/db --replicas=2")
        .assert(3, &["Stuck:\n  StatefulSet", "/db-0 keeps crashing"]);
}

fn what_cannot_be_foreseen_is_listed(t: &Test) {
    let term = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": "web"}},
    });
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    t.create(
        deployment("web", 1).with(json!({"spec": {"template": {"spec": {"affinity": affinity}}}})),
    );
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}});
    t.create(object("autoscaling/v2", "HorizontalPodAutoscaler", "web").with(spec));
    t.wait_ready_pods(1);
    whatif(t, "scale deploy/web --replicas=5").assert(
        5,
        &[
            "Not evaluated:",
            "pod anti-affinity",
            "between 1 and 9 pods",
        ],
    );

    // Neither a schedule nor a deadline makes anything happen.
    let limited = job("once")
        .with(json!({"spec": {"activeDeadlineSeconds": 5, "ttlSecondsAfterFinished": 0}}));
    let ran = forecast(t, &[cron_job("often", "* * * * *"), limited]);
    ran.assert(0, &["Created:", "Notes:", "future runs"]);
    assert!(!ran.out.contains("often-"), "{ran:?}");
}

#[test]
fn too_many_new_replicas_are_not_simulated() {
    let t = Test::new();
    t.create(deployment("web", 0));
    whatif(&t, "scale deploy/web --replicas=2000000000").assert(5, &["too many to simulate"]);
}

#[test]
fn a_change_without_end_is_cut_short() {
    let t = Test::new();
    let on = |node: &str| {
        let spec = json!({"template": {"spec": {"nodeName": node}}});
        deployment("web", 3).with(json!({"spec": spec}))
    };
    let taints = json!([{"key": "example.com/closed", "effect": "NoExecute"}]);
    let closed = object("v1", "Node", "closed").with(json!({"spec": {"taints": taints}}));

    // The pods are collected after a minute in the one case, and evicted at once in the other.
    for objects in [vec![on("absent")], vec![closed, on("closed")]] {
        forecast(&t, &objects).assert(5, &["not at rest after making and deleting pods"]);
    }
}

#[test]
#[ignore = "long: simulates thousands of pods in a debug build"]
fn long_a_change_of_too_many_writes_is_cut_short() {
    let t = Test::new();
    let objects = ["web", "api", "worker"].map(|name| deployment(name, 10_000));
    forecast(&t, &objects).assert(5, &["not at rest after", "writes"]);
}
