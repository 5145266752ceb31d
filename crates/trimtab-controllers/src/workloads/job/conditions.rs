//! A Job's conditions before the final one.

use trimtab_api::Time;

use crate::{
    conditions::{Conditions, TRUE},
    views::job::{Condition, Job},
};

pub(super) const FAILURE_TARGET: &str = "FailureTarget";
pub(super) const SUCCESS_CRITERIA_MET: &str = "SuccessCriteriaMet";
pub(super) const SUSPENDED: &str = "Suspended";

pub(super) fn condition(
    kind: &str,
    status: &str,
    reason: &str,
    message: &str,
    now: Time,
) -> Condition {
    let now = Some(now.truncated());
    Condition {
        kind: kind.into(),
        status: status.into(),
        last_probe: now,
        last_transition: now,
        reason: reason.into(),
        message: message.into(),
    }
}

/// The interim condition that the stored status holds. It is never revised.
pub(super) fn stored_interim(job: &Job) -> Option<&Condition> {
    [SUCCESS_CRITERIA_MET, FAILURE_TARGET]
        .into_iter()
        .filter_map(|kind| job.status.conditions.find(kind))
        .find(|condition| condition.status == TRUE)
}
