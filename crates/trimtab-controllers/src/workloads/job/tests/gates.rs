//! What the gates and the releases change.

use trimtab_api::Blob;

use super::*;
use crate::{
    conditions::TRUE,
    views::{job::SuccessRule, pod::DELETION_COST},
    workloads::job::conditions::{FAILURE_TARGET, condition},
};

fn with_gates(job_managed_by: bool, job_pod_replacement_policy: bool) -> Features {
    Features {
        job_managed_by,
        job_pod_replacement_policy,
        ..Features::of(33)
    }
}

fn status_of(plan: &Plan) -> Status {
    plan.statuses()[0].field(STATUS).unwrap()
}

fn conditions_of(plan: &Plan) -> String {
    let conditions = status_of(plan).conditions;
    Vec::from_iter(conditions.iter().map(|it| it.kind.as_str())).join(" ")
}

#[test]
fn without_its_gate_the_replacement_policy_is_ignored_and_nothing_counts_as_terminating() {
    let job = job(|spec| spec.replacement = Replacement::Failed);
    for (is_on, writes, terminating) in [(true, "", Some(1)), (false, "create", None)] {
        let plan = planned_with(&job, pods("0 0-"), &with_gates(true, is_on));
        assert_eq!(writes_of(&plan).join(", "), writes);
        assert_eq!(status_of(&plan).terminating, terminating);
    }
}

#[test]
fn without_either_gate_the_end_does_not_wait_for_terminating_pods() {
    let failing = condition(FAILURE_TARGET, TRUE, "DeadlineExceeded", "", NOW);
    let job = job(|_| {}).with(
        STATUS,
        Status {
            conditions: vec![failing],
            ..Status::default()
        },
    );
    let counted = child("a", false).with(DELETED, Some(NOW)).pod(|_| {});
    for (features, expected) in [
        (with_gates(true, false), "FailureTarget"),
        (with_gates(false, true), "FailureTarget"),
        (with_gates(false, false), "FailureTarget Failed"),
    ] {
        let plan = planned_with(&job, vec![counted.clone()], &features);
        assert_eq!(conditions_of(&plan), expected);
    }
}

#[test]
fn without_either_gate_only_a_success_policy_brings_success_criteria_met() {
    let done = Status {
        succeeded: 3,
        ..Status::default()
    };
    let plain = job(|_| {}).with(STATUS, done.clone());
    let rule = SuccessRule {
        indexes: None,
        count: Some(3),
    };
    let with_policy = job(|spec| spec.success_policy.rules = vec![rule]).with(STATUS, done);
    for (job, features, expected) in [
        (
            &plain,
            with_gates(false, true),
            "SuccessCriteriaMet Complete",
        ),
        (&plain, with_gates(false, false), "Complete"),
        (
            &with_policy,
            with_gates(false, false),
            "SuccessCriteriaMet Complete",
        ),
    ] {
        assert_eq!(
            conditions_of(&planned_with(job, Vec::new(), &features)),
            expected
        );
    }
}

#[test]
fn from_1_36_suspending_clears_the_start_time() {
    let started = Some(NOW.plus_seconds(-60));
    let running = Status {
        start_time: started,
        ..Status::default()
    };
    let job = job(|spec| spec.suspend = true).with(STATUS, running);
    for (minor, expected) in [(35, started), (36, None)] {
        let plan = planned_with(&job, Vec::new(), &Features::of(minor));
        assert_eq!(conditions_of(&plan), "Suspended");
        assert_eq!(status_of(&plan).start_time, expected);
    }
}

#[test]
fn a_field_is_unknown_until_the_release_that_has_it() {
    let scheduled = job(|spec| spec.scheduling = Blob::new(&[0x0a, 0]));
    for (job, minor, warns) in [
        (scheduled.clone(), 36, true),
        (scheduled.clone(), 37, false),
        (scheduled.with(UNKNOWN_FIELD, 1), 37, true),
    ] {
        let plan = planned_with(&job, Vec::new(), &Features::of(minor));
        assert_eq!(warnings(&plan) == ["UnknownField"], warns, "1.{minor}");
    }
}

#[test]
fn a_pods_deletion_cost_means_nothing_to_a_job() {
    let cheap = child("cheap", false).with(ANNOTATIONS, Map::from_iter([(DELETION_COST, "-1")]));
    let restarted = child("restarted", false).pod(|pod| pod.restarts = (1, 0));
    let plan = planned(
        &job(|spec| spec.parallelism = Some(1)),
        vec![cheap.pod(|_| {}), restarted],
    );
    assert_eq!(writes_of(&plan), ["delete restarted"]);
}

#[test]
fn the_running_pods_stay_active_during_a_backoff() {
    let failed = child("failed", true).pod(|pod| {
        pod.phase = Phase::Failed;
        pod.ready = Default::default();
        pod.ready_changed = Some(NOW);
    });
    let plan = planned(
        &job(|_| {}),
        vec![failed, child("running", true).pod(|_| {})],
    );
    assert_eq!((plan.writes().len(), status_of(&plan).active), (0, 1));
}
