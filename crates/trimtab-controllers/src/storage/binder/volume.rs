//! A volume's phase, up to its release.

use std::time::Duration;

use trimtab_api::{DecodeError, Uid};
use trimtab_runtime::{plan::Plan, record::Notice, view::Ref};

use super::{
    bind::{is_surplus, set_phase, unbind},
    marks,
};
use crate::{
    live,
    views::{
        volume::{Phase, Volume},
        volume_claim::VolumeClaim,
    },
};

pub struct Snapshot {
    pub volume: Ref<Volume>,
    /// The claim with the name in its `claimRef`.
    pub claim: Option<Ref<VolumeClaim>>,
}

/// `confirming` remembers, from one plan to the next, the claim that a live read has been asked
/// for.
pub fn decide(
    snapshot: &Snapshot,
    confirming: &mut Uid,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let Snapshot { volume, claim } = snapshot;
    let asked_about = std::mem::take(confirming);
    if let Some(write) = marks::of_volume(volume)? {
        plan.write(write);
        return Ok(());
    }
    let Some(reference) = volume.spec.claim.as_ref().filter(|it| it.has_uid()) else {
        enter(
            volume,
            Phase::Available,
            "no claim is bound to the volume",
            plan,
        );
        return Ok(());
    };
    let key = reference.key();
    let Some(claim) = claim.as_ref().filter(|it| volume.is_bound_to(&it.meta)) else {
        if volume.is_released() {
            return Ok(());
        }
        if !live::has_caught_up(VolumeClaim::KIND, key.clone(), plan) {
            // Releasing may destroy the data, so the claim's absence is confirmed live.
            *confirming = reference.uid.clone();
        } else if asked_about != reference.uid {
            // The volume has got another claim of the same name since the read, so ask again.
            plan.wake_in(Duration::ZERO);
        } else {
            *confirming = asked_about;
            enter(
                volume,
                Phase::Released,
                &format!("its claim {key} is gone"),
                plan,
            );
        }
        return Ok(());
    };
    if claim.volume_name.is_empty() {
        if claim.spec.volume_mode != volume.spec.volume_mode {
            warn_of_modes(volume, claim, plan);
        }
        plan.wait(
            format!("the claim {key} to be bound to it"),
            [(VolumeClaim::KIND, key)],
        );
    } else if claim.volume_name == *volume.meta.name() {
        let reason = format!("the claim {key} is bound to it");
        enter(volume, Phase::Bound, &reason, plan);
    } else {
        // A claim's volume never changes, so even an old version of the claim proves that this
        // volume is not needed.
        let reason = format!("its claim {key} is bound to {}", claim.volume_name);
        if !is_surplus(volume) {
            plan.write(unbind(volume)?.because(reason));
        } else if !volume.is_released() {
            enter(volume, Phase::Released, &reason, plan);
        }
    }
    Ok(())
}

fn enter(volume: &Ref<Volume>, phase: Phase, reason: &str, plan: &mut Plan) {
    if let Some(write) = set_phase(volume, phase, "", reason) {
        plan.write(write);
    }
}

fn warn_of_modes(volume: &Ref<Volume>, claim: &Ref<VolumeClaim>, plan: &mut Plan) {
    let volume_name = volume.meta.name().as_str();
    let claim_name = claim.meta.name().as_str();
    let message =
        |between| format!("Cannot bind PersistentVolume {between} due to incompatible volumeMode.");
    let to_volume = message(format!("to requested PersistentVolumeClaim {claim_name:?}"));
    plan.notice(Notice::warning(volume, "VolumeMismatch", to_volume));
    let to_claim = message(format!(
        "{volume_name:?} to requested PersistentVolumeClaim"
    ));
    plan.notice(Notice::warning(claim, "VolumeMismatch", to_claim));
}
