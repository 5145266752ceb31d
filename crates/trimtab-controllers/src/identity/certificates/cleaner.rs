//! Deletes the requests that nobody needs any more.

use std::time::Duration;

use trimtab_api::{Key, Time};
use trimtab_runtime::{
    Result,
    cache::Informer,
    internal::pki,
    plan::{Delete, Plan, Planner},
    view::{Object, Ref},
};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::names;
use crate::{
    conditions::Conditions,
    setup::Setup,
    views::certificate_request::{APPROVED, CertificateRequest, DENIED, FAILED},
};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let requests = setup.informer();
    setup
        .controller(names("certificate-csrcleaner"))?
        .for_(&requests)
        .plan(RequestCleaner(requests));
    Ok(())
}

struct RequestCleaner(Informer<CertificateRequest>);

impl Planner for RequestCleaner {
    type Key = Key;
    type Snapshot = Ref<CertificateRequest>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        self.0
            .get(key)
            .filter(|request| !request.meta.is_deleting())
    }

    fn plan(&self, request: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        match end_of(request) {
            Some((end, _)) if plan.now() < end => plan.wake_at(end),
            // The precondition spares a request that has just been approved or issued.
            Some((_, reason)) => plan.write(
                Delete::of(CertificateRequest::KIND, &request.meta)
                    .if_unchanged()
                    .because(reason),
            ),
            None => {}
        }
    }
}

/// When the request is to be deleted, if it stays as it is, and why.
pub(super) fn end_of(request: &Object<CertificateRequest>) -> Option<(Time, &'static str)> {
    let when = |kind| request.conditions.find(kind)?.last_update;
    let issued = request.is(APPROVED) && !request.certificate.is_empty();
    let mut never_issued = None;
    let mut delivered = None;
    let mut expiry = None;
    if issued {
        let (valid_from, valid_until) = validity(&request.certificate).unzip();
        // The hour is for the requester to fetch the certificate, which a signer may deliver long
        // after the approval.
        delivered = when(APPROVED).max(valid_from);
        expiry = valid_until;
    } else {
        never_issued = when(APPROVED);
    }
    let pending = request
        .conditions
        .is_empty()
        .then(|| request.meta.created());
    // Since when a state has held, if it does, for how long it is kept, and the reason.
    let ends = [
        (pending, DAY, "it has been pending for a day"),
        (when(DENIED), HOUR, "it was denied an hour ago"),
        (when(FAILED), HOUR, "it failed an hour ago"),
        (
            never_issued,
            DAY,
            "it was approved a day ago, and never issued",
        ),
        (delivered, HOUR, "it was approved and issued an hour ago"),
        (expiry, Duration::ZERO, "its certificate has expired"),
    ];
    ends.into_iter()
        .filter_map(|(since, kept, reason)| Some((since? + kept, reason)))
        .min()
}

/// When a certificate becomes valid, and when it expires.
fn validity(pem: &[u8]) -> Option<(Time, Time)> {
    let chain = pki::pem::intact_certificates(pem).ok()?;
    let (_, certificate) = X509Certificate::from_der(chain.first()?).ok()?;
    let validity = certificate.validity();
    Some((
        Time::from_unix(validity.not_before.timestamp()),
        Time::from_unix(validity.not_after.timestamp()),
    ))
}
