//! Tells a claim that asks for more room who is to provide it. For CSI that is the driver's
//! resizer, which takes on a migrated volume once the claim names it.

use serde_json::json;
use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Patch, Plan, Planner},
    predicate,
    record::Notice,
    view::{Object, Ref},
};

use super::{flex_volume, migration, volume_of};
use crate::{
    setup::{Names, Setup},
    views::{
        volume::{PRE_RESIZE_CAPACITY, Volume},
        volume_claim::{Phase, RESIZER, VolumeClaim, storage},
    },
};

const NAMES: Names = Names {
    queue: "volume_expand",
    account: "expand-controller",
    component: "volume_expand",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let claims = setup.informer::<VolumeClaim>();
    let volumes = setup.informer::<Volume>();
    let sizes = |claim: &Object<VolumeClaim>| (claim.requested(), storage(&claim.status.capacity));
    let resized = predicate::on_update(move |old, new| sizes(old) != sizes(new));
    setup
        .controller(NAMES)?
        .for_(claims.when(resized))
        .reads(&volumes)
        .plan(Expander { claims, volumes });
    Ok(())
}

struct Expander {
    claims: Informer<VolumeClaim>,
    volumes: Informer<Volume>,
}

impl Planner for Expander {
    type Key = Key;
    /// A claim that is to grow, and its volume.
    type Snapshot = (Ref<VolumeClaim>, Ref<Volume>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let claim = self
            .claims
            .get(key)
            .filter(|claim| claim.status.phase == Phase::Bound)?;
        let volume = self
            .volumes
            .get(&volume_of(&claim)?)
            .filter(|volume| volume.is_bound_to(&claim.meta))?;
        let is_under_way = volume.meta.annotations().get(PRE_RESIZE_CAPACITY).is_some();
        let is_too_small = claim.requested() > storage(&claim.status.capacity);
        (is_under_way || is_too_small).then_some((claim, volume))
    }

    fn plan(&self, (claim, volume): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        if flex_volume::is_flex(volume) {
            flex_volume::report("expander", claim, plan);
            return;
        }
        let message = match migration::driver(volume.plugin) {
            Some(driver) => {
                name_resizer(claim, driver, plan);
                format!(
                    "CSI migration enabled for {}; waiting for external resizer to expand the pvc",
                    volume.plugin.as_str()
                )
            }
            None => "waiting for an external controller to expand this PVC".into(),
        };
        plan.notice(Notice::normal(claim, "ExternalExpanding", message));
        let reason = format!(
            "a resizer to grow the volume {} to {}",
            volume.meta.name(),
            claim.requested()
        );
        plan.wait(reason, [(Volume::KIND, volume.meta.key())]);
    }
}

fn name_resizer(claim: &Object<VolumeClaim>, driver: &str, plan: &mut Plan) {
    if claim
        .meta
        .annotations()
        .get(RESIZER)
        .is_some_and(|it| it == driver)
    {
        return;
    }
    let annotation = json!({"metadata": {"annotations": {RESIZER: driver}}});
    // The role may write only the status, and a write to that takes the annotations along.
    let patch = Patch::merge(VolumeClaim::KIND, &claim.meta, annotation).subresource("status");
    plan.write(patch.because(format!("{driver} is to expand its migrated volume")));
}
