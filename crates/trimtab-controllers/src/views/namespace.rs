use trimtab_api::{DecodeError, Raw, string_enum, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;

const PHASE: Path<Phase> = Path::new("status.phase", &[3, 1]);

string_enum! {
    pub enum Phase { Active, Terminating }
}

#[derive(Debug, Clone)]
pub struct Namespace {
    pub phase: Phase,
}

kind!(Namespace, cluster, "v1", "Namespace", "namespaces");

impl View for Namespace {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self { phase: PHASE.get(object.protobuf()?)? })
    }
}
