use trimtab_api::{List, Str, Uid, wire::Path};
use trimtab_runtime::{
    Error,
    internal::ReadExt,
    plan::{Answer, Plan, Read},
};

use super::{claim, fit, volume};
use crate::{
    options::VolumeBinder,
    testing::{NOW, TestObject},
    views::{
        volume::{self as pv, CLAIM_REF, ClaimRef, Volume},
        volume_claim::{self as pvc, BIND_COMPLETED, STORAGE, VOLUME_NAME, VolumeClaim},
    },
};

const PHASE: Path<pv::Phase> = Path::new("", &[3, 1]);

fn modes(modes: &[&str]) -> List<Str> {
    modes.iter().map(|mode| Str::new(mode)).collect()
}

fn volume(name: &str, gibibytes: u8, access: &[&str]) -> TestObject {
    let capacity = vec![(STORAGE.into(), format!("{gibibytes}Gi").parse().unwrap())];
    let spec = pv::Spec {
        capacity,
        access_modes: modes(access),
        reclaim: pv::ReclaimPolicy::Retain,
        ..Default::default()
    };
    TestObject::new(name)
        .with(Path::new("", &[1, 3]), Str::default())
        .with(pv::SPEC, spec)
        .with(PHASE, pv::Phase::Available)
}

fn claim(name: &str, gibibytes: u8) -> TestObject {
    let requests = vec![(STORAGE.into(), format!("{gibibytes}Gi").parse().unwrap())].into();
    let spec = pvc::Spec {
        access_modes: modes(&["ReadWriteOnce"]),
        resources: pvc::Resources { requests },
        ..Default::default()
    };
    TestObject::new(name)
        .with(pvc::SPEC, spec)
        .with(Path::new("", &[3, 1]), pvc::Phase::Pending)
}

fn found() -> Answer {
    Ok(Vec::new()).into()
}

#[test]
fn a_half_bound_volume_beats_a_reserved_one_which_beats_the_smallest_with_the_fewest_modes() {
    let claim = claim("data", 2);
    let once = &["ReadWriteOnce"];
    let reference = ClaimRef::to(&claim.meta());
    let ranked = [
        volume("half-bound", 9, once).with(CLAIM_REF, Some(reference.clone())),
        volume("reserved", 8, once).with(
            CLAIM_REF,
            Some(ClaimRef {
                uid: Uid::default(),
                ..reference.clone()
            }),
        ),
        volume("snug", 2, once),
        volume("roomy", 7, once),
        volume("versatile", 2, &["ReadWriteOnce", "ReadWriteMany"]),
    ];
    let unfit = [
        volume("small", 1, once),
        volume("read-only", 2, &["ReadOnlyMany"]),
        volume("failed", 2, once).with(PHASE, pv::Phase::Failed),
        volume("a-namesake's", 2, once).with(
            CLAIM_REF,
            Some(ClaimRef {
                uid: "earlier".into(),
                ..reference
            }),
        ),
    ];
    for start in 0..=ranked.len() {
        let volumes: Vec<_> = unfit
            .iter()
            .chain(ranked[start..].iter().rev())
            .map(TestObject::view)
            .collect();
        let best = fit::best(&volumes, &claim.view(), false).map(|volume| volume.meta.key());
        assert_eq!(best, ranked.get(start).map(|volume| volume.meta().key()));
    }
}

#[test]
fn a_volume_is_released_only_once_the_server_confirms_that_its_very_claim_is_gone() {
    let claim = claim("data", 1).meta();
    let volume = volume("v", 1, &[])
        .with(CLAIM_REF, Some(ClaimRef::to(&claim)))
        .view();
    let snapshot = volume::Snapshot {
        volume,
        claim: None,
    };
    let read = Read::catch_up(VolumeClaim::KIND, claim.key());
    for (answer, asked_about, released) in [
        (None, "data", false),
        (Some(Err(Error::Stale).into()), "data", false),
        (Some(found()), "a-namesake", false),
        (Some(found()), "data", true),
    ] {
        let mut plan = Plan::at(NOW);
        if let Some(answer) = answer {
            plan = plan.answering(read.clone(), answer);
        }
        volume::decide(&snapshot, &mut asked_about.into(), &mut plan).unwrap();
        let phases: Vec<_> = plan
            .writes()
            .iter()
            .filter_map(|write| write.field(PHASE))
            .collect();
        assert_eq!(
            phases,
            Vec::from_iter(released.then_some(pv::Phase::Released)),
            "{plan:?}"
        );
    }
}

#[test]
fn a_claim_is_lost_only_once_the_server_confirms_it() {
    let annotations = [(BIND_COMPLETED, "yes")].into_iter().collect();
    let claim = claim("data", 1)
        .with(VOLUME_NAME, "v".into())
        .with(trimtab_api::meta::ANNOTATIONS, annotations);
    let snapshot = claim::Snapshot::new(claim.view(), Vec::new(), true);
    let read = Read::catch_up(Volume::KIND, trimtab_api::Key::cluster("v"));
    for (mut plan, writes) in [
        (Plan::at(NOW), 0),
        (Plan::at(NOW).answering(read, found()), 1),
    ] {
        claim::decide(&snapshot, &VolumeBinder::default(), &mut plan).unwrap();
        assert_eq!(plan.writes().len(), writes);
    }
}

#[test]
fn without_their_gate_nothing_with_an_attributes_class_is_bound() {
    let fast = Str::new("fast");
    let volume = volume("v", 1, &["ReadWriteOnce"]).with(Path::new("", &[2, 10]), fast.clone());
    let searching = claim("data", 1).with(Path::new("", &[2, 9]), fast);
    let naming = searching.clone().with(VOLUME_NAME, "v".into());
    for (claim, is_gate_on, writes, warnings) in [
        (&searching, true, 4, 0),
        (&naming, true, 4, 0),
        (&searching, false, 0, 0),
        (&naming, false, 0, 1),
    ] {
        let snapshot = claim::Snapshot::new(claim.view(), vec![volume.view()], is_gate_on);
        let mut plan = Plan::at(NOW);
        claim::decide(&snapshot, &VolumeBinder::default(), &mut plan).unwrap();
        assert_eq!(
            (plan.writes().len(), plan.notices().len()),
            (writes, warnings)
        );
    }
}
