//! Kubeconfigs, proxies and certificates. kubectl and upstream's manager say what is right.

mod certificates;
mod kubeconfigs;
mod oracle;
mod proxies;
mod roles;
mod stubs;
mod trust;

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use trimtab_runtime::internal::pki;

use crate::support::*;

/// Types of key and signature. `tests/pki/` has a CA of each, and a certificate that it issued.
const KINDS: [&str; 8] = [
    "p256",
    "p256-sha512",
    "p384-sha512",
    "p521-sha512",
    "p521-sha256",
    "rsa1024",
    "rsa2560-sha384",
    "rsa8192",
];

/// A file of `tests/pki/`, with a chain of certificates and its key.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/pki/{name}.pem"))
}

fn text_of(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).expect("the fixture exists")
}

/// A fixture's first block with this label.
fn block_of(name: &str, label: &str) -> String {
    let text = text_of(name);
    let end = format!("-----END {label}-----\n");
    let from = text.find(&format!("-----BEGIN {label}-----"));
    let to = text.find(&end).expect("the block exists") + end.len();
    text[from.expect("the block exists")..to].into()
}

fn chain_of(name: &str) -> Vec<rustls::pki_types::CertificateDer<'static>> {
    pki::pem::certificates(text_of(name).as_bytes()).expect("it has certificates")
}

/// The same certificate with one bit of its signature changed.
fn forged(certificate: &[u8]) -> rustls::pki_types::CertificateDer<'static> {
    let mut der = certificate.to_vec();
    *der.last_mut().expect("it is not empty") ^= 1;
    der.into()
}

fn encoded(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}

fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    })
}

/// A kubeconfig's user with a fixture's certificate.
fn user_with(name: &str) -> Value {
    json!({"client-certificate": fixture(name), "client-key": fixture(name)})
}
