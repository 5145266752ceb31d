//! The secure port's TLS settings and certificates.

use std::{io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use anyhow::{Context, Result};
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use trimtab_controllers::options::KeyPair;
use trimtab_runtime::{internal::TlsOptions, serve::Certificate};
use x509_parser::extensions::GeneralName;

use crate::flags::{Serving, TlsVersion};

pub fn config(serving: &Serving) -> Result<ServerConfig> {
    let options = TlsOptions {
        cipher_suites: serving.cipher_suites.to_vec(),
        only_tls13: serving.min_tls_version == TlsVersion::Tls13,
        alpn_protocols: if serving.http2 {
            &["h2", "http/1.1"]
        } else {
            &["http/1.1"]
        },
        requests_client_certificate: true,
    };
    Ok(options.server_config(Arc::new(Certificates::new(serving)?))?)
}

#[derive(Debug)]
struct Certificates {
    default: Certificate,
    /// Each with the names given for it, if any.
    named: Vec<(Certificate, Vec<String>)>,
}

impl Certificates {
    fn new(serving: &Serving) -> Result<Self> {
        let load = |files: &KeyPair| Certificate::from_files(&files.cert_file, &files.key_file);
        let named = serving
            .sni_certificates
            .iter()
            .map(|sni| Ok((load(&sni.files)?, sni.names.clone())));
        let default = match &serving.certificate {
            Some(files) => load(files)?,
            None => self_signed(serving)?,
        };
        Ok(Self {
            default,
            named: named.collect::<Result<_>>()?,
        })
    }

    fn for_name(&self, wanted: &str) -> Option<Arc<CertifiedKey>> {
        self.named
            .iter()
            .map(|(certificate, names)| (certificate.current(), names))
            .find_map(|(key, names)| {
                let names = if names.is_empty() {
                    &names_in(&key)
                } else {
                    names
                };
                names
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(wanted))
                    .then_some(key)
            })
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named = hello.server_name().and_then(|name| {
            self.for_name(name)
                .or_else(|| self.for_name(&format!("*.{}", name.split_once('.')?.1)))
        });
        Some(named.unwrap_or_else(|| self.default.current()))
    }
}

fn names_in(key: &CertifiedKey) -> Vec<String> {
    let Some(Ok((_, certificate))) = key
        .cert
        .first()
        .map(|der| x509_parser::parse_x509_certificate(der))
    else {
        return Vec::new();
    };
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let alternatives = alternatives
        .iter()
        .flat_map(|extension| &extension.value.general_names);
    let alternatives = alternatives.filter_map(|name| {
        if let GeneralName::DNSName(name) = name {
            Some(*name)
        } else {
            None
        }
    });
    let common = certificate
        .subject()
        .iter_common_name()
        .filter_map(|name| name.as_str().ok());
    common.chain(alternatives).map(Into::into).collect()
}

/// In memory, or under upstream's file names in `--cert-dir`, where a pair that exists is kept.
fn self_signed(serving: &Serving) -> Result<Certificate> {
    let bound = Some(serving.address.ip())
        .filter(|ip| !ip.is_unspecified())
        .map(|ip| ip.to_string());
    let generate =
        || Certificate::generate(&["localhost", "127.0.0.1", bound.as_deref().unwrap_or("::1")]);
    let Some(folder) = &serving.cert_dir else {
        let (chain, key) = generate()?;
        return Ok(Certificate::from_pem(chain.as_bytes(), key.as_bytes())?);
    };
    let [chain_file, key_file] =
        ["crt", "key"].map(|ending| folder.join(format!("kube-controller-manager.{ending}")));
    if !chain_file.exists() && !key_file.exists() {
        let (chain, key) = generate()?;
        let write = |path: &Path, mode, text: String| {
            std::fs::create_dir_all(folder)?;
            std::fs::File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(path)?
                .write_all(text.as_bytes())
        };
        let written = write(&key_file, 0o600, key).and_then(|()| write(&chain_file, 0o644, chain));
        written.with_context(|| format!("--cert-dir: cannot write to {}", folder.display()))?;
    }
    Ok(Certificate::from_files(chain_file, key_file)?)
}
