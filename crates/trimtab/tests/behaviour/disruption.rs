use crate::support::*;

fn budget(name: &str, spec: Value) -> Value {
    let selector = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}});
    object("policy/v1", "PodDisruptionBudget", name)
        .with(selector)
        .with(json!({"spec": spec}))
}

#[track_caller]
fn wait_counts(t: &Test, name: &str, [expected, desired, healthy, allowed]: [i64; 4]) -> Value {
    let (status, reason) = if allowed > 0 {
        ("True", "SufficientPods")
    } else {
        ("False", "InsufficientPods")
    };
    let target = format!("pdb/{name}");
    let pattern = json!({
        "expectedPods": expected,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
        "disruptionsAllowed": allowed,
        "conditions": [{"type": "DisruptionAllowed", "status": status, "reason": reason}],
    });
    // Upstream updates only one of a pod's budgets, and does not retry a kind that it does not know
    // yet.
    let mut nudges = 0;
    t.until(&format!("{target} has {pattern}"), || {
        if Which::under_test() == Which::Upstream {
            nudges += 1;
            t.patch(
                &target,
                json!({"metadata": {"annotations": {"nudges": nudges.to_string()}}}),
            );
        }
        let budget = t.get(&target);
        if budget["status"].has(&pattern) {
            Ok(budget)
        } else {
            Err(budget.to_string())
        }
    })
}

/// What upstream adds to a count for this many pods that have ended, are leaving or are a surge.
fn miscounted(pods: i64) -> i64 {
    if upstream_differs("it counts every pod that a budget selects") {
        pods
    } else {
        0
    }
}

fn owned_pod(name: &str, owner: &Value) -> Value {
    pod(name, "web").with(json!({"metadata": {"ownerReferences": [owner.owner_reference()]}}))
}

#[test]
fn percentages_round_up_and_a_deployment_in_mid_rollout_counts_once() {
    let t = Test::new();
    t.create(budget("count", json!({"minAvailable": 2})));
    wait_counts(&t, "count", [0, 2, 0, 0]);
    t.wait_event("pdb/count", "NoPods", "No matching pods found");
    t.create(budget("min", json!({"minAvailable": "50%"})));
    t.create(budget("max", json!({"maxUnavailable": "50%"})));
    t.create(budget("none", json!({"minAvailable": 1, "selector": null})));
    t.script(|pod| {
        if pod.image() == "app:1" {
            PodState::Ready
        } else {
            PodState::Unready
        }
    });
    t.create(deployment("web", 3));
    wait_counts(&t, "count", [3, 2, 3, 1]);
    wait_counts(&t, "min", [3, 2, 3, 1]);
    wait_counts(&t, "max", [3, 1, 3, 2]);
    wait_counts(&t, "none", [0, 1, 0, 0]);

    t.set_image("deployment/web", "app:2");
    t.wait_count("pods", 4);
    wait_counts(&t, "count", [3 + miscounted(1), 2, 3, 1]);
    let old = t
        .list("pods")
        .into_iter()
        .find(|pod| pod.is_ready())
        .unwrap();
    t.set_pod(old.name(), PodState::Unready);
    wait_counts(&t, "min", [3, 2, 2, 0]);
    wait_counts(&t, "max", [3, 1, 2, 1]);
}

#[test]
fn an_eviction_uses_up_the_budget_until_its_pod_goes_or_is_overdue() {
    let t = Test::new();
    t.script_shutdown(|_| Shutdown::Hold);
    for name in ["a", "b", "c", "d"] {
        t.create(pod(name, "web"));
    }
    t.create(budget("web", json!({"minAvailable": 3})));
    wait_counts(&t, "web", [4, 3, 4, 1]);
    let evict = |name| {
        t.try_post(
            &format!("pod/{name}/eviction"),
            object("policy/v1", "Eviction", name),
        )
    };
    evict("a").unwrap();
    wait_counts(&t, "web", [3 + miscounted(1), 3, 3, 0]);
    assert_eq!(evict("b").unwrap_err().code(), Some(429));
    t.wait_status("pdb/web", json!({"disruptedPods": {"a": null}}));

    let disrupted = json!({
        "b": "2100-01-01T00:00:00Z",
        "c": "2001-01-01T00:00:00Z",
        "gone": "2100-01-01T00:00:00Z",
    });
    t.patch(
        "pdb/web/status",
        json!({"status": {"disruptedPods": disrupted}}),
    );
    assert_eq!(
        wait_counts(&t, "web", [3 + miscounted(1), 3, 2, 0])["status"]["disruptedPods"],
        json!({"b": "2100-01-01T00:00:00Z"})
    );
    t.wait_event(
        "pod/c",
        "NotDeleted",
        &format!("Pod was expected by PDB {}/", t.namespace),
    );
}

#[test]
fn anything_with_a_scale_is_counted_and_anything_else_closes_the_budget() {
    let t = Test::new();
    let group = format!("{}.example.com", t.unique("budget"));
    t.create(widget_definition(&group));
    let widget = t.create(
        object(&format!("{group}/v1"), "Widget", "web").with(json!({"spec": {"replicas": 2}})),
    );
    t.create(owned_pod("a", &widget));
    t.create(owned_pod("b", &widget));
    t.create(budget("web", json!({"maxUnavailable": 1})));
    wait_counts(&t, "web", [2, 1, 2, 1]);
    // Until upstream knew the kind, its warnings used up the events that one object is allowed.
    t.delete("pdb/web");
    t.create(budget("web", json!({"maxUnavailable": 1})));

    t.create(owned_pod(
        "c",
        &t.create(
            object(&format!("{group}/v1"), "Widget", "more").with(json!({"spec": {"replicas": 5}})),
        ),
    ));
    wait_counts(&t, "web", [7, 6, 3, 0]);
    t.delete("pod/c");
    t.create(pod("bare", "web"));
    wait_counts(&t, "web", [2, 1, 3, 2]);
    t.wait_event("pdb/web", "UnmanagedPods", "were found to be unmanaged");

    t.create(owned_pod(
        "odd",
        &t.create(object("v1", "ConfigMap", "odd")),
    ));
    let failed = t.wait_condition("pdb/web", "DisruptionAllowed", "False", "SyncFailed");
    assert_eq!(
        failed["message"],
        "configmaps does not implement the scale subresource"
    );
    assert_eq!(t.get("pdb/web").int("/status/disruptionsAllowed"), 0);
    t.wait_event(
        "pdb/web",
        "CalculateExpectedPodCountFailed",
        "Failed to calculate the number of expected pods: configmaps",
    );
}

#[test]
fn a_disruption_that_never_came_is_taken_back() {
    let t = Test::new();
    let pods = [
        ("recent", "PreemptionByScheduler", "2100"),
        ("kubelet", "TerminationByKubelet", "2001"),
        ("stale", "PreemptionByScheduler", "2001"),
    ];
    for (name, ..) in &pods {
        t.create(pod(name, "web"));
    }
    t.wait_ready_pods(3);
    for (name, reason, year) in pods {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": reason,
            "lastTransitionTime": format!("{year}-01-01T00:00:00Z"),
        });
        t.patch_strategic(
            &format!("pod/{name}/status"),
            json!({"status": {"conditions": [condition]}}),
        );
    }
    t.wait_condition("pod/stale", "DisruptionTarget", "False", "");
    t.wait_quiet();
    assert_eq!(
        count(
            &t.list("pods"),
            |pod| pod.condition("DisruptionTarget")["status"] == "True"
        ),
        2
    );
}

#[test]
fn evictions_in_quick_succession_leave_the_budget_as_soon_as_their_pods_do() {
    let t = Test::new();
    t.create(stateful_set("web", 5).with(json!({"spec": {"podManagementPolicy": "Parallel"}})));
    t.create(budget("web", json!({"minAvailable": 3})));
    wait_counts(&t, "web", [5, 3, 5, 2]);
    let evicted = t.list("pods");
    let evict = |name| {
        t.try_post(
            &format!("pod/{name}/eviction"),
            object("policy/v1", "Eviction", name),
        )
        .unwrap()
    };

    // The second comes just after the manager's write for the first.
    evict("web-0");
    t.wait_status("pdb/web", json!({"disruptedPods": {"web-0": null}}));
    evict("web-1");

    t.wait_list("pods", "both are back", |pods| {
        count(pods, |pod| pod.is_ready() && !evicted.contains(pod)) == 2
    });
    wait_counts(&t, "web", [5, 3, 5, 2]);
}

#[test]
fn a_pod_that_is_younger_than_the_eviction_of_its_name_is_healthy() {
    if upstream_differs("it takes the pod for the evicted one, for two minutes") {
        return;
    }
    let t = Test::new();
    let pods = ["a", "b"].map(|name| t.create(pod(name, "web")));
    t.create(budget("web", json!({"minAvailable": 1})));
    wait_counts(&t, "web", [2, 1, 2, 1]);
    let [a, b] = pods.map(|pod| {
        let created = pod.text("/metadata/creationTimestamp");
        created.parse::<jiff::Timestamp>().unwrap()
    });
    let earlier = a - Duration::from_secs(10);
    let evicted = json!({"a": earlier.to_string(), "b": b.to_string()});
    t.patch(
        "pdb/web/status",
        json!({"status": {"disruptedPods": evicted, "disruptionsAllowed": 0}}),
    );
    assert_eq!(
        wait_counts(&t, "web", [2, 1, 2, 1])["status"]["disruptedPods"],
        Value::Null
    );
}

#[test]
fn a_budget_follows_a_scale_that_changes_no_pod() {
    let t = Test::new();
    t.create(deployment("web", 2));
    t.create(budget("web", json!({"maxUnavailable": 1})));
    wait_counts(&t, "web", [2, 1, 2, 1]);
    t.set_refused(Operation::Create, "pods", true);

    t.scale("deployment/web", 5);
    wait_counts(&t, "web", [5, 4, 2, 0]);
    t.scale("deployment/web", 2);
    wait_counts(&t, "web", [2, 1, 2, 1]);
}

#[test]
fn a_finished_job_and_a_surge_are_not_the_workload() {
    let t = Test::new();
    t.create(budget("max", json!({"maxUnavailable": 1})));
    t.create(budget("min", json!({"minAvailable": 1})));
    // The new pod is ready, but is not available for an hour.
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    t.create(deployment("web", 2).with(json!({"spec": {"strategy": strategy}})));
    t.wait_ready_pods(2);
    t.patch(
        "deployment/web",
        json!({"spec": {"minReadySeconds": 3600, "progressDeadlineSeconds": 7200}}),
    );
    t.set_image("deployment/web", "app:2");
    t.wait_ready_pods(3);
    let surge = miscounted(1);
    wait_counts(&t, "max", [2, 1, 2 + surge, 1 + surge]);

    t.create(job("web"));
    let once = t
        .wait_list("pods?labelSelector=job-name", "it runs", |pods| {
            pods.iter().any(Value::is_ready)
        })
        .remove(0);
    t.set_pod(once.name(), PodState::Exited(0));
    wait_counts(&t, "min", [2 + miscounted(2), 1, 2 + surge, 1 + surge]);
    if !upstream_differs("the finished Job closes the budget, since it has no scale") {
        wait_counts(&t, "max", [2, 1, 2, 1]);
    }
}
