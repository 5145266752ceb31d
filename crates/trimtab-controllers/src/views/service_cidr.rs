//! A ServiceCIDR.

use ipnet::IpNet;
use trimtab_api::{DecodeError, Raw, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;
use crate::conditions::Standard;

pub const RANGES: Path<Vec<String>> = Path::new("spec.cidrs", &[2, 1]);
pub const CONDITIONS: Path<Vec<Standard>> = Path::new("status.conditions", &[3, 1]);

#[derive(Debug, Clone)]
pub struct ServiceCidr {
    pub ranges: Vec<IpNet>,
    pub conditions: Vec<Standard>,
}

kind!(
    ServiceCidr,
    cluster,
    "networking.k8s.io/v1",
    "ServiceCIDR",
    "servicecidrs"
);

impl View for ServiceCidr {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let range = |text: &String| {
            super::ip::parse_range(text)
                .ok_or_else(|| DecodeError::new(format!("spec.cidrs: {text:?} is no range")))
        };
        let ranges = RANGES
            .get(object)?
            .iter()
            .map(range)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            ranges,
            conditions: CONDITIONS.get(object)?,
        })
    }
}
