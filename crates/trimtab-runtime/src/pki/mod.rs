//! PEM, keys, signatures and trust, for every role that a certificate can have.
//!
//! The aim is to take what upstream takes. rustls alone is stricter, since it follows the rules of
//! the public web and not those of a cluster's private authorities.

mod chain;
mod keys;
pub mod pem;
mod provider;
#[cfg(feature = "rare-keys")]
mod rare;
pub(crate) mod signatures;
mod subject;
mod trust;

pub use keys::{key_pair, signing_key};
pub use provider::crypto_provider;
pub use subject::attribute_text;
pub use trust::Trust;
