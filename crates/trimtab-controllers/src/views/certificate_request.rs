//! A CertificateSigningRequest.

use std::collections::BTreeMap;

use bytes::Bytes;
use trimtab_api::{
    DecodeError, Raw, Str, Time, message,
    wire::{Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::kind;
use crate::conditions::{Conditions, any_condition};

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const CONDITIONS: Path<Vec<Condition>> = Path::new("status.conditions", &[3, 1]);
pub const CERTIFICATE: Path<Bytes> = Path::new("status.certificate", &[3, 2]);

pub const APPROVED: &str = "Approved";
pub const DENIED: &str = "Denied";
pub const FAILED: &str = "Failed";

#[derive(Debug, Clone)]
pub struct CertificateRequest {
    pub spec: Spec,
    pub conditions: Vec<Condition>,
    /// What was issued, in PEM.
    pub certificate: Bytes,
    stored: Stored,
}

kind!(
    CertificateRequest,
    cluster,
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests"
);

message! {
    pub struct Spec {
        /// PKCS #10, in PEM.
        1 => pub request: Bytes,
        2 => pub username: Str,
        3 => pub uid: Str,
        4 => pub groups: Vec<Str>,
        5 => pub usages: Vec<Str>,
        6 => pub extra: BTreeMap<Str, Values>,
        7 => pub signer: Str,
        8 => pub expiration_seconds: Option<i32>,
    }

    pub struct Values {
        1 => pub items: Vec<Str>,
    }

    pub struct Condition {
        1 => pub kind: Str,
        2 => pub reason: Str,
        3 => pub message: Str,
        4 => pub last_update: Option<Time>,
        5 => pub last_transition: Option<Time>,
        6 => pub status: Str,
    }
}
any_condition!(Condition);

impl CertificateRequest {
    /// The server lets `Approved`, `Denied` and `Failed` only be true, so their presence is enough.
    pub fn is(&self, condition: &str) -> bool {
        self.conditions.find(condition).is_some()
    }
}

impl View for CertificateRequest {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            spec: SPEC.get(object)?,
            conditions: CONDITIONS.get(object)?,
            certificate: CERTIFICATE.get(object)?,
            stored: Stored::new(object)?,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for CertificateRequest {}
