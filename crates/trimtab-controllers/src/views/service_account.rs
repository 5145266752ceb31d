//! A ServiceAccount.

use bytes::Bytes;
use trimtab_api::{
    DecodeError, List, Raw, Str,
    wire::{self, Path},
};
use trimtab_runtime::view::{Format, View};

use super::kind;

/// The references of `secrets`, each as the server sent it.
pub const SECRETS: Path<Vec<Bytes>> = Path::new("secrets", &[2]);

#[derive(Debug, Clone)]
pub struct ServiceAccount {
    /// The names of the Secrets that it lists.
    pub secrets: List<Str>,
}

kind!(
    ServiceAccount,
    namespaced,
    "v1",
    "ServiceAccount",
    "serviceaccounts"
);

/// The name in one of [`SECRETS`].
pub fn secret_name(reference: &[u8]) -> Str {
    Str::new(&String::from_utf8_lossy(
        wire::find(reference, &[3]).unwrap_or_default(),
    ))
}

impl View for ServiceAccount {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            secrets: SECRETS
                .get(object.protobuf()?)?
                .iter()
                .map(|reference| secret_name(reference))
                .collect(),
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
