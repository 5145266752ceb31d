//! Making the API server refuse a manager's writes.

use serde_json::json;

use super::{Object, Test, block_on, object};

/// The label that puts a namespace under its policy. Admission sees a namespace change much sooner than a policy's.
const SWITCH: &str = "test.trimtab.dev/no-pod-deletes";

impl Test {
    /// Makes admission refuse, or allow again, every deletion of a pod in this namespace. `witness` is an existing pod.
    #[track_caller]
    pub fn deny_pod_deletes(&self, deny: bool, witness: &str) {
        let kind = |kind| object("admissionregistration.k8s.io/v1", kind, "no-pod-deletes");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]});
        self.apply(kind("ValidatingAdmissionPolicy").with(json!({"spec": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {SWITCH: "true"}}},
            "validations": [{"expression": "false", "message": "pods stay"}],
        }})));
        let binding = json!({"spec": {"policyName": "no-pod-deletes", "validationActions": ["Deny"]}});
        self.apply(kind("ValidatingAdmissionPolicyBinding").with(binding));
        self.patch(
            &format!("namespace/{}", self.namespace),
            json!({"metadata": {"labels": {SWITCH: deny.to_string()}}}),
        );

        let witness = self.path(&format!("pod/{witness}"));
        self.until("the policy takes effect", || {
            let trial = block_on(self.client().delete(&witness, &json!({"dryRun": ["All"]})));
            let denied = trial.as_ref().is_err_and(|error| error.to_string().contains("pods stay"));
            if denied == deny { Ok(()) } else { Err(format!("{:?}", trial.map(drop))) }
        });
    }
}
