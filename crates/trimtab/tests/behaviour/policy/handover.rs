use super::metrics_api::{MetricsApi, reading};
use super::{admission, aggregation, autoscaler::*, quota};
use crate::support::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_trimtab_leaves_the_policies_that_upstream_has_settled() {
    let t = Test::own_cluster().start();
    let api = MetricsApi::start(&t);
    let flags = [
        FLAGS,
        &[
            "--controllers=deployment,replicaset,resourcequota,horizontalpodautoscaling,\
        clusterrole-aggregation,validatingadmissionpolicy-status-controller",
        ],
    ]
    .concat();
    let upstream = t.start(Which::Upstream, &flags);

    let used = quota::create_pods(&t)
        .with(json!({"secrets": "0", "services.nodeports": "0", "requests.storage": "0"}));
    t.create(quota::quota(
        "all",
        &used.clone().with(json!({"count/nothing.example.com": ""})),
    ));
    let unmatched = t.create(
        aggregation::role(&t, "unmatched", "a", &["pods"]).with(aggregation::selecting(&t, &["b"])),
    );
    let policy = t.create(admission::policy(
        &t,
        json!([{"expression": "object.spec.replicas == 'text'"}]),
    ));
    let external = |name| {
        let selector =
            json!({"matchExpressions": [{"key": "a", "operator": "In", "values": ["b", "c"]}]});
        json!({
            "type": "External",
            "external": {
                "metric": {"name": name, "selector": selector},
                "target": {"type": "Value", "value": "1"},
            },
        })
    };
    let memory = cpu_at_half().with(json!({"resource": {"name": "memory"}}));
    let rate = json!({
        "type": "Pods",
        "pods": {
            "metric": {"name": "rate"},
            "target": {"type": "AverageValue", "averageValue": "1"},
        },
    });
    let of = |kind| {
        let object = json!({"apiVersion": "v1", "kind": kind, "name": "a"});
        let target = &rate["pods"]["target"];
        json!({
            "type": "Object",
            "object": {"describedObject": object, "metric": {"name": "load"}, "target": target},
        })
    };
    let stories = [
        (json!([of("Namespace")]), json!({}), "ValidMetricFound"),
        (json!([of("Service")]), json!({}), "FailedGetObjectMetric"),
        (json!([of("Absent")]), json!({}), "FailedGetObjectMetric"),
        (
            json!([external("lag"), cpu_at_half()]),
            json!({}),
            "ValidMetricFound",
        ),
        (
            json!([external("absent")]),
            json!({}),
            "FailedGetExternalMetric",
        ),
        (json!([rate]), json!({}), "FailedGetPodsMetric"),
        (json!([memory]), json!({}), "FailedGetResourceMetric"),
        (
            json!([]),
            json!({"scaleTargetRef": {"name": "absent"}}),
            "FailedGetScale",
        ),
        (
            json!([]),
            json!({"scaleTargetRef": {"kind": "Absent"}}),
            "FailedGetScale",
        ),
        (json!([]), json!({}), "AmbiguousSelector"),
    ];
    let namespaces = stories.map(|(metrics, spec, reason)| {
        let t = t.another_namespace();
        api.set_usage(
            &t,
            &web(&t, 2),
            &json!([{"name": "app", "usage": {"cpu": "50m", "memory": "1Mi"}}]),
        );
        api.set(&t, "lag labelSelector=a in (b,c)", vec![reading("", "1")]);
        api.set(&t, "metrics/load", vec![reading("", "2")]);
        let names = if reason == "AmbiguousSelector" {
            &["web", "rival"][..]
        } else {
            &["web"]
        };
        for name in names {
            t.create(autoscaler(name, metrics.clone()).with(json!({"spec": spec})));
        }
        (t, reason)
    });
    for (t, reason) in &namespaces {
        t.wait_list("hpa", reason, |all| {
            all.iter()
                .all(|it| it.has(&json!({"status": {"conditions": [{"reason": reason}]}})))
        });
    }
    t.wait_status("quota/all", json!({"used": used}));
    t.wait_status(&policy.target(), json!({"observedGeneration": 1}));
    t.wait_for(
        "clusterrole/admin",
        json!({"rules": [{"resources": ["pods/log"]}]}),
    );
    t.wait_no_write_is_planned(&flags);
    upstream.stop();
    t.assert_no_write_is_planned(&flags);

    let settled = || {
        namespaces
            .iter()
            .flat_map(|(t, _)| t.list("hpa"))
            .map(|it| it["status"].clone())
            .collect::<Vec<_>>()
    };
    let writes =
        || t.writes_where(&|write| write.subresource != "token" && write.resource != "events");
    let by_upstream = settled();
    let before = writes().len();
    t.start(Which::Trimtab, &flags);
    // The third warning shows that the autoscalers have had two periods.
    let last = &namespaces[9].0;
    let since = namespaces[9].0.writes().len();
    last.wait_until("more warnings", || last.writes().len() >= since + 6);
    t.create(quota::quota("later", &used));
    t.wait_status("quota/later", json!({"used": used}));

    assert_eq!(settled(), by_upstream);
    assert_eq!(
        writes()[before..]
            .iter()
            .map(|write| write.name.as_str())
            .collect::<Vec<_>>(),
        ["later"]
    );
    assert_eq!(t.get(&unmatched.target())["rules"], unmatched["rules"]);
}
