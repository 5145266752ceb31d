//! The certificates and the key in the Secret: how they are made, and when they are due.
//!
//! Each serving certificate has a CA of its own, whose key is dropped once it has signed.

use std::{sync::Arc, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    pki_types::{ServerName, UnixTime},
    sign::CertifiedKey,
};
use serde::{Deserialize, Serialize};
use trimtab_api::Time;

use crate::{
    Error, Result,
    pki::{self, Trust},
};

/// A certificate is valid from this long before it was made, for an API server whose clock is
/// behind.
const BACKDATING: Duration = Duration::from_secs(3600);
/// More earlier CAs than this are dropped, oldest first, so that no fault makes the bundle grow
/// without end.
const MAX_EARLIER_AUTHORITIES: usize = 4;

/// A serving certificate, its key, and the CAs that the API server is to trust, all in PEM. It has
/// no `Debug`, so that the key cannot get into a log.
#[derive(Clone)]
pub(super) struct Material {
    pub certificate: String,
    pub key: String,
    /// The certificate's own CA first, and then those of certificates that may still be served.
    pub bundle: String,
    pub key_pair: Arc<CertifiedKey>,
    pub details: Details,
}

/// What a certificate says. It is stored beside it, where people can read it too, and so that no
/// operator has to build an X.509 parser.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Details {
    pub hosts: Vec<String>,
    /// When two thirds of its life are over.
    pub due: Time,
    pub expires: Time,
}

impl Material {
    /// A new certificate for `hosts`. The CAs of the `earlier` bundles stay trusted.
    pub fn issue(hosts: Vec<String>, validity: Duration, earlier: &[&str]) -> Result<Self> {
        const FAILED: &str = "cannot make a webhook certificate";
        let now = Time::now().truncated();
        let details = Details {
            hosts,
            due: (now + validity * 2 / 3).truncated(),
            expires: (now + validity).truncated(),
        };
        let [authority, certificate, key] =
            generate(&details, now).map_err(|error| Error::config_from(FAILED, error))?;
        let mut bundle = vec![authority.as_str()];
        for known in earlier.iter().flat_map(|bundle| authorities(bundle)) {
            let is_intact = pki::pem::intact_certificates(known.as_bytes()).is_ok();
            if is_intact && !bundle.contains(&known) && bundle.len() <= MAX_EARLIER_AUTHORITIES {
                bundle.push(known);
            }
        }
        Self::new(certificate, key, bundle.concat(), details)
            .map_err(|cause| Error::config(format!("{FAILED}: {cause}")))
    }

    pub fn new(
        certificate: String,
        key: String,
        bundle: String,
        details: Details,
    ) -> Result<Self, String> {
        Ok(Self {
            key_pair: pki::key_pair(certificate.as_bytes(), key.as_bytes())?,
            certificate,
            key,
            bundle,
            details,
        })
    }

    /// Whether an API server that trusts `bundle` takes the certificate for `host`.
    pub fn is_accepted(&self, bundle: &str, host: &str, now: Time) -> bool {
        let (Ok(trust), Ok(name)) = (
            Trust::from_pem(bundle.as_bytes()),
            ServerName::try_from(host),
        ) else {
            return false;
        };
        let now = UnixTime::since_unix_epoch(now.since(Time::from_unix(0)));
        trust
            .verify_server(&self.key_pair.cert[0], &[], &name, now)
            .is_ok()
    }

    /// The same with only the certificate's own CA, if there are others.
    pub fn without_earlier_authorities(&self) -> Option<Self> {
        let mut authorities = authorities(&self.bundle);
        let own = authorities.next()?;
        authorities.next()?;
        Some(Self {
            bundle: own.into(),
            ..self.clone()
        })
    }
}

/// The CA's certificate, the serving certificate and its key.
fn generate(details: &Details, now: Time) -> Result<[String; 3], rcgen::Error> {
    let date = |time: Time| rcgen::date_time_ymd(1970, 1, 1) + time.since(Time::from_unix(0));
    let subject = |name: String, hosts: &[String]| {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = date(now - BACKDATING);
        params.not_after = date(details.expires);
        Ok::<_, rcgen::Error>(params)
    };

    // The API server finds a CA by its name, so no two in a bundle should share one.
    let mut authority = subject(format!("webhook-ca-{:016x}", fastrand::u64(..)), &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut server = subject("webhook".into(), &details.hosts)?;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = server.signed_by(&key, &authority)?;
    Ok([authority.pem(), certificate.pem(), key.serialize_pem()])
}

/// The certificates of a bundle that this module wrote, each in PEM.
fn authorities(bundle: &str) -> impl Iterator<Item = &str> {
    bundle.split_inclusive("-----END CERTIFICATE-----\n")
}
