mod failures;
mod indexed;

use crate::support::*;

const WORK: &str = "job/work";
const TRACKING: &str = "batch.kubernetes.io/job-tracking";

fn work(spec: Value) -> Value {
    job("work").with(json!({"spec": spec}))
}

/// A failure so long ago that its backoff has passed.
fn failed(code: i32) -> PodState {
    PodState::ExitedAt(code, "2020-01-01T00:00:00Z".parse().expect("a time"))
}

fn is_tracked(pod: &Value) -> bool {
    pod.has(&json!({"metadata": {"finalizers": [TRACKING]}}))
}

/// Waits until exactly this many pods are running, and returns them.
#[track_caller]
fn wait_running(t: &Test, n: usize) -> Vec<Value> {
    let running = |pod: &Value| pod.is_active() && pod.is_ready();
    let pods = t.wait_list("pods", &format!("{n} running"), |pods| {
        count(pods, running) == n && count(pods, Value::is_active) == n
    });
    pods.into_iter().filter(running).collect()
}

/// Waits for the end, which is announced by an interim condition and leaves nothing uncounted.
#[track_caller]
fn wait_end(t: &Test, kind: &str, reason: &str, counts: Value) -> Value {
    t.wait_condition(WORK, kind, "True", reason);
    let job = t.get(WORK);
    let interim = if kind == "Complete" {
        "SuccessCriteriaMet"
    } else {
        "FailureTarget"
    };
    job.condition(interim).assert_has(
        json!({"status": "True", "reason": reason, "message": job.condition(kind)["message"]}),
    );
    job["status"].assert_has(counts.with(json!({"active": 0, "ready": 0, "terminating": 0})));
    assert_eq!(job["status"]["uncountedTerminatedPods"], json!({}));
    assert_eq!(
        job["status"]["completionTime"].is_string(),
        kind == "Complete"
    );
    t.wait_list("pods", "none is tracked", |pods| {
        !pods.iter().any(is_tracked)
    });
    job
}

#[test]
fn a_job_runs_its_completions_within_its_parallelism_and_counts_each_pod_once() {
    let t = Test::new();
    let pods = t.record("pods");
    let job = t.create(work(json!({"completions": 7, "parallelism": 3})));
    let first = wait_running(&t, 3).remove(0);
    assert!(is_tracked(&first) && first.name().starts_with("work-"));
    assert_eq!(
        first["metadata"]["ownerReferences"],
        json!([job.owner_reference()])
    );
    assert_eq!(
        first["metadata"]["labels"],
        job["spec"]["template"]["metadata"]["labels"]
    );
    assert!(
        t.wait_status(WORK, json!({"active": 3, "ready": 3}))["status"]["startTime"].is_string()
    );

    // A pod that is deleted right after its success has still succeeded.
    t.set_pod(first.name(), PodState::Exited(0));
    t.delete(&first.target());
    t.script(|_| PodState::Exited(0));
    let done = wait_end(
        &t,
        "Complete",
        "CompletionsReached",
        json!({"succeeded": 7, "failed": 0}),
    );
    assert_eq!(
        done.condition("Complete")["message"],
        "Reached expected number of succeeded pods"
    );
    assert_eq!(
        (
            pods.created().len(),
            pods.peak(|pods| count(pods, Value::is_active))
        ),
        (7, 3)
    );
    t.wait_event(WORK, "Completed", "Job completed")
        .assert_has(json!({"source": {"component": "job-controller"}}));
    t.assert_settled(WORK);
}

#[test]
fn without_completions_the_first_success_lets_the_rest_run_out() {
    let t = Test::new();
    t.create(work(json!({"parallelism": 2})));
    let pods = wait_running(&t, 2);
    t.set_pod(pods[0].name(), PodState::Exited(0));
    t.wait_status(WORK, json!({"succeeded": 1, "active": 1, "conditions": []}));
    t.set_pod(pods[1].name(), PodState::Exited(1));
    wait_end(
        &t,
        "Complete",
        "CompletionsReached",
        json!({"succeeded": 1, "failed": 1}),
    );
    assert_eq!(t.list("pods").len(), 2);
}

#[test]
fn pods_removed_by_suspending_or_by_lower_parallelism_are_no_failures() {
    let t = Test::new();
    t.create(work(
        json!({"parallelism": 3, "completions": 3, "backoffLimit": 0, "suspend": true}),
    ));
    t.wait_condition(WORK, "Suspended", "True", "JobSuspended");
    assert!(t.get(WORK)["status"]["startTime"].is_null() && t.list("pods").is_empty());
    t.wait_event(WORK, "Suspended", "Job suspended");

    t.patch(WORK, json!({"spec": {"suspend": false}}));
    wait_running(&t, 3);
    t.wait_condition(WORK, "Suspended", "False", "JobResumed");
    t.wait_event(WORK, "Resumed", "Job resumed");
    t.patch(WORK, json!({"spec": {"parallelism": 1}}));
    t.wait_count("pods", 1);
    t.patch(WORK, json!({"spec": {"suspend": true}}));
    t.wait_count("pods", 0);
    t.wait_condition(WORK, "Suspended", "True", "JobSuspended");

    t.script(|_| PodState::Exited(0));
    t.patch(WORK, json!({"spec": {"suspend": false, "parallelism": 3}}));
    wait_end(
        &t,
        "Complete",
        "CompletionsReached",
        json!({"succeeded": 3, "failed": 0}),
    );
}

#[test]
fn a_job_of_another_controller_is_left_alone() {
    let t = Test::new();
    t.create(job("theirs").with(json!({"spec": {"managedBy": "example.com/queue"}})));
    t.create(work(json!({"managedBy": "kubernetes.io/job-controller"})));
    t.wait_status(WORK, json!({"ready": 1}));
    t.barrier();
    assert_eq!(
        (t.list("pods").len(), &t.get("job/theirs")["status"]),
        (1, &json!({}))
    );
}

#[test]
fn the_finalizer_comes_off_pods_that_no_job_counts() {
    let t = Test::new();
    t.create(
        pod("stray", "none")
            .with(json!({"metadata": {"finalizers": [TRACKING, "example.com/keep"]}})),
    );
    t.wait("pod/stray", "only the other finalizer", |pod| {
        pod["metadata"]["finalizers"] == json!(["example.com/keep"])
    });

    t.create(work(json!({})));
    let first = wait_running(&t, 2).into_iter().find(is_tracked).unwrap();
    t.patch(
        &first.target(),
        json!({"metadata": {"labels": {"batch.kubernetes.io/controller-uid": null}}}),
    );
    t.wait(&first.target(), "released", |pod| {
        pod.controller().is_null() && !is_tracked(pod)
    });
    wait_running(&t, 3);
    t.delete(WORK);
    t.wait_list("pods", "none is tracked", |pods| {
        !pods.iter().any(is_tracked)
    });
}

#[test]
fn a_finished_job_is_deleted_when_its_time_to_live_is_over() {
    let t = Test::new();
    t.script(|pod| {
        if pod.label("app") == Some("running") {
            PodState::Ready
        } else {
            PodState::Exited(0)
        }
    });
    for (name, seconds) in [("running", 0), ("kept", 3600), ("brief", 2)] {
        let held = json!({"finalizers": ["example.com/hold"]});
        t.create(
            job(name).with(json!({"metadata": held, "spec": {"ttlSecondsAfterFinished": seconds}})),
        );
    }
    let brief = t.wait("job/brief", "deleted", Value::is_terminating);
    let second = |pointer| {
        brief
            .text(pointer)
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    assert!(second("/metadata/deletionTimestamp") - second("/status/completionTime") >= 2);
    t.wait_condition("job/kept", "Complete", "True", "CompletionsReached");
    assert!(!t.get("job/running").is_terminating() && !t.get("job/kept").is_terminating());

    t.patch("job/kept", json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    t.wait("job/kept", "deleted", Value::is_terminating);
}
