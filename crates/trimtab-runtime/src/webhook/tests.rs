//! What the webhooks answer, and what their configurations say.

use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;

async fn allow(_: Admission<ConfigMap>) -> Verdict {
    Verdict::allow()
}

async fn keep(admission: Admission<ConfigMap>) -> Result<ConfigMap, Failure> {
    Ok(admission.object)
}

fn answer(hook: &Hook, operation: &str, old: &Value, new: &Value) -> Value {
    let request = json!({"operation": operation, "oldObject": old, "object": new});
    (hook.answer)(request).now_or_never().unwrap().unwrap()
}

#[test]
fn an_unreadable_object_may_lose_finalizers_and_change_in_no_other_way() {
    let old = json!({"metadata": {"name": "a", "finalizers": ["x", "y"]}, "data": 7});
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let webhooks = Webhooks::new().defaulting(keep).validating(allow);
    for (patch, is_allowed) in [
        (finalizers(json!(["y"])), true),
        (finalizers(json!([])), true),
        (finalizers(Value::Null), true),
        (
            json!({"metadata": {"finalizers": ["x"], "managedFields": [{}]}}),
            true,
        ),
        (json!({}), false),
        (finalizers(json!(["z"])), false),
        (finalizers(json!(["x", "y", "z"])), false),
        (json!({"metadata": {"finalizers": []}, "data": 8}), false),
        (json!({"metadata": {"finalizers": []}, "more": 1}), false),
        (
            json!({"metadata": {"finalizers": [], "labels": {"a": "b"}}}),
            false,
        ),
    ] {
        let mut new = old.clone();
        json_patch::merge(&mut new, &patch);
        for hook in &webhooks.0 {
            let response = answer(hook, "UPDATE", &old, &new);
            assert_eq!(response["allowed"], is_allowed, "{patch} {response}");
            assert_eq!(response["patch"], Value::Null);
            assert_eq!(answer(hook, "CREATE", &old, &new)["allowed"], false);
        }
    }
}

#[test]
fn the_removal_of_a_readable_objects_finalizer_is_still_judged() {
    let webhooks = Webhooks::new().validating(async |_: Admission<ConfigMap>| Verdict::deny("no"));
    let old = json!({"metadata": {"finalizers": ["x"]}});
    let response = answer(&webhooks.0[0], "UPDATE", &old, &json!({"metadata": {}}));
    assert_eq!(response["status"]["message"], "no");
}

#[test]
fn field_errors_read_as_the_api_servers_own() {
    for (error, text) in [
        (
            FieldError::invalid("a", -1, "must be positive"),
            "a: Invalid value: -1: must be positive",
        ),
        (FieldError::required("a", ""), "a: Required value"),
        (FieldError::forbidden("a", "no"), "a: Forbidden: no"),
        (
            FieldError::not_supported("a", "c", &["a", "b"]),
            r#"a: Unsupported value: "c": supported values: "a", "b""#,
        ),
        (
            FieldError::duplicate("a[1]", "b"),
            r#"a[1]: Duplicate value: "b""#,
        ),
        (FieldError::not_found("a", "b"), r#"a: Not found: "b""#),
    ] {
        assert_eq!(Verdict::from_errors([error]).denial(), Some(text));
    }
    assert_eq!(Verdict::from_errors([]), Verdict::allow());

    let verdict = Verdict::from_errors(["a", "b"].map(|field| FieldError::required(field, "")));
    let kind = Kind::namespaced("example.com/v1", "Site", "sites");
    let status = &verdict.into_response(&kind, "shop")["status"];
    let message = r#"Site.example.com "shop" is invalid: [a: Required value, b: Required value]"#;
    assert_eq!(status["message"], message);
    let cause = json!({"field": "b", "reason": "FieldValueRequired", "message": "Required value"});
    assert_eq!(status["details"]["causes"][1], cause);
}

#[test]
fn settings_reach_only_the_webhook_that_they_follow() {
    let settings = Settings::new()
        .operations([Operation::Delete])
        .timeout(Duration::from_millis(1500))
        .object_selector("a=b,c notin (d),!e".parse().unwrap());
    let webhooks = Webhooks::new()
        .validating(allow)
        .with(settings)
        .with(Settings::new().failure_policy(FailurePolicy::Ignore))
        .validating(allow);
    let configurations = webhooks.configurations("hello", &Endpoint::url("https://a.invalid"));
    let entries = &configurations[0]["webhooks"];

    assert_eq!(entries[0]["rules"][0]["operations"], json!(["DELETE"]));
    assert_eq!(entries[0]["timeoutSeconds"], 2);
    assert_eq!(entries[0]["failurePolicy"], "Ignore");
    let terms = json!([
        {"key": "c", "operator": "NotIn", "values": ["d"]},
        {"key": "e", "operator": "DoesNotExist"},
    ]);
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": terms});
    assert_eq!(entries[0]["objectSelector"], selector);
    assert_eq!(entries[1]["failurePolicy"], "Fail");
    assert_eq!(entries[1]["objectSelector"], Value::Null);
}

#[test]
#[should_panic = "must follow"]
fn settings_without_a_webhook_are_not_ignored() {
    let _ = Webhooks::new().with(Settings::new());
}

#[test]
fn an_endpoint_knows_its_host_and_its_own_webhooks() {
    for (url, host) in [
        ("https://127.0.0.1:9443/", "127.0.0.1"),
        ("https://[::1]:9443", "::1"),
        ("https://hooks.example/base", "hooks.example"),
    ] {
        assert_eq!(Endpoint::url(url).host().unwrap(), host);
    }
    let endpoint = Endpoint::url("https://a.example");
    assert!(endpoint.is_named_by(&json!({"url": "https://a.example/validate"})));
    assert!(!endpoint.is_named_by(&json!({"url": "https://a.example.org/validate"})));
}
