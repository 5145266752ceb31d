//! How the release in force counts. It has to agree with the API server's admission.

use crate::{
    features::Features,
    views::pod_resources::{Accounting, ResizeRule},
};

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub pods: Accounting,
    /// Whether ResourceClaims are charged to their device classes.
    pub counts_devices: bool,
    /// Whether pods are charged to `requests.deviceclass.resource.kubernetes.io/CLASS`.
    pub knows_class_resources: bool,
    /// Whether ResourceClaims are also charged to the extended resources of their classes.
    pub devices_are_extended_resources: bool,
    /// Whether the scope `VolumeAttributesClass` takes any claim.
    pub has_attributes_scope: bool,
    /// Whether a volume claim holds what was allocated to it, if that is more than it asks for.
    pub counts_allocated_storage: bool,
}

impl Rules {
    pub fn new(features: Features) -> Self {
        let resize = if !features.in_place_resize {
            ResizeRule::SpecOnly
        } else if features.quota_compares_pod_totals {
            ResizeRule::LargestTotal
        } else {
            ResizeRule::LargestPerContainer
        };
        Self {
            pods: Accounting {
                resize,
                pod_level: features.pod_level_resources,
            },
            counts_devices: features.dynamic_resources,
            knows_class_resources: features.quota_device_classes,
            devices_are_extended_resources: features.dynamic_resources
                && features.device_extended_resources
                && features.quota_device_classes,
            has_attributes_scope: features.volume_attributes_classes,
            counts_allocated_storage: features.volume_expansion_recovery,
        }
    }
}
