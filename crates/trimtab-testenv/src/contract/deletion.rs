//! Stories about deleting objects.

use serde_json::{Value, json};

use super::{
    samples::{DEPLOYMENTS, MAPS, PODS, job_spec, pod, workload},
    side::{MERGE, Side, named, with},
};

fn finalizers_of(names: Value) -> Value {
    json!({"metadata": {"finalizers": names}})
}

fn on_node(name: &str) -> Value {
    with(pod(name), json!({"spec": {"nodeName": "n"}}))
}

pub async fn finalizers(side: &mut Side) {
    let path = format!("{MAPS}/a");
    let made = side
        .post(MAPS, &with(named("a"), finalizers_of(json!(["a.io/a"]))))
        .await;
    side.delete(&path, &json!({})).await;
    side.delete(&path, &json!({})).await;
    side.post(MAPS, &named("a")).await;
    side.patch(&path, MERGE, &finalizers_of(json!(["a.io/a", "a.io/b"])))
        .await;
    side.patch(&path, MERGE, &finalizers_of(json!([]))).await;
    side.get(&path).await;
    side.watch_since(&format!("{MAPS}?"), &made).await;
}

pub async fn policies(side: &mut Side) {
    let path = format!("{DEPLOYMENTS}/web");
    side.post(DEPLOYMENTS, &workload("web")).await;
    for policy in [
        json!("Orphan"),
        json!(null),
        json!("Foreground"),
        json!("Background"),
    ] {
        side.delete(&path, &json!({"propagationPolicy": policy}))
            .await;
    }
    let jobs = "/apis/batch/v1/namespaces/NS/jobs";
    side.post(jobs, &with(named("a"), json!({"spec": job_spec()})))
        .await;
    side.delete(&format!("{jobs}/a"), &json!({})).await;
}

pub async fn grace_periods(side: &mut Side) {
    let first = side.post(PODS, &pod("unbound")).await;
    side.delete(&format!("{PODS}/unbound"), &json!({})).await;

    side.post(PODS, &on_node("running")).await;
    for grace in [json!(null), json!(null), json!(60), json!(10), json!(0)] {
        side.delete(
            &format!("{PODS}/running"),
            &json!({"gracePeriodSeconds": grace}),
        )
        .await;
    }

    side.post(PODS, &on_node("ended")).await;
    side.patch(
        &format!("{PODS}/ended/status"),
        MERGE,
        &json!({"status": {"phase": "Failed"}}),
    )
    .await;
    side.delete(&format!("{PODS}/ended"), &json!({})).await;

    for (name, grace) in [("held", 0), ("released-early", 30)] {
        let path = format!("{PODS}/{name}");
        side.post(PODS, &with(on_node(name), finalizers_of(json!(["a.io/a"]))))
            .await;
        side.delete(&path, &json!({"gracePeriodSeconds": grace}))
            .await;
        side.patch(&path, MERGE, &finalizers_of(json!([]))).await;
        side.get(&path).await;
    }
    side.watch_since(&format!("{PODS}?"), &first).await;
}

pub async fn evictions(side: &mut Side) {
    let budgets = "/apis/policy/v1/namespaces/NS/poddisruptionbudgets";
    let budget = format!("{budgets}/web");
    let spec = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1}});
    side.post(budgets, &with(named("web"), spec.clone())).await;
    for (name, phase, ready) in [
        ("a", "Running", "True"),
        ("b", "Running", "True"),
        ("unready", "Running", "False"),
        ("pending", "Pending", "False"),
    ] {
        side.post(PODS, &on_node(name)).await;
        let status =
            json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}});
        side.patch(&format!("{PODS}/{name}/status"), MERGE, &status)
            .await;
    }
    let evict = async |side: &mut Side, name: &str| {
        let eviction = with(
            named(name),
            json!({"apiVersion": "policy/v1", "kind": "Eviction"}),
        );
        side.post(&format!("{PODS}/{name}/eviction"), &eviction)
            .await;
        side.get(&format!("{PODS}/{name}")).await;
        side.get(&budget).await;
    };

    // The budget has no status yet.
    for name in ["a", "unready", "pending", "none"] {
        evict(side, name).await;
    }
    let status = json!({
        "observedGeneration": 1,
        "currentHealthy": 2,
        "desiredHealthy": 1,
        "disruptionsAllowed": 1,
    });
    side.patch(
        &format!("{budget}/status"),
        MERGE,
        &json!({"status": status}),
    )
    .await;
    for name in ["unready", "a", "a", "b"] {
        evict(side, name).await;
    }
    side.post(budgets, &with(named("second"), spec)).await;
    evict(side, "b").await;
}
