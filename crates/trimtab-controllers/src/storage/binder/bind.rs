//! The writes that make and undo a binding.

use trimtab_api::{DecodeError, Uid};
use trimtab_runtime::{
    plan::{Plan, Step, Update, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::provision::volume_name;
use crate::{
    storage::edit::annotate,
    views::{
        volume::{
            self, CLAIM_REF, CLAIM_UID, ClaimRef, PRE_RESIZE_CAPACITY, PROVISIONED_BY,
            ReclaimPolicy, Volume,
        },
        volume_claim::{
            self, BIND_COMPLETED, BOUND_BY_CONTROLLER, Phase, STORAGE, Status, VOLUME_NAME,
            VolumeClaim,
        },
    },
};

/// Those of a binding's four writes that are still missing, in order.
pub fn bind(
    volume: &Ref<Volume>,
    claim: &Ref<VolumeClaim>,
    has_attributes_classes: bool,
) -> Result<Step, DecodeError> {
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
    writes.extend(set_status(
        claim,
        bound_status(volume, claim, has_attributes_classes),
        &reason(),
    ));
    Ok(Step::sequence(writes))
}

/// Whether the claim has been bound, now or in the past.
pub fn is_complete(claim: &Ref<VolumeClaim>) -> bool {
    claim.meta.annotations().get(BIND_COMPLETED).is_some()
}

/// Size and attributes class are copied once. From then on they belong to the resizer.
fn bound_status(
    volume: &Ref<Volume>,
    claim: &Ref<VolumeClaim>,
    has_attributes_classes: bool,
) -> Status {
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
    if has_attributes_classes && claim.status.phase == Phase::Pending {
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

/// Takes a volume's claim away. One that was reserved stays so, under the claim's name.
pub fn unbind(volume: &Ref<Volume>) -> Result<Update, DecodeError> {
    if volume.meta.annotations().get(BOUND_BY_CONTROLLER).is_none() {
        return Ok(Update::of(volume).set(CLAIM_UID, Uid::default()));
    }
    let update = annotate(volume, |all| all.without(BOUND_BY_CONTROLLER))?;
    Ok(update.set(CLAIM_REF, None))
}

/// Whether the volume is to be deleted if its claim gets another, since it was made for that claim.
pub fn is_surplus(volume: &Object<Volume>) -> bool {
    let annotations = volume.meta.annotations();
    let is_named_after = |claim: &ClaimRef| *volume.meta.name() == volume_name(&claim.uid);
    // A volume that was chosen for the claim, perhaps by a write that landed late, was there before
    // and may hold data. The hostPath provisioner marks its new volumes in the same way.
    let was_there_before = annotations.get(BOUND_BY_CONTROLLER).is_some()
        && !volume.spec.claim.as_ref().is_some_and(is_named_after);
    annotations.get(PROVISIONED_BY).is_some()
        && !was_there_before
        && volume.spec.reclaim == ReclaimPolicy::Delete
}

/// Marks the volume Failed with an event, unless it is Failed already.
pub fn failure(volume: &Ref<Volume>, reason: &str, message: &str) -> Option<Write> {
    let cause = "its reclaim policy cannot be carried out";
    let write = set_phase(volume, volume::Phase::Failed, message, cause)?;
    Some(write.on_success(Notice::warning(volume, reason, message)))
}

/// Gives up on reclaiming the volume.
pub fn fail(volume: &Ref<Volume>, reason: &str, message: &str, plan: &mut Plan) {
    plan.wait(format!("an administrator to reclaim it: {message}"), []);
    if let Some(write) = failure(volume, reason, message) {
        plan.write(write);
    }
}
