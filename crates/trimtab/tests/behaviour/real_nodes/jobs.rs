//! Jobs whose containers really exit.

use super::apps::*;
use super::cluster::Kubeadm;
use crate::support::*;

fn job_of(name: &str, script: &str, spec: Value) -> Value {
    let script = running(container("app", script));
    job(name).with(script).with(json!({"spec": spec}))
}

fn on_exit_code(code: u8, action: &str) -> Value {
    json!({"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]})
}

pub fn failure_policies_read_real_exit_codes(_: &Kubeadm, t: &Test) {
    t.create(job_of("with-sidecar", "true", json!({})).with(with_helpers()));
    let fatal = json!({"podFailurePolicy": on_exit_code(42, "FailJob")});
    t.create(job_of("fatal", "exit 42", fatal));
    let indexed = json!({
        "completionMode": "Indexed",
        "completions": 2,
        "parallelism": 2,
        "backoffLimitPerIndex": 3,
        "podFailurePolicy": on_exit_code(1, "FailIndex"),
    });
    t.create(job_of("indexed", "exit $JOB_COMPLETION_INDEX", indexed));
    let in_place = pod_spec(json!({"restartPolicy": "OnFailure"}));
    t.create(job_of("crashing", "false", json!({"backoffLimit": 1})).with(in_place));

    t.wait_condition("job/with-sidecar", "Complete", "True", "CompletionsReached");
    t.wait_condition("job/fatal", "Failed", "True", "PodFailurePolicy");
    t.wait_status("job/fatal", json!({"failed": 1}));
    t.wait_condition("job/indexed", "Failed", "True", "FailedIndexes");
    let indexes = json!({"completedIndexes": "0", "failedIndexes": "1", "failed": 1});
    t.wait_status("job/indexed", indexes);
    t.wait_condition("job/crashing", "Failed", "True", "BackoffLimitExceeded");
    t.wait_count("pods?labelSelector=app=crashing", 0);
}
