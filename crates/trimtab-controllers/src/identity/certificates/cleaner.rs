//! Deletes the requests that nobody needs any more.

use std::time::Duration;

use trimtab_api::{Key, Time};
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Delete, Plan, Planner},
    view::{Object, Ref},
};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::names;
use crate::{
    conditions::Conditions,
    registry::Setup,
    views::certificate_request::{APPROVED, CertificateRequest, DENIED, FAILED},
};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let requests = setup.informer();
    setup.controller(names("certificate-csrcleaner"))?.for_(&requests).plan(Cleaner(requests));
    Ok(())
}

struct Cleaner(Informer<CertificateRequest>);

impl Planner for Cleaner {
    type Key = Key;
    type Snapshot = Ref<CertificateRequest>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        self.0.get(key).filter(|request| !request.meta.is_deleting())
    }

    fn plan(&self, request: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        match end_of(request) {
            Some((end, _)) if plan.now() < end => plan.wake_at(end),
            Some((_, reason)) => plan.write(Delete::of(CertificateRequest::KIND, &request.meta).because(reason)),
            None => {}
        }
    }
}

/// When the request goes, if it stays as it is, and why.
pub(super) fn end_of(request: &Object<CertificateRequest>) -> Option<(Time, &'static str)> {
    let hour_after = |kind| Some(request.conditions.find(kind)?.last_update? + HOUR);
    let issued = request.is(APPROVED) && !request.certificate.is_empty();
    let ends = [
        (request.conditions.is_empty().then(|| request.meta.created() + DAY), "it has been pending for a day"),
        (hour_after(DENIED), "it was denied an hour ago"),
        (hour_after(FAILED), "it failed an hour ago"),
        (hour_after(APPROVED).filter(|_| issued), "it was approved an hour ago, and is issued"),
        (expiry(&request.certificate).filter(|_| issued), "its certificate has expired"),
    ];
    ends.into_iter().filter_map(|(end, reason)| Some((end?, reason))).min()
}

fn expiry(pem: &[u8]) -> Option<Time> {
    let block = pem::parse(pem).ok()?;
    Some(Time::from_unix(X509Certificate::from_der(block.contents()).ok()?.1.validity().not_after.timestamp()))
}
