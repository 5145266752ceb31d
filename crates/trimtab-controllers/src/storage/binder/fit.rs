//! Which volume suits a claim. Node affinity is for the scheduler to weigh, which then reserves the
//! volume.

use trimtab_api::Str;
use trimtab_runtime::view::{Object, Ref};

use crate::views::{
    volume::{self, Phase, Volume},
    volume_claim::{self, VolumeClaim, storage},
};

/// The class that a volume must have, which is empty for none.
pub fn wanted_class(claim: &Object<VolumeClaim>) -> Str {
    volume_claim::class_of(claim).cloned().unwrap_or_default()
}

pub fn is_free(volume: &Object<Volume>) -> bool {
    volume.spec.claim.is_none() && volume.phase == Phase::Available
}

/// Why the volume cannot serve the claim, in the words of upstream's event.
pub fn mismatch(
    volume: &Object<Volume>,
    claim: &Object<VolumeClaim>,
    has_attributes_classes: bool,
) -> Option<String> {
    if volume.meta.is_deleting() {
        return Some(format!(
            "the volume is marked for deletion {:?}",
            volume.meta.name().as_str()
        ));
    }
    let has = &volume.spec;
    let wants = &claim.spec;
    // Whoever reserves a volume for a claim overrules its class.
    let class_fits =
        volume.is_meant_for(&claim.meta) || *volume::class_of(volume) == wanted_class(claim);
    let attributes_class = has.attributes_class.as_deref().unwrap_or_default();
    let names_attributes_class = !attributes_class.is_empty() || !wants.attributes_class.is_empty();
    let has_mode = |mode| has.access_modes.contains(mode);
    let why = if storage(&has.capacity) < claim.requested() {
        "requested PV is too small"
    } else if !class_fits {
        "storageClassName does not match"
    } else if !has_attributes_classes && names_attributes_class {
        "volumeAttributesClassName is not supported when the feature-gate VolumeAttributesClass \
         is disabled"
    } else if attributes_class != wants.attributes_class.as_str() {
        "volumeAttributesClassName does not match"
    } else if has.volume_mode != wants.volume_mode {
        "incompatible volumeMode"
    } else if !wants.access_modes.iter().all(has_mode) {
        "incompatible accessMode"
    } else {
        return None;
    };
    Some(why.into())
}

/// Whether the volume can serve the claim. The gate for attributes classes makes no difference to a
/// claim that names none.
pub fn fits(volume: &Object<Volume>, claim: &Object<VolumeClaim>) -> bool {
    mismatch(volume, claim, true).is_none()
}

/// The volume for a claim: one that is half bound to it, else one reserved for it, else the free
/// one with the fewest access modes and then the least room.
pub fn best<'a>(
    volumes: &'a [Ref<Volume>],
    claim: &Object<VolumeClaim>,
    reserved_only: bool,
) -> Option<&'a Ref<Volume>> {
    let is_candidate = |volume: &Object<Volume>| {
        volume.is_meant_for(&claim.meta)
            || (!reserved_only
                && is_free(volume)
                && claim.spec.selector.matches(volume.meta.labels()))
    };
    volumes
        .iter()
        .filter(|volume| is_candidate(volume) && fits(volume, claim))
        .min_by_key(|volume| {
            (
                !volume.is_bound_to(&claim.meta),
                !volume.is_meant_for(&claim.meta),
                volume.spec.access_modes.len(),
                storage(&volume.spec.capacity),
                volume.meta.name(),
            )
        })
}
