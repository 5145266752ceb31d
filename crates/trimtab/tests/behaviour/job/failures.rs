use super::*;

#[test]
fn failures_past_the_backoff_limit_fail_the_job() {
    let t = Test::new();
    t.script(|_| failed(1));
    t.create(work(json!({"backoffLimit": 2})));
    wait_end(&t, "Failed", "BackoffLimitExceeded", json!({"failed": 3}));
    assert_eq!(t.list("pods").len(), 3);
    let event = t.wait_event(
        WORK,
        "BackoffLimitExceeded",
        "Job has reached the specified backoff limit",
    );
    assert_eq!(event["type"], "Warning");
}

#[test]
fn restarts_in_place_count_against_the_backoff_limit() {
    let t = Test::new();
    t.create(work(
        json!({"backoffLimit": 3, "template": {"spec": {"restartPolicy": "OnFailure"}}}),
    ));
    let pod = wait_running(&t, 1).remove(0);
    t.wait_status(WORK, json!({"ready": 1}));
    t.set_pod(pod.name(), PodState::Crashing(2));
    t.wait_status(WORK, json!({"active": 1, "ready": 0, "conditions": []}));
    t.set_pod(pod.name(), PodState::Crashing(3));
    wait_end(&t, "Failed", "BackoffLimitExceeded", json!({"failed": 1}));
}

#[test]
fn the_deadline_stops_the_pods_and_the_job_fails_once_they_are_gone() {
    let t = Test::new();
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(work(json!({"parallelism": 2})));
    wait_running(&t, 2);
    t.patch(WORK, json!({"spec": {"activeDeadlineSeconds": 3}}));
    t.wait_condition(WORK, "FailureTarget", "True", "DeadlineExceeded");
    assert!(
        t.wait_status(WORK, json!({"active": 0, "terminating": 2, "failed": 2}))
            .condition("Failed")
            .is_null()
    );
    t.script_shutdown(|_| Shutdown::Exit(0));
    wait_end(
        &t,
        "Failed",
        "DeadlineExceeded",
        json!({"failed": 2, "succeeded": 0}),
    );
    t.wait_event(
        WORK,
        "DeadlineExceeded",
        "Job was active longer than specified deadline",
    );
}

#[test]
fn the_first_matching_rule_of_the_failure_policy_decides() {
    let t = Test::new();
    t.create(work(json!({
        "backoffLimit": 5,
        "podFailurePolicy": {"rules": [
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
            {"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}},
            {
                "action": "FailJob",
                "onExitCodes": {"containerName": "app", "operator": "NotIn", "values": [2]},
            },
        ]},
    })));
    let disrupted = wait_running(&t, 1).remove(0);
    let condition = json!({"status": {"conditions": [{
        "type": "DisruptionTarget",
        "status": "True",
        "lastTransitionTime": ago(0),
    }]}});
    t.patch_strategic(&format!("pod/{}/status", disrupted.name()), condition);
    let mut last = String::new();
    for code in [42, 1, 2, 42] {
        last = wait_running(&t, 1)[0].name().to_owned();
        t.set_pod(&last, failed(code));
    }
    let job = wait_end(&t, "Failed", "PodFailurePolicy", json!({"failed": 3}));
    assert_eq!(
        job.condition("Failed")["message"],
        format!(
            "Container app for pod {}/{last} failed with exit code 42 matching FailJob rule at \
             index 2",
            t.namespace
        )
    );
}

#[test]
fn the_replacement_policy_says_whether_a_terminating_pod_has_failed() {
    for (policy, failures) in [("TerminatingOrFailed", 1), ("Failed", 0)] {
        let t = Test::new();
        t.script_shutdown(|_| Shutdown::Hold);
        t.create(work(json!({"podReplacementPolicy": policy})));
        let pod = wait_running(&t, 1).remove(0);
        t.delete(&pod.target());
        t.wait_status(WORK, json!({"terminating": 1, "failed": failures}));
        if policy == "Failed" {
            t.barrier();
            assert_eq!(t.list("pods").len(), 1);
            t.set_pod(pod.name(), failed(137));
            t.wait_status(WORK, json!({"terminating": 0, "failed": 1, "active": 1}));
        }
    }
}
