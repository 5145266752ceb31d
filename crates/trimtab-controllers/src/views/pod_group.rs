//! A PodGroup of `scheduling.k8s.io`.

use trimtab_api::{
    DecodeError, Kind, Raw, Str, message,
    wire::{Path, Stored},
};
use trimtab_runtime::view::Editable;

use super::{
    pod_claims::{Generated, Resource},
    versioned,
};

const CLAIMS: Path<Vec<GroupClaim>> = Path::new("spec.resourceClaims", &[2, 5]);
const CLAIMS_IN_V1ALPHA2: Path<Vec<GroupClaim>> = Path::new("spec.resourceClaims", &[2, 4]);
const GENERATED: Path<Vec<Generated>> = Path::new("status.resourceClaimStatuses", &[3, 2]);

#[derive(Debug, Clone)]
pub struct PodGroup {
    pub kind: &'static Kind,
    /// `spec.resourceClaims`, in the form that a pod has them.
    pub resource_claims: Vec<Resource>,
    pub generated_claims: Vec<Generated>,
    stored: Stored,
}

versioned!(
    PodGroup,
    namespaced,
    [
        "scheduling.k8s.io/v1beta1",
        "scheduling.k8s.io/v1alpha3",
        "scheduling.k8s.io/v1alpha2",
    ],
    "PodGroup",
    "podgroups",
    Protobuf,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }

        fn stored(&self) -> Option<&Stored> {
            Some(&self.stored)
        }
    }
);

impl Editable for PodGroup {}

message! {
    struct GroupClaim {
        1 => name: Str,
        2 => claim: Str,
        3 => template: Str,
    }
}

impl PodGroup {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let claims = match kind.version() {
            "v1alpha2" => CLAIMS_IN_V1ALPHA2.get(object)?,
            _ => CLAIMS.get(object)?,
        };
        let as_in_pod = |entry: GroupClaim| Resource {
            name: entry.name,
            claim: entry.claim,
            template: entry.template,
        };
        Ok(Self {
            kind,
            resource_claims: claims.into_iter().map(as_in_pod).collect(),
            generated_claims: GENERATED.get(object)?,
            stored: Stored::new(object)?,
        })
    }
}
