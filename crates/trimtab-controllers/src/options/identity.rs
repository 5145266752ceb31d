//! The options of the controllers that give out credentials.

use std::{path::PathBuf, time::Duration};

/// A certificate and its private key, as PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyPair {
    /// The certificate.
    pub cert_file: PathBuf,
    /// The private key.
    pub key_file: PathBuf,
}

/// The CSR signers. `--cluster-signing-{cert,key}-file` sets all four; one without a CA does not
/// run.
#[derive(Clone, Debug, PartialEq)]
pub struct Signing {
    /// `--cluster-signing-duration`: the longest life of a certificate.
    pub duration: Duration,
    /// `--cluster-signing-kubelet-serving-{cert,key}-file`.
    pub kubelet_serving: Option<KeyPair>,
    /// `--cluster-signing-kubelet-client-{cert,key}-file`.
    pub kubelet_client: Option<KeyPair>,
    /// `--cluster-signing-kube-apiserver-client-{cert,key}-file`.
    pub kube_apiserver_client: Option<KeyPair>,
    /// `--cluster-signing-legacy-unknown-{cert,key}-file`.
    pub legacy_unknown: Option<KeyPair>,
}

impl Default for Signing {
    fn default() -> Self {
        Self {
            duration: Duration::from_secs(365 * 24 * 3600),
            kubelet_serving: None,
            kubelet_client: None,
            kube_apiserver_client: None,
            legacy_unknown: None,
        }
    }
}

/// The controllers of ServiceAccount token Secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    /// `--concurrent-serviceaccount-token-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--service-account-private-key-file`. Without it no token Secret is filled in.
    pub private_key_file: Option<PathBuf>,
    /// `--legacy-service-account-token-clean-up-period`: how long a token may go unused.
    pub legacy_clean_up_period: Duration,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            workers: 5,
            private_key_file: None,
            legacy_clean_up_period: Duration::from_secs(365 * 24 * 3600),
        }
    }
}
