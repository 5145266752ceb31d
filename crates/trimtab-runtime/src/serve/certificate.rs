use std::{path::Path, sync::Arc};

use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{Error, Result, pki, reloaded::Reloaded};

/// A server's certificate and key. One that comes from files is reloaded when they change.
#[derive(Clone)]
pub struct Certificate(Arc<Reloaded<CertifiedKey>>);

impl Certificate {
    /// From a PEM file with the certificate chain and one with the key.
    pub fn from_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (chain, key) = (chain.as_ref().to_owned(), key.as_ref().to_owned());
        let paths = vec![chain.clone(), key.clone()];
        let pair = Reloaded::from_files("certificate", paths, move || load(&chain, &key))?;
        Ok(Self(Arc::new(pair)))
    }

    /// From a certificate chain and a key in PEM.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let current = pki::key_pair(chain, key)
            .map_err(|cause| Error::config(format!("cannot use the certificate: {cause}")))?;
        Ok(Self(Arc::new(Reloaded::fixed(current))))
    }

    /// A new self-signed certificate for these names and addresses, and its key, both in PEM.
    #[cfg(feature = "webhooks")]
    pub fn generate(hosts: &[&str]) -> Result<(String, String)> {
        let made = rcgen::generate_simple_self_signed(
            hosts.iter().map(ToString::to_string).collect::<Vec<_>>(),
        );
        let made = made.map_err(|error| {
            Error::config_from(format!("cannot make a certificate for {hosts:?}"), error)
        })?;
        Ok((made.cert.pem(), made.signing_key.serialize_pem()))
    }

    /// The certificate as it is now. While the files hold no valid pair, it is the last one that
    /// was.
    pub fn current(&self) -> Arc<CertifiedKey> {
        self.0.current()
    }

    /// Serves another certificate from now on. Open connections go on as they are.
    #[cfg(feature = "webhooks")]
    pub(crate) fn replace(&self, key_pair: Arc<CertifiedKey>) {
        self.0.replace(key_pair);
    }
}

fn load(chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map_err(|error| Error::config_from(format!("cannot read {}", path.display()), error))
    };
    pki::key_pair(&read(chain)?, &read(key)?).map_err(|cause| {
        Error::config(format!(
            "cannot use the certificate {} with the key {}: {cause}",
            chain.display(),
            key.display()
        ))
    })
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl std::fmt::Debug for Certificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}
