//! The TLS settings of a server.

use std::sync::Arc;

use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme, SupportedCipherSuite,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::{
        ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    version::TLS13,
};

use crate::{
    Error, Result,
    pki::{Signatures, crypto_provider},
};

/// How a server speaks TLS. The default is TLS 1.2 and 1.3 with every cipher suite, and HTTP/1.1.
#[derive(Debug, Clone, Default)]
pub struct TlsOptions {
    /// The names of the cipher suites for TLS 1.2. Empty means all.
    pub cipher_suites: Vec<&'static str>,
    /// Whether TLS 1.2 is refused.
    pub only_tls13: bool,
    /// The protocols that are offered by ALPN, the preferred one first.
    pub alpn_protocols: &'static [&'static str],
    /// Whether clients are asked for a certificate. Who signed it is **not** checked: that is left
    /// to a guard, which finds the chain in the request's [`Peer`](super::Peer).
    pub requests_client_certificate: bool,
}

impl TlsOptions {
    /// The settings for [`Server::tls_config`](super::Server::tls_config).
    pub fn server_config(&self, certificates: Arc<dyn ResolvesServerCert>) -> Result<ServerConfig> {
        let mut provider = Arc::unwrap_or_clone(crypto_provider());
        provider.cipher_suites.retain(|suite| self.allows(suite));
        let versions: &[_] = if self.only_tls13 {
            &[&TLS13]
        } else {
            rustls::DEFAULT_VERSIONS
        };
        let builder = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)
            .map_err(|error| Error::config_from("cannot use the TLS settings", error))?;
        let builder = if self.requests_client_certificate {
            builder.with_client_cert_verifier(Arc::new(AnyCertificate::default()))
        } else {
            builder.with_no_client_auth()
        };
        let mut config = builder.with_cert_resolver(certificates);
        config.alpn_protocols = self
            .alpn_protocols
            .iter()
            .map(|name| name.as_bytes().to_vec())
            .collect();
        Ok(config)
    }

    fn allows(&self, suite: &SupportedCipherSuite) -> bool {
        let name = suite.suite().as_str();
        let is_named = name.is_some_and(|name| self.cipher_suites.contains(&name));
        is_named || suite.tls13().is_some() || self.cipher_suites.is_empty()
    }
}

/// Asks for a certificate and checks that the client has its key. Who signed it is checked for each
/// request, so that a stranger gets a 401 and an open connection does not outlive a rotation.
#[derive(Debug, Default)]
struct AnyCertificate(Signatures);

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.schemes()
    }
}
