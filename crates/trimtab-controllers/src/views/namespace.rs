//! A Namespace.

use trimtab_api::{
    DecodeError, List, Raw, Str, Time, message, string_enum,
    wire::{Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::kind;
use crate::conditions::any_condition;

pub const FINALIZERS: Path<List<Str>> = Path::new("spec.finalizers", &[2, 1]);
pub const PHASE: Path<Phase> = Path::new("status.phase", &[3, 1]);
pub const CONDITIONS: Path<Vec<Condition>> = Path::new("status.conditions", &[3, 2]);

string_enum! {
    pub enum Phase { Active, Terminating }
}

#[derive(Debug, Clone)]
pub struct Namespace {
    pub phase: Phase,
    /// Those of the spec, which only the `finalize` subresource changes.
    pub finalizers: List<Str>,
    pub conditions: Vec<Condition>,
    stored: Stored,
}

kind!(Namespace, cluster, "v1", "Namespace", "namespaces");

message! {
    pub struct Condition {
        1 => pub kind: Str,
        2 => pub status: Str,
        4 => pub last_transition: Option<Time>,
        5 => pub reason: Str,
        6 => pub message: Str,
    }
}
any_condition!(Condition);

impl View for Namespace {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            phase: PHASE.get(object)?,
            finalizers: FINALIZERS.get(object)?,
            conditions: CONDITIONS.get(object)?,
            stored: Stored::new(object)?,
        })
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for Namespace {}
