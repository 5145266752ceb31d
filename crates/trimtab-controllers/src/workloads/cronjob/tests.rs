use trimtab_api::{Map, Str};
use trimtab_runtime::plan::Read;

use super::{
    jobs::{job_for, job_name},
    *,
};
use crate::{
    testing::{GENERATION, NOW, TestObject, UNKNOWN_FIELD, warnings, writes_of},
    views::{
        cronjob::{Concurrency, RESCHEDULED, SPEC, Spec, Status},
        job::SCHEDULED_TIME,
    },
};

/// `NOW` is 08:00 in UTC. The CronJob is an hour old, and its runs were at 07:20, 07:40 and 07:50.
fn cron_job(change: impl FnOnce(&mut Spec)) -> TestObject {
    let mut spec = Spec {
        schedule: "20,40,50 * * * *".into(),
        ..Spec::default()
    };
    change(&mut spec);
    TestObject::new("tick").with(SPEC, spec)
}

/// The Job of the run so long before `NOW`, still running. `job(10)` is that of the run that is
/// due, `tick-29999990`: the number is its time in minutes since 1970.
fn job(minutes_ago: i64) -> Ref<Job> {
    let cron_job = cron_job(|_| {}).view();
    let run = NOW.plus_seconds(-60 * minutes_ago);
    let job = TestObject::new(&job_name(&cron_job, run)).owned_by(&CronJob::KIND, &cron_job.meta);
    job.with(
        ANNOTATIONS,
        Map::from_iter([(SCHEDULED_TIME, &*run.to_string())]),
    )
    .view()
}

fn planned(cron_job: &TestObject, jobs: Vec<Ref<Job>>) -> Plan {
    planned_with(cron_job, jobs, Ok(()), &mut Memory::default())
}

/// `dry_run` is the server's answer for the Job of 07:50.
fn planned_with(
    cron_job: &TestObject,
    jobs: Vec<Ref<Job>>,
    dry_run: Result<()>,
    memory: &mut Memory,
) -> Plan {
    let cron_job = cron_job.view();
    let read = Read::dry_run(job_for(&cron_job, NOW.plus_seconds(-600)));
    let mut plan = Plan::at(NOW).answering(read, dry_run.map(|()| Vec::new()).into());
    decide(
        &Snapshot {
            cron_job,
            jobs,
            local: TimeZone::UTC,
            has_pending_create: false,
        },
        memory,
        &mut plan,
    );
    plan
}

#[test]
fn the_latest_run_starts_if_the_policy_and_the_deadline_allow() {
    type EditSpec = fn(&mut Spec);
    let table: [(EditSpec, &[i64], &str); 8] = [
        (|_| {}, &[], "create tick-29999990"),
        (|_| {}, &[20], "create tick-29999990"),
        (|_| {}, &[10], ""),
        (|spec| spec.concurrency = Concurrency::Forbid, &[20], ""),
        (
            |spec| spec.concurrency = Concurrency::Replace,
            &[20],
            "delete tick-29999980, create tick-29999990",
        ),
        (
            |spec| spec.starting_deadline_seconds = Some(601),
            &[],
            "create tick-29999990",
        ),
        (|spec| spec.starting_deadline_seconds = Some(599), &[], ""),
        (
            |spec| spec.time_zone = Some("Asia/Kolkata".into()),
            &[],
            "create tick-29999990",
        ),
    ];
    for (at, (change, running, expected)) in table.into_iter().enumerate() {
        let plan = planned(
            &cron_job(change),
            running.iter().copied().map(job).collect(),
        );
        assert_eq!(writes_of(&plan).join(", "), expected, "row {at}");
        assert!(
            plan.wake()
                .is_some_and(|wake| wake > NOW && wake <= NOW.plus_seconds(1200)),
            "row {at}"
        );
    }
}

#[test]
fn a_job_that_a_crash_left_out_of_the_status_is_put_in() {
    let plan = planned(&cron_job(|_| {}), vec![job(10)]);
    let Status {
        active,
        last_schedule,
        ..
    } = plan.statuses()[0].field(STATUS).unwrap();
    assert_eq!(
        (&*active[0].name, last_schedule),
        ("tick-29999990", Some(NOW.plus_seconds(-600)))
    );
    assert!(plan.writes().is_empty() && plan.notices().is_empty());
}

#[test]
fn a_schedule_or_zone_that_cannot_be_read_gives_a_warning_and_touches_nothing() {
    for (schedule, zone, reason) in [
        ("61 * * * *", None, "UnparseableSchedule"),
        ("TZ=Nowhere * * * * *", None, "UnparseableSchedule"),
        ("* * * * *", Some("Mars/Olympus"), "UnknownTimeZone"),
        ("0 0 30 2 *", None, "InvalidSchedule"),
    ] {
        let schedule = schedule.into();
        let zone = zone.map(Str::new);
        let replacing = |spec: &mut Spec| {
            spec.schedule = schedule;
            spec.time_zone = zone;
            spec.concurrency = Concurrency::Replace;
        };
        let plan = planned(&cron_job(replacing), vec![job(20)]);
        assert_eq!(
            (warnings(&plan), plan.writes().len(), plan.waits().len()),
            (vec![reason], 0, 1)
        );
    }
}

#[test]
fn an_unknown_field_gets_a_warning() {
    assert_eq!(
        warnings(&planned(
            &cron_job(|_| {}).with(UNKNOWN_FIELD, 1),
            Vec::new()
        )),
        ["UnknownField"]
    );
}

#[test]
fn an_unknown_fields_warning_outlasts_a_live_read_and_is_then_not_repeated() {
    let unknown = cron_job(|_| {}).with(UNKNOWN_FIELD, 1);
    let missing = Status {
        active: vec![Default::default()],
        ..Status::default()
    };
    let mut memory = Memory::default();
    let reading = unknown.clone().with(STATUS, missing);
    let dropped = planned_with(&reading, Vec::new(), Ok(()), &mut memory);
    assert_eq!(dropped.pending_reads().len(), 1);
    for expected in [&["UnknownField"][..], &[]] {
        let plan = planned_with(&unknown, Vec::new(), Ok(()), &mut memory);
        assert_eq!(warnings(&plan), expected);
    }
}

#[test]
fn a_create_of_unknown_outcome_is_retried_but_holds_up_the_next_run() {
    let cron_job = cron_job(|spec| spec.concurrency = Concurrency::Forbid);
    let mut memory = Memory::default();
    for (minutes, has_pending_create, expected) in [
        (0, false, "create tick-29999990"),
        (1, true, "create tick-29999990"),
        (20, true, ""),
        (21, false, "create tick-30000020"),
    ] {
        let mut plan = Plan::at(NOW.plus_seconds(60 * minutes));
        let snapshot = Snapshot {
            cron_job: cron_job.view(),
            jobs: Vec::new(),
            local: TimeZone::UTC,
            has_pending_create,
        };
        decide(&snapshot, &mut memory, &mut plan);
        assert_eq!(
            writes_of(&plan).join(", "),
            expected,
            "after {minutes} minutes"
        );
    }
}

#[test]
fn a_running_job_is_replaced_only_if_its_successor_will_be_admitted() {
    let quota = |used: &str, limited: &str| {
        format!(
            "jobs.batch \"tick\" is forbidden: exceeded quota: q, requested: count/jobs.batch=1, \
             used: count/jobs.batch={used}, limited: count/jobs.batch={limited}"
        )
    };
    let replaced = "delete tick-29999980, create tick-29999990";
    for (code, reason, message, expected, warned) in [
        (403, "Forbidden", "denied by a policy".into(), "", true),
        (
            500,
            "InternalError",
            "failed calling webhook".into(),
            "",
            true,
        ),
        (409, "AlreadyExists", String::new(), "", false),
        (403, "Forbidden", quota("1", "0"), "", true),
        (403, "Forbidden", quota("1", "1"), replaced, false),
        (403, "Forbidden", quota("1k", "1k"), replaced, false),
    ] {
        let refusal = Err(trimtab_api::status::Status::new(code, reason, &message).into());
        let replacing = cron_job(|spec| spec.concurrency = Concurrency::Replace);
        let plan = planned_with(&replacing, vec![job(20)], refusal, &mut Memory::default());
        assert_eq!(writes_of(&plan).join(", "), expected, "{message}");
        assert_eq!(warnings(&plan) == ["FailedCreate"], warned, "{message}");
    }
}

#[test]
fn a_new_schedule_starts_no_run_of_the_past_after_an_edit_or_a_restart_either() {
    let note = Map::from_iter([("note", "kept")]);
    let mut memory = Memory::default();
    let mut annotations_after = |cron_job: &TestObject| {
        let plan = planned_with(cron_job, Vec::new(), Ok(()), &mut memory);
        assert_eq!(writes_of(&plan), [""; 0]);
        plan.statuses()
            .first()
            .and_then(|write| write.field(ANNOTATIONS))
    };
    assert_eq!(
        annotations_after(&cron_job(|spec| spec.schedule = "0 12 * * *".into())),
        None
    );

    let moved = cron_job(|_| {})
        .with(GENERATION, 3)
        .with(ANNOTATIONS, note.clone());
    let written = note.with(RESCHEDULED, NOW.to_string());
    assert_eq!(annotations_after(&moved).as_ref(), Some(&written));
    let edited = moved
        .clone()
        .with(GENERATION, 4)
        .with(ANNOTATIONS, written.clone());
    assert_eq!(annotations_after(&edited), None);
    assert_eq!(
        annotations_after(&moved.with(GENERATION, 5)),
        Some(written),
        "an edit has dropped the annotation"
    );

    assert_eq!(
        writes_of(&planned(&edited, Vec::new())),
        [""; 0],
        "after a restart"
    );
    let moved_earlier = edited.with(
        ANNOTATIONS,
        note.with(RESCHEDULED, NOW.plus_seconds(-601).to_string()),
    );
    assert_eq!(
        writes_of(&planned(&moved_earlier, Vec::new())),
        ["create tick-29999990"]
    );
}
