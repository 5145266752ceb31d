//! Whether a peer's certificate is to be believed.

use rustls::{
    CertificateError, Error, RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{ParsedCertificate, WebPkiClientVerifier},
};

use super::{
    chain::{self, Purpose},
    pem,
    provider::crypto_provider,
    signatures::parse,
};

/// Trusted certificates. Each is a CA, or a peer's own certificate, which is then *pinned*.
#[derive(Debug, Clone)]
pub struct Trust(Vec<CertificateDer<'static>>);

impl Trust {
    /// From certificates in DER. Damaged ones are passed over, but one must be left.
    pub fn new(mut certificates: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        certificates.retain(|der| parse(der).is_ok());
        if certificates.is_empty() {
            return Err("there is no certificate that is not damaged".into());
        }
        Ok(Self(certificates))
    }

    /// From a bundle in PEM.
    pub fn from_pem(pem: &[u8]) -> Result<Self, String> {
        Self::new(pem::intact_certificates(pem)?)
    }

    /// What the operating system trusts, which in a container may be nothing.
    pub(crate) fn of_system() -> Self {
        Self(rustls_native_certs::load_native_certs().certs)
    }

    /// Checks the certificate of the server `name`.
    pub fn verify_server(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        self.verify(own, intermediates, Purpose::Server, now)?;
        verify_server_name(&ParsedCertificate::try_from(own)?, name)
    }

    /// Checks the certificate of a client.
    pub fn verify_client(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        self.verify(own, intermediates, Purpose::Client, now)
    }

    fn verify(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        purpose: Purpose,
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = parse(own)?;
        if self.0.iter().any(|pinned| **pinned == **own) {
            return Ok(chain::check_alone(&certificate, purpose, now)?);
        }
        let roots: Vec<_> = self.0.iter().flat_map(|der| parse(der)).collect();
        let presented: Vec<_> = intermediates.iter().flat_map(|der| parse(der)).collect();
        if chain::is_unusual(&certificate) {
            let verified = chain::verify_unusual(&certificate, &presented, &roots, purpose, now);
            return Ok(verified?);
        }

        let mut anchors = RootCertStore::empty();
        let mut error = CertificateError::UnknownIssuer;
        for root in &roots {
            let mut chain = presented.iter().chain([&certificate]);
            if !chain.any(|issued| issued.issuer().as_raw() == root.subject().as_raw()) {
                continue;
            }
            match chain::check_root(root, now) {
                Ok(()) => _ = anchors.add_parsable_certificates([root.as_raw().into()]),
                Err(refusal) => error = refusal,
            }
        }
        if anchors.is_empty() {
            return Err(error.into());
        }
        verify_ordinary(own, intermediates, anchors, purpose, now)
    }
}

fn verify_ordinary(
    own: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    anchors: RootCertStore,
    purpose: Purpose,
    now: UnixTime,
) -> Result<(), Error> {
    let provider = crypto_provider();
    match purpose {
        Purpose::Server => verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(own)?,
            &anchors,
            intermediates,
            now,
            provider.signature_verification_algorithms.all,
        ),
        Purpose::Client => WebPkiClientVerifier::builder_with_provider(anchors.into(), provider)
            .build()
            .map_err(|error| Error::General(error.to_string()))?
            .verify_client_cert(own, intermediates, now)
            .map(drop),
    }
}
