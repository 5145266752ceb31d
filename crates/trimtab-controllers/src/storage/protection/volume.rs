//! A volume stays while it is bound.

use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Plan, Planner},
    view::Ref,
};

use super::{needs_attention, protect};
use crate::{
    setup::{Names, Setup},
    storage::claim_of,
    views::{
        volume::{Phase, Volume},
        volume_claim::VolumeClaim,
    },
};

const NAMES: Names = Names {
    queue: "pvprotection",
    account: "pv-protection-controller",
    component: "pv-protection-controller",
};
const FINALIZER: &str = "kubernetes.io/pv-protection";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let volumes = setup.informer::<Volume>();
    setup
        .controller(NAMES)?
        .for_(&volumes)
        .plan(VolumeProtection(volumes));
    Ok(())
}

struct VolumeProtection(Informer<Volume>);

impl Planner for VolumeProtection {
    type Key = Key;
    type Snapshot = Ref<Volume>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Ref<Volume>> {
        self.0
            .get(key)
            .filter(|volume| needs_attention(&volume.meta, FINALIZER))
    }

    fn plan(&self, volume: &Ref<Volume>, (): &mut (), plan: &mut Plan) {
        protect(volume, FINALIZER, plan, |plan| {
            if let Some(claim) = claim_of(volume)
                && volume.phase == Phase::Bound
            {
                plan.wait(
                    format!("its claim {claim} to be deleted"),
                    [(VolumeClaim::KIND, claim)],
                );
            }
            volume.phase != Phase::Bound
        });
    }
}
