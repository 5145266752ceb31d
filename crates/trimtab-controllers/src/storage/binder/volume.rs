//! A volume's phase, and what becomes of it without its claim.

use std::time::Duration;

use trimtab_api::{DecodeError, Uid};
use trimtab_runtime::{
    plan::{Plan, Update},
    record::Notice,
    view::Ref,
};

use super::bind::set_phase;
use crate::{
    live,
    storage::{
        edit::annotate,
        in_tree::{PluginNeed, has_external_deleter},
    },
    views::{
        volume::{CLAIM_REF, CLAIM_UID, MIGRATED_TO, PROVISIONED_BY, Phase, ReclaimPolicy, Volume},
        volume_claim::{BOUND_BY_CONTROLLER, VolumeClaim},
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
        if is_released(volume) {
            reclaim(volume, plan);
        } else if !live::has_caught_up(VolumeClaim::KIND, key.clone(), plan) {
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
        unbind(volume, reason, plan)?;
    }
    Ok(())
}

/// Frees a volume whose claim has been bound to another one.
fn unbind(volume: &Ref<Volume>, reason: String, plan: &mut Plan) -> Result<(), DecodeError> {
    let annotations = volume.meta.annotations();
    // A volume that was chosen for the claim, perhaps by a write that landed late, was there before
    // and may hold data.
    let was_chosen = annotations.get(BOUND_BY_CONTROLLER).is_some();
    let was_made_for_it = annotations.get(PROVISIONED_BY).is_some() && !was_chosen;
    if was_made_for_it && volume.spec.reclaim == ReclaimPolicy::Delete {
        if is_released(volume) {
            reclaim(volume, plan);
        } else {
            enter(volume, Phase::Released, &reason, plan);
        }
    } else if was_chosen {
        let update = annotate(volume, |all| all.without(BOUND_BY_CONTROLLER))?;
        plan.write(update.set(CLAIM_REF, None).because(reason));
    } else {
        // It was reserved or made for the claim, so it stays reserved under the claim's name.
        plan.write(
            Update::of(volume)
                .set(CLAIM_UID, Uid::default())
                .because(reason),
        );
    }
    Ok(())
}

fn enter(volume: &Ref<Volume>, phase: Phase, reason: &str, plan: &mut Plan) {
    if let Some(write) = set_phase(volume, phase, "", reason) {
        plan.write(write);
    }
}

fn is_released(volume: &Ref<Volume>) -> bool {
    matches!(volume.phase, Phase::Released | Phase::Failed)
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

/// Says who is to reclaim a released volume, or marks it Failed if nobody can. No volume is ever
/// deleted or wiped here.
fn reclaim(volume: &Ref<Volume>, plan: &mut Plan) {
    // `Unsupported` reports these.
    if PluginNeed::to_reclaim(volume).is_some() {
        return;
    }
    let policy = volume.spec.reclaim;
    if policy == ReclaimPolicy::Retain {
        plan.wait(
            "an administrator to delete it or to remove its claimRef",
            [],
        );
        return;
    }
    if volume.meta.annotations().get(MIGRATED_TO).is_some() {
        plan.wait("its driver to reclaim it", []);
        return;
    }
    if policy == ReclaimPolicy::Delete && has_external_deleter(volume) {
        plan.wait("its provisioner to delete it", []);
        return;
    }
    let (reason, message) = match policy {
        ReclaimPolicy::Delete => {
            let name = volume.meta.name().as_str();
            let cause = "no deletable volume plugin matched";
            (
                "VolumeFailedDelete",
                format!("error getting deleter volume plugin for volume {name:?}: {cause}"),
            )
        }
        ReclaimPolicy::Recycle => (
            "VolumeFailedRecycle",
            "No recycler plugin found for the volume!".into(),
        ),
        _ => (
            "VolumeUnknownReclaimPolicy",
            "Volume has unrecognized PersistentVolumeReclaimPolicy".into(),
        ),
    };
    plan.wait(
        "an administrator to reclaim it, since nothing can carry out its reclaim policy",
        [],
    );
    if let Some(write) = set_phase(
        volume,
        Phase::Failed,
        &message,
        "nothing can carry out its reclaim policy",
    ) {
        plan.write(write.on_success(Notice::warning(volume, reason, message)));
    }
}
