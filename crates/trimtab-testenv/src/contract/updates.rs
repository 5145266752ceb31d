//! Stories about changing objects.

use serde_json::json;

use super::{
    samples::{DEPLOYMENTS, MAPS, PODS, pod, workload},
    side::{MERGE, STRATEGIC, Side, named, with},
};

const OTHER_UID: &str = "00000000-0000-0000-0000-000000000001";

pub async fn conflicts(side: &mut Side) {
    let path = format!("{MAPS}/a");
    let old = side.post(MAPS, &named("a")).await;
    side.post(MAPS, &named("a")).await;
    side.post(MAPS, &json!({"metadata": {"generateName": "a".repeat(70)}}))
        .await;
    side.put(&path, &old).await;
    side.put(
        &format!("{path}?dryRun=All"),
        &with(old.clone(), json!({"data": {"dry": "run"}})),
    )
    .await;
    side.put(&path, &with(old.clone(), json!({"data": {"a": "b"}})))
        .await;

    side.put(&path, &old).await;
    side.patch(&path, MERGE, &old).await;
    side.put(
        &path,
        &with(named("a"), json!({"metadata": {"uid": OTHER_UID}})),
    )
    .await;
    side.patch(&path, MERGE, &json!({"metadata": {"uid": OTHER_UID}}))
        .await;
    side.delete(&path, &json!({"preconditions": {"uid": OTHER_UID}}))
        .await;
    side.delete(
        &path,
        &json!({"preconditions": {"resourceVersion": old["metadata"]["resourceVersion"]}}),
    )
    .await;
    side.delete(&path, &json!({"dryRun": ["All"]})).await;
    side.post(&format!("{MAPS}?dryRun=All"), &named("b")).await;
    side.put(&format!("{MAPS}/b"), &named("b")).await;
    side.get(&path).await;
}

pub async fn patches(side: &mut Side) {
    let path = format!("{DEPLOYMENTS}/web");
    side.post(DEPLOYMENTS, &workload("web")).await;
    let owner = |name: &str| json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name});
    let containers = |list| json!({"spec": {"template": {"spec": {"containers": list}}}});
    for patch in [
        json!({
            "metadata": {
                "finalizers": ["a.io/a", "a.io/b"],
                "ownerReferences": [owner("a"), owner("b")],
            },
        }),
        json!({"metadata": {"finalizers": ["a.io/c"], "ownerReferences": [owner("c")]}}),
        json!({"metadata": {"ownerReferences": [{"uid": "b", "controller": true}]}}),
        json!({"metadata": {"ownerReferences": [{"uid": "a", "$patch": "delete"}]}}),
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["a.io/a", "a.io/none"]}}),
        containers(json!([{"name": "side", "image": "envoy"}, {"name": "app", "args": ["a"]}])),
        containers(json!([{"name": "app", "args": ["b"]}])),
        json!({"spec": {"strategy": {"$patch": "replace", "type": "Recreate"}, "replicas": 0}}),
        json!({"spec": {"replicas": null}}),
    ] {
        side.patch(&path, STRATEGIC, &patch).await;
    }
    // The second time, the test fails.
    for _ in 0..2 {
        let steps = json!([
            {"op": "test", "path": "/spec/replicas", "value": 1},
            {"op": "replace", "path": "/spec/replicas", "value": 2},
        ]);
        side.patch(&path, "application/json-patch+json", &steps)
            .await;
    }
    for data in [json!({"a": "1"}), json!({"a": "2", "b": "3"})] {
        let applied = with(
            named("applied"),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}),
        );
        let path = format!("{MAPS}/applied?fieldManager=test&force=true");
        side.patch(&path, "application/apply-patch+yaml", &applied)
            .await;
    }
}

pub async fn refusals(side: &mut Side) {
    let path = format!("{DEPLOYMENTS}/web");
    side.post(DEPLOYMENTS, &workload("web")).await;
    for patch in [
        json!({"spec": {"replicas": -1}}),
        json!({"spec": {"selector": {"matchLabels": {"app": null, "a": "b"}}}}),
        json!({"spec": {"template": {"metadata": {"labels": {"app": "other"}}}}}),
        json!({"metadata": {"name": "other"}}),
        json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}),
    ] {
        side.patch(&path, MERGE, &patch).await;
    }
    for wrong in [
        named("Capital"),
        json!({}),
        json!({"metadata": {"name": "a", "namespace": "default"}}),
        json!({"metadata": {"name": "a", "resourceVersion": "1"}}),
        json!({"metadata": {"name": "a"}, "data": {"a": 1}}),
    ] {
        side.post(MAPS, &wrong).await;
    }
    side.post(PODS, &pod("a")).await;
    for spec in [
        json!({"containers": [{"name": "app", "image": "nginx:2"}]}),
        json!({"hostname": "a"}),
    ] {
        side.patch(&format!("{PODS}/a"), STRATEGIC, &json!({"spec": spec}))
            .await;
    }
}

pub async fn subresources(side: &mut Side) {
    let metadata =
        json!({"labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["a.io/a"]});
    let all_parts = json!({
        "metadata": metadata,
        "spec": {"minReadySeconds": 1},
        "status": {"observedGeneration": 1},
    });
    for plural in ["deployments", "replicasets", "statefulsets", "daemonsets"] {
        let collection = format!("/apis/apps/v1/namespaces/NS/{plural}");
        let path = format!("{collection}/web");
        side.post(&collection, &with(workload("web"), all_parts.clone()))
            .await;
        // A write to the status takes this slim metadata, and so erases some of the stored one.
        let status = json!({"status": {"observedGeneration": 1}, "spec": {"minReadySeconds": 2}});
        side.put(&format!("{path}/status"), &with(workload("web"), status))
            .await;
        let template = json!({"metadata": {"labels": {"new": "template"}}});
        side.patch(
            &path,
            MERGE,
            &json!({"spec": {"template": template}, "status": {"observedGeneration": 9}}),
        )
        .await;
        if plural != "daemonsets" {
            let scale = format!("{path}/scale");
            let old = side.get(&scale).await;
            side.put(&scale, &with(old.clone(), json!({"spec": {"replicas": 0}})))
                .await;
            side.put(&scale, &old).await;
            side.patch(&scale, MERGE, &json!({"spec": {"replicas": 3}}))
                .await;
            side.get(&path).await;
        }
    }

    side.post(PODS, &pod("a")).await;
    for node in ["one", "two"] {
        side.post(
            &format!("{PODS}/a/binding"),
            &with(named("a"), json!({"target": {"name": node}})),
        )
        .await;
    }
    side.get(&format!("{PODS}/a")).await;
    let request = json!({"spec": {"expirationSeconds": 600}});
    side.post("/api/v1/namespaces/NS/serviceaccounts/none/token", &request)
        .await;
}
