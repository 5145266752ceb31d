//! The certificates and the kubeconfig by which a manager reaches the served world.

use std::{net::SocketAddr, path::Path, sync::Arc};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use trimtab_runtime::{internal::pki, serve::Certificate};

pub struct Credentials {
    dir: tempfile::TempDir,
    pub tls: TlsAcceptor,
}

impl Credentials {
    pub fn new(server: SocketAddr) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let name = &mut authority.distinguished_name;
        name.push(DnType::CommonName, "trimtab-bench");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let leaf =
            CertificateParams::new([server.ip().to_string()])?.signed_by(&key, &authority)?;
        let leaf = Certificate::from_pem(leaf.pem().as_bytes(), key.serialize_pem().as_bytes())?;
        let mut tls = rustls::ServerConfig::builder_with_provider(pki::crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(leaf));
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let dir = tempfile::tempdir()?;
        let cluster = json!({
            "server": format!("https://{server}"),
            "certificate-authority": dir.path().join("ca.crt"),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "world",
            "clusters": [{"name": "world", "cluster": cluster}],
            "contexts": [{"name": "world", "context": {"cluster": "world", "user": "anybody"}}],
            "users": [{"name": "anybody", "user": {"token": "unchecked"}}],
        });
        for (file, content) in [
            ("kubeconfig", kubeconfig.to_string()),
            ("ca.crt", authority.pem()),
            ("ca.key", authority.key().serialize_pem()),
            ("sa.key", KeyPair::generate()?.serialize_pem()),
        ] {
            std::fs::write(dir.path().join(file), content)?;
        }
        Ok(Self {
            dir,
            tls: Arc::new(tls).into(),
        })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// With the keys, so that the controllers that sign run too.
    pub fn flags(&self) -> [String; 5] {
        [
            ("kubeconfig", "kubeconfig"),
            ("root-ca-file", "ca.crt"),
            ("service-account-private-key-file", "sa.key"),
            ("cluster-signing-cert-file", "ca.crt"),
            ("cluster-signing-key-file", "ca.key"),
        ]
        .map(|(flag, file)| format!("--{flag}={}", self.dir().join(file).display()))
    }
}
