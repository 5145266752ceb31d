//! The facts that reclaiming a volume rests on.

use trimtab_runtime::{
    plan::Plan,
    view::{Object, Ref},
};

use crate::{
    live,
    storage::claim_of,
    views::{pod::Pod, volume::Volume, volume_claim::VolumeClaim},
};

pub struct Snapshot {
    /// `None` if the volume is gone, or is not to be reclaimed.
    pub volume: Option<Ref<Volume>>,
    /// Whether a claim has the name in its `claimRef`.
    pub has_namesake: bool,
    /// The running pods that name its claim.
    pub users: Vec<Ref<Pod>>,
    /// The pods that have the name of its recycler pod.
    pub recycler_pods: Vec<Ref<Pod>>,
}

/// Destroying data rests on the volume and its claim as the server has them. Says whether the
/// snapshot shows those.
pub fn confirm_release(volume: &Object<Volume>, plan: &mut Plan) -> bool {
    live::has_caught_up(Volume::KIND, volume.meta.key(), plan)
        && claim_of(volume).is_some_and(|key| live::has_caught_up(VolumeClaim::KIND, key, plan))
}
