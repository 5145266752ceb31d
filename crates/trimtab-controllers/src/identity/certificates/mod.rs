//! CertificateSigningRequests: approving those of kubelets, signing the approved, and deleting the old.

pub mod approver;
mod authority;
pub mod cleaner;
mod request;
mod rules;
pub mod signer;
#[cfg(test)]
mod tests;
mod usages;

use trimtab_api::Time;

use crate::{
    conditions::TRUE,
    setup::Names,
    views::certificate_request::{CertificateRequest, Condition},
};

const fn names(queue: &'static str) -> Names {
    Names {
        queue,
        account: "certificate-controller",
        component: "certificate-controller",
    }
}

/// The request's conditions, and one more that is true as of `now`.
fn with_condition(
    request: &CertificateRequest,
    kind: &str,
    reason: &str,
    message: &str,
    now: Time,
) -> Vec<Condition> {
    let kind = kind.into();
    let reason = reason.into();
    let message = message.into();
    let now = Some(now.truncated());
    let condition = Condition {
        kind,
        reason,
        message,
        last_update: now,
        last_transition: now,
        status: TRUE.into(),
    };
    request
        .conditions
        .iter()
        .cloned()
        .chain([condition])
        .collect()
}
