//! The claims and claim templates of `resource.k8s.io`.

use trimtab_api::{
    Blob, DecodeError, Kind, Map, Meta, Raw, Str, Uid, message,
    wire::{self, Message, Path, Stored},
};
use trimtab_runtime::view::Editable;

use super::versioned;

/// On a claim that was made from a template: its name within the pod.
pub const POD_CLAIM_NAME: &str = "resource.kubernetes.io/pod-claim-name";
/// It is `true` on a claim that the scheduler made for a pod's extended resources.
pub const FOR_EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";

pub const ALLOCATION: Path<Option<Blob>> = Path::new("status.allocation", &[3, 1]);
pub const RESERVED_FOR: Path<Vec<Consumer>> = Path::new("status.reservedFor", &[3, 2]);
const REQUESTS: Path<Vec<Request>> = Path::new("devices.requests", &[1, 1]);
const FLAT_REQUESTS: Path<Vec<FlatRequest>> = Path::new("devices.requests", &[1, 1]);

#[derive(Debug, Clone)]
pub struct ResourceClaim {
    pub kind: &'static Kind,
    pub requests: Vec<Request>,
    pub allocated: bool,
    pub reserved_for: Vec<Consumer>,
    stored: Stored,
}

/// A ResourceClaimTemplate.
#[derive(Debug, Clone)]
pub struct ResourceClaimTemplate {
    pub kind: &'static Kind,
    pub template: ClaimTemplate,
    pub admin_access: bool,
    /// Whether a request has `firstAvailable`.
    pub has_alternatives: bool,
}

versioned!(
    ResourceClaim,
    namespaced,
    [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1beta1",
    ],
    "ResourceClaim",
    "resourceclaims",
    Protobuf,
    {
        fn keeps_annotation(key: &str) -> bool {
            [POD_CLAIM_NAME, FOR_EXTENDED_RESOURCES].contains(&key)
        }

        fn stored(&self) -> Option<&Stored> {
            Some(&self.stored)
        }
    }
);
versioned!(
    ResourceClaimTemplate,
    namespaced,
    [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1beta1",
    ],
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    Protobuf,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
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

    /// A request of v1beta1, which has the fields of `exactly` in itself.
    struct FlatRequest {
        2 => class: Str,
        4 => allocation_mode: Str,
        5 => count: i64,
        6 => admin_access: bool,
        7 => first_available: Vec<Alternative>,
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

impl ResourceClaim {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            kind,
            requests: requests_of(wire::find(object, &[2])?, kind)?,
            allocated: ALLOCATION.get(object)?.is_some(),
            reserved_for: RESERVED_FOR.get(object)?,
            stored: Stored::sharing(object, &[2])?,
        })
    }
}

impl Editable for ResourceClaim {}

impl ResourceClaimTemplate {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let template = ClaimTemplate::decode(wire::find(object.protobuf()?, &[2])?)?;
        let requests = requests_of(&template.spec, kind)?;
        Ok(Self {
            kind,
            template,
            admin_access: asks_for_admin_access(&requests),
            has_alternatives: requests.iter().any(|it| !it.first_available.is_empty()),
        })
    }

    /// ResourceClaim in the template's own version. Its spec means something else in any other.
    pub fn claim_kind(&self) -> Kind {
        let mut kinds = ResourceClaim::KINDS.iter();
        let same = kinds.find(|kind| kind.version() == self.kind.version());
        same.expect("both have the same versions").clone()
    }
}

/// The requests in a claim's spec, which is in the version of `kind`.
fn requests_of(spec: &[u8], kind: &Kind) -> Result<Vec<Request>, DecodeError> {
    if kind.version() != "v1beta1" {
        return REQUESTS.get(spec);
    }
    let nested = |flat: FlatRequest| Request {
        exactly: flat.first_available.is_empty().then_some(Exact {
            class: flat.class,
            allocation_mode: flat.allocation_mode,
            count: flat.count,
            admin_access: flat.admin_access,
        }),
        first_available: flat.first_available,
    };
    Ok(FLAT_REQUESTS.get(spec)?.into_iter().map(nested).collect())
}

pub fn asks_for_admin_access(requests: &[Request]) -> bool {
    requests
        .iter()
        .flat_map(|request| &request.exactly)
        .any(|exact| exact.admin_access)
}

impl Consumer {
    pub fn new(kind: &Kind, object: &Meta) -> Self {
        Self {
            api_group: kind.group().into(),
            resource: kind.plural().into(),
            name: object.name().clone(),
            uid: object.uid().clone(),
        }
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.api_group == kind.group() && self.resource == kind.plural()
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
