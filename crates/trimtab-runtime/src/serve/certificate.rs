use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{Error, Result, pki};

const RELOAD_CHECK: Duration = Duration::from_secs(1);

/// A server's certificate and key. One that comes from files is reloaded when they change.
#[derive(Clone)]
pub struct Certificate(Arc<Mutex<State>>);

struct State {
    current: Arc<CertifiedKey>,
    files: Option<Files>,
}

struct Files {
    paths: [PathBuf; 2],
    contents: [Vec<u8>; 2],
    checked: Instant,
}

impl Certificate {
    /// From a PEM file with the certificate chain and one with the key.
    pub fn from_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let paths = [chain.as_ref().to_owned(), key.as_ref().to_owned()];
        let contents = read(&paths)?;
        let current = parse(&contents).map_err(|cause| unusable(&paths, &cause))?;
        Ok(Self(Arc::new(Mutex::new(State {
            current,
            files: Some(Files {
                paths,
                contents,
                checked: Instant::now(),
            }),
        }))))
    }

    /// From a certificate chain and a key in PEM.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let current = pki::key_pair(chain, key)
            .map_err(|cause| Error::config(format!("cannot use the certificate: {cause}")))?;
        Ok(Self(Arc::new(Mutex::new(State {
            current,
            files: None,
        }))))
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
        let State { current, files } = &mut *self.0.lock();
        if let Some(files) = files
            .as_mut()
            .filter(|files| files.checked.elapsed() >= RELOAD_CHECK)
        {
            files.checked = Instant::now();
            if let Some(contents) = read(&files.paths)
                .ok()
                .filter(|contents| *contents != files.contents)
            {
                match parse(&contents) {
                    Ok(new) => *current = new,
                    Err(cause) => {
                        let error = unusable(&files.paths, &cause);
                        tracing::warn!(err = %error, "Keeping the previous certificate");
                    }
                }
                files.contents = contents;
            }
        }
        current.clone()
    }

    /// Serves another certificate from now on. Open connections go on as they are.
    #[cfg(feature = "webhooks")]
    pub(crate) fn replace(&self, key_pair: Arc<CertifiedKey>) {
        self.0.lock().current = key_pair;
    }
}

fn read(paths: &[PathBuf; 2]) -> Result<[Vec<u8>; 2]> {
    let read = |path: &PathBuf| {
        std::fs::read(path)
            .map_err(|error| Error::config_from(format!("cannot read {}", path.display()), error))
    };
    Ok([read(&paths[0])?, read(&paths[1])?])
}

fn unusable([chain, key]: &[PathBuf; 2], cause: &str) -> Error {
    Error::config(format!(
        "cannot use the certificate {} with the key {}: {cause}",
        chain.display(),
        key.display()
    ))
}

fn parse([chain, key]: &[Vec<u8>; 2]) -> Result<Arc<CertifiedKey>, String> {
    pki::key_pair(chain, key)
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
