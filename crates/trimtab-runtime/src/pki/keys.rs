//! Private keys, alone and with their certificates.

use std::sync::Arc;

use rustls::sign::{CertifiedKey, SigningKey};

#[cfg(not(feature = "unusual-certificates"))]
use super::ordinary::certified_key;
#[cfg(feature = "unusual-certificates")]
use super::signatures::certified_key;
use super::{pem, provider::crypto_provider};

#[cfg(feature = "rare-keys")]
const UNSUPPORTED: &str =
    "the key must be RSA of at least 1024 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";
#[cfg(not(feature = "rare-keys"))]
const UNSUPPORTED: &str = "the key must be RSA of 2048, 3072 or 4096 bits, ECDSA on P-256 or \
    P-384, or Ed25519; trimtab-runtime's feature `rare-keys` adds others";

/// The first private key of a PEM text.
pub fn signing_key(pem: &[u8]) -> Result<Arc<dyn SigningKey>, String> {
    let der = pem::private_key(pem)?;
    let provider = crypto_provider();
    let key = provider.key_provider.load_private_key(der.clone_key()).ok();
    #[cfg(feature = "rare-keys")]
    let key = key.or_else(|| super::rare::signing_key(&der));
    key.ok_or_else(|| UNSUPPORTED.into())
}

/// A chain of certificates and the key of the first, both in PEM.
pub fn key_pair(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, String> {
    let chain = pem::intact_certificates(chain)?;
    let key = signing_key(key)?;
    // rustls has this check too, but only for X.509 v3.
    let certified = certified_key(&chain[0])?;
    if key.public_key().is_some_and(|own| *own != *certified) {
        return Err("the key does not belong to the certificate".into());
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}
