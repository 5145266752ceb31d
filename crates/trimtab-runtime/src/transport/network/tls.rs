//! The client's TLS settings, which follow certificates that rotate.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use trimtab_api::ErrorMessage;

use crate::{
    Error, Result,
    pki::{self, Signatures, Trust},
    reloaded::Reloaded,
    transport::kubeconfig::read_field,
};

/// Whom the client trusts, and who it is, as its configuration says.
struct Certificates {
    verifier: Arc<ServerVerifier>,
    own: Option<Arc<CertifiedKey>>,
}

impl Certificates {
    fn load(config: &kube::Config) -> Result<Arc<Self>> {
        let verifier = Arc::new(ServerVerifier {
            trust: trust(config).map_err(|cause| unusable("the server's CA", cause))?,
            signatures: Signatures::default(),
        });
        let own = key_pair(&config.auth_info)
            .map_err(|cause| unusable("the kubeconfig's client certificate", cause))?;
        Ok(Arc::new(Self { verifier, own }))
    }
}

pub(super) struct Tls {
    pub client: Arc<ClientConfig>,
    /// Grows whenever `client` changes.
    pub generation: u64,
    /// What `client` was made from.
    in_use: Arc<Certificates>,
    from_plugin: Option<Arc<CertifiedKey>>,
    newest: Reloaded<Certificates>,
}

impl Tls {
    pub fn new(config: &kube::Config) -> Result<Self> {
        let paths = paths(config);
        let config = config.clone();
        let load = move || Certificates::load(&config);
        let newest = Reloaded::from_files("client's certificates", paths, load)?;
        let in_use = newest.current();
        Ok(Self {
            client: client_config(&in_use, None)?,
            generation: 0,
            in_use,
            from_plugin: None,
            newest,
        })
    }

    pub fn follow_files(&mut self) {
        let newest = self.newest.current();
        if !Arc::ptr_eq(&newest, &self.in_use) {
            self.in_use = newest;
            self.rebuild();
        }
    }

    pub fn follow_plugin(&mut self, pair: Option<&Arc<CertifiedKey>>) {
        if self.from_plugin.as_ref().map(|it| &it.cert) != pair.map(|it| &it.cert) {
            self.from_plugin = pair.cloned();
            self.rebuild();
        }
    }

    fn rebuild(&mut self) {
        match client_config(&self.in_use, self.from_plugin.clone()) {
            Ok(client) => {
                self.client = client;
                self.generation += 1;
            }
            Err(error) => tracing::warn!(err = %error, "Keeping the client's TLS settings"),
        }
    }
}

fn unusable(what: &str, cause: ErrorMessage) -> Error {
    Error::Config(cause.context(format!("cannot use {what}")))
}

fn client_config(
    certificates: &Certificates,
    from_plugin: Option<Arc<CertifiedKey>>,
) -> Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(pki::crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("the crypto provider", ErrorMessage::of(error)))?
        .dangerous()
        .with_custom_certificate_verifier(certificates.verifier.clone());
    let mut client = match certificates.own.clone().or(from_plugin) {
        Some(pair) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))),
        None => builder.with_no_client_auth(),
    };
    // client-go's switch, which operators know.
    if std::env::var_os("DISABLE_HTTP2").is_none_or(|value| value.is_empty()) {
        client.alpn_protocols.push(b"h2".to_vec());
    }
    client.alpn_protocols.push(b"http/1.1".to_vec());
    Ok(Arc::new(client))
}

/// `None` stands for `insecure-skip-tls-verify`.
fn trust(config: &kube::Config) -> Result<Option<Trust>, ErrorMessage> {
    if config.accept_invalid_certs {
        return Ok(None);
    }
    let trust = match (&config.root_cert_file, &config.root_cert) {
        (Some(path), _) => std::fs::read(path)
            .map_err(ErrorMessage::of)
            .and_then(|bundle| Ok(Trust::from_pem(&bundle)?))
            .map_err(|cause| cause.context(path.display()))?,
        (None, Some(roots)) => Trust::new(roots.iter().cloned().map(Into::into).collect())?,
        (None, None) => Trust::of_system(),
    };
    Ok(Some(trust))
}

fn key_pair(user: &kube::config::AuthInfo) -> Result<Option<Arc<CertifiedKey>>, ErrorMessage> {
    let data = user.client_certificate_data.as_deref();
    let path = user.client_certificate.as_deref();
    let Some(chain) = read_field("client-certificate", data, path)? else {
        return Ok(None);
    };
    let data = user.client_key_data.as_ref().map(|it| it.expose_secret());
    let key = read_field("client-key", data, user.client_key.as_deref())?;
    let key = key.ok_or("neither client-key nor client-key-data is set")?;
    Ok(Some(pki::key_pair(&chain, &key)?))
}

fn paths(config: &kube::Config) -> Vec<PathBuf> {
    let identity = [
        &config.auth_info.client_certificate,
        &config.auth_info.client_key,
    ];
    identity
        .into_iter()
        .flatten()
        .map(PathBuf::from)
        .chain(config.root_cert_file.clone())
        .collect()
}

#[derive(Debug)]
struct ServerVerifier {
    trust: Option<Trust>,
    signatures: Signatures,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trust) = &self.trust {
            trust.verify_server(own, intermediates, name, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signatures.verify_tls12(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signatures.verify_tls13(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signatures.schemes()
    }
}
