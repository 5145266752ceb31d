use trimtab_api::{Kind, Time};

use super::{super::manifests::pod_on, *};

const CLAIMS: Kind = Kind::namespaced("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");

/// Runs a pod on a device that no slice lists. It tolerates any taint for this many seconds.
fn run_on_device(t: &Scenario, name: &str, seconds: i64) {
    let mut pod = pod_on(name, "node-0");
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    t.create("pods", &pod);
    let toleration =
        json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    let device = json!({"driver": "gpu", "pool": "a", "device": name, "tolerations": [toleration]});
    let claim = json!({"metadata": {"namespace": "default", "name": name}, "status": {
        "allocation": {"devices": {"results": [device]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": t.get("pods", name).uid()}],
    }});
    t.cluster
        .server
        .load(&CLAIMS, claim)
        .expect("the server takes the claim");
}

/// A real server would add the time.
fn taint(effect: &str) -> Value {
    json!({"key": "repair", "effect": effect, "timeAdded": Time::now()})
}

#[test]
fn a_rule_first_shows_what_it_would_do_and_then_reports_its_evictions() {
    simulate(1, async {
        let t = start().await;
        serve(&t, "resource.k8s.io/v1", "ResourceSlice", "Cluster");
        let rules = serve(&t, "resource.k8s.io/v1", "DeviceTaintRule", "Cluster");
        run_on_device(&t, "first", 0);
        run_on_device(&t, "second", 120);
        pass(5).await;
        let server = &t.cluster.server;
        let rule = format!("{rules}/repair");
        let progress = || condition(&server.get(&rule).unwrap(), "EvictionInProgress");

        let spec = json!({"deviceSelector": {"pool": "a"}, "taint": taint("None")});
        let manifest = json!({"metadata": {"name": "repair"}, "spec": spec});
        server.create(&rules, &manifest).unwrap();
        pass(60).await;
        let expected = "False NoEffect 0 published devices selected. 2 allocated devices \
            selected. 2 pods would be evicted in 1 namespace";
        assert!(progress().starts_with(expected), "{}", progress());
        assert_eq!(t.pod_deletion("first"), None);

        let tainted = tokio::time::Instant::now();
        server
            .patch(&rule, &json!({"spec": {"taint": taint("NoExecute")}}))
            .unwrap();
        pass(15).await;
        let expected = "True PodsPendingEviction 1 pod needs to be evicted in 1 namespace. 1 pod \
            evicted since starting the controller.";
        assert_eq!(progress(), expected);

        pass(120).await;
        assert_eq!(
            progress(),
            "False Completed 2 pods evicted since starting the controller."
        );
        let after = |pod| seconds_between(tainted, t.pod_deletion(pod).unwrap());
        assert_eq!(after("first"), 0);
        assert_within(after("second"), 119..=120, "the eviction");
    });
}

#[test]
fn a_rule_that_is_gone_evicts_nobody_though_its_watch_lags() {
    simulate(1, async {
        let t = start().await;
        serve(&t, "resource.k8s.io/v1", "ResourceSlice", "Cluster");
        let rules = serve(&t, "resource.k8s.io/v1beta2", "DeviceTaintRule", "Cluster");
        run_on_device(&t, "web", 60);
        let rule = json!({
            "metadata": {"name": "all"},
            "spec": {"deviceSelector": {}, "taint": taint("NoExecute")},
        });
        t.cluster.server.create(&rules, &rule).unwrap();
        pass(30).await;

        t.connection()
            .lag_watches("devicetaintrules", std::time::Duration::from_secs(100));
        t.cluster
            .server
            .delete(&format!("{rules}/all"), &Value::Null)
            .unwrap();

        pass(60).await;
        assert_eq!(t.pod_deletion("web"), None);
        t.event("DeviceTaintManagerEviction", "Cancelling deletion");
    });
}
