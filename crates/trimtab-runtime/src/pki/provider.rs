//! The cryptography under TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The process's default, or else ring, which is what `kube` builds by default. The feature
/// `rare-keys` adds to the signatures that it verifies.
#[allow(deprecated, reason = "the other provider needs a C++ toolchain")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    let provider = match CryptoProvider::get_default() {
        Some(default) => CryptoProvider::clone(default),
        None => rustls::crypto::ring::default_provider(),
    };
    #[cfg(feature = "rare-keys")]
    let provider = super::rare::extend(provider);
    Arc::new(provider)
}
