use std::time::Duration;

use trimtab_api::{Key, Str, Time, wire::Path};
use trimtab_runtime::{
    Error,
    internal::{PlanExt, ReadExt},
    plan::{Plan, Read},
    view::Ref,
};

use super::{Memory, Scrubbers, Snapshot, decide, is_due};
use crate::{
    features::Features,
    options::VolumeBinder,
    testing::{NOW, TestObject, UID, writes_of},
    views::{
        pod::{Phase, Pod},
        volume::{self, CLAIM_REF, ClaimRef, HOST_PATH, ReclaimPolicy, Volume},
        volume_claim::{VOLUME_NAME, VolumeClaim},
    },
};

const NAMESPACE: Path<Str> = Path::new("", &[1, 3]);
const PHASE: Path<volume::Phase> = Path::new("", &[3, 1]);
const CREATE: &str = "create recycler-for-v";
const DELETE: &str = "delete recycler-for-v";

fn released(policy: ReclaimPolicy) -> TestObject {
    let claim = ClaimRef::to(&TestObject::new("data").meta());
    TestObject::new("v")
        .with(NAMESPACE, Str::default())
        .with(HOST_PATH, "/tmp/never-touched".into())
        .with(Path::new("", &[2, 5]), policy)
        .with(CLAIM_REF, Some(claim))
        .with(PHASE, volume::Phase::Released)
}

fn recycler_pod(uid: &str, phase: Phase) -> Ref<Pod> {
    TestObject::new("recycler-for-v")
        .with(NAMESPACE, "default".into())
        .with(UID, uid.into())
        .pod(|pod| pod.phase = phase)
}

/// A plan whose live reads of the volume and its claim have been answered.
fn confirmed(now: Time) -> Plan {
    let volume = Read::catch_up(Volume::KIND, Key::cluster("v"));
    let claim = Read::catch_up(VolumeClaim::KIND, Key::new("test", "data"));
    Plan::at(now)
        .answering(volume, Ok(Vec::new()).into())
        .answering(claim, Ok(Vec::new()).into())
}

struct Case {
    volume: Option<TestObject>,
    users: Vec<Ref<Pod>>,
    options: VolumeBinder,
    memory: Memory,
}

impl Case {
    fn new(policy: ReclaimPolicy) -> Self {
        Self {
            volume: Some(released(policy)),
            users: Vec::new(),
            options: VolumeBinder::default(),
            memory: Memory::default(),
        }
    }

    /// A volume whose recycler pod, with the uid `ours`, has just been made.
    fn scrubbing() -> Self {
        let mut case = Self::new(ReclaimPolicy::Recycle);
        case.create(Ok(()), Some(recycler_pod("ours", Phase::Pending)));
        case
    }

    fn create(&mut self, result: Result<(), Error>, pod: Option<Ref<Pod>>) {
        let first = self.plan(None, confirmed(NOW));
        assert_eq!(writes_of(&first), [CREATE]);
        let outcome = first.writes()[0].outcome(result);
        self.plan(pod, confirmed(NOW).following(vec![outcome]));
    }

    fn plan(&mut self, pod: Option<Ref<Pod>>, mut plan: Plan) -> Plan {
        let snapshot = Snapshot {
            volume: self.volume.as_ref().map(TestObject::view),
            has_namesake: false,
            users: self.users.clone(),
            recycler_pods: Vec::from_iter(pod),
        };
        let scrubbers = Scrubbers::load(&self.options, &Features::of(34)).unwrap();
        decide(
            &snapshot,
            &scrubbers,
            &self.options,
            &mut self.memory,
            &mut plan,
        )
        .unwrap();
        plan
    }

    fn writes(&mut self, uid: &str, phase: Phase, plan: Plan) -> Vec<String> {
        writes_of(&self.plan(Some(recycler_pod(uid, phase)), plan))
    }
}

#[test]
fn a_volume_whose_claim_may_still_use_it_is_not_reclaimed() {
    let volume = released(ReclaimPolicy::Recycle);
    let claim = TestObject::new("data");
    for (claim, expected) in [
        (claim.clone(), false),
        (claim.clone().with(VOLUME_NAME, "v".into()), false),
        (claim.clone().with(VOLUME_NAME, "other".into()), false),
        (claim.with(UID, "a-namesake".into()), true),
    ] {
        assert_eq!(is_due(&volume.view(), Some(&claim.view())), expected);
    }
    assert!(is_due(&volume.view(), None));
    assert!(!is_due(
        &volume.with(PHASE, volume::Phase::Bound).view(),
        None
    ));
}

#[test]
fn no_data_is_destroyed_before_the_server_confirms_the_release() {
    for policy in [ReclaimPolicy::Delete, ReclaimPolicy::Recycle] {
        let mut case = Case::new(policy);
        case.options.uses_host_files = true;
        let plan = case.plan(None, Plan::at(NOW));
        assert!(plan.writes().is_empty());
        assert_eq!(
            plan.pending_reads(),
            [Read::catch_up(Volume::KIND, Key::cluster("v"))]
        );
    }
}

#[test]
fn only_a_real_manager_asks_for_a_folder_to_be_deleted() {
    let mut case = Case::new(ReclaimPolicy::Delete);
    let simulated = case.plan(None, confirmed(NOW));
    assert!(simulated.pending_reads().is_empty());
    assert_eq!(writes_of(&simulated), ["delete v"]);

    case.options.uses_host_files = true;
    let real = case.plan(None, confirmed(NOW));
    assert_eq!((real.pending_reads().len(), real.writes().len()), (1, 0));
}

#[test]
fn a_volume_is_not_scrubbed_under_a_pod() {
    let mut case = Case::new(ReclaimPolicy::Recycle);
    case.users.push(TestObject::new("web").pod(|_| {}));
    let plan = case.plan(None, confirmed(NOW));
    assert!(plan.writes().is_empty());
    assert_eq!(
        plan.notices()[0].message,
        "Volume is used by pods: test/web"
    );
}

#[test]
fn only_the_success_of_our_own_pod_frees_the_volume() {
    let done = |case: &mut Case, uid| case.writes(uid, Phase::Succeeded, confirmed(NOW));
    assert_eq!(done(&mut Case::scrubbing(), "ours"), [DELETE, "update v"]);
    assert_eq!(done(&mut Case::scrubbing(), "another"), [DELETE]);
    assert_eq!(
        done(&mut Case::new(ReclaimPolicy::Recycle), "ours"),
        [DELETE]
    );
}

#[test]
fn scrubbing_stops_when_the_volume_is_no_longer_to_be_recycled() {
    for volume in [None, Some(released(ReclaimPolicy::Retain))] {
        let mut case = Case::scrubbing();
        case.volume = volume;
        assert_eq!(
            case.writes("ours", Phase::Running, confirmed(NOW)),
            [DELETE]
        );
        case.plan(None, confirmed(NOW));
        assert_eq!(case.memory, Memory::default());
    }
}

#[test]
fn a_volume_is_not_offered_while_a_late_create_could_scrub_it_again() {
    let later = NOW + Duration::from_secs(35);
    let mut case = Case::new(ReclaimPolicy::Recycle);
    case.create(Err(Error::NoAnswer("reset".into())), None);
    case.create(Ok(()), Some(recycler_pod("ours", Phase::Pending)));
    assert_eq!(
        case.writes("ours", Phase::Succeeded, confirmed(NOW)).len(),
        0
    );
    assert_eq!(
        case.writes("ours", Phase::Succeeded, confirmed(later))
            .len(),
        2
    );

    let after_crash = confirmed(NOW).after_takeover(later);
    assert_eq!(
        Case::scrubbing()
            .writes("ours", Phase::Succeeded, after_crash)
            .len(),
        0
    );
}

#[test]
fn a_volume_that_keeps_failing_is_tried_once_in_each_sync_period() {
    let mut case = Case::scrubbing();
    case.volume = Some(released(ReclaimPolicy::Recycle).with(PHASE, volume::Phase::Failed));
    let paused = case.plan(None, confirmed(NOW));
    let retry_at = NOW + case.options.sync_period;
    assert_eq!((paused.writes().len(), paused.wake()), (0, Some(retry_at)));
    assert_eq!(writes_of(&case.plan(None, confirmed(retry_at))), [CREATE]);
}
