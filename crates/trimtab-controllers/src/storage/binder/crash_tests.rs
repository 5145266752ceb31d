//! The planners against stale caches, rival managers, and a crash after any write.

use proptest::{prelude::*, test_runner::RngSeed};
use trimtab_api::{Key, ResourceVersion, Uid, collections::HashMap, wire::Path};
use trimtab_runtime::{
    plan::{Plan, Read},
    view::{Ref, View},
};

use super::{
    claim, fit,
    tests::{claim, found, volume},
    volume,
};
use crate::{
    options::VolumeBinder,
    storage::claim_of,
    testing::{Draft, NOW, UID},
    views::{
        volume::{self as pv, CLAIM_REF, ClaimRef, Volume},
        volume_claim::{Phase, VOLUME_NAME, VolumeClaim},
    },
};

const COUNT: usize = 4;
const VERSION: Path<ResourceVersion> = Path::new("", &[1, 6]);

/// Every version that each object has had: first the volumes, then the claims.
struct Server {
    history: Vec<Vec<Draft>>,
    /// The one claim that each volume has served.
    served: HashMap<Key, Uid>,
}

#[derive(Debug, Clone)]
enum Turn {
    /// A manager whose cache lags by so many versions of each object plans one, and dies after so many writes.
    Plan {
        object: usize,
        lags: [usize; 2 * COUNT],
        writes: usize,
    },
    /// A claim is deleted and made anew under its name.
    Replace(usize),
}

impl Server {
    fn view<V: View>(&self, object: usize, lag: usize) -> Ref<V> {
        let versions = &self.history[object];
        versions[versions.len().saturating_sub(lag + 1)].view()
    }

    fn find(&self, key: &Key) -> usize {
        self.history
            .iter()
            .position(|versions| versions[0].meta().key() == *key)
            .unwrap()
    }

    fn store(&mut self, object: usize, draft: Draft) {
        let version = self.history[object].len().to_string();
        self.history[object].push(draft.with(VERSION, version.as_str().into()));
    }

    /// As the executor does it: a live read brings that object up to date.
    fn plan(&self, object: usize, mut lags: [usize; 2 * COUNT]) -> Plan {
        let mut answered = Vec::<Read>::new();
        let mut memory = Uid::default();
        loop {
            let mut plan = answered.iter().fold(Plan::at(NOW), |plan, read| {
                plan.answering(read.clone(), found())
            });
            let other = if object < COUNT {
                let volume = self.view::<Volume>(object, lags[object]);
                let other = claim_of(&volume).map(|key| self.find(&key));
                let claim = other.map(|other| self.view(other, lags[other]));
                volume::decide(&volume::Snapshot { volume, claim }, &mut memory, &mut plan)
                    .unwrap();
                other
            } else {
                let claim = self.view::<VolumeClaim>(object, lags[object]);
                let other = crate::storage::volume_of(&claim).map(|key| self.find(&key));
                let volumes = (0..COUNT)
                    .map(|volume| self.view(volume, lags[volume]))
                    .collect();
                claim::decide(
                    &claim::Snapshot::new(claim, volumes),
                    &VolumeBinder::default(),
                    &mut plan,
                )
                .unwrap();
                other
            };
            let Some(read) = plan.pending_reads().first() else {
                return plan;
            };
            answered.push(read.clone());
            lags[other.unwrap()] = 0;
        }
    }

    /// Sends a plan's first writes until one conflicts, and says how many took effect.
    fn send(&mut self, plan: &Plan, limit: usize) -> usize {
        let mut sent = Vec::new();
        for write in plan.writes().into_iter().chain(plan.statuses()).take(limit) {
            let object = self.find(write.key());
            let wanted = Draft(write.protobuf().unwrap());
            let stored = self.history[object].last().unwrap().clone();
            if !sent.contains(&object)
                && stored.meta().resource_version() != wanted.meta().resource_version()
            {
                break;
            }
            let status = Path::<bytes::Bytes>::new("", &[3]);
            let (rest, reported) = if write.subresource() == "status" {
                (stored, wanted)
            } else {
                (wanted, stored)
            };
            self.store(object, rest.with(status, status.get(&reported.0).unwrap()));
            sent.push(object);
            self.check();
        }
        sent.len()
    }

    fn now(&self) -> (Vec<Ref<Volume>>, Vec<Ref<VolumeClaim>>) {
        (
            (0..COUNT).map(|it| self.view(it, 0)).collect(),
            (COUNT..2 * COUNT).map(|it| self.view(it, 0)).collect(),
        )
    }

    fn check(&mut self) {
        let (volumes, claims) = self.now();
        for claim in &claims {
            assert_ne!(claim.status.phase, Phase::Lost, "{claim:?}");
            if claim.status.phase == Phase::Bound || super::bind::is_complete(claim) {
                let volume = volumes
                    .iter()
                    .find(|volume| *volume.meta.name() == claim.volume_name)
                    .unwrap();
                assert!(
                    volume.is_bound_to(&claim.meta),
                    "{volume:?} does not point back at {claim:?}"
                );
                assert_eq!(volume.phase, pv::Phase::Bound, "{volume:?} is in use");
                let first = self
                    .served
                    .entry(volume.meta.key())
                    .or_insert(claim.meta.uid().clone());
                assert_eq!(first, claim.meta.uid(), "{volume:?} is bound a second time");
            }
        }
    }
}

fn turn() -> impl Strategy<Value = Turn> {
    let lags = prop::array::uniform8(prop_oneof![3 => Just(0), 1 => 1..4_usize]);
    prop_oneof![
        15 => (0..2 * COUNT, lags, 0..5_usize).prop_map(|(object, lags, writes)| Turn::Plan { object, lags, writes }),
        1 => (COUNT..2 * COUNT).prop_map(Turn::Replace),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

    /// Each object has a size, and may name one of the other kind.
    #[test]
    fn no_volume_is_ever_bound_twice_and_every_binding_gets_finished(
        objects in prop::array::uniform8((1..4_u8, prop::option::weighted(0.25, 0..COUNT))),
        turns in prop::collection::vec(turn(), 0..60),
    ) {
        let draft = |(index, (size, named)): (usize, &(u8, Option<usize>))| vec![if index < COUNT {
            let reserved = named.map(|it| ClaimRef { uid: Uid::default(), ..ClaimRef::to(&claim(&format!("c{it}"), 1).meta()) });
            volume(&format!("v{index}"), *size, &["ReadWriteOnce"]).with(CLAIM_REF, reserved)
        } else {
            let name = named.map(|it| format!("v{it}")).unwrap_or_default();
            claim(&format!("c{}", index - COUNT), *size).with(VOLUME_NAME, name.into())
        }];
        let mut server = Server { history: objects.iter().enumerate().map(draft).collect(), served: HashMap::default() };
        for (number, turn) in turns.into_iter().enumerate() {
            match turn {
                Turn::Plan { object, lags, writes } => drop(server.send(&server.plan(object, lags), writes)),
                Turn::Replace(object) => {
                    server.store(object, server.history[object][0].clone().with(UID, number.to_string().as_str().into()));
                }
            }
        }

        let mut round = || (0..2 * COUNT).map(|it| server.send(&server.plan(it, [0; 2 * COUNT]), 9)).sum::<usize>();
        prop_assert!((0..8).any(|_| round() == 0), "the binder never falls silent");
        let (volumes, claims) = server.now();
        for claim in &claims {
            let held = volumes.iter().filter(|volume| volume.is_bound_to(&claim.meta)).count();
            prop_assert_eq!(held, usize::from(claim.status.phase == Phase::Bound), "{:?}", claim);
            prop_assert!(!claim.volume_name.is_empty() || fit::best(&volumes, claim, false).is_none());
        }
    }
}
