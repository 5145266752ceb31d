//! Periods in which the API server refuses a manager's writes in one namespace. Unlike the switches
//! in `support`, they let the scenario's own steps and the simulated nodes through.

use trimtab_testenv::Port;

use super::scenario::{Refusal, Writes};
use crate::support::*;

/// The label that puts a namespace under one of the webhooks.
const SWITCH: &str = "test.trimtab.dev/dead-webhook";

/// One webhook for each kind of write, at a loopback port on which nothing listens.
pub fn webhooks(port: &Port) -> Value {
    let rule = |operations: &[&str], resources: &[&str]| {
        json!({
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "operations": operations,
            "resources": resources,
        })
    };
    let webhooks = [
        (Writes::PodCreates, rule(&["CREATE"], &["pods"])),
        (Writes::PodDeletes, rule(&["DELETE"], &["pods"])),
        (
            Writes::ClaimCreates,
            rule(&["CREATE"], &["persistentvolumeclaims"]),
        ),
        (
            Writes::ChildCreates,
            rule(&["CREATE"], &["replicasets", "controllerrevisions", "jobs"]),
        ),
        (
            Writes::Endpoints,
            rule(&["CREATE", "UPDATE"], &["endpoints", "endpointslices"]),
        ),
    ];
    let webhooks = webhooks.map(|(writes, asked_about)| {
        json!({
            "name": format!("{writes:?}.test.trimtab.dev").to_lowercase(),
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/")},
            "rules": [asked_about, rule(&["CREATE"], &["secrets"])],
            "namespaceSelector": {"matchLabels": {SWITCH: format!("{writes:?}")}},
            "matchConditions": [{
                "name": "manager",
                "expression": "request.dryRun || !('system:masters' in request.userInfo.groups)",
            }],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    });
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "dead",
    )
    .with(json!({"webhooks": webhooks}))
}

pub fn begin(t: &Test, refusal: Refusal) {
    match refusal {
        Refusal::Quota(resource) => {
            t.create(
                object("v1", "ResourceQuota", "none")
                    .with(json!({"spec": {"hard": {resource: "0", "secrets": "0"}}})),
            );
            t.wait("resourcequota/none", "counted", |quota| {
                quota["status"]["used"][resource].is_string()
            });
        }
        Refusal::DeadWebhook(writes) => switch(t, json!(format!("{writes:?}"))),
    }
    wait_until_refused(t, true);
}

pub fn end(t: &Test, refusal: Refusal) {
    match refusal {
        Refusal::Quota(_) => t.delete("resourcequota/none"),
        Refusal::DeadWebhook(_) => switch(t, Value::Null),
    }
    wait_until_refused(t, false);
}

fn switch(t: &Test, value: Value) {
    t.patch(
        &format!("namespace/{}", t.namespace),
        json!({"metadata": {"labels": {SWITCH: value}}}),
    );
}

/// Admission learns of a change through a watch. Every refusal also refuses Secrets, so one trial
/// serves them all.
fn wait_until_refused(t: &Test, refused: bool) {
    let secrets = t.collection("secrets?dryRun=All");
    t.until("admission has seen the change", || {
        let trial = block_on(
            t.client()
                .create(&secrets, &object("v1", "Secret", "trial")),
        );
        if trial.is_err() == refused {
            Ok(())
        } else {
            Err(format!("{trial:?}"))
        }
    });
}
