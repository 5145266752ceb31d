use crate::{
    binary::caller::Caller,
    policy::{
        autoscaler::{autoscaler, cpu_at_half, per_pod, queue, using, wait_size, web},
        metrics_api::{MetricsApi, reading},
    },
    support::*,
};

const HPA: &str = "hpa/web";

fn by_queue(spec: Value) -> Value {
    autoscaler("web", json!([queue(&per_pod("100"))])).with(json!({"spec": spec}))
}

/// Sets the queue's length, and waits for the size that the autoscaler gives it.
#[track_caller]
fn expect_size(t: &Test, api: &MetricsApi, length: i64, size: i64) {
    api.set(t, "queue", vec![reading("", &length.to_string())]);
    let share = format!("{}", length / size);
    let metric = json!({"external": {"current": {"averageValue": share}}});
    let status =
        json!({"currentReplicas": size, "desiredReplicas": size, "currentMetrics": [metric]});
    t.wait_status(HPA, status);
}

pub fn has_its_own_tolerance(t: &Test, api: &MetricsApi, is_on: bool) {
    web(t, 2);
    let down = json!({"tolerance": "0.6", "stabilizationWindowSeconds": 0});
    let behavior = json!({"scaleUp": {"tolerance": "0.02"}, "scaleDown": down});
    t.create(by_queue(json!({"behavior": behavior})));

    // The flag tolerates 10%. These are 5% above the target, and then at half of it or less.
    expect_size(t, api, 210, if is_on { 3 } else { 2 });
    if is_on {
        expect_size(t, api, 150, 3);
    }
    expect_size(t, api, 100, 1);
    t.delete(HPA);
}

pub fn measures_against_a_pods_own_requests(t: &Test, api: &MetricsApi, is_on: bool) {
    let app = json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}});
    let spec = json!({"containers": [app], "resources": {"requests": {"cpu": "200m"}}});
    t.create(deployment("web", 1).with(json!({"spec": {"template": {"spec": spec}}})));
    api.set_usage(t, &t.wait_ready_pods(1), &using("40m", "0"));

    t.create(autoscaler("web", json!([cpu_at_half()])));

    let current = json!({"averageUtilization": if is_on { 20 } else { 40 }});
    t.wait_status(
        HPA,
        json!({"currentMetrics": [{"resource": {"current": current}}]}),
    );
    t.delete(HPA);
}

pub fn shows_memory_as(t: &Test, api: &MetricsApi, shown: &str) {
    let usage = json!([{"name": "app", "usage": {"memory": "2048Ki"}}]);
    api.set_usage(t, &web(t, 1), &usage);
    let memory = json!({"name": "memory", "target": per_pod("1Gi")});

    t.create(autoscaler(
        "web",
        json!([{"type": "Resource", "resource": memory}]),
    ));

    let current = json!({"averageValue": shown});
    t.wait_status(
        HPA,
        json!({"currentMetrics": [{"resource": {"current": current}}]}),
    );
    t.delete(HPA);
}

fn scale_to_zero(t: &Test, api: &MetricsApi) {
    web(t, 1);
    api.set(t, "queue", vec![reading("", "0")]);
    t.create(by_queue(json!({"minReplicas": 0})));
    t.wait_event(HPA, "SuccessfulRescale", "New size: 0");
    wait_size(t, 0);
}

pub fn goes_to_zero_and_back_by_its_minimum(t: &Test, api: &MetricsApi) {
    scale_to_zero(t, api);
    expect_size(t, api, 200, 2);
    assert!(t.get(HPA).condition("ScaledToZero").is_null());
    t.delete(HPA);
}

pub fn goes_to_zero_and_back_by_its_condition(t: &Test, api: &MetricsApi) {
    scale_to_zero(t, api);
    t.wait_condition(HPA, "ScaledToZero", "True", "ScaledToZero");
    // This server gives an autoscaler no generation.
    assert_eq!(t.get(HPA)["status"]["observedGeneration"], 0);

    expect_size(t, api, 200, 2);
    t.wait_condition(HPA, "ScaledToZero", "False", "NotScaledToZero");

    t.scale("deployment/web", 0);
    t.wait_condition(HPA, "ScalingActive", "False", "ScalingDisabled");
    assert_eq!(t.get("deployment/web").int("/spec/replicas"), 0);
}

/// After the stories above have scaled up and down by an external metric.
pub fn reports_its_work(port: &Caller) {
    let external = r#"error="none",metric_type="External""#;
    for series in [
        r#"reconciliations_total{action="scale_up",error="none"} "#.to_owned(),
        r#"reconciliations_total{action="scale_down",error="none"} "#.to_owned(),
        r#"reconciliation_duration_seconds_count{action="none",error="none"} "#.to_owned(),
        format!(r#"metric_computation_total{{action="scale_up",{external}}} "#),
        format!(r#"metric_computation_duration_seconds_count{{action="none",{external}}} "#),
    ] {
        let series = format!("horizontal_pod_autoscaler_controller_{series}");
        port.wait("/metrics", 200, &series);
    }
    let text = port.wait("/metrics", 200, "");
    for histogram in ["reconciliation", "metric_computation"] {
        let name =
            format!("horizontal_pod_autoscaler_controller_{histogram}_duration_seconds_bucket");
        let buckets = text.lines().filter(|line| line.starts_with(&name));
        let bounds = buckets.filter_map(|line| line.split("le=\"").nth(1)?.split('"').next());
        assert_eq!(
            Vec::from_iter(bounds.take(16)).join(" "),
            "0.001 0.002 0.004 0.008 0.016 0.032 0.064 0.128 0.256 0.512 1.024 2.048 4.096 8.192 \
             16.384 +Inf"
        );
    }
}
