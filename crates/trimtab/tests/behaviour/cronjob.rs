//! No test waits for a minute to turn. It moves `lastScheduleTime` back, so that a run is due at
//! once.

use jiff::Timestamp;

use crate::support::*;

const TICK: &str = "cronjob/tick";
const RESCHEDULED: &str = "trimtab.dev/rescheduled";
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// A daily schedule in UTC, and its last run, which was this many hours ago.
fn daily(hours_ago: i64) -> (String, Timestamp) {
    let second = ago(hours_ago * HOUR).as_second() / 60 * 60;
    (
        format!("{} {} * * ?", second / 60 % 60, second / HOUR % 24),
        Timestamp::from_second(second).expect("a time"),
    )
}

fn job_name(run: Timestamp) -> String {
    format!("tick-{}", run.as_second() / 60)
}

/// Makes a CronJob whose last run was long ago, and returns the run that it missed last.
fn overdue(t: &Test, spec: Value) -> Timestamp {
    let (schedule, run) = daily(6);
    let spec = json!({"timeZone": "Etc/UTC", "suspend": false}).with(spec);
    t.create(
        cron_job("tick", &schedule)
            .with(json!({"spec": spec}))
            .with(json!({"spec": {"suspend": true}})),
    );
    t.patch(
        "cronjob/tick/status",
        json!({"status": {"lastScheduleTime": ago(400 * DAY)}}),
    );
    t.patch(TICK, json!({"spec": {"suspend": spec["suspend"]}}));
    run
}

/// Changes the schedule so that another run is due. That alone starts no run of the past. With
/// upstream the next edit does, and with trimtab an earlier time in its annotation.
fn reschedule(t: &Test, hours_ago: i64) -> Timestamp {
    let (schedule, run) = daily(hours_ago);
    // An edit between its two writes makes upstream lose the Job, so nothing may be left to wake
    // it.
    t.wait_list("jobs", "each runs or has ended", |jobs| {
        jobs.iter()
            .all(|job| job.int("/status/ready") == 1 || job.items("/status/conditions").len() == 2)
    });
    t.wait_quiet();
    t.patch(TICK, json!({"spec": {"schedule": schedule}}));
    let long_ago = ago(9 * DAY + hours_ago);
    if Which::under_test() == Which::Trimtab {
        t.wait(TICK, "the change is noted", |it| {
            it.annotation(RESCHEDULED) > &*ago(HOUR).to_string()
        });
    }
    t.patch(
        TICK,
        json!({"metadata": {"annotations": {RESCHEDULED: long_ago}}}),
    );
    run
}

#[track_caller]
fn wait_active(t: &Test, runs: &[Timestamp]) -> Value {
    let wanted: Vec<_> = runs.iter().copied().map(job_name).collect();
    t.wait(TICK, &format!("active: {wanted:?}"), |it| {
        it.items("/status/active")
            .iter()
            .map(|job| job.text("/name"))
            .eq(&wanted)
    })
}

#[track_caller]
fn finish(t: &Test, run: Timestamp, code: i32) {
    let pods = t.wait_count(&format!("pods?labelSelector=job-name={}", job_name(run)), 1);
    t.set_pod(pods[0].name(), PodState::Exited(code));
    wait_active(t, &[]);
}

#[test]
fn of_many_missed_runs_the_latest_starts_under_a_name_made_from_its_time() {
    let t = Test::new();
    let metadata = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
    let run = overdue(&t, json!({"jobTemplate": {"metadata": metadata}}));
    let tick = wait_active(&t, &[run]);
    let job = t.wait_count("jobs", 1).remove(0);
    assert_eq!(job["metadata"]["labels"], metadata["labels"]);
    assert_eq!(
        job["metadata"]["annotations"],
        json!({"note": "b", "batch.kubernetes.io/cronjob-scheduled-timestamp": run})
    );
    assert_eq!(
        job["metadata"]["ownerReferences"],
        json!([tick.owner_reference()])
    );
    tick["status"].assert_has(json!({"lastScheduleTime": run, "active": [
        {"apiVersion": "batch/v1", "kind": "Job", "namespace": t.namespace, "uid": job.uid()}]}));
    t.wait_event(TICK, "TooManyMissedTimes", "too many missed start times");
    let event = t.wait_event(
        TICK,
        "SuccessfulCreate",
        &format!("Created job {}", job.name()),
    );
    event.assert_has(json!({"source": {"component": "cronjob-controller"}}));

    finish(&t, run, 0);
    t.wait_status(
        TICK,
        json!({"lastSuccessfulTime": t.get(&job.target())["status"]["completionTime"]}),
    );
    t.wait_event(
        TICK,
        "SawCompletedJob",
        &format!("Saw completed job: {}, condition: Complete", job.name()),
    );
    t.wait_event(&job.target(), "Completed", "");
    t.assert_settled(TICK);
}

#[test]
fn a_run_starts_when_its_time_comes() {
    let t = Test::new();
    let tick = t.create(cron_job("tick", "@every 3s"));
    let job = t
        .wait_list("jobs", "one", |jobs| !jobs.is_empty())
        .remove(0);
    assert!(born(&job) - born(&tick) >= 3);
}

#[test]
fn the_schedule_is_read_in_its_time_zone() {
    let t = Test::new();
    let in_utc = overdue(&t, json!({"timeZone": "Asia/Kolkata"}));
    let run = in_utc - jiff::SignedDuration::from_mins(330);
    wait_active(&t, &[run]);
    let stamp = t.list("jobs")[0]
        .annotation("batch.kubernetes.io/cronjob-scheduled-timestamp")
        .to_owned();
    assert!(
        stamp.ends_with(":00+05:30") && stamp.parse::<Timestamp>().unwrap() == run,
        "{stamp}"
    );
}

#[test]
fn a_new_schedule_starts_no_run_of_the_past() {
    let t = Test::new();
    let first = overdue(&t, json!({}));
    wait_active(&t, &[first]);
    finish(&t, first, 0);
    t.barrier();
    t.patch(TICK, json!({"spec": {"schedule": daily(5).0}}));
    t.barrier();
    assert_eq!(names(&t.list("jobs")), [job_name(first)]);

    if upstream_differs("a later edit or a restart starts that run") {
        return;
    }
    let image = json!([{
        "op": "replace",
        "path": "/spec/jobTemplate/spec/template/spec/containers/0/image",
        "value": "app:2",
    }]);
    t.try_patch(TICK, Patch::Json, image).unwrap();
    t.patch(TICK, json!({"metadata": {"annotations": null}}));
    let tick = t.wait(TICK, "the change is noted again", |it| {
        !it.annotation(RESCHEDULED).is_empty()
    });
    t.wait_quiet();
    assert_eq!(names(&t.list("jobs")), [job_name(first)]);
    assert_eq!(tick["status"]["lastScheduleTime"], json!(first));

    // A new process knows as little as the manager after a restart.
    let planned = t
        .plan(&["--controllers=cronjob", "--output=json"])
        .output()
        .unwrap();
    let planned: Value = serde_json::from_slice(&planned.stdout).unwrap();
    assert!(
        planned["writes"].is_array() && !planned["writes"].to_string().contains(&t.namespace),
        "{planned:#}"
    );
}

#[test]
fn a_fixed_hour_that_the_clocks_repeat_runs_once() {
    // Both zones repeat 02:30. Of their two days, the later is less than a year ago however the
    // dates shift.
    let last_put_back = |name: &'static str| {
        let zone = jiff::tz::TimeZone::get(name).unwrap();
        let change = zone
            .preceding(ago(HOUR))
            .find(|change| change.dst().is_std())
            .unwrap()
            .timestamp();
        (change.to_zoned(zone), name)
    };
    let (put_back, zone) = last_put_back("Europe/Berlin").max(last_put_back("Australia/Sydney"));
    let [first, second] =
        [-30, 30].map(|minutes| put_back.timestamp() + jiff::SignedDuration::from_mins(minutes));
    let t = Test::new();

    let schedule = format!("30 2 {} {} *", put_back.day(), put_back.month());
    overdue(
        &t,
        json!({"timeZone": zone, "schedule": schedule, "suspend": true}),
    );
    let last_ran = |time: Timestamp| {
        t.patch(
            "cronjob/tick/status",
            json!({"status": {"lastScheduleTime": time}}),
        )
    };

    last_ran(first);
    t.patch(TICK, json!({"spec": {"suspend": false}}));
    if upstream_differs("it runs again in the repeated hour") {
        wait_active(&t, &[second]);
        return;
    }
    t.barrier();
    assert_eq!(t.list("jobs").len(), 0);

    last_ran(first - jiff::SignedDuration::from_hours(24));
    wait_active(&t, &[first]);
}

#[test]
fn a_running_job_is_not_replaced_while_its_successor_is_refused() {
    if upstream_differs("it deletes the running Job first") {
        return;
    }
    let t = Test::new();
    let first = overdue(&t, json!({"concurrencyPolicy": "Replace"}));
    wait_active(&t, &[first]);
    t.set_refused(Operation::Create, "jobs", true);

    let second = reschedule(&t, 5);
    t.wait_event(TICK, "FailedCreate", REFUSED);
    assert_eq!(names(&t.list("jobs")), [job_name(first)]);

    t.set_refused(Operation::Create, "jobs", false);
    wait_active(&t, &[second]);
    assert_eq!(names(&t.list("jobs")), [job_name(second)]);
}

#[test]
fn a_running_job_makes_room_for_its_successor_in_a_full_quota() {
    let t = Test::new();
    let one = json!({"count/jobs.batch": "1"});
    let first = overdue(&t, json!({"concurrencyPolicy": "Replace"}));
    wait_active(&t, &[first]);
    t.enforce_quota("jobs", one.clone());
    t.wait_status("quota/jobs", json!({"used": one}));

    wait_active(&t, &[reschedule(&t, 5)]);
}

#[test]
fn the_concurrency_policy_decides_what_becomes_of_a_job_that_still_runs() {
    let t = Test::new();
    let first = overdue(&t, json!({}));
    wait_active(&t, &[first]);
    let second = reschedule(&t, 5);
    wait_active(&t, &[first, second]);

    t.patch(TICK, json!({"spec": {"concurrencyPolicy": "Replace"}}));
    let third = reschedule(&t, 4);
    wait_active(&t, &[third]);
    t.wait_event(
        TICK,
        "SuccessfulDelete",
        &format!("Deleted job {}", job_name(first)),
    );

    t.patch(TICK, json!({"spec": {"concurrencyPolicy": "Forbid"}}));
    let fourth = reschedule(&t, 3);
    t.wait_event(TICK, "JobAlreadyActive", "concurrency policy is Forbid");
    assert_eq!(names(&t.list("jobs")), [job_name(third)]);
    t.delete(&format!("job/{}", job_name(third)));
    t.wait_event(
        TICK,
        "MissingJob",
        &format!("Active job went missing: {}", job_name(third)),
    );
    wait_active(&t, &[fourth]);
}

#[test]
fn nothing_starts_while_suspended_or_past_the_starting_deadline() {
    let t = Test::new();
    let run = overdue(&t, json!({"suspend": true}));
    t.barrier();
    t.patch(
        TICK,
        json!({"spec": {"suspend": false, "startingDeadlineSeconds": HOUR}}),
    );
    t.barrier();
    assert_eq!(t.list("jobs").len(), 0);
    t.patch(TICK, json!({"spec": {"startingDeadlineSeconds": 7 * HOUR}}));
    wait_active(&t, &[run]);
}

#[test]
fn only_the_newest_finished_jobs_are_kept() {
    let t = Test::new();
    let limits = json!({"successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0});
    let first = overdue(
        &t,
        limits.with(json!({"jobTemplate": {"spec": {"backoffLimit": 0}}})),
    );
    finish(&t, first, 0);
    finish(&t, reschedule(&t, 5), 1);
    let last = reschedule(&t, 4);
    finish(&t, last, 0);
    t.wait_list("jobs", "the last success", |jobs| {
        names(jobs) == [job_name(last)]
    });
}

#[test]
fn a_job_that_the_status_forgot_is_put_back_and_not_started_again() {
    if upstream_differs("it warns of an unexpected Job, and under Forbid starts the next beside it")
    {
        return;
    }
    let t = Test::new();
    let run = overdue(&t, json!({"concurrencyPolicy": "Forbid"}));
    wait_active(&t, &[run]);
    let jobs = t.record("jobs");
    // As after a crash between the two writes, with the next run due by now.
    t.patch(TICK, json!({"spec": {"suspend": true}}));
    reschedule(&t, 5);
    t.patch(
        "cronjob/tick/status",
        json!({"status": {"active": null, "lastScheduleTime": ago(2 * DAY)}}),
    );
    t.patch(TICK, json!({"spec": {"suspend": false}}));
    assert_eq!(
        wait_active(&t, &[run])["status"]["lastScheduleTime"],
        json!(run)
    );
    t.wait_event(TICK, "JobAlreadyActive", "Forbid");
    assert_eq!(jobs.created().len(), 0);
}

#[test]
fn a_job_made_by_hand_is_not_taken_for_a_scheduled_one() {
    let t = Test::new();
    t.create(cron_job("tick", &daily(6).0).with(json!({"spec": {"timeZone": "Etc/UTC"}})));
    t.kubectl("create job by-hand --from=cronjob/tick");
    t.wait_event(TICK, "UnexpectedJob", "did not create or forgot: by-hand");
    assert_eq!(t.get(TICK)["status"], json!({}));
}

#[test]
fn a_schedule_that_never_comes_gives_a_warning() {
    let t = Test::new();
    overdue(&t, json!({"schedule": "0 0 30 2 *"}));
    assert_eq!(
        t.wait_event(TICK, "InvalidSchedule", "0 0 30 2 *")["type"],
        "Warning"
    );
    assert_eq!(t.list("jobs").len(), 0);
}
