//! Cron schedules. The input is a time (4 bytes), a span (3), a time zone (1) and the schedule.

#![no_main]

use jiff::{SignedDuration, Timestamp};
use trimtab_controllers::workloads::cronjob::schedule::Schedule;

/// Zones whose clocks move by an hour, by half an hour, at midnight and by a whole day.
const ZONES: [Option<&str>; 5] = [
    None,
    Some("Europe/Berlin"),
    Some("Australia/Lord_Howe"),
    Some("America/Sao_Paulo"),
    Some("Pacific/Apia"),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [t0, t1, t2, t3, s0, s1, s2, zone, ref text @ ..] = *input else {
        return;
    };
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    let Ok(schedule) = Schedule::parse(text, ZONES[usize::from(zone) % ZONES.len()]) else {
        return;
    };
    let start = Timestamp::from_second(u32::from_le_bytes([t0, t1, t2, t3]).into())
        .expect("a time before 2107");
    let now = start + SignedDuration::from_secs(u32::from_le_bytes([s0, s1, s2, 0]).into());
    let Some(next) = schedule.next_after(start) else {
        assert_eq!(schedule.due(start, now), None);
        return;
    };
    assert!(next > start);
    // A period counts from whatever time it is given.
    if !text.contains("@every") {
        for before in [
            start + next.duration_since(start) / 2,
            next - SignedDuration::from_secs(1),
        ] {
            assert_eq!(
                schedule.next_after(before),
                Some(next),
                "from {start} and from {before}"
            );
        }
    }
    match schedule.due(start, now) {
        None => assert!(next > now),
        Some(due) => {
            assert!((next..=now).contains(&due.latest));
            assert!(
                schedule
                    .next_after(due.latest)
                    .is_none_or(|later| later > now)
            );
        }
    }
});
