//! The claims and claim templates of `resource.k8s.io`.

use trimtab_api::{
    Blob, DecodeError, Map, Meta, Raw, Str, Uid, message,
    wire::{self, Message, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::kind;

/// On a claim that was made from a template: its name within the pod.
pub const POD_CLAIM_NAME: &str = "resource.kubernetes.io/pod-claim-name";

pub const ALLOCATION: Path<Option<Blob>> = Path::new("status.allocation", &[3, 1]);
pub const RESERVED_FOR: Path<Vec<Consumer>> = Path::new("status.reservedFor", &[3, 2]);
const REQUESTS: Path<Vec<Request>> = Path::new("devices.requests", &[1, 1]);

#[derive(Debug, Clone)]
pub struct ResourceClaim {
    pub requests: Vec<Request>,
    pub allocated: bool,
    pub reserved_for: Vec<Consumer>,
    stored: Stored,
}

/// A ResourceClaimTemplate.
#[derive(Debug, Clone)]
pub struct ResourceClaimTemplate {
    pub template: ClaimTemplate,
    pub admin_access: bool,
}

kind!(
    ResourceClaim,
    namespaced,
    "resource.k8s.io/v1",
    "ResourceClaim",
    "resourceclaims"
);
kind!(
    ResourceClaimTemplate,
    namespaced,
    "resource.k8s.io/v1",
    "ResourceClaimTemplate",
    "resourceclaimtemplates"
);

message! {
    pub struct Request {
        2 => pub exactly: Option<Exact>,
        3 => pub first_available: Vec<Alternative>,
    }

    pub struct Exact {
        1 => pub class: Str,
        3 => pub allocation_mode: Str,
        4 => pub count: i64,
        5 => pub admin_access: bool,
    }

    pub struct Alternative {
        2 => pub class: Str,
        4 => pub allocation_mode: Str,
        5 => pub count: i64,
    }

    pub struct Consumer {
        1 => pub api_group: Str,
        3 => pub resource: Str,
        4 => pub name: Str,
        5 => pub uid: Uid,
    }

    /// What a ResourceClaim or a PersistentVolumeClaim is made from.
    #[derive(Eq, Hash)]
    pub struct ClaimTemplate {
        1 => pub meta: TemplateMeta,
        /// As the server sent it.
        2 => pub spec: Blob,
    }

    #[derive(Eq, Hash)]
    pub struct TemplateMeta {
        11 => pub labels: Map,
        12 => pub annotations: Map,
    }
}

impl View for ResourceClaim {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            requests: REQUESTS.get(wire::find(object, &[2])?)?,
            allocated: ALLOCATION.get(object)?.is_some(),
            reserved_for: RESERVED_FOR.get(object)?,
            stored: Stored::sharing(object, &[2])?,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        key == POD_CLAIM_NAME
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for ResourceClaim {}

impl View for ResourceClaimTemplate {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let template = ClaimTemplate::decode(wire::find(object.protobuf()?, &[2])?)?;
        Ok(Self {
            admin_access: asks_for_admin_access(&REQUESTS.get(&template.spec)?),
            template,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

pub fn asks_for_admin_access(requests: &[Request]) -> bool {
    requests
        .iter()
        .flat_map(|request| &request.exactly)
        .any(|exact| exact.admin_access)
}

impl Consumer {
    pub fn pod(pod: &Meta) -> Self {
        Self {
            resource: "pods".into(),
            name: pod.name().clone(),
            uid: pod.uid().clone(),
            ..Self::default()
        }
    }

    pub fn is_pod(&self) -> bool {
        self.api_group.is_empty() && self.resource == "pods"
    }
}

impl ClaimTemplate {
    /// A claim's protobuf without its metadata.
    pub fn fields(&self) -> Vec<u8> {
        let mut fields = Vec::new();
        wire::put_bytes(2, &self.spec, &mut fields);
        fields
    }
}
