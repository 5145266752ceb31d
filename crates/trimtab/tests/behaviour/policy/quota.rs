use crate::support::*;

/// A quota with ample limits of these names.
pub fn quota(name: &str, limits: &Value) -> Value {
    let hard = limits
        .as_object()
        .into_iter()
        .flatten()
        .map(|(limit, _)| (limit.clone(), json!("1T")));
    object("v1", "ResourceQuota", name)
        .with(json!({"spec": {"hard": Value::Object(hard.collect())}}))
}

#[track_caller]
pub fn wait_used(t: &Test, name: &str, used: &Value) {
    t.wait(&format!("quota/{name}"), &format!("uses {used}"), |quota| {
        quota["status"]["used"] == *used
    });
}

/// The quota comes after the objects, so that the controller counts them and admission does not.
#[track_caller]
pub fn expect_count(t: &Test, name: &str, scope: Value, used: &Value) {
    t.create(quota(name, used).with(json!({"spec": scope})));
    wait_used(t, name, used);
}

pub fn container(name: &str, requests: Value, limits: Value) -> Value {
    json!({"name": name, "image": "app:1", "resources": {"requests": requests, "limits": limits}})
}

pub fn cpu(name: &str, amount: &str) -> Value {
    container(name, json!({"cpu": amount}), json!({"cpu": amount}))
}

pub fn pod_with(name: &str, spec: Value) -> Value {
    pod(name, name).with(json!({"spec": spec}))
}

pub fn volume_claim(name: &str, class: &str, size: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": size}},
    });
    object("v1", "PersistentVolumeClaim", name).with(json!({"spec": spec}))
}

/// Pods of every shape, and what they use.
pub fn create_pods(t: &Test) -> Value {
    t.script(|_| PodState::Untouched);
    let overhead = json!({"podFixed": {"cpu": "1m", "memory": "1Mi"}});
    let class = t.create(
        object("node.k8s.io/v1", "RuntimeClass", &t.unique("heavy"))
            .with(json!({"handler": "a", "overhead": overhead})),
    );
    let sidecar = cpu("sidecar", "20m").with(json!({"restartPolicy": "Always"}));
    let init = [cpu("early", "310m"), sidecar, cpu("late", "300m")];
    let staged = pod_with(
        "staged",
        json!({
            "initContainers": init,
            "containers": [cpu("app", "100m")],
            "runtimeClassName": class.name(),
        }),
    );
    t.until("the class is known", || {
        t.try_create(staged.clone())
            .map_err(|error| error.to_string())
    });
    let special = json!({
        "memory": "1Gi",
        "ephemeral-storage": "2Gi",
        "hugepages-2Mi": "4Mi",
        "example.com/gpu": "2",
    });
    t.create(pod_with(
        "special",
        json!({"containers": [container("app", special.clone(), special)]}),
    ));
    let whole = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "3"}});
    let spec = if t.server_predates(34) {
        let app = cpu("app", "1").with(json!({"resources": whole}));
        json!({"containers": [app]})
    } else {
        json!({"resources": whole, "containers": [cpu("app", "1")]})
    };
    t.create(pod_with("whole", spec));
    json!({
        "pods": "3",
        "count/pods": "3",
        "cpu": "2321m",
        "requests.cpu": "2321m",
        "limits.cpu": "3321m",
        "memory": "1025Mi",
        "limits.memory": "1Gi",
        "requests.ephemeral-storage": "2Gi",
        "hugepages-2Mi": "4Mi",
        "requests.hugepages-1Gi": "0",
        "requests.example.com/gpu": "2",
    })
}

#[test]
fn a_pod_counts_at_its_peak_until_it_ends() {
    let t = Test::new();
    let used = create_pods(&t);
    expect_count(&t, "all", json!({}), &used);

    t.patch(
        "pod/whole/status",
        json!({"status": {"phase": "Succeeded"}}),
    );
    wait_used(
        &t,
        "all",
        &used.with(
            json!({"pods": "2", "cpu": "321m", "requests.cpu": "321m", "limits.cpu": "321m"}),
        ),
    );
}

#[test]
fn a_resized_pod_holds_the_larger_amount_until_the_kubelet_is_done() {
    let t = Test::new();
    t.script(|_| PodState::Untouched);
    t.create(pod_with("web", json!({"containers": [cpu("app", "100m")]})));
    let granted = |amount: &str, conditions: Value| {
        let status = cpu("app", amount).with(json!({
            "imageID": "",
            "ready": true,
            "restartCount": 0,
            "allocatedResources": {"cpu": amount},
        }));
        t.patch(
            "pod/web/status",
            json!({"status": {"containerStatuses": [status], "conditions": conditions}}),
        );
    };
    let used = |amount: &str| json!({"requests.cpu": amount, "limits.cpu": amount});
    granted("300m", json!([]));
    expect_count(&t, "cpu", json!({}), &used("300m"));

    granted("50m", json!([]));
    wait_used(&t, "cpu", &used("100m"));
    granted(
        "40m",
        json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]),
    );
    wait_used(&t, "cpu", &used("40m"));
}

#[test]
fn a_scope_counts_only_what_it_takes() {
    let t = Test::new();
    let class = t.create(
        object("scheduling.k8s.io/v1", "PriorityClass", &t.unique("high"))
            .with(json!({"value": 1})),
    );
    let term =
        json!({"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "namespaceSelector": {}}});
    let affinity =
        json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    t.create(pod("plain", "plain"));
    t.create(pod_with(
        "brief",
        json!({"activeDeadlineSeconds": 3600, "affinity": affinity}),
    ));
    let urgent = pod_with(
        "urgent",
        json!({"priorityClassName": class.name(), "containers": [cpu("app", "1m")]}),
    );
    t.until("the class is known", || {
        t.try_create(urgent.clone())
            .map_err(|error| error.to_string())
    });
    t.create(volume_claim("plain", "", "1Gi"));
    t.create(
        volume_claim("tuned", "", "2Gi")
            .with(json!({"spec": {"volumeAttributesClassName": "fast"}})),
    );

    let selector = |scope: &str, operator: &str, values: &[&str]| {
        json!(
            {"scopeSelector": {"matchExpressions": [{
                "scopeName": scope,
                "operator": operator,
                "values": values,
            }]}}
        )
    };
    for (name, scope, used) in [
        (
            "terminating",
            json!({"scopes": ["Terminating"]}),
            json!({"pods": "1"}),
        ),
        (
            "lasting",
            json!({"scopes": ["NotTerminating"]}),
            json!({"pods": "2", "count/serviceaccounts": "0"}),
        ),
        (
            "idle",
            json!({"scopes": ["BestEffort", "NotTerminating"]}),
            json!({"pods": "1"}),
        ),
        (
            "sized",
            json!({"scopes": ["NotBestEffort"]}),
            json!({"pods": "1", "cpu": "1m"}),
        ),
        (
            "reaching",
            json!({"scopes": ["CrossNamespacePodAffinity"]}),
            json!({"pods": "1"}),
        ),
        (
            "high",
            selector("PriorityClass", "In", &[class.name()]),
            json!({"pods": "1"}),
        ),
        (
            "other",
            selector("PriorityClass", "NotIn", &[class.name()]),
            json!({"pods": "2"}),
        ),
        (
            "fast",
            selector("VolumeAttributesClass", "In", &["fast"]),
            json!({"requests.storage": "2Gi"}),
        ),
        (
            "untuned",
            selector("VolumeAttributesClass", "DoesNotExist", &[]),
            json!({"requests.storage": "1Gi"}),
        ),
    ] {
        let is_of_volumes = !used["requests.storage"].is_null();
        if !(is_of_volumes && t.server_predates(34)) {
            expect_count(&t, name, scope, &used);
        }
    }
    t.patch(
        "pod/plain",
        json!({"spec": {"activeDeadlineSeconds": 3600}}),
    );
    wait_used(
        &t,
        "lasting",
        &json!({"pods": "1", "count/serviceaccounts": "0"}),
    );
}

#[test]
fn services_claims_and_objects_of_any_kind_are_counted_and_given_back() {
    let t = Test::new();
    let group = format!("{}.example.com", t.unique("quota"));
    let widgets = format!("count/widgets.{group}");
    t.create(service("inner"));
    t.create(service("outer").with(json!({"spec": {"type": "LoadBalancer"}})));
    t.create(
        service("direct").with(
            json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}}),
        ),
    );
    t.create(volume_claim("a", "gold", "1Gi"));
    t.create(volume_claim("b", "", "2Gi"));
    t.create(object("v1", "Secret", "a"));
    t.create(deployment("web", 0));
    t.create(widget_definition(&group));
    t.create(object(&format!("{group}/v1"), "Widget", "a"));
    let used = json!({
        "services": "3",
        "count/services": "3",
        "services.loadbalancers": "2",
        "services.nodeports": "1",
        "persistentvolumeclaims": "2",
        "requests.storage": "3Gi",
        "gold.storageclass.storage.k8s.io/requests.storage": "1Gi",
        "gold.storageclass.storage.k8s.io/persistentvolumeclaims": "1",
        "secrets": "1",
        "resourcequotas": "1",
        "count/deployments.apps": "1",
    });
    let uncounted = json!({
        "count/nothing.example.com": "",
        "count/nodes": "",
        "count/events": "",
        "count/events.events.k8s.io": "",
    });
    t.create(quota(
        "all",
        &used.clone().with(uncounted).with(json!({&widgets: ""})),
    ));
    // Upstream notices a new kind within 30 s, and then counts again only when the quota changes.
    t.until("the widget is counted", || {
        t.patch(
            "quota/all",
            json!({"spec": {"hard": {
                "secrets": format!("{}", jiff::Timestamp::now().as_second()),
            }}}),
        );
        let seen = t.get("quota/all")["status"]["used"].clone();
        if seen == used.clone().with(json!({&widgets: "1"})) {
            Ok(())
        } else {
            Err(seen.to_string())
        }
    });

    t.patch("service/outer", json!({"spec": {"type": "ClusterIP"}}));
    for target in ["secret/a", "deployment/web", &format!("widgets.{group}/a")] {
        t.delete(target);
    }
    wait_used(
        &t,
        "all",
        &used.with(json!({
            "services.loadbalancers": "1",
            "services.nodeports": "0",
            "secrets": "0",
            "count/deployments.apps": "0",
            &widgets: "0",
        })),
    );
}

#[test]
fn a_resource_claim_is_charged_its_worst_case_and_given_back() {
    let t = Test::new();
    if t.server_predates(34) {
        return;
    }
    let alternative = |name, count| json!({"name": name, "deviceClassName": "gpu", "count": count});
    let requests = json!([
        {"name": "all", "exactly": {"deviceClassName": "gpu", "allocationMode": "All"}},
        {"name": "some", "firstAvailable": [alternative("few", 2), alternative("many", 3)]},
    ]);
    t.create(
        object("resource.k8s.io/v1", "ResourceClaim", "a")
            .with(json!({"spec": {"devices": {"requests": requests}}})),
    );
    let used = |devices: &str, claims: &str| {
        json!({
            "gpu.deviceclass.resource.k8s.io/devices": devices,
            "count/resourceclaims.resource.k8s.io": claims,
        })
    };
    expect_count(&t, "devices", json!({}), &used("35", "1"));

    t.delete("resourceclaim/a");

    wait_used(&t, "devices", &used("0", "0"));
}

#[test]
fn a_full_quota_admits_again_as_soon_as_a_pod_goes() {
    let t = Test::new();
    t.enforce_quota("one", json!({"pods": "1"}));
    t.create(pod("first", "web"));
    assert!(
        t.try_create(pod("second", "web"))
            .unwrap_err()
            .to_string()
            .contains("exceeded quota")
    );

    t.delete("pod/first");

    t.until("a pod is admitted", || {
        t.try_create(pod("second", "web"))
            .map_err(|error| error.to_string())
    });
    t.patch(
        "quota/one",
        json!({"spec": {"hard": {"pods": null, "count/podtemplates": null, "secrets": "1"}}}),
    );
    wait_used(&t, "one", &json!({"secrets": "0"}));
}

#[test]
fn a_charge_for_a_pod_that_is_yet_to_come_is_not_given_away() {
    let t = Test::new();
    t.enforce_quota("one", json!({"pods": "1"}));

    // As admission does before it stores a pod.
    let charged = json!({"status": {"used": {"pods": "1"}}});
    t.patch("quota/one/status", charged.clone());

    // A longer timer of the manager shows that the second count of a new quota, after 3 s, is over.
    let elsewhere = t.another_namespace();
    elsewhere.create(replica_set("timer", 1).with(json!({"spec": {"minReadySeconds": 5}})));
    elsewhere.wait_status("rs/timer", json!({"availableReplicas": 1}));
    t.get("quota/one").assert_has(charged);
}

#[test]
fn the_charge_for_a_failed_create_is_corrected_when_a_container_starts_or_a_claim_changes() {
    let t = Test::new();
    t.script(|_| PodState::Untouched);
    t.create(pod_with("web", json!({"containers": [cpu("app", "100m")]})));
    let report = |resources: Value| {
        let status = json!({
            "name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 0,
            "resources": resources,
        });
        let patch = json!({"status": {"containerStatuses": [status]}});
        t.patch("pod/web/status", patch);
    };
    report(Value::Null);
    t.create(volume_claim("data", "", "1Gi"));
    for limit in ["pods", "persistentvolumeclaims"] {
        expect_count(&t, limit, json!({}), &json!({limit: "1"}));
        let charged = json!({"status": {"used": {limit: "2"}}});
        t.patch(&format!("quota/{limit}/status"), charged);
    }
    t.barrier();

    report(cpu("app", "100m")["resources"].clone());
    t.patch("pvc/data", json!({"metadata": {"labels": {"a": "b"}}}));

    for limit in ["pods", "persistentvolumeclaims"] {
        wait_used(&t, limit, &json!({limit: "1"}));
    }
}
