use trimtab_api::{
    DecodeError, Kind, Raw, Str, Time, message,
    wire::{Path, Stored},
};

use crate::{
    transport::call::WRITE_TIMEOUT,
    view::{Format, View},
};

pub(crate) const LEASES: Kind = Kind::namespaced("coordination.k8s.io/v1", "Lease", "leases");
pub(super) const SPEC: Path<Spec> = Path::new("spec", &[2]);

message! {
    pub(crate) struct Spec {
        1 => pub holder: Option<Str>,
        2 => pub duration_seconds: Option<i32>,
        3 => pub acquired: Option<Time>,
        4 => pub renewed: Option<Time>,
        5 => pub transitions: Option<i32>,
        7 => pub preferred: Option<Str>,
    }
}

impl Spec {
    pub fn holder(&self) -> &str {
        self.holder.as_deref().unwrap_or_default()
    }

    /// Whether a coordinated election wants another holder than `identity`.
    pub fn prefers_other_than(&self, identity: &str) -> bool {
        let preferred = self.preferred.as_deref().unwrap_or_default();
        !preferred.is_empty() && preferred != identity
    }

    /// Whether no write of any earlier holder can still land. A leader releases the Lease only with
    /// its own writes finished, but after a short term those of the one before it may not be.
    pub fn leaves_no_write(&self) -> bool {
        let was_long = self
            .acquired
            .zip(self.renewed)
            .is_some_and(|(began, ended)| ended.since(began) >= WRITE_TIMEOUT);
        self.holder().is_empty() && (was_long || self.transitions.unwrap_or(0) == 0)
    }
}

pub(crate) struct Lease {
    pub spec: Spec,
    pub stored: Stored,
}

impl View for Lease {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            spec: SPEC.get(object)?,
            stored: Stored::new(object)?,
        })
    }
}
