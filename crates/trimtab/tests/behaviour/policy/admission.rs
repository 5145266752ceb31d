use crate::support::*;

/// It has no binding, and so is never enforced.
pub fn policy(t: &Test, validations: Value) -> Value {
    let rule = json!({
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["replicasets", "deployments"],
    });
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        &t.unique("policy"),
    )
    .with(json!({"spec": {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": validations,
    }}))
}

#[test]
fn a_policys_status_follows_its_generation_and_names_undefined_fields() {
    let t = Test::new();
    let target = t
        .create(policy(
            &t,
            json!([
                {
                    "expression": "object.spec.replicas > 1 && object.metadata.labels.any == \
                        params.data.any",
                },
                {"expression": "object.replicas > 1"},
                {
                    "expression": "has(oldObject.spec.paused)",
                    "messageExpression": "'é' +\n params.text",
                },
            ]),
        ))
        .target();

    let checked = t.wait_status(&target, json!({"observedGeneration": 1}));

    let both = |error: &str| {
        ["Deployment", "ReplicaSet"]
            .map(|kind| format!("apps/v1, Kind={kind}: {error}\n"))
            .join("\n")
    };
    let paused =
        "ERROR: <input>:1:4: undefined field 'paused'\n | has(oldObject.spec.paused)\n | ...^";
    assert_eq!(
        checked["status"]["typeChecking"]["expressionWarnings"],
        json!([
            {
                "fieldRef": "spec.validations[1].expression",
                "warning": both(
                    "ERROR: <input>:1:7: undefined field 'replicas'\n | object.replicas > 1\n | \
                     ......^"
                ),
            },
            {
                "fieldRef": "spec.validations[2].expression",
                "warning": format!("apps/v1, Kind=ReplicaSet: {paused}\n"),
            },
            {
                "fieldRef": "spec.validations[2].messageExpression",
                "warning": both(
                    "ERROR: <input>:2:8: undefined field 'text'\n |  params.text\n | .......^"
                ),
            },
        ])
    );

    t.patch(
        &target,
        json!({"spec": {"validations": [{"expression": "object.spec.replicas > 1"}]}}),
    );
    assert_eq!(
        t.wait_status(&target, json!({"observedGeneration": 2}))["status"]["typeChecking"],
        Value::Null
    );
}
