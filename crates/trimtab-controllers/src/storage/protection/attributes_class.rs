//! A VolumeAttributesClass stays while a volume or a claim names it.

use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Plan, Planner},
    view::{Object, Ref},
};

use super::{needs_attention, protect};
use crate::{
    setup::{Names, Setup},
    views::{storage::AttributesClass, volume::Volume, volume_claim::VolumeClaim},
};

const ACCOUNT: &str = "volumeattributesclass-protection-controller";
const NAMES: Names = Names {
    queue: "vacprotection",
    account: ACCOUNT,
    component: ACCOUNT,
};
const FINALIZER: &str = "kubernetes.io/vac-protection";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let classes = setup.informer::<AttributesClass>();
    let volumes = setup.informer::<Volume>();
    let claims = setup.informer::<VolumeClaim>();
    setup
        .controller(NAMES)?
        .for_(&classes)
        .watches(&volumes, handler::map(of_volume))
        .watches(&claims, handler::map(of_claim))
        .plan(ClassProtection {
            classes,
            volumes: volumes.index(of_volume),
            claims: claims.index(of_claim),
        });
    Ok(())
}

fn of_volume(volume: &Object<Volume>) -> Option<Key> {
    volume.spec.attributes_class.as_ref().map(Key::cluster)
}

fn of_claim(claim: &Object<VolumeClaim>) -> Vec<Key> {
    claim.attributes_classes().map(Key::cluster).collect()
}

struct ClassProtection {
    classes: Informer<AttributesClass>,
    volumes: Index<Volume, Key>,
    claims: Index<VolumeClaim, Key>,
}

impl Planner for ClassProtection {
    type Key = Key;
    /// A class and its users.
    type Snapshot = (Ref<AttributesClass>, Vec<(Kind, Key)>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let class = self
            .classes
            .get(key)
            .filter(|class| needs_attention(&class.meta, FINALIZER))?;
        let claims = self
            .claims
            .get(key)
            .into_iter()
            .map(|claim| (VolumeClaim::KIND, claim.meta.key()));
        let volumes = self
            .volumes
            .get(key)
            .into_iter()
            .map(|volume| (Volume::KIND, volume.meta.key()));
        Some((class, claims.chain(volumes).collect()))
    }

    fn plan(&self, (class, users): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        protect(class, FINALIZER, plan, |plan| {
            if let Some((kind, key)) = users.first() {
                let reason = format!(
                    "its users, such as the {} {key}, to go or to change class",
                    kind.name()
                );
                plan.wait(reason, users.iter().cloned());
            }
            users.is_empty()
        });
    }
}
