//! Whether a peer's certificate is to be believed.

use rustls::{
    CertificateError, Error, RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{ParsedCertificate, WebPkiClientVerifier},
};

use x509_parser::prelude::X509Certificate;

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

        // rustls looks only at a root's name and key, and not at an intermediate's key usage.
        let issuers = presented
            .iter()
            .filter(|ca| chain::check_root(ca, now).is_ok());
        let issuers: Vec<_> = issuers.collect();
        let mut error = CertificateError::UnknownIssuer.into();
        for root in &roots {
            let has_room = chain::max_cas_below(root) > 0;
            let issuers = if has_room { &issuers[..] } else { &[] };
            let mut chain = issuers.iter().copied().chain([&certificate]);
            if !chain.any(|issued| issued.issuer().as_raw() == root.subject().as_raw()) {
                continue;
            }
            let issuers: Vec<_> = issuers.iter().map(|ca| ca.as_raw().into()).collect();
            match verify_ordinary(own, &issuers, root, purpose, now) {
                Ok(()) => return Ok(()),
                Err(refusal) => error = refusal,
            }
        }
        Err(error)
    }
}

fn verify_ordinary(
    own: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    root: &X509Certificate<'_>,
    purpose: Purpose,
    now: UnixTime,
) -> Result<(), Error> {
    chain::check_root(root, now)?;
    chain::check_purpose(root, purpose)?;
    let mut anchors = RootCertStore::empty();
    anchors.add(root.as_raw().into())?;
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

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose,
        IsCa, KeyPair, KeyUsagePurpose,
    };

    use super::*;

    type Edit = fn(&mut CertificateParams);

    fn ca(name: &str, edit: Edit) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        edit(&mut params);
        params
    }

    #[test]
    fn the_limits_of_a_root_and_an_intermediate_hold_for_ordinary_and_unusual_clients() {
        let plain: Edit = |_| {};
        let no_ca_below: Edit = |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let for_servers: Edit =
            |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let cannot_sign: Edit = |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        let ordinary: Edit = |it| it.is_ca = IsCa::NoCa;
        let key = || KeyPair::generate().unwrap();
        for (case, (root, middle, is_trusted)) in [
            (plain, plain, true),
            (plain, no_ca_below, true),
            (no_ca_below, plain, false),
            (for_servers, plain, false),
            (plain, for_servers, false),
            (plain, cannot_sign, false),
        ]
        .into_iter()
        .enumerate()
        {
            let root = CertifiedIssuer::self_signed(ca("root", root), key()).unwrap();
            let middle = CertifiedIssuer::signed_by(ca("middle", middle), key(), &root).unwrap();
            let trust = Trust::new(vec![root.der().clone()]).unwrap();
            for form in [ordinary, plain] {
                let own = ca("client", form).signed_by(&key(), &middle).unwrap();
                let chain = [middle.der().clone()];
                let verified = trust.verify_client(own.der(), &chain, UnixTime::now());
                assert_eq!(verified.is_ok(), is_trusted, "case {case}: {verified:?}");
            }
        }
    }
}
