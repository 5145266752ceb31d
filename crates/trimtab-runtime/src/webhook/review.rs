//! The envelope that admission and conversion reviews share.

use std::{sync::LazyLock, time::Instant};

use http::{Method, StatusCode, header};
use serde_json::{Value, json};

use super::{Hook, Role};
use crate::{
    metrics::{Counters, Histograms},
    serve::{self, Request, Response},
};

static REQUESTS: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::reserved(
        "controller_runtime_webhook_requests",
        "Reviews, by HTTP status code.",
        ["code", "webhook"],
    )
});
static LATENCY: LazyLock<Histograms<1>> = LazyLock::new(|| {
    let buckets = [
        0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    ];
    Histograms::reserved(
        "controller_runtime_webhook_latency_seconds",
        "Time per review.",
        ["webhook"],
        &buckets,
    )
});

pub(super) async fn answer(hook: Hook, request: Request) -> Response {
    let started = Instant::now();
    let response = match review(&hook, &request).await {
        Ok(review) => serve::json(StatusCode::OK, &review),
        Err((status, reason)) => serve::text(status, format!("{reason}\n")),
    };
    REQUESTS.add([response.status().as_str(), &hook.path], 1);
    LATENCY.observe([&hook.path], started.elapsed().as_secs_f64());
    response
}

async fn review(hook: &Hook, request: &Request) -> Result<Value, (StatusCode, String)> {
    let (api_version, kind) = match hook.role {
        Role::Convert => ("apiextensions.k8s.io/v1", "ConversionReview"),
        _ => ("admission.k8s.io/v1", "AdmissionReview"),
    };
    if request.method() != Method::POST {
        return Err((
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this webhook takes a POST of an {kind}"),
        ));
    }
    if !request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/json"))
    {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the content type must be application/json".into(),
        ));
    }
    let malformed = |reason: String| {
        (
            StatusCode::BAD_REQUEST,
            format!("malformed {kind}: {reason}"),
        )
    };
    let mut review: Value =
        serde_json::from_slice(request.body()).map_err(|error| malformed(error.to_string()))?;
    if review["apiVersion"] != api_version || review["kind"] != kind {
        return Err(malformed(format!(
            "its apiVersion and kind must be {api_version} and {kind}"
        )));
    }
    let Some(uid) = review["request"]["uid"].as_str().map(str::to_owned) else {
        return Err(malformed("request.uid is missing".into()));
    };
    let mut response = (hook.answer)(review["request"].take())
        .await
        .map_err(malformed)?;
    response["uid"] = uid.into();
    Ok(json!({"apiVersion": api_version, "kind": kind, "response": response}))
}

/// Deserializes with the path of the field at fault in the error.
pub(super) fn typed<K: serde::de::DeserializeOwned>(object: &Value) -> Result<K, String> {
    serde_path_to_error::deserialize(object).map_err(|error| error.to_string())
}
