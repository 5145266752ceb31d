//! HorizontalPodAutoscalers.

use trimtab_api::Time;

use super::{
    Judge, Judged, USUAL,
    assessment::Assessment,
    between,
    control_plane::{api_outage, awaits_controller, manager_outage},
    missing,
};
use crate::{
    diagnosis::{code::Code, finding::Cause, kinds, object::Object, pod::Condition},
    text::excerpt,
};

pub fn autoscaler(judge: &Judge<'_>, autoscaler: &Object) -> Judged {
    let api_version = autoscaler.text("/spec/scaleTargetRef/apiVersion");
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = kinds::joined(autoscaler.text("/spec/scaleTargetRef/kind"), group);
    let name = autoscaler.text("/spec/scaleTargetRef/name");
    let namespace = autoscaler.namespace();

    if let Some(failure) = autoscaler.unmet("AbleToScale") {
        let cause = if judge.lacks(&kind, namespace, name) {
            let cause = missing(Code::TargetMissing, &kind, namespace, name);
            let cause = cause.next("create it, or correct the autoscaler's scaleTargetRef");
            judge.fault(cause, since(autoscaler, failure))
        } else {
            cannot_scale(judge, autoscaler, failure)
        };
        return Ok(Assessment::new("it cannot scale its target", [cause]));
    }
    if let Some(outage) = manager_outage(judge) {
        return Ok(outage.into());
    }
    let Some(active) = autoscaler.condition("ScalingActive") else {
        // It sets no such condition when it only brings its target within the bounds.
        let wait = awaits_controller(judge, autoscaler, "read its metrics", autoscaler.touched());
        return Ok(wait.into());
    };
    if active.reason == "ScalingDisabled" {
        return Ok(Assessment::fine(
            "it is off while its target has no replicas",
        ));
    }
    if active.is_true() {
        let desired = autoscaler.count("/status/desiredReplicas");
        let limit = autoscaler.met("ScalingLimited");
        return Ok(Assessment::fine(match limit.map(|it| it.reason.as_str()) {
            Some("TooManyReplicas") => format!("it is at its maximum of {desired} replicas"),
            _ => format!("it follows its metrics, and wants {desired} replicas"),
        }));
    }
    if !active.reason.ends_with("Metric") {
        return Ok(cannot_scale(judge, autoscaler, active).into());
    }
    let mut causes = no_metrics_api(judge, autoscaler, active);
    if causes.is_empty() {
        // Pods that do not run have no metrics.
        causes = judge.stuck_among(judge.get(&kind, namespace, name).unwrap_or_default());
    }
    if causes.is_empty() {
        causes.push(no_metrics(judge, autoscaler, active));
    }
    Ok(Assessment::new("it gets no metrics", causes))
}

fn since(autoscaler: &Object, condition: &Condition) -> Time {
    condition
        .last_transition_time
        .unwrap_or(autoscaler.touched())
}

fn cannot_scale(judge: &Judge<'_>, autoscaler: &Object, failure: &Condition) -> Cause {
    let what = format!("cannot act: {}", excerpt(&failure.reason));
    let cause = autoscaler
        .cause(Code::CannotScale, what)
        .detail(&failure.message);
    let cause = cause
        .next("correct what the message names")
        .kubectl("describe");
    let since = since(autoscaler, failure);
    // A failed read or write of the scale is tried again in 15 s.
    if failure.reason.starts_with("Failed") {
        judge.wait(cause, since, USUAL)
    } else {
        judge.fault(cause, since)
    }
}

/// The causes, if nothing serves the API that the failed metric comes from.
fn no_metrics_api(judge: &Judge<'_>, autoscaler: &Object, failure: &Condition) -> Vec<Cause> {
    let (group, version, server) = match failure.reason.as_str() {
        "FailedGetExternalMetric" => ("external.metrics.k8s.io", "v1beta1", "a metrics adapter"),
        "FailedGetPodsMetric" | "FailedGetObjectMetric" => {
            ("custom.metrics.k8s.io", "v1beta2", "a metrics adapter")
        }
        _ => ("metrics.k8s.io", "v1beta1", "metrics-server"),
    };
    let is_of_group = |api: &str| api.split('/').next() == Some(group);
    let api_name = format!("{version}.{group}");
    let cause = missing(Code::MetricsUnavailable, kinds::API_SERVICE, "", &api_name);
    let cause = cause.since(since(autoscaler, failure));
    if let Some(api) = judge.facts.failed_apis.iter().find(|api| is_of_group(api)) {
        let mut causes = api_outage(judge, api);
        if causes.is_empty() {
            let what = "is not available".to_owned();
            let code = Code::ApiUnavailable;
            causes.push(
                Cause {
                    code,
                    what,
                    ..cause
                }
                .next(format!("check {server}")),
            );
        }
        return causes;
    }
    // Adapters list their metrics as kinds that can only be got, so discovery may not show them.
    let is_absent = match judge.list(kinds::API_SERVICE, "") {
        Ok(apis) => !apis.iter().any(|api| api.text("/spec/group") == group),
        Err(_) => {
            let mut served = judge.facts.served.values();
            group == "metrics.k8s.io" && !served.any(|it| it.kind.group() == group)
        }
    };
    Vec::from_iter(is_absent.then(|| cause.next(format!("install {server}"))))
}

fn no_metrics(judge: &Judge<'_>, autoscaler: &Object, failure: &Condition) -> Cause {
    let since = since(autoscaler, failure);
    if let Some(resource) = between(&failure.message, "missing request for ", ' ') {
        let what = format!("has pods that request no {}", excerpt(resource));
        let cause = autoscaler
            .cause(Code::RequestsMissing, what)
            .detail(&failure.message);
        return cause.next("give each container that request").since(since);
    }
    let cause = autoscaler.cause(Code::MetricsUnavailable, "gets no metrics");
    let cause = cause.detail(&failure.message).kubectl("describe");
    // New pods have none for a minute.
    judge.wait(
        cause.next("check the metric's name, and its server's log"),
        since,
        USUAL,
    )
}
