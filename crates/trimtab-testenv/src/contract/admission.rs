//! Stories about what admission changes or refuses.

use serde_json::{Value, json};

use super::{
    samples::{MAPS, PODS, pod},
    side::{MERGE, Side, named, with},
};

pub async fn namespaces(side: &mut Side) {
    let path = "/api/v1/namespaces/NS";
    side.post("/api/v1/namespaces/none/configmaps", &named("a"))
        .await;
    side.delete("/api/v1/namespaces/default", &json!({})).await;
    side.patch(path, MERGE, &json!({"spec": {"finalizers": []}}))
        .await;
    side.delete(path, &json!({})).await;
    let terminating = side.delete(path, &json!({})).await;
    side.wait_for_dry_run(MAPS, &named("a"), "NamespaceTerminating")
        .await;
    side.post(MAPS, &named("a")).await;
    side.put(
        &format!("{path}/finalize"),
        &with(terminating, json!({"spec": {"finalizers": []}})),
    )
    .await;
    side.get(path).await;
}

pub async fn pods(side: &mut Side) {
    let resources = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    let ports = json!([{"containerPort": 80}]);
    let specs = [
        json!({"serviceAccountName": "none"}),
        json!({"automountServiceAccountToken": false, "tolerations": [{"operator": "Exists"}]}),
        json!({"priorityClassName": "none"}),
        json!({"priorityClassName": "system-node-critical"}),
        json!({"schedulingGates": [{"name": "a.io/a"}]}),
        json!({
            "hostNetwork": true,
            "containers": [{"name": "a", "image": "a", "resources": resources, "ports": ports}],
        }),
    ];
    for (index, spec) in specs.into_iter().enumerate() {
        side.post(
            PODS,
            &with(pod(&format!("pod-{index}")), json!({"spec": spec})),
        )
        .await;
    }
}

fn requesting(name: &str, cpu: &str) -> Value {
    let container = json!({"name": "app", "image": "a", "resources": {"requests": {"cpu": cpu}}});
    with(pod(name), json!({"spec": {"containers": [container]}}))
}

pub async fn quotas(side: &mut Side) {
    let quotas = "/api/v1/namespaces/NS/resourcequotas";
    let status = format!("{quotas}/small/status");
    let hard = json!({"pods": "2", "requests.cpu": "1", "count/configmaps": "0"});
    side.post(
        quotas,
        &with(named("small"), json!({"spec": {"hard": hard}})),
    )
    .await;
    side.patch(&status, MERGE, &json!({"status": {"hard": hard}}))
        .await;
    side.wait_for_dry_run(MAPS, &named("a"), "status unknown")
        .await;
    side.post(PODS, &requesting("a", "1")).await;

    let used = json!({"pods": "0", "requests.cpu": "0", "count/configmaps": "0"});
    side.patch(&status, MERGE, &json!({"status": {"used": used}}))
        .await;
    side.wait_for_dry_run(MAPS, &named("a"), "exceeded quota")
        .await;
    side.post(MAPS, &named("a")).await;
    side.post(PODS, &pod("silent")).await;
    side.post(&format!("{PODS}?dryRun=All"), &requesting("dry", "1"))
        .await;
    // The third create fails for its name and is charged all the same, so the last finds no room.
    for (name, cpu) in [("a", "600m"), ("b", "500m"), ("a", "100m"), ("a", "100m")] {
        side.post(PODS, &requesting(name, cpu)).await;
    }
    side.get(&format!("{quotas}/small")).await;
}
