use super::metrics_api::{MetricsApi, reading};
use crate::support::*;

pub const FLAGS: &[&str] = &[
    "--horizontal-pod-autoscaler-sync-period=500ms",
    "--horizontal-pod-autoscaler-downscale-stabilization=1s",
];
const HPA: &str = "hpa/web";

pub fn autoscaler(name: &str, metrics: Value) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 6, "metrics": metrics});
    object("autoscaling/v2", "HorizontalPodAutoscaler", name).with(json!({"spec": spec}))
}

pub fn cpu_at_half() -> Value {
    json!({
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}},
    })
}

pub fn queue(target: &Value) -> Value {
    json!({"type": "External", "external": {"metric": {"name": "Queue"}, "target": target}})
}

pub fn per_pod(amount: &str) -> Value {
    json!({"type": "AverageValue", "averageValue": amount})
}

/// Pods that ask for 100m in all: the container `app` for 80m, and a sidecar for 20m.
pub fn web(t: &Test, replicas: usize) -> Vec<Value> {
    let container = |name, cpu| {
        json!({
            "name": name,
            "image": "app:1",
            "resources": {"requests": {"cpu": cpu}},
        })
    };
    let sidecar = container("sidecar", "20m").with(json!({"restartPolicy": "Always"}));
    let spec = json!({"containers": [container("app", "80m")], "initContainers": [sidecar]});
    t.create(
        deployment("web", replicas as i64).with(json!({"spec": {"template": {"spec": spec}}})),
    );
    // An autoscaler divides by the status's `replicas`, which follows the pods with a delay.
    let counts = json!({"replicas": replicas, "availableReplicas": replicas});
    t.wait_status("deployment/web", counts);
    t.wait_ready_pods(replicas)
}

pub fn using(app: &str, sidecar: &str) -> Value {
    json!([{"name": "app", "usage": {"cpu": app}}, {"name": "sidecar", "usage": {"cpu": sidecar}}])
}

pub fn wait_size(t: &Test, replicas: i64) {
    t.wait_for("deployment/web", json!({"spec": {"replicas": replicas}}));
}

fn follows_cpu_and_lets_silent_pods_damp_it(t: &Test, api: &MetricsApi) {
    let pods = web(t, 2);
    api.set_usage(t, &pods, &using("50m", "4000000n"));
    t.create(autoscaler("web", json!([cpu_at_half()])));
    let current = json!({"resource": {
        "name": "cpu",
        "current": {"averageUtilization": 54, "averageValue": "54m"},
    }});
    t.wait_status(
        HPA,
        json!({"currentReplicas": 2, "desiredReplicas": 2, "currentMetrics": [current]}),
    );

    api.set_usage(t, &pods, &using("90m", "10m"));
    let reason =
        "New size: 4; reason: cpu resource utilization (percentage of request) above target";
    t.wait_event(HPA, "SuccessfulRescale", reason);
    let all = t.wait_ready_pods(4);
    let scaled = t.wait_status(HPA, json!({"currentReplicas": 4, "desiredReplicas": 4}));
    assert!(scaled["status"]["lastScaleTime"].is_string());

    // Each silent pod counts as fully used.
    api.set_usage(t, &all[..3], &using("10m", "0"));
    // The size passes quickly if the silent pod is the one to go.
    t.wait_event(HPA, "SuccessfulRescale", "New size: 3");
    api.set_usage(t, &all, &using("10m", "0"));
    wait_size(t, 1);
    t.wait_event(
        HPA,
        "SuccessfulRescale",
        "New size: 1; reason: All metrics below target",
    );
}

fn takes_the_highest_of_every_type_of_metric(t: &Test, api: &MetricsApi) {
    let pods = web(t, 2);
    let selected = |name| json!({"name": name, "selector": {"matchLabels": {"verb": "get"}}});
    let service = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let total = json!({"type": "Value", "value": "10"});
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "name": "another"});
    let utilization = &cpu_at_half()["resource"]["target"];
    let metrics = json!([
        {
            "type": "ContainerResource",
            "containerResource": {"name": "cpu", "container": "sidecar", "target": utilization},
        },
        {"type": "Resource", "resource": {"name": "cpu", "target": per_pod("1")}},
        {"type": "Pods", "pods": {"metric": selected("rate"), "target": per_pod("10")}},
        {
            "type": "Object",
            "object": {"describedObject": service, "metric": {"name": "hits"}, "target": total},
        },
        {
            "type": "Object",
            "object": {
                "describedObject": home,
                "metric": {"name": "load"},
                "target": per_pod("10"),
            },
        },
        {"type": "External", "external": {"metric": selected("Queue"), "target": per_pod("10")}},
        {"type": "External", "external": {"metric": {"name": "lag"}, "target": total}},
    ]);
    api.set_usage(t, &pods, &using("70m", "5m"));
    api.set(
        t,
        "pods/*/rate labelSelector=app=web metricLabelSelector=verb=get",
        pods.iter().map(|it| reading(it.name(), "1500m")).collect(),
    );
    api.set(t, "deployments.apps/web/hits", vec![reading("web", "3")]);
    api.set(t, "metrics/load", vec![reading("", "4")]);
    api.set(
        t,
        "queue labelSelector=verb=get",
        vec![reading("", "12"), reading("", "7")],
    );
    api.set(t, "lag", vec![reading("", "1")]);
    t.create(autoscaler("web", metrics));

    let current = |kind: &str, field: &str, value: Value| json!({"type": kind, field: value});
    let status = t.wait_status(
        HPA,
        json!({"desiredReplicas": 2, "conditions": [{"reason": "ValidMetricFound"}]}),
    );
    assert_eq!(
        status["status"]["currentMetrics"],
        json!([
            current(
                "ContainerResource",
                "containerResource",
                json!({
                    "name": "cpu",
                    "container": "sidecar",
                    "current": {"averageUtilization": 25, "averageValue": "5m"},
                }),
            ),
            current(
                "Resource",
                "resource",
                json!({"name": "cpu", "current": {"averageValue": "75m"}}),
            ),
            current(
                "Pods",
                "pods",
                json!({"metric": selected("rate"), "current": {"averageValue": "1500m"}}),
            ),
            current(
                "Object",
                "object",
                json!({
                    "describedObject": service,
                    "metric": {"name": "hits"},
                    "current": {"value": "3"},
                }),
            ),
            current(
                "Object",
                "object",
                json!({
                    "describedObject": home,
                    "metric": {"name": "load"},
                    "current": {"averageValue": "2"},
                }),
            ),
            current(
                "External",
                "external",
                json!({"metric": selected("Queue"), "current": {"averageValue": "9500m"}}),
            ),
            current(
                "External",
                "external",
                json!({"metric": {"name": "lag"}, "current": {"value": "1"}}),
            ),
        ])
    );
    let selector = "&LabelSelector{MatchLabels:map[string]string{verb: \
        get,},MatchExpressions:[]LabelSelectorRequirement{},}";
    assert!(
        status
            .condition("ScalingActive")
            .text("/message")
            .ends_with(&format!("external metric Queue({selector})"))
    );

    api.set(t, "deployments.apps/web/hits", vec![reading("web", "15")]);
    t.wait_event(
        HPA,
        "SuccessfulRescale",
        "New size: 3; reason: Deployment metric hits above target",
    );
    wait_size(t, 6);
    t.wait_condition(HPA, "ScalingLimited", "True", "TooManyReplicas");
}

fn a_failing_metric_stops_shrinking_but_not_growing(t: &Test, api: &MetricsApi) {
    web(t, 3);
    api.set(t, "queue", vec![reading("", "10")]);
    t.create(autoscaler(
        "web",
        json!([cpu_at_half(), queue(&per_pod("10"))]),
    ));
    let failed = t.wait_condition(HPA, "ScalingActive", "False", "FailedGetResourceMetric");
    let cause = "the HPA was unable to compute the replica count: failed to get cpu utilization: \
        unable to get metrics for resource cpu: unable to fetch metrics from resource metrics API: \
        the server could not find the requested resource (get pods.metrics.k8s.io)";
    assert_eq!(failed["message"], cause);
    t.wait_event(
        HPA,
        "FailedComputeMetricsReplicas",
        "invalid metrics (1 invalid out of 2), first error is: failed to get cpu resource",
    );
    assert_eq!(t.get("deployment/web").int("/spec/replicas"), 3);

    api.set(t, "queue", vec![reading("", "40")]);
    wait_size(t, 4);
}

fn the_bounds_hold_for_any_kind_without_a_metric(t: &Test, _: &MetricsApi) {
    t.create(widget_definition("scaled.example.com"));
    let widget = t.create(
        object("scaled.example.com/v1", "Widget", "web").with(json!({"spec": {"replicas": 9}})),
    );
    let target = json!({"apiVersion": widget["apiVersion"], "kind": "Widget"});
    t.create(
        autoscaler("web", json!([cpu_at_half()]))
            .with(json!({"spec": {"minReplicas": 2, "scaleTargetRef": target}})),
    );
    for (set, expected, reason) in [
        (9, 6, "above Spec.MaxReplicas"),
        (1, 2, "below Spec.MinReplicas"),
    ] {
        if set < 9 {
            t.scale("widget/web", set);
        }
        t.wait_for("widget/web", json!({"spec": {"replicas": expected}}));
        t.wait_event(HPA, "SuccessfulRescale", reason);
    }
    t.wait_condition(HPA, "ScalingActive", "False", "InvalidSelector");
    t.scale("widget/web", 0);
    t.wait_condition(HPA, "ScalingActive", "False", "ScalingDisabled");
    t.delete("widget/web");
    let gone = t.wait_condition(HPA, "AbleToScale", "False", "FailedGetScale");
    assert!(
        gone.text("/message")
            .ends_with(r#"current scale: widgets.scaled.example.com "web" not found"#),
        "{gone}"
    );
}

fn behaviour_limits_the_rate_and_stabilizes(t: &Test, api: &MetricsApi) {
    web(t, 1);
    api.set(t, "queue", vec![reading("", "50")]);
    let up = json!({"policies": [{"type": "Pods", "value": 2, "periodSeconds": 600}]});
    let behavior = json!({"scaleUp": up, "scaleDown": {"stabilizationWindowSeconds": 600}});
    t.create(
        autoscaler("web", json!([queue(&per_pod("10"))]))
            .with(json!({"spec": {"behavior": behavior}})),
    );
    let limited =
        json!([{"reason": "ReadyForNewScale"}, {"reason": "ScaleUpLimit", "status": "True"}]);
    t.wait_status(
        HPA,
        json!({"currentReplicas": 3, "desiredReplicas": 3, "conditions": limited}),
    );

    api.set(t, "queue", vec![reading("", "10")]);
    t.wait_status(
        HPA,
        json!({"desiredReplicas": 3, "conditions": [{"reason": "ScaleDownStabilized"}]}),
    );
    let down = json!({"stabilizationWindowSeconds": 0, "selectPolicy": "Disabled"});
    t.patch(HPA, json!({"spec": {"behavior": {"scaleDown": down}}}));
    t.wait_status(
        HPA,
        json!({"desiredReplicas": 3, "conditions": [{"reason": "ScaleDownLimit"}]}),
    );
    t.patch(
        HPA,
        json!({"spec": {"behavior": {"scaleDown": {"selectPolicy": "Max"}}}}),
    );
    wait_size(t, 1);
}

fn two_autoscalers_of_the_same_pods_both_stand_still(t: &Test, api: &MetricsApi) {
    api.set_usage(t, &web(t, 1), &using("50m", "0"));
    let both = ["web", "rival"].map(|name| t.create(autoscaler(name, json!([cpu_at_half()]))));
    for it in &both {
        t.wait_condition(&it.target(), "ScalingActive", "False", "AmbiguousSelector");
    }
    t.delete("hpa/rival");
    t.wait_condition(HPA, "ScalingActive", "True", "ValidMetricFound");
}

fn pods_that_have_ended_are_not_the_workload(t: &Test, api: &MetricsApi) {
    if upstream_differs("it takes a Succeeded pod for one that has yet to report") {
        return;
    }
    api.set_usage(t, &web(t, 2), &using("90m", "10m"));
    for name in ["a", "b", "c", "d"] {
        let spec = t.get("deployment/web")["spec"]["template"]["spec"].clone();
        t.create(
            pod(name, "web")
                .with(json!({"spec": spec}))
                .with(json!({"spec": {"restartPolicy": "Never"}})),
        );
        t.set_pod(name, PodState::Exited(0));
    }
    t.create(autoscaler("web", json!([cpu_at_half()])));
    t.wait_event(HPA, "SuccessfulRescale", "New size: 4");
    wait_size(t, 4);
}

fn a_surge_is_no_reason_to_grow(t: &Test, api: &MetricsApi) {
    web(t, 2);
    let strategy = json!({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}});
    let slowly =
        json!({"strategy": strategy, "minReadySeconds": 3600, "progressDeadlineSeconds": 7200});
    t.patch("deployment/web", json!({"spec": slowly}));
    t.set_image("deployment/web", "app:2");
    api.set_usage(t, &t.wait_ready_pods(4), &using("30m", "10m"));
    t.create(autoscaler("web", json!([cpu_at_half()])));
    let size = if upstream_differs("it scales the surge too, and so grows while below its target") {
        4
    } else {
        2
    };
    t.wait_status(
        HPA,
        json!({"desiredReplicas": size, "conditions": [{"reason": "ValidMetricFound"}]}),
    );
    assert!(size > 2 || t.get("deployment/web").int("/spec/replicas") == 2);
}

fn a_kind_may_be_named_in_lower_case(t: &Test, api: &MetricsApi) {
    web(t, 1);
    api.set(t, "services/web/hits", vec![reading("web", "30")]);
    let service = json!({"apiVersion": "v1", "kind": "service", "name": "web"});
    let source =
        json!({"describedObject": service, "metric": {"name": "hits"}, "target": per_pod("10")});
    let autoscaler = autoscaler("web", json!([{"type": "Object", "object": source}]));
    t.create(autoscaler.with(json!({"spec": {"scaleTargetRef": {"kind": "deployment"}}})));
    wait_size(t, 3);
}

/// The stories share a cluster, since its metrics APIs are no business of other tests.
#[test]
#[ignore = "slow: starts a control plane"]
fn slow_an_autoscaler_sizes_its_target_by_its_metrics() {
    let t = Test::own_cluster().start();
    let api = MetricsApi::start(&t);
    t.start_manager(FLAGS);
    let stories = [
        follows_cpu_and_lets_silent_pods_damp_it,
        takes_the_highest_of_every_type_of_metric,
        a_failing_metric_stops_shrinking_but_not_growing,
        the_bounds_hold_for_any_kind_without_a_metric,
        behaviour_limits_the_rate_and_stabilizes,
        two_autoscalers_of_the_same_pods_both_stand_still,
        pods_that_have_ended_are_not_the_workload,
        a_surge_is_no_reason_to_grow,
        a_kind_may_be_named_in_lower_case,
    ];
    std::thread::scope(|scope| {
        for story in stories {
            let t = t.another_namespace();
            let api = &api;
            scope.spawn(move || story(&t, api));
        }
    });
}

#[test]
fn an_autoscaler_brings_its_target_within_its_bounds() {
    let t = Test::new();
    t.create(deployment("web", 1));

    t.create(autoscaler("web", json!([cpu_at_half()])).with(json!({"spec": {"minReplicas": 2}})));

    wait_size(&t, 2);
    t.wait_event(HPA, "SuccessfulRescale", "below Spec.MinReplicas");
    // The shared cluster has no metrics, so it would go on failing once a period.
    t.delete(HPA);
}
