//! The client's TLS settings, which follow certificates that rotate.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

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
    transport::kubeconfig::read_field,
};

const ROTATION_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Tls {
    pub client: Arc<ClientConfig>,
    /// Grows whenever `client` changes.
    pub generation: u64,
    from_plugin: Option<Arc<CertifiedKey>>,
    files: Vec<Option<Vec<u8>>>,
    checked: Instant,
}

impl Tls {
    pub fn new(config: &kube::Config) -> Result<Self> {
        Ok(Self {
            files: read_files(config),
            client: client_config(config, None)?,
            generation: 0,
            from_plugin: None,
            checked: Instant::now(),
        })
    }

    pub fn follow_files(&mut self, config: &kube::Config) {
        if self.checked.elapsed() < ROTATION_CHECK {
            return;
        }
        self.checked = Instant::now();
        let files = read_files(config);
        if files != self.files {
            self.files = files;
            self.reload(config);
        }
    }

    pub fn follow_plugin(&mut self, config: &kube::Config, pair: Option<&Arc<CertifiedKey>>) {
        if self.from_plugin.as_ref().map(|it| &it.cert) != pair.map(|it| &it.cert) {
            self.from_plugin = pair.cloned();
            self.reload(config);
        }
    }

    fn reload(&mut self, config: &kube::Config) {
        match client_config(config, self.from_plugin.clone()) {
            Ok(client) => {
                tracing::info!("Reloaded the client's certificates");
                self.client = client;
                self.generation += 1;
            }
            // A certificate and its key are often replaced one after the other.
            Err(error) => {
                tracing::warn!(err = %error, "Keeping the client's previous certificates")
            }
        }
    }
}

fn client_config(
    config: &kube::Config,
    from_plugin: Option<Arc<CertifiedKey>>,
) -> Result<Arc<ClientConfig>> {
    let unusable = |what: &str, cause: ErrorMessage| {
        Error::Config(cause.context(format!("cannot use {what}")))
    };
    let verifier = ServerVerifier {
        trust: trust(config).map_err(|cause| unusable("the server's CA", cause))?,
        signatures: Signatures::default(),
    };
    let builder = ClientConfig::builder_with_provider(pki::crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("the crypto provider", ErrorMessage::of(error)))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let own = key_pair(&config.auth_info)
        .map_err(|cause| unusable("the kubeconfig's client certificate", cause))?;
    let mut client = match own.or(from_plugin) {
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

fn read_files(config: &kube::Config) -> Vec<Option<Vec<u8>>> {
    let identity = [
        &config.auth_info.client_certificate,
        &config.auth_info.client_key,
    ];
    let paths = identity
        .into_iter()
        .flatten()
        .map(PathBuf::from)
        .chain(config.root_cert_file.clone());
    paths.map(|path| std::fs::read(path).ok()).collect()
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
