//! CertificateSigningRequests: approving those of kubelets, signing the approved, and deleting the
//! old.

pub mod approver;
mod authority;
pub mod cleaner;
pub mod pod_request_cleaner;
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
    let now = Some(now.truncated());
    let mut conditions = request.conditions.clone();
    conditions.push(Condition {
        kind: kind.into(),
        reason: reason.into(),
        message: message.into(),
        last_update: now,
        last_transition: now,
        status: TRUE.into(),
    });
    conditions
}
