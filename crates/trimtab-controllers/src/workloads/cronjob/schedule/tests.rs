use std::iter::successors;

use jiff::SignedDuration;
use proptest::prelude::*;

use super::*;

/// A time in UTC, to the minute or finer.
fn at(text: &str) -> Timestamp {
    format!("{text}Z").parse().expect("a time")
}

fn runs(schedule: &Schedule, after: Timestamp) -> impl Iterator<Item = Timestamp> {
    successors(schedule.next_after(after), |time| {
        schedule.next_after(*time)
    })
}

fn check(text: &str, zone: Option<&str>, after: &str, expected: [&str; 2]) {
    let schedule = Schedule::parse(text, zone).expect(text);
    assert_eq!(
        runs(&schedule, at(after)).take(2).collect::<Vec<_>>(),
        expected.map(at),
        "{text}"
    );
}

#[test]
fn the_dialect_is_that_of_the_api_server() {
    for (text, expected) in [
        ("* * * * *", ["2025-01-01T00:01", "2025-01-01T00:02"]),
        ("50/5 1-3/2 ? * *", ["2025-01-01T01:50", "2025-01-01T01:55"]),
        (
            " 0  0 * FEB,mar Mon-tue ",
            ["2025-02-03T00:00", "2025-02-04T00:00"],
        ),
        ("0 0 4 * fri", ["2025-01-03T00:00", "2025-01-04T00:00"]),
        ("0 0 */1 * fri", ["2025-01-03T00:00", "2025-01-10T00:00"]),
        ("0 0 */4 * fri", ["2025-01-03T00:00", "2025-01-05T00:00"]),
        ("0,, *-3 * * *", ["2025-01-01T01:00", "2025-01-01T02:00"]),
        ("0 0 29 2 *", ["2028-02-29T00:00", "2032-02-29T00:00"]),
        ("@weekly", ["2025-01-05T00:00", "2025-01-12T00:00"]),
        ("@annually", ["2026-01-01T00:00", "2027-01-01T00:00"]),
        (
            "@every 1m30.9s",
            ["2025-01-01T00:01:30", "2025-01-01T00:03"],
        ),
        ("@every -1h", ["2025-01-01T00:00:01", "2025-01-01T00:00:02"]),
    ] {
        check(text, None, "2025-01-01T00:00:00.5", expected);
    }
}

#[test]
fn a_prefix_wins_over_the_field_and_the_field_over_local_time() {
    let tokyo = Some("Asia/Tokyo");
    let days = |time| [format!("2025-01-01T{time}"), format!("2025-01-02T{time}")];
    for (text, time) in [
        ("@daily", "15:00"),
        ("CRON_TZ=Asia/Kathmandu @daily", "18:15"),
        ("TZ=UTC 0 1 * * *", "01:00"),
    ] {
        check(
            text,
            tokyo,
            "2025-01-01T00:00",
            days(time).each_ref().map(String::as_str),
        );
    }
    let local = TimeZoneDatabase::bundled().get("Asia/Tokyo").unwrap();
    assert_eq!(
        Schedule::parse_with_local("@daily", None, &local),
        Schedule::parse("@daily", tokyo)
    );
}

#[test]
fn a_skipped_time_does_not_fire_and_a_repeated_one_fires_once() {
    let zone = Some("America/New_York");
    check(
        "30 2 * * *",
        zone,
        "2025-03-08T00:00",
        ["2025-03-08T07:30", "2025-03-10T06:30"],
    );
    check(
        "30 1 * * *",
        zone,
        "2025-11-02T00:00",
        ["2025-11-02T05:30", "2025-11-03T06:30"],
    );
}

#[test]
fn only_a_schedule_for_every_hour_fires_again_in_the_repeated_hour() {
    for (text, second) in [
        ("30 2 * * *", "2025-10-27T01:30"),
        ("*/30 2 * * *", "2025-10-27T01:00"),
        ("30 */2 * * *", "2025-10-26T03:30"),
        ("30 1-3 * * *", "2025-10-26T02:30"),
        ("30 * * * *", "2025-10-26T01:30"),
        ("30 0-23 * * *", "2025-10-26T01:30"),
    ] {
        check(
            text,
            Some("Europe/Berlin"),
            "2025-10-26T00:00",
            ["2025-10-26T00:30", second],
        );
    }
}

#[test]
fn an_impossible_date_never_fires() {
    for text in ["0 0 30 2 *", ", * * * *"] {
        assert_eq!(
            Schedule::parse(text, Some("Europe/Paris"))
                .unwrap()
                .next_after(at("2025-01-01T00:00")),
            None
        );
    }
}

#[test]
fn a_bad_schedule_is_told_from_a_bad_zone() {
    let bad = "|* * * *|* * * * * *|60 * * * *|* * 0 * *|* * * * 7|5-1 * * * *\
               |*/0 * * * *|1-2-3 * * * *|1/2/3 * * * *\
        |* * L * *|@reboot|@every 1d|TZ=UTC|TZ=Mars/Base * * * * *";
    for text in bad.split('|') {
        assert!(
            matches!(
                Schedule::parse(text, None),
                Err(ScheduleError::Unparseable(_))
            ),
            "{text}"
        );
    }
    assert_eq!(
        Schedule::parse("@daily", Some("../UTC")),
        Err(ScheduleError::UnknownTimeZone("../UTC".into()))
    );
}

#[test]
fn decades_of_missed_runs_are_counted_without_walking_them() {
    let due = Schedule::parse("* * * * *", None)
        .unwrap()
        .due(Timestamp::UNIX_EPOCH, at("2025-01-01T00:00:59"));
    assert_eq!(
        due,
        Some(Due {
            latest: at("2025-01-01T00:00"),
            count: 28_928_160
        })
    );
}

const SCHEDULES: &str =
    "([0-5]?[0-9]|[*]/[1-5][0-9]) ([*]|[0-3]|[0-2]-5/2) ([*]|[1-9]) [*] ([*]|[0-6])|@every [1-9]7m";

proptest! {
    #[test]
    fn the_latest_run_is_the_one_found_by_walking(
        text in SCHEDULES,
        zone in "UTC|Europe/London|Australia/Lord_Howe|America/Santiago",
        start in 1_735_000_000..1_770_000_000i64,
        length in 0..1_000_000i64,
    ) {
        let schedule = Schedule::parse(&text, Some(&zone))?;
        let earliest = Timestamp::from_second(start)?;
let now = Timestamp::from_second(start + length)?;
        let walked = runs(&schedule, earliest).take_while(|run| *run <= now).last();
        prop_assert_eq!(schedule.due(earliest, now).map(|due| due.latest), walked);
    }

    #[test]
    fn no_text_or_time_panics(
        text in "([-*?/,0-9é]{1,3} |[*] ){5}|(TZ=|@every ).{0,6}|[*] [*] [*] [*] [*]",
        time in prop::sample::select(vec![
            Timestamp::MIN,
            Timestamp::UNIX_EPOCH,
            Timestamp::MAX - SignedDuration::from_secs(90),
        ]),
    ) {
        if let Ok(schedule) = Schedule::parse(&text, Some("Europe/London")) {
            prop_assert!(schedule.due(time, Timestamp::MAX).is_none_or(|due| due.latest > time));
        }
    }
}
