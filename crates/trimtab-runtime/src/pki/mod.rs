//! PEM, keys, signatures and trust, for every role that a certificate can have.
//!
//! The aim is to take what upstream takes. rustls alone is stricter, since it follows the rules of
//! the public web and not those of a cluster's private authorities.

#[cfg(feature = "unusual-certificates")]
mod chain;
mod keys;
#[cfg(any(test, not(feature = "unusual-certificates")))]
#[cfg_attr(test, allow(dead_code))]
mod ordinary;
pub mod pem;
mod provider;
#[cfg(feature = "rare-keys")]
mod rare;
#[cfg(feature = "unusual-certificates")]
mod signatures;
#[cfg(feature = "unusual-certificates")]
mod subject;
#[cfg(feature = "unusual-certificates")]
mod trust;

pub use keys::{key_pair, signing_key};
#[cfg(not(feature = "unusual-certificates"))]
pub(crate) use ordinary::Signatures;
#[cfg(not(feature = "unusual-certificates"))]
pub use ordinary::Trust;
pub use provider::crypto_provider;
#[cfg(feature = "unusual-certificates")]
pub(crate) use signatures::Signatures;
#[cfg(feature = "unusual-certificates")]
pub use {subject::attribute_text, trust::Trust};
