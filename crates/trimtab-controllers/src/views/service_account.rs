use trimtab_api::{DecodeError, Raw};
use trimtab_runtime::view::{Format, View};

use super::kind;

#[derive(Debug, Clone)]
pub struct ServiceAccount;

kind!(ServiceAccount, namespaced, "v1", "ServiceAccount", "serviceaccounts");

impl View for ServiceAccount {
    const FORMAT: Format = Format::Metadata;

    fn decode(_: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self)
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
