//! What Warnings say of an object whose kind has no rules of its own.
//!
//! A good status does not outweigh them, since a failing operator leaves its last status behind.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{BRIEF, Gap, Judge, USUAL, events::Event};
use crate::{
    diagnosis::{
        code::Code,
        finding::{Cause, Verdict},
        object::Object,
    },
    text::excerpt,
};

/// A reason or a phase with one of these tells of a fault, and not of a wait.
const FAULTS: [&str; 9] = [
    "error",
    "fail",
    "invalid",
    "denied",
    "forbidden",
    "conflict",
    "exceeded",
    "degraded",
    "backoff",
];
/// In a Warning, these tell of a fault too. In a condition they may tell of a wait.
const OBSTACLES: [&str; 12] = [
    "cannot",
    "could not",
    "missing",
    "not found",
    "notfound",
    "refused",
    "rejected",
    "timed out",
    "timeout",
    "unable",
    "unavailable",
    "unreachable",
];

/// What an object's own status says.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// That it is well, by a condition or a phase.
    Healthy,
    /// Only that its controller has seen its spec.
    Observed,
    /// Nothing that is known to be in its favour.
    Other,
    /// It has no status.
    Silent,
}

fn has_any(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().any(|word| text.contains(word))
}

pub fn tells_of_fault(word: &str) -> bool {
    has_any(word, &FAULTS)
}

/// The worst of the Warnings that go on, and of equal ones the latest.
pub fn worst(judge: &Judge<'_>, object: &Object, standing: Standing) -> Result<Option<Cause>, Gap> {
    let looks_well = matches!(standing, Standing::Healthy | Standing::Observed);
    let recovery = object.reported().filter(|_| looks_well);
    let warnings = judge.warnings(object)?.into_iter();

    // An error whose words change makes a new event each time.
    let mut by_reason = BTreeMap::<&str, Event<'_>>::new();
    for warning in warnings.filter(|it| Some(it.last) > recovery) {
        let join = |latest: &mut Event<'_>| {
            latest.first = latest.first.min(warning.first);
            latest.count = latest.count.max(1).saturating_add(warning.count.max(1));
        };
        by_reason
            .entry(warning.reason)
            .and_modify(join)
            .or_insert(warning);
    }

    let silence = if looks_well { BRIEF } else { USUAL };
    let ongoing = by_reason
        .values()
        .filter(|it| it.goes_on(judge.now, silence));
    let judged = ongoing.map(|it| (verdict(object, it, standing), it));
    let worst = judged.min_by_key(|(verdict, warning)| Reverse((*verdict, warning.last)));
    let worst = worst.filter(|(verdict, _)| *verdict != Verdict::Fine);
    Ok(worst.map(|(verdict, warning)| cause(object, warning, verdict)))
}

fn verdict(object: &Object, warning: &Event<'_>, standing: Standing) -> Verdict {
    let is_outweighed = standing == Standing::Healthy && !tells_of_failure(object, warning);
    if is_outweighed && has_any(warning.reason, &["deprecat"]) {
        Verdict::Fine
    } else if warning.count < 2 && standing != Standing::Silent {
        // One Warning may be a passing fault, which the next try gets over.
        Verdict::Moving
    } else if is_outweighed {
        // It may be mere advice, or a failure in words that are not known here.
        Verdict::Unknown
    } else {
        Verdict::Stuck
    }
}

/// A stranger's message does not count, since it may tell of a check that the object has failed.
fn tells_of_failure(object: &Object, warning: &Event<'_>) -> bool {
    let is_dire = |text: &str| tells_of_fault(text) || has_any(text, &OBSTACLES);
    let is_from_stranger = !warning.sender.is_empty() && !warning.is_from_operator_of(object);
    is_dire(warning.reason) || (!is_from_stranger && is_dire(warning.message))
}

fn cause(object: &Object, warning: &Event<'_>, verdict: Verdict) -> Cause {
    let reason = excerpt(warning.reason);
    let what = match verdict {
        Verdict::Unknown => format!("reports that it is well, but gets the Warning {reason}"),
        _ => format!("gets the Warning {reason}"),
    };
    object
        .cause(Code::Warnings, what)
        .detail(warning.message)
        .next("correct what the message names, or read its operator's log")
        .verdict(verdict)
        .since(warning.first)
        .kubectl("describe")
}
