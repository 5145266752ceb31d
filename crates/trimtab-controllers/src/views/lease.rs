//! A Lease, as a node's heartbeat.

use trimtab_api::{DecodeError, Raw, Time, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;

const RENEWED: Path<Option<Time>> = Path::new("spec.renewTime", &[2, 4]);

#[derive(Debug, Clone)]
pub struct Lease {
    pub renewed: Option<Time>,
}

kind!(
    Lease,
    namespaced,
    "coordination.k8s.io/v1",
    "Lease",
    "leases"
);

impl View for Lease {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            renewed: RENEWED.get(object.protobuf()?)?,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
