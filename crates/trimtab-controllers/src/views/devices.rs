//! Devices as their drivers publish them, as claims hold them, and as rules taint them. Their
//! taints and tolerations have the fields of a node's and a pod's.

use serde::Deserialize;
use serde_json::Value;
use trimtab_api::{
    DecodeError, Kind, List, Raw, Str, message,
    wire::{self, Message, Path},
};
use trimtab_runtime::view::View;

use super::{
    json,
    node::{Taint, Toleration},
    resource_claim::ResourceClaim,
    versioned,
};
use crate::conditions::Standard;

const ALLOCATED: Path<Vec<AllocatedDevice>> =
    Path::new("status.allocation.devices.results", &[3, 1, 1, 1]);
const DEVICES: Path<List<Device>> = Path::new("devices", &[6]);
const BETA1_DEVICES: Path<Vec<Beta1Device>> = Path::new("devices", &[6]);

#[derive(Debug, Clone)]
pub struct ResourceSlice {
    pub kind: &'static Kind,
    pub driver: Str,
    pub pool: Pool,
    /// Nodes with the same hardware share one list.
    pub devices: List<Device>,
}

#[derive(Debug, Clone)]
pub struct DeviceTaintRule {
    pub kind: &'static Kind,
    /// Without one, the rule selects nothing.
    pub selector: Option<DeviceSelector>,
    pub taint: Taint,
    pub conditions: Vec<Standard>,
}

/// Each field that is set narrows the choice.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceSelector {
    pub driver: Option<Str>,
    pub pool: Option<Str>,
    pub device: Option<Str>,
    /// These two take CEL to evaluate, and left the API in 1.35.
    device_class_name: Option<Str>,
    selectors: Vec<Value>,
}

message! {
    pub struct Pool {
        1 => pub name: Str,
        /// Only the slices of a pool's highest generation count.
        2 => pub generation: i64,
    }

    #[derive(Eq, Hash)]
    pub struct Device {
        1 => pub name: Str,
        8 => pub taints: List<Taint>,
    }

    pub struct AllocatedDevice {
        2 => pub driver: Str,
        3 => pub pool: Str,
        4 => pub name: Str,
        6 => pub tolerations: Vec<Toleration>,
    }

    struct SliceSpec {
        1 => driver: Str,
        2 => pool: Pool,
    }

    struct Beta1Device {
        1 => name: Str,
        2 => basic: Beta1Basic,
    }

    struct Beta1Basic {
        7 => taints: List<Taint>,
    }
}

versioned!(
    ResourceSlice,
    cluster,
    [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1beta1",
    ],
    "ResourceSlice",
    "resourceslices",
    Protobuf,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
);

versioned!(
    DeviceTaintRule,
    cluster,
    [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1alpha3",
    ],
    "DeviceTaintRule",
    "devicetaintrules",
    Json,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
);

impl ResourceSlice {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let spec = wire::find(object.protobuf()?, &[2])?;
        let SliceSpec { driver, pool } = SliceSpec::decode(spec)?;
        let devices = if kind.version() == "v1beta1" {
            let flattened = |device: Beta1Device| Device {
                name: device.name,
                taints: device.basic.taints,
            };
            BETA1_DEVICES
                .get(spec)?
                .into_iter()
                .map(flattened)
                .collect()
        } else {
            DEVICES.get(spec)?
        };
        Ok(Self {
            kind,
            driver,
            pool,
            devices,
        })
    }

    pub fn has_taints(&self) -> bool {
        self.devices.iter().any(|device| !device.taints.is_empty())
    }
}

impl DeviceTaintRule {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = json::whole(object)?;
        Ok(Self {
            kind,
            selector: json::field(&object, "/spec/deviceSelector")?,
            taint: Taint {
                key: json::field(&object, "/spec/taint/key")?,
                value: json::field(&object, "/spec/taint/value")?,
                effect: json::field(&object, "/spec/taint/effect")?,
                time_added: json::field(&object, "/spec/taint/timeAdded")?,
            },
            conditions: json::field(&object, "/status/conditions")?,
        })
    }

    pub fn needs_cel(&self) -> bool {
        let needs_cel =
            |it: &DeviceSelector| it.device_class_name.is_some() || !it.selectors.is_empty();
        self.selector.as_ref().is_some_and(needs_cel)
    }

    /// A rule that [needs CEL](Self::needs_cel) selects nothing, since it may mean to spare this
    /// very device.
    pub fn selects(&self, driver: &Str, pool: &Str, device: &Str) -> bool {
        let fits = |wanted: &Option<Str>, actual| wanted.as_ref().is_none_or(|it| it == actual);
        let Some(selector) = &self.selector else {
            return false;
        };
        fits(&selector.driver, driver)
            && fits(&selector.pool, pool)
            && fits(&selector.device, device)
            && !self.needs_cel()
    }
}

impl AllocatedDevice {
    pub fn is_selected_by(&self, rule: &DeviceTaintRule) -> bool {
        rule.selects(&self.driver, &self.pool, &self.name)
    }
}

/// The devices of a claim. They are read from its stored bytes, so that they cost no memory where
/// nobody asks.
pub fn allocated_devices(claim: &ResourceClaim) -> Vec<AllocatedDevice> {
    let stored = claim.stored().filter(|_| claim.allocated);
    let devices = stored.map(|stored| ALLOCATED.get(&stored.to_vec()?));
    devices.and_then(Result::ok).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::views::fixtures;

    #[test]
    fn slices_have_their_numbers_in_each_version() {
        for kind in ResourceSlice::KINDS {
            let name = format!("resource.k8s.io.{}.ResourceSlice", kind.version());
            let (bytes, json) = fixtures::load(&name);
            let slice = ResourceSlice::decode_as(Raw::Protobuf(&bytes), kind).unwrap();

            let spec = &json["spec"];
            assert_eq!(json!(slice.driver), spec["driver"]);
            assert_eq!(json!(slice.pool.name), spec["pool"]["name"]);
            assert_eq!(slice.pool.generation, spec["pool"]["generation"]);
            let device = &spec["devices"][0];
            assert_eq!(json!(slice.devices[0].name), device["name"]);
            let expected = &device.get("basic").unwrap_or(device)["taints"][0];
            let taint = &slice.devices[0].taints[0];
            let read = json!({
                "key": taint.key,
                "value": taint.value,
                "effect": taint.effect,
                "timeAdded": taint.time_added,
            });
            assert_eq!(read, *expected, "{name}");
        }
    }

    #[test]
    fn allocated_devices_have_the_same_numbers_in_each_version() {
        for version in ["v1", "v1beta2", "v1beta1"] {
            let (bytes, json) = fixtures::load(&format!("resource.k8s.io.{version}.ResourceClaim"));
            let device = &ALLOCATED.get(&bytes).unwrap()[0];

            let expected = &json["status"]["allocation"]["devices"]["results"][0];
            assert_eq!(json!(device.driver), expected["driver"]);
            assert_eq!(json!(device.pool), expected["pool"]);
            assert_eq!(json!(device.name), expected["device"]);
            let toleration = &device.tolerations[0];
            let read = json!({
                "key": toleration.key,
                "operator": toleration.operator,
                "value": toleration.value,
                "effect": toleration.effect,
                "tolerationSeconds": toleration.seconds,
            });
            assert_eq!(read, expected["tolerations"][0], "{version}");
        }
    }
}
