//! A volume's phase, and what becomes of it without its claim.

use std::time::Duration;

use trimtab_api::{DecodeError, Uid};
use trimtab_runtime::{
    plan::{Plan, Step, Update},
    record::Notice,
    view::Ref,
};

use super::bind::enter;
use crate::{
    storage::{
        edit::annotate,
        in_tree::{Need, has_external_deleter},
        is_confirmed,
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

pub fn decide(
    Snapshot { volume, claim }: &Snapshot,
    doubted: &mut Uid,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let asked_about = std::mem::take(doubted);
    let Some(reference) = volume
        .spec
        .claim
        .as_ref()
        .filter(|reference| reference.has_uid())
    else {
        plan.write(Step::all(enter(
            volume,
            Phase::Available,
            "",
            "no claim is bound to the volume",
        )));
        return Ok(());
    };
    let key = reference.key();
    let annotations = volume.meta.annotations();
    match claim
        .as_ref()
        .filter(|claim| volume.is_bound_to(&claim.meta))
    {
        None if is_released(volume) => reclaim(volume, plan),
        // Releasing may destroy the data. The answer counts only for the claim that the question was about.
        None if !is_confirmed(plan, VolumeClaim::KIND, key.clone()) => {
            *doubted = reference.uid.clone()
        }
        None if asked_about != reference.uid => plan.wake_in(Duration::ZERO),
        None => {
            *doubted = asked_about;
            plan.write(Step::all(enter(
                volume,
                Phase::Released,
                "",
                &format!("its claim {key} is gone"),
            )));
        }
        Some(claim) if claim.volume_name.is_empty() => {
            if claim.spec.volume_mode != volume.spec.volume_mode {
                warn_of_modes(volume, claim, plan);
            }
            plan.wait(
                format!("the claim {key} to be bound to it"),
                [(VolumeClaim::KIND, key)],
            );
        }
        Some(claim) if claim.volume_name == *volume.meta.name() => {
            plan.write(Step::all(enter(
                volume,
                Phase::Bound,
                "",
                &format!("the claim {key} is bound to it"),
            )));
        }
        // A claim's volume never changes, so even an old version of it proves that this one is not needed.
        Some(claim) => {
            let reason = format!("its claim {key} is bound to {}", claim.volume_name);
            // One that was chosen for the claim, perhaps by a write that landed late, was there before and may hold data.
            let was_chosen = annotations.get(BOUND_BY_CONTROLLER).is_some();
            let was_made_for_it = annotations.get(PROVISIONED_BY).is_some() && !was_chosen;
            if was_made_for_it && volume.spec.reclaim == ReclaimPolicy::Delete {
                match is_released(volume) {
                    true => reclaim(volume, plan),
                    false => plan.write(Step::all(enter(volume, Phase::Released, "", &reason))),
                }
            } else if was_chosen {
                let update = annotate(volume, |all| all.without(BOUND_BY_CONTROLLER))?;
                plan.write(update.set(CLAIM_REF, None).because(reason));
            } else {
                plan.write(
                    Update::of(volume)
                        .set(CLAIM_UID, Uid::default())
                        .because(reason),
                );
            }
        }
    }
    Ok(())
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

/// No volume is ever deleted or wiped here: that is for its provisioner, or it cannot be done.
fn reclaim(volume: &Ref<Volume>, plan: &mut Plan) {
    let (reason, message) = match volume.spec.reclaim {
        _ if Need::to_reclaim(volume).is_some() => return,
        ReclaimPolicy::Retain => {
            return plan.wait(
                "an administrator to delete it or to remove its claimRef",
                [],
            );
        }
        _ if volume.meta.annotations().get(MIGRATED_TO).is_some() => {
            return plan.wait("its driver to reclaim it", []);
        }
        ReclaimPolicy::Delete if has_external_deleter(volume) => {
            return plan.wait("its provisioner to delete it", []);
        }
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
    if let Some(write) = enter(
        volume,
        Phase::Failed,
        &message,
        "nothing can carry out its reclaim policy",
    ) {
        plan.write(write.on_success(Notice::warning(volume, reason, message)));
    }
}
