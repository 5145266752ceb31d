//! `--wait`: judges again and again, until the verdict will not change by itself.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use tokio::time::{Instant, sleep};
use trimtab_runtime::{Cluster, Error, api::Time};

use crate::{
    diagnosis::{Cause, Code, Diagnosis, ObjectRef, Scope, Verdict, diagnose},
    text::printable,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long reads may keep failing, as they do while an API server restarts.
const OUTAGE: Duration = Duration::from_secs(30);
/// How long a new object that reports nothing gets for its first status.
const FIRST_REPORT: Duration = Duration::from_secs(30);

/// How old a stuck cause must be to end the wait. Some pass by themselves when they are new.
fn confirmation(code: Code) -> Duration {
    Duration::from_secs(match code {
        // A node autoscaler looks every ten seconds, and the kubelet pulls again after ten.
        Code::Unschedulable
        | Code::InsufficientResources
        | Code::NoMatchingNode
        | Code::UntoleratedTaint
        | Code::ImagePull => 15,
        // Operators make Secrets, and fail at first, while the rest of a release starts.
        Code::ConfigMissing | Code::Condition | Code::Warnings => 15,
        Code::JobFailed | Code::PodFailed | Code::RequestDenied | Code::Paused => 0,
        _ => 3,
    })
}

fn causes(diagnosis: &Diagnosis) -> impl Iterator<Item = &Cause> {
    diagnosis.findings.iter().flat_map(|it| &it.causes)
}

/// `stuck_for` is how long each look has found something stuck.
fn is_settled(diagnosis: &Diagnosis, stuck_for: Duration) -> bool {
    let is_certain = |cause: &Cause| {
        // A failed pull has the age of its pod, which may have pulled for long before it failed.
        let since = cause.since.filter(|_| cause.code != Code::ImagePull);
        let age = since.map(|since| diagnosis.now.since(since));
        let age = age.unwrap_or_default().max(stuck_for);
        cause.verdict == Verdict::Stuck && age >= confirmation(cause.code)
    };
    causes(diagnosis).any(is_certain) || !causes(diagnosis).any(|it| may_change(it, diagnosis.now))
}

fn may_change(cause: &Cause, now: Time) -> bool {
    let is_new = cause.since.is_some_and(|it| now.since(it) < FIRST_REPORT);
    matches!(cause.verdict, Verdict::Moving | Verdict::Stuck)
        || (cause.code == Code::NoEvidence && is_new)
}

/// An object that was being deleted, and is now gone, has arrived.
fn accept_deletions(diagnosis: &mut Diagnosis, deleting: &mut BTreeSet<ObjectRef>) {
    let mut has_changed = false;
    for finding in &mut diagnosis.findings {
        let is_absent = finding.causes.iter().any(|it| it.code == Code::NotFound);
        if finding.is_deleting {
            deleting.insert(finding.object.clone());
        } else if is_absent && deleting.contains(&finding.object) {
            finding.verdict = Verdict::Fine;
            finding.summary = "it is gone".into();
            finding.causes.clear();
            has_changed = true;
        }
    }
    if has_changed {
        let worst = diagnosis.findings.iter().map(|it| it.verdict).max();
        diagnosis.verdict = worst.unwrap_or(Verdict::Fine);
    }
}

/// At the time-out it gives the latest diagnosis.
pub async fn until_settled(
    cluster: &Cluster,
    scope: &Scope,
    timeout: Option<Duration>,
) -> Result<Diagnosis> {
    let start = Instant::now();
    let time_left = || timeout.map_or(Duration::MAX, |it| it.saturating_sub(start.elapsed()));
    let mut deleting = BTreeSet::new();
    let mut stuck_since = None;
    let mut last_answer = start;
    let mut last_news = String::new();
    loop {
        let began = Instant::now();
        let may_retry = last_answer.elapsed() < OUTAGE && !time_left().is_zero();
        match diagnose(cluster, scope).await {
            Err(error) if may_retry && is_passing(&error) => {}
            Err(error) => return Err(error),
            Ok(it) if may_retry && it.verdict == Verdict::Unknown && it.has_failed_read() => {}
            Ok(mut diagnosis) => {
                if !diagnosis.has_failed_read() {
                    last_answer = Instant::now();
                }
                accept_deletions(&mut diagnosis, &mut deleting);
                let is_stuck = diagnosis.verdict == Verdict::Stuck;
                stuck_since = is_stuck.then(|| stuck_since.unwrap_or(began));
                let stuck_for = stuck_since.map_or(Duration::ZERO, |since| began - since);
                if is_settled(&diagnosis, stuck_for) || time_left().is_zero() {
                    return Ok(diagnosis);
                }
                let news = news(&diagnosis);
                if news != last_news {
                    eprintln!("{news}");
                    last_news = news;
                }
            }
        }
        // A large cluster and a long wait are asked less often.
        let pause = (start.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        sleep(pause.max(began.elapsed() * 2).min(time_left())).await;
    }
}

fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &Error| {
        matches!(error, Error::Unreachable { .. } | Error::NoAnswer(_)) || error.code() >= Some(500)
    })
}

fn news(diagnosis: &Diagnosis) -> String {
    let mut findings = diagnosis.findings.iter();
    let may_change = |cause: &Cause| may_change(cause, diagnosis.now);
    let Some(first) = findings.find(|it| it.causes.iter().any(may_change)) else {
        return String::new();
    };
    let state = match first.causes.first() {
        Some(cause) if first.summary.is_empty() => format!("it {}", cause.what),
        _ => first.summary.clone(),
    };
    printable(&format!("Waiting for {}: {state}", first.object))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Finding;

    fn diagnosis(code: Code, verdict: Verdict, age: i64) -> Diagnosis {
        let now = Time::from_unix(1_000_000);
        let object = ObjectRef::new("Widget.example.com", "shop", "a");
        let mut cause = Cause::new(code, object.clone(), "");
        cause.verdict = verdict;
        cause.since = Some(now.plus_seconds(-age));
        let finding = Finding {
            object,
            verdict,
            summary: String::new(),
            causes: vec![cause],
            waits: Vec::new(),
            is_deleting: false,
            finalizers: Vec::new(),
        };
        Diagnosis {
            verdict,
            now,
            findings: vec![finding],
            unlisted: Vec::new(),
            unread: Vec::new(),
        }
    }

    #[test]
    fn a_wait_outlasts_what_is_usual_just_after_an_apply() {
        for (code, verdict, age, expected) in [
            (Code::NoEvidence, Verdict::Unknown, 1, false),
            (Code::NoEvidence, Verdict::Unknown, 31, true),
            (Code::Unreadable, Verdict::Unknown, 1, true),
            (Code::ConfigMissing, Verdict::Stuck, 5, false),
            (Code::ConfigMissing, Verdict::Stuck, 15, true),
            (Code::Condition, Verdict::Stuck, 5, false),
            (Code::ImagePull, Verdict::Stuck, 90, false),
            (Code::JobFailed, Verdict::Stuck, 0, true),
            (Code::Starting, Verdict::Moving, 500, false),
        ] {
            let actual = is_settled(&diagnosis(code, verdict, age), Duration::ZERO);
            assert_eq!(actual, expected, "{code} {age}");
        }
    }
}
