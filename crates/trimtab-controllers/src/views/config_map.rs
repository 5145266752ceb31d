//! A ConfigMap with its data. Watch it by name only: all others are cached as metadata.

use trimtab_api::{
    DecodeError, Map, Raw,
    wire::{Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::kind;

pub const DATA: Path<Map> = Path::new("data", &[2]);

#[derive(Debug, Clone)]
pub struct ConfigMap {
    pub data: Map,
    stored: Stored,
}

kind!(ConfigMap, namespaced, "v1", "ConfigMap", "configmaps");

impl View for ConfigMap {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let data = DATA.get(object)?;
        // Every namespace has the same CA bundle. Only a lone entry is one message, and so can be
        // shared.
        let stored = if data.entries().len() == 1 {
            Stored::sharing(object, &[2])
        } else {
            Stored::new(object)
        }?;
        Ok(Self { data, stored })
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for ConfigMap {}
