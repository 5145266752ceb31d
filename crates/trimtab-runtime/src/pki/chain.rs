//! The rules for the certificates of a chain, for where rustls' own verifier and upstream's differ.

use std::{sync::Arc, time::Duration};

use rustls::{CertificateError, OtherError, pki_types::UnixTime};
use x509_parser::{
    extensions::{ExtendedKeyUsage, ParsedExtension, X509Extension},
    prelude::{X509Certificate, X509Version},
    time::ASN1Time,
};

use super::signatures::Signatures;

/// The peer chooses the intermediates, so the work that they cause is bounded.
const MAX_INTERMEDIATES: usize = 6;

type Checked = Result<(), CertificateError>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Purpose {
    Server,
    Client,
}

/// Why a CA cannot vouch for a certificate. rustls prints these by their names.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the CA has expired, or is not valid yet")]
    CaIsNotValidAtThisTime,
    #[error("the issuer is not allowed to sign certificates")]
    IssuerIsNoCa,
    #[error("the chain is longer than the CA allows")]
    ChainIsTooLong,
    #[error("a CA with name constraints must issue ordinary X.509 v3 certificates")]
    NameConstraintsNeedAnOrdinaryCertificate,
}

impl From<Refusal> for CertificateError {
    fn from(refusal: Refusal) -> Self {
        Self::Other(OtherError(Arc::new(refusal)))
    }
}

/// Whether rustls would refuse this as a peer's own certificate for its form alone, where upstream
/// does not. `openssl x509 -req` makes the first kind, and `openssl req -x509` the second.
pub(super) fn is_unusual(certificate: &X509Certificate<'_>) -> bool {
    certificate.version() != X509Version::V3
        || certificate.is_ca()
        || purposes(certificate).is_some_and(|purposes| purposes.any)
}

/// Checks what does not depend on the issuer: the dates, the purpose and the extensions.
pub(super) fn check_alone(
    certificate: &X509Certificate<'_>,
    purpose: Purpose,
    now: UnixTime,
) -> Checked {
    check_dates(certificate, now)?;
    if certificate.extensions_map().is_err() {
        return Err(CertificateError::BadEncoding);
    }
    certificate
        .extensions()
        .iter()
        .try_for_each(check_understood)?;
    check_purpose(certificate, purpose)
}

pub(super) fn check_purpose(certificate: &X509Certificate<'_>, purpose: Purpose) -> Checked {
    let is_allowed = purposes(certificate).is_none_or(|purposes| match purpose {
        Purpose::Server => purposes.any || purposes.server_auth,
        Purpose::Client => purposes.any || purposes.client_auth,
    });
    if !is_allowed {
        return Err(CertificateError::InvalidPurpose);
    }
    Ok(())
}

/// Checks that a trusted certificate may issue others. rustls looks only at its name and key, so a
/// pinned server certificate would pass for a CA.
pub(super) fn check_root(root: &X509Certificate<'_>, now: UnixTime) -> Checked {
    check_dates(root, now).map_err(|_| Refusal::CaIsNotValidAtThisTime)?;
    // Before version 3, a certificate had no way to say that it is a CA.
    let is_ca = root.is_ca() || root.version() != X509Version::V3;
    let may_sign = root
        .key_usage()
        .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
    if !is_ca || !may_sign {
        return Err(Refusal::IssuerIsNoCa.into());
    }
    Ok(())
}

/// Looks for a chain from one of `roots` to an [unusual](is_unusual) certificate.
///
/// It goes from the roots down, so that only trusted keys verify anything. With huge keys of its
/// own, a stranger could keep the thread busy.
pub(super) fn verify_unusual(
    own: &X509Certificate<'_>,
    intermediates: &[X509Certificate<'_>],
    roots: &[X509Certificate<'_>],
    purpose: Purpose,
    now: UnixTime,
) -> Checked {
    check_alone(own, purpose, now)?;
    let signatures = Signatures::default();
    let mut unused: Vec<_> = intermediates
        .iter()
        .filter(|intermediate| intermediate.is_ca())
        .take(MAX_INTERMEDIATES)
        .collect();
    // Each with the number of CAs that may still follow it.
    let mut trusted: Vec<_> = roots.iter().map(|it| (it, max_cas_below(it))).collect();
    let mut error = CertificateError::UnknownIssuer;
    while let Some((issuer, room)) = trusted.pop() {
        let mut has_issued = |issued: &X509Certificate<'_>, cas: u32| {
            if issuer.subject().as_raw() != issued.issuer().as_raw() {
                return false;
            }
            if cas > room {
                error = Refusal::ChainIsTooLong.into();
                return false;
            }
            let checked = check_issuer(issuer, purpose, now)
                .and_then(|()| signatures.verify_issued(issued, issuer));
            checked.map_err(|refusal| error = refusal).is_ok()
        };
        if has_issued(own, 0) {
            return Ok(());
        }
        for below in unused.extract_if(.., |it| has_issued(it, 1)) {
            trusted.push((below, max_cas_below(below).min(room - 1)));
        }
    }
    Err(error)
}

pub(super) fn max_cas_below(issuer: &X509Certificate<'_>) -> u32 {
    let constraints = issuer.basic_constraints().ok().flatten();
    let limit = constraints.and_then(|constraints| constraints.value.path_len_constraint);
    limit.unwrap_or(u32::MAX)
}

fn check_issuer(issuer: &X509Certificate<'_>, purpose: Purpose, now: UnixTime) -> Checked {
    check_root(issuer, now)?;
    check_alone(issuer, purpose, now)?;
    // Only rustls' verifier can apply them, and they must not go unapplied.
    if !matches!(issuer.name_constraints(), Ok(None)) {
        return Err(Refusal::NameConstraintsNeedAnOrdinaryCertificate.into());
    }
    Ok(())
}

fn check_dates(certificate: &X509Certificate<'_>, time: UnixTime) -> Checked {
    let unix = |time: ASN1Time| {
        let seconds = time.timestamp().try_into().unwrap_or(0);
        UnixTime::since_unix_epoch(Duration::from_secs(seconds))
    };
    let not_before = unix(certificate.validity().not_before);
    let not_after = unix(certificate.validity().not_after);
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before });
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after });
    }
    Ok(())
}

fn check_understood(extension: &X509Extension<'_>) -> Checked {
    match extension.parsed_extension() {
        ParsedExtension::ParseError { .. } => Err(CertificateError::BadEncoding),
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::NameConstraints(_)
        | ParsedExtension::SubjectAlternativeName(_) => Ok(()),
        _ if extension.critical => Err(CertificateError::UnhandledCriticalExtension),
        _ => Ok(()),
    }
}

fn purposes<'a>(certificate: &'a X509Certificate<'_>) -> Option<&'a ExtendedKeyUsage<'a>> {
    Some(certificate.extended_key_usage().ok()??.value)
}
