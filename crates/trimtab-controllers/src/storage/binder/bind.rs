//! The writes of a binding.

use trimtab_api::DecodeError;
use trimtab_runtime::{
    plan::{Step, Update, Write},
    view::Ref,
};

use crate::{
    storage::edit::annotate,
    views::{
        volume::{self, CLAIM_REF, ClaimRef, PRE_RESIZE_CAPACITY, Volume},
        volume_claim::{
            self, BIND_COMPLETED, BOUND_BY_CONTROLLER, Phase, STORAGE, Status, VOLUME_NAME,
            VolumeClaim,
        },
    },
};

/// Those of a binding's four writes that are still missing, in order.
pub fn bind(volume: &Ref<Volume>, claim: &Ref<VolumeClaim>) -> Result<Step, DecodeError> {
    let reason = || {
        format!(
            "the volume {} is for the claim {}",
            volume.meta.name(),
            claim.meta.key()
        )
    };
    let mut writes = Vec::new();
    if !volume.is_bound_to(&claim.meta) {
        let chosen = !volume.is_meant_for(&claim.meta);
        let update = annotate(volume, |all| {
            if chosen {
                all.with(BOUND_BY_CONTROLLER, "yes")
            } else {
                all
            }
        })?;
        writes.push(
            update
                .set(CLAIM_REF, Some(ClaimRef::to(&claim.meta)))
                .because(reason()),
        );
    }
    writes.extend(set_phase(volume, volume::Phase::Bound, "", &reason()));
    if !is_complete(claim) {
        let chosen = claim.volume_name.is_empty();
        let update = annotate(claim, |mut all| {
            if chosen {
                all = all.with(BOUND_BY_CONTROLLER, "yes");
            }
            all.with(BIND_COMPLETED, "yes")
        })?;
        writes.push(
            update
                .set(VOLUME_NAME, volume.meta.name().clone())
                .because(reason()),
        );
    }
    writes.extend(set_status(claim, bound_status(volume, claim), &reason()));
    Ok(Step::sequence(writes))
}

/// Whether the claim has been bound, now or in the past.
pub fn is_complete(claim: &Ref<VolumeClaim>) -> bool {
    claim.meta.annotations().get(BIND_COMPLETED).is_some()
}

/// Size and attributes class are copied once. From then on they belong to the resizer.
fn bound_status(volume: &Ref<Volume>, claim: &Ref<VolumeClaim>) -> Status {
    let mut status = Status {
        phase: Phase::Bound,
        access_modes: volume.spec.access_modes.clone(),
        ..claim.status.clone()
    };
    if claim.status.phase != Phase::Bound {
        let before_resize = volume.meta.annotations().get(PRE_RESIZE_CAPACITY);
        status.capacity = match before_resize.and_then(|size| size.parse().ok()) {
            Some(size) => vec![(STORAGE.into(), size)],
            None => volume.spec.capacity.clone(),
        };
    }
    if claim.status.phase == Phase::Pending {
        status.attributes_class = volume.spec.attributes_class.clone();
    }
    status
}

/// Sets the claim's status, unless it has that status.
pub fn set_status(claim: &Ref<VolumeClaim>, status: Status, reason: &str) -> Option<Write> {
    if status == claim.status {
        return None;
    }
    let update = Update::of(claim).subresource("status");
    Some(update.merge(volume_claim::STATUS, status).because(reason))
}

/// Puts the volume into a phase. One that is in that phase already keeps its message.
pub fn set_phase(
    volume: &Ref<Volume>,
    phase: volume::Phase,
    message: &str,
    reason: &str,
) -> Option<Write> {
    if volume.phase == phase {
        return None;
    }
    let status = volume::Status {
        phase,
        message: message.into(),
    };
    let update = Update::of(volume).subresource("status");
    Some(update.merge(volume::STATUS, status).because(reason))
}
