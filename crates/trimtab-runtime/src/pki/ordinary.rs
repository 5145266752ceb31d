//! Trust and signatures by rustls' rules alone, for a build without `unusual-certificates`.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::HandshakeSignatureValid, verify_server_cert_signed_by_trust_anchor,
        verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{ParsedCertificate, WebPkiClientVerifier},
};

use super::{pem, provider::crypto_provider};

const HINT: &str = "trimtab-runtime's feature `unusual-certificates` takes X.509 v1, and a CA's \
    own certificate as a peer's";

/// Trusted CAs.
#[derive(Debug, Clone)]
pub struct Trust(Arc<RootCertStore>);

impl Trust {
    /// From certificates in DER. Damaged ones are passed over, but one must be left.
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        let trust = Self::of_intact(certificates);
        if trust.0.is_empty() {
            return Err("there is no certificate that is not damaged".into());
        }
        Ok(trust)
    }

    /// From a bundle in PEM.
    pub fn from_pem(pem: &[u8]) -> Result<Self, String> {
        Self::new(pem::intact_certificates(pem)?)
    }

    /// What the operating system trusts, which in a container may be nothing.
    pub(crate) fn of_system() -> Self {
        Self::of_intact(rustls_native_certs::load_native_certs().certs)
    }

    fn of_intact(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self(roots.into())
    }

    /// Checks the certificate of the server `name`.
    pub fn verify_server(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let own = ParsedCertificate::try_from(own).map_err(with_hint)?;
        let algorithms = crypto_provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&own, &self.0, intermediates, now, algorithms)
            .map_err(with_hint)?;
        verify_server_name(&own, name)
    }

    /// Checks the certificate of a client.
    pub fn verify_client(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        WebPkiClientVerifier::builder_with_provider(self.0.clone(), crypto_provider())
            .build()
            .map_err(|error| Error::General(error.to_string()))?
            .verify_client_cert(own, intermediates, now)
            .map(drop)
            .map_err(with_hint)
    }
}

/// rustls has no variant for a certificate whose form it refuses.
fn with_hint(error: Error) -> Error {
    match error {
        Error::InvalidCertificate(CertificateError::Other(_)) => {
            Error::General(format!("{error}; {HINT}"))
        }
        error => error,
    }
}

/// The signature algorithms of the crypto provider.
#[derive(Debug)]
pub(crate) struct Signatures(WebPkiSupportedAlgorithms);

impl Default for Signatures {
    fn default() -> Self {
        Self(crypto_provider().signature_verification_algorithms)
    }
}

impl Signatures {
    pub fn schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }

    /// Checks that the peer of a TLS 1.2 handshake has the key of `certificate`.
    pub fn verify_tls12(
        &self,
        message: &[u8],
        certificate: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, &certificate.into(), signed, &self.0)
    }

    /// Checks that the peer of a TLS 1.3 handshake has the key of `certificate`.
    pub fn verify_tls13(
        &self,
        message: &[u8],
        certificate: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, &certificate.into(), signed, &self.0)
    }
}

/// The key that a certificate is for, as a `SubjectPublicKeyInfo` in DER.
pub(super) fn certified_key(certificate: &CertificateDer<'_>) -> Result<Vec<u8>, String> {
    match ParsedCertificate::try_from(certificate) {
        Ok(certificate) => Ok(certificate.subject_public_key_info().to_vec()),
        Err(_) => Err(format!("the certificate is damaged or unusual; {HINT}")),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::new(["api.example".into()]).expect("a valid name");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().expect("a key");
        CertifiedIssuer::self_signed(params, key).expect("a certificate")
    }

    #[test]
    fn a_peer_needs_the_right_issuer_and_name_and_an_unusual_one_names_the_feature() {
        let ours = authority();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["api.example".into()]).unwrap();
        let peer = params.signed_by(&key, &ours).unwrap();
        let stranger = params.signed_by(&key, &authority()).unwrap();
        let trust = Trust::from_pem(ours.pem().as_bytes()).unwrap();
        let now = UnixTime::now();
        let as_server =
            |own, name: &'static str| trust.verify_server(own, &[], &name.try_into().unwrap(), now);

        assert_eq!(as_server(peer.der(), "api.example"), Ok(()));
        assert!(as_server(peer.der(), "other.example").is_err());
        assert!(as_server(stranger.der(), "api.example").is_err());
        assert_eq!(trust.verify_client(peer.der(), &[], now), Ok(()));
        assert!(trust.verify_client(stranger.der(), &[], now).is_err());
        let unusual = as_server(ours.der(), "api.example").unwrap_err();
        assert!(unusual.to_string().contains("`unusual-certificates`"));

        let public_key = rcgen::PublicKeyData::subject_public_key_info(&key);
        assert_eq!(certified_key(peer.der()), Ok(public_key));
    }
}
