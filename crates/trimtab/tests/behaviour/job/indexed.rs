use super::*;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

fn indexed(completions: i64, spec: Value) -> Value {
    work(
        json!({
            "completionMode": "Indexed",
            "completions": completions,
            "parallelism": completions,
        })
        .with(spec),
    )
}

fn index_of(pod: &PodInfo) -> u32 {
    pod.annotation(INDEX)
        .and_then(|index| index.parse().ok())
        .unwrap_or(u32::MAX)
}

#[test]
fn each_index_runs_once_and_knows_its_number() {
    let t = Test::new();
    t.script(|pod| {
        if matches!(index_of(pod), 3 | u32::MAX) {
            PodState::Ready
        } else {
            PodState::Exited(0)
        }
    });
    let init = json!([{
        "name": "init",
        "image": "init",
        "env": [{"name": "JOB_COMPLETION_INDEX", "value": "mine"}],
    }]);
    let job = t.create(indexed(
        6,
        json!({"parallelism": 4, "template": {"spec": {"initContainers": init}}}),
    ));
    t.wait_status(
        WORK,
        json!({"completedIndexes": "0-2,4,5", "succeeded": 5, "active": 1}),
    );
    let third = wait_running(&t, 1).remove(0);
    third.assert_has(json!({
        "metadata": {"generateName": "work-3-", "labels": {INDEX: "3"}},
        "spec": {"hostname": "work-3"},
    }));
    let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.labels['{INDEX}']")});
    assert_eq!(
        third["spec"]["containers"][0]["env"],
        json!([{"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": field}}])
    );
    assert_eq!(third["spec"]["initContainers"][0]["env"], init[0]["env"]);

    // An orphan is adopted, and then removed for having no index.
    t.create(
        pod("stranger", "work").with(json!({"metadata": job["spec"]["template"]["metadata"]})),
    );
    t.wait_gone("pod/stranger");
    t.set_pod(third.name(), PodState::Exited(0));
    wait_end(
        &t,
        "Complete",
        "CompletionsReached",
        json!({"completedIndexes": "0-5", "succeeded": 6, "failed": 0}),
    );
    assert_eq!(t.list("pods").len(), 6);
}

#[test]
fn each_index_has_its_own_backoff_limit() {
    let t = Test::new();
    t.script(|pod| match index_of(pod) {
        1 => failed(1),
        2 => failed(42),
        _ => PodState::Exited(0),
    });
    let rules = json!([{"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [42]}}]);
    t.create(indexed(
        4,
        json!({"backoffLimitPerIndex": 2, "podFailurePolicy": {"rules": rules}}),
    ));
    let counts =
        json!({"completedIndexes": "0,3", "failedIndexes": "1,2", "succeeded": 2, "failed": 4});
    assert_eq!(
        wait_end(&t, "Failed", "FailedIndexes", counts).condition("Failed")["message"],
        "Job has failed indexes"
    );
    let retries = t.list(&format!("pods?labelSelector={INDEX}=1"));
    let mut seen: Vec<_> = retries
        .iter()
        .map(|pod| pod.annotation("batch.kubernetes.io/job-index-failure-count"))
        .collect();
    seen.sort_unstable();
    assert_eq!(seen, ["0", "1", "2"]);
}

#[test]
fn too_many_failed_indexes_stop_the_rest() {
    let t = Test::new();
    t.script(|pod| {
        if index_of(pod) < 2 {
            failed(1)
        } else {
            PodState::Ready
        }
    });
    t.create(indexed(
        3,
        json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 1}),
    ));
    let job = wait_end(
        &t,
        "Failed",
        "MaxFailedIndexesExceeded",
        json!({"failed": 3}),
    );
    assert!(job.text("/status/failedIndexes").starts_with('0'));
}

#[test]
fn the_success_policy_ends_a_job_early() {
    let t = Test::new();
    t.script(|pod| {
        if [0, 3].contains(&index_of(pod)) {
            PodState::Exited(0)
        } else {
            PodState::Ready
        }
    });
    let rules =
        json!([{"succeededIndexes": "4"}, {"succeededIndexes": "0-2", "succeededCount": 2}]);
    t.create(indexed(5, json!({"successPolicy": {"rules": rules}})));
    t.wait_status(
        WORK,
        json!({"completedIndexes": "0,3", "ready": 3, "conditions": []}),
    );
    t.set_pod(wait_running(&t, 3)[0].name(), PodState::Exited(0));
    let job = wait_end(
        &t,
        "Complete",
        "SuccessPolicy",
        json!({"completedIndexes": "0,1,3", "succeeded": 3}),
    );
    assert_eq!(
        job.condition("Complete")["message"],
        "Matched rules at index 1"
    );
}

#[test]
fn an_indexed_job_can_shrink() {
    let t = Test::new();
    t.script(|pod| {
        if index_of(pod) == 3 {
            PodState::Exited(0)
        } else {
            PodState::Ready
        }
    });
    t.create(indexed(4, json!({})));
    t.wait_status(WORK, json!({"completedIndexes": "3", "active": 3}));
    t.patch(WORK, json!({"spec": {"completions": 2, "parallelism": 2}}));
    t.wait_status(
        WORK,
        json!({"completedIndexes": "", "succeeded": 0, "failed": 0, "active": 2}),
    );
    assert!(
        wait_running(&t, 2)
            .iter()
            .map(|pod| pod.annotation(INDEX))
            .eq(["0", "1"])
    );
}

#[test]
fn an_index_that_is_refused_holds_up_no_other() {
    if upstream_differs("it always begins with the lowest index, and stops at its refusal") {
        return;
    }
    let t = Test::new();
    t.script(|_| PodState::Exited(0));
    t.set_refused_if(
        Operation::Create,
        "pods",
        "object.metadata.generateName == 'work-0-'",
        true,
    );
    t.create(indexed(5, json!({"parallelism": 2})));
    t.wait_status(WORK, json!({"completedIndexes": "1-4"}));
    t.delete(WORK);
}
