//! Checks a signature against the key in a certificate of any version. rustls reads only X.509 v3.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, PeerMisbehaved, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::SignatureVerificationAlgorithm,
};
use x509_parser::{
    asn1_rs::Any,
    prelude::{FromDer, X509Certificate},
};

use super::provider::crypto_provider;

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
        let mut schemes = self.0.mapping.iter();
        let (_, algorithms) = schemes
            .find(|(scheme, _)| *scheme == signed.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        let signer = parse(certificate)?;
        verify(algorithms, &signer, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    /// Checks that the peer of a TLS 1.3 handshake has the key of `certificate`.
    pub fn verify_tls13(
        &self,
        message: &[u8],
        certificate: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = parse(certificate)?;
        let key = signer.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.0)
    }

    /// Checks that `certificate` was signed with the key of `issuer`.
    pub fn verify_issued(
        &self,
        certificate: &X509Certificate<'_>,
        issuer: &X509Certificate<'_>,
    ) -> Result<(), CertificateError> {
        // The signed part comes first, and the identifier of the algorithm next.
        let (_, parts) = first_element(certificate.as_raw())?;
        let (rest, _) = first_element(parts)?;
        let (_, algorithm_id) = first_element(rest)?;
        let mut algorithms = self.0.all.to_vec();
        algorithms.retain(|algorithm| *algorithm.signature_alg_id() == *algorithm_id);
        let signed = certificate.tbs_certificate.as_ref();
        let signature = &certificate.signature_value.data;
        verify(&algorithms, issuer, signed, signature)
    }
}

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding),
    }
}

/// The key that a certificate is for, as a `SubjectPublicKeyInfo` in DER.
pub(super) fn certified_key(certificate: &[u8]) -> Result<Vec<u8>, String> {
    let certificate = parse(certificate).map_err(|_| "the certificate is damaged")?;
    Ok(certificate.public_key().raw.to_vec())
}

/// Uses the one of `algorithms` that is meant for the signer's type of key.
fn verify(
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    signer: &X509Certificate<'_>,
    message: &[u8],
    signature: &[u8],
) -> Result<(), CertificateError> {
    let key = signer.public_key();
    let (_, parts) = first_element(key.raw)?;
    let (_, key_type) = first_element(parts)?;
    let algorithm = algorithms
        .iter()
        .find(|algorithm| *algorithm.public_key_alg_id() == *key_type)
        .ok_or(CertificateError::BadSignature)?;
    algorithm
        .verify_signature(&key.subject_public_key.data, message, signature)
        .map_err(|_| CertificateError::BadSignature)
}

/// What follows the first element of `der`, and that element's contents.
fn first_element(der: &[u8]) -> Result<(&[u8], &[u8]), CertificateError> {
    let (rest, element) = Any::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    Ok((rest, element.data))
}
