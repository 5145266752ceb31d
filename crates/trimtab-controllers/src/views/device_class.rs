//! A DeviceClass of `resource.k8s.io`.

use trimtab_api::{DecodeError, Kind, Raw, Str, wire::Path};

use super::versioned;

const EXTENDED_RESOURCE: Path<Str> = Path::new("spec.extendedResourceName", &[2, 4]);

#[derive(Debug, Clone)]
pub struct DeviceClass {
    pub kind: &'static Kind,
    /// The name by which a container may ask for such a device, as in `example.com/gpu`, or empty.
    pub extended_resource: Str,
}

versioned!(
    DeviceClass,
    cluster,
    [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1beta1",
    ],
    "DeviceClass",
    "deviceclasses",
    Protobuf,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
);

impl DeviceClass {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        Ok(Self {
            kind,
            extended_resource: EXTENDED_RESOURCE.get(object.protobuf()?)?,
        })
    }
}
