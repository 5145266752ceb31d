use trimtab_api::{Map, meta::ANNOTATIONS};

use super::*;
use crate::{
    testing::{Draft, NOVELTY, NOW, moves, warnings},
    views::cronjob::{Concurrency, SPEC, Spec, Status},
};

/// `NOW` is 08:00 in UTC. The CronJob is an hour old, and its runs were at 07:20, 07:40 and 07:50.
fn cron_job(change: impl FnOnce(&mut Spec)) -> Draft {
    let mut spec = Spec { schedule: "20,40,50 * * * *".into(), ..Spec::default() };
    change(&mut spec);
    Draft::new("tick").with(SPEC, spec)
}

fn job(minutes_ago: i64) -> Ref<Job> {
    let (cron_job, run) = (cron_job(|_| {}).view(), NOW.plus_seconds(-60 * minutes_ago));
    let job = Draft::new(&job_name(&cron_job, run)).owned_by(&CronJob::KIND, &cron_job.meta);
    job.with(ANNOTATIONS, Map::from_iter([(SCHEDULED_TIME, &*run.to_string())])).view()
}

fn planned(cron_job: &Draft, jobs: Vec<Ref<Job>>) -> Plan {
    let mut plan = Plan::at(NOW);
    decide(
        &Snapshot { cron_job: cron_job.view(), jobs, local: TimeZone::UTC, may_have_more: false },
        &mut Memory::default(),
        &mut plan,
    );
    plan
}

#[test]
fn the_latest_run_starts_if_the_policy_and_the_deadline_allow() {
    type Change = fn(&mut Spec);
    let table: [(Change, &[i64], &str); 8] = [
        (|_| {}, &[], "create tick-29999990"),
        (|_| {}, &[20], "create tick-29999990"),
        (|_| {}, &[10], ""),
        (|spec| spec.concurrency = Concurrency::Forbid, &[20], ""),
        (|spec| spec.concurrency = Concurrency::Replace, &[20], "delete tick-29999980, create tick-29999990"),
        (|spec| spec.starting_deadline_seconds = Some(601), &[], "create tick-29999990"),
        (|spec| spec.starting_deadline_seconds = Some(599), &[], ""),
        (|spec| spec.time_zone = Some("Asia/Kolkata".into()), &[], "create tick-29999990"),
    ];
    for (at, (change, running, expected)) in table.into_iter().enumerate() {
        let plan = planned(&cron_job(change), running.iter().copied().map(job).collect());
        assert_eq!(moves(&plan).join(", "), expected, "row {at}");
        assert!(plan.wake().is_some_and(|wake| wake > NOW && wake <= NOW.plus_seconds(1200)), "row {at}");
    }
}

#[test]
fn a_job_that_a_crash_left_out_of_the_status_is_put_in() {
    let plan = planned(&cron_job(|_| {}), vec![job(10)]);
    let Status { active, last_schedule, .. } = plan.statuses()[0].field(STATUS).unwrap();
    assert_eq!((&*active[0].name, last_schedule), ("tick-29999990", Some(NOW.plus_seconds(-600))));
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
        let (schedule, zone) = (schedule.into(), zone.map(Str::new));
        let replacing = |spec: &mut Spec| {
            (spec.schedule, spec.time_zone, spec.concurrency) = (schedule, zone, Concurrency::Replace)
        };
        let plan = planned(&cron_job(replacing), vec![job(20)]);
        assert_eq!((warnings(&plan), plan.writes().len(), plan.waits().len()), (vec![reason], 0, 1));
    }
}

#[test]
fn an_unknown_field_gets_a_warning() {
    assert_eq!(warnings(&planned(&cron_job(|_| {}).with(NOVELTY, 1), Vec::new())), ["UnknownField"]);
}

#[test]
fn a_create_of_unknown_outcome_is_retried_but_holds_up_the_next_run() {
    let (cron_job, mut memory) = (cron_job(|spec| spec.concurrency = Concurrency::Forbid), Memory::default());
    for (minutes, may_have_more, expected) in [
        (0, false, "create tick-29999990"),
        (1, true, "create tick-29999990"),
        (20, true, ""),
        (21, false, "create tick-30000020"),
    ] {
        let mut plan = Plan::at(NOW.plus_seconds(60 * minutes));
        let snapshot = Snapshot { cron_job: cron_job.view(), jobs: Vec::new(), local: TimeZone::UTC, may_have_more };
        decide(&snapshot, &mut memory, &mut plan);
        assert_eq!(moves(&plan).join(", "), expected, "after {minutes} minutes");
    }
}
