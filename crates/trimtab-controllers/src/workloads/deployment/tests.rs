use serde_json::json;
use trimtab_api::{Key, Map, Raw, meta::ANNOTATIONS, wire::Path};
use trimtab_runtime::{
    client::Verb,
    plan::{Live, Read, Step},
    view::{Format, View},
};

use super::{
    annotations::{MAX_REPLICAS, REVISION},
    *,
};
use crate::{
    conditions::ConditionStatus,
    testing::{CREATED, GENERATION, NOW, TestObject, labels, template},
    views::{
        deployment::{Condition, RollingUpdate, SPEC, STATUS, Spec, Status, Strategy},
        replicaset::{self, DESIRED_REPLICAS, REPLICAS},
        template::Template,
    },
    workloads::replicaset as replica_sets,
};

const FUTURE_IN_TEMPLATE: Path<i64> = Path::new("", &[2, 3, 2, 900]);

fn deployment(replicas: i32, surge: i32, unavailable: i32) -> TestObject {
    let rolling_update = RollingUpdate {
        max_surge: surge.into(),
        max_unavailable: unavailable.into(),
    };
    let strategy = Strategy {
        kind: StrategyKind::RollingUpdate,
        rolling_update,
    };
    let spec = Spec {
        replicas: Some(replicas),
        selector: labels().into(),
        template: template("new"),
        strategy,
        ..Spec::default()
    };
    TestObject::new("web").with(SPEC, spec)
}

/// A ReplicaSet named after its image: its replicas, its ready pods and its unready pods.
type Member = (&'static str, i32, usize, usize);

/// `sized_for` is the Deployment's replicas, without and with the surge, as the sets record them.
fn snapshot(deployment: &TestObject, sized_for: (i32, i32), members: &[Member]) -> Snapshot {
    let mut snapshot = Snapshot {
        deployment: deployment.view(),
        sets: Vec::new(),
        pods: HashMap::default(),
        has_pending_create: false,
        counts_terminating: false,
    };
    for (revision, (image, replicas, ready, unready)) in (1..).zip(members) {
        let spec = replicaset::Spec {
            replicas: Some(*replicas),
            template: template(image),
            ..Default::default()
        };
        let annotations = [
            (DESIRED_REPLICAS, sized_for.0),
            (MAX_REPLICAS, sized_for.1),
            (REVISION, revision),
        ];
        let set = TestObject::new(image)
            .owned_by(&Deployment::KIND, &snapshot.deployment.meta)
            .with(replicaset::SPEC, spec)
            .with(CREATED, Some(NOW.plus_seconds((revision - 100).into())))
            .with(
                ANNOTATIONS,
                annotations
                    .into_iter()
                    .map(|(key, value)| (key, value.to_string()))
                    .collect::<Map>(),
            );
        let states = std::iter::repeat_n(ConditionStatus::True, *ready)
            .chain(std::iter::repeat_n(ConditionStatus::False, *unready));
        let pods = SetPods {
            pending_creates: 0,
            existing: states
                .map(|ready| TestObject::new("pod").pod(|pod| pod.ready = ready))
                .collect(),
        };
        snapshot.pods.insert((*image).into(), pods);
        snapshot.sets.push(set.view());
    }
    snapshot
}

fn planned(snapshot: &Snapshot, mut plan: Plan) -> Plan {
    decide(snapshot, &mut Memory::default(), &mut plan);
    plan
}

fn resizes(snapshot: &Snapshot) -> String {
    let plan = planned(snapshot, Plan::at(NOW));
    let sizes = plan.writes().into_iter().map(|it| {
        format!(
            "{}={}",
            it.key().name,
            it.field(REPLICAS).flatten().unwrap()
        )
    });
    sizes.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_rolling_update_keeps_its_bounds_in_real_pods() {
    for (story, members, expected) in [
        (
            "the surge is used first",
            &[("old", 4, 4, 0), ("new", 0, 0, 0)][..],
            "new=1 old=3",
        ),
        (
            "unready new pods hold it up",
            &[("old", 3, 3, 0), ("new", 2, 0, 2)],
            "",
        ),
        (
            "a ready new pod frees an old one",
            &[("old", 3, 3, 0), ("new", 2, 1, 1)],
            "old=2",
        ),
        (
            "an old pod that is not yet deleted counts",
            &[("old", 2, 3, 0), ("new", 2, 1, 1)],
            "",
        ),
        (
            "and once it is, there is room",
            &[("old", 2, 2, 0), ("new", 2, 1, 1)],
            "new=3",
        ),
        (
            "unhealthy old pods go first",
            &[("old", 2, 2, 0), ("bad", 2, 0, 2), ("new", 1, 1, 0)],
            "bad=0",
        ),
        (
            "but not for unproved new ones",
            &[("old", 3, 0, 3), ("new", 2, 0, 2)],
            "",
        ),
    ] {
        assert_eq!(
            resizes(&snapshot(&deployment(4, 1, 1), (4, 5), members)),
            expected,
            "{story}"
        );
    }
}

#[test]
fn the_status_counts_pods_and_is_complete_only_once_the_replica_sets_have_reported() {
    let counts = |snapshot: &Snapshot| {
        let status = planned(snapshot, Plan::at(NOW)).statuses()[0]
            .field(STATUS)
            .unwrap();
        [
            status.replicas,
            status.updated_replicas,
            status.available_replicas,
        ]
    };
    let under_way = snapshot(
        &deployment(4, 1, 1),
        (4, 5),
        &[("old", 3, 3, 0), ("new", 2, 1, 1)],
    );
    assert_eq!(counts(&under_way), [5, 2, 4]);

    let mut done = snapshot(&deployment(4, 1, 1), (4, 5), &[("new", 4, 4, 0)]);
    assert_eq!(counts(&done), [0, 0, 0]);
    let status = replicaset::Status {
        replicas: 4,
        ready_replicas: 4,
        available_replicas: 4,
        ..Default::default()
    };
    done.sets[0] = TestObject(done.sets[0].stored().unwrap().to_vec().unwrap())
        .with(replicaset::STATUS, status)
        .view();
    assert_eq!(counts(&done), [4, 4, 4]);
}

#[test]
fn a_create_of_unknown_outcome_counts_against_the_surge() {
    let mut snapshot = snapshot(
        &deployment(4, 1, 1),
        (4, 5),
        &[("old", 2, 2, 0), ("new", 2, 1, 1)],
    );
    snapshot
        .pods
        .get_mut(&"old".into())
        .unwrap()
        .pending_creates = 1;
    assert_eq!(resizes(&snapshot), "");
}

#[test]
fn no_replica_set_grows_while_another_may_yet_appear() {
    let with_pending_create = |object: &TestObject, members| Snapshot {
        has_pending_create: true,
        ..snapshot(object, (4, 5), members)
    };
    assert_eq!(
        resizes(&with_pending_create(
            &deployment(4, 1, 0),
            &[("old", 4, 4, 0), ("new", 0, 0, 0)]
        )),
        ""
    );
    assert_eq!(
        resizes(&with_pending_create(
            &deployment(6, 1, 0),
            &[("new", 4, 4, 0)]
        )),
        "new=4"
    );
    let plan = planned(
        &with_pending_create(&deployment(4, 1, 0), &[("old", 4, 4, 0)]),
        Plan::at(NOW),
    );
    assert_eq!(
        (plan.writes()[0].field(REPLICAS), plan.wake().is_some()),
        (Some(Some(0)), true)
    );
}

#[test]
fn scaling_in_mid_rollout_is_proportional() {
    let members = [("old", 8, 8, 0), ("new", 5, 0, 5)];
    for (replicas, expected) in [(15, "old=11 new=7"), (5, "old=5 new=3"), (0, "old=0 new=0")] {
        assert_eq!(
            resizes(&snapshot(&deployment(replicas, 3, 2), (10, 13), &members)),
            expected
        );
    }
}

#[test]
fn an_outdated_size_on_record_is_renewed_so_that_the_rollout_goes_on() {
    let plan = planned(
        &snapshot(
            &deployment(4, 0, 1),
            (5, 5),
            &[("old", 4, 4, 0), ("new", 0, 0, 0)],
        ),
        Plan::at(NOW),
    );
    assert_eq!(
        plan.writes()[0]
            .field(ANNOTATIONS)
            .unwrap()
            .get(DESIRED_REPLICAS)
            .unwrap(),
        "4"
    );
}

#[test]
fn an_empty_selector_gets_a_warning_and_no_replica_set() {
    let object = deployment(1, 1, 0).with(Path::new("", &[2, 2]), trimtab_api::Selector::default());
    let plan = planned(&snapshot(&object, (1, 2), &[]), Plan::at(NOW));
    assert_eq!(
        (plan.notices()[0].reason.as_str(), plan.writes().len()),
        ("SelectingAll", 0)
    );
    assert_eq!(
        plan.statuses()[0]
            .field(STATUS)
            .unwrap()
            .observed_generation,
        1
    );
}

#[test]
fn a_field_of_a_later_release_reaches_the_pods_and_survives_status_writes() {
    let future_in_spec = Path::<i64>::new("", &[2, 900]);
    let future_in_status = Path::<i64>::new("", &[3, 900]);
    let object = deployment(1, 1, 0)
        .with(FUTURE_IN_TEMPLATE, 1)
        .with(future_in_spec, 2)
        .with(future_in_status, 3);
    let plan = planned(&snapshot(&object, (1, 2), &[]), Plan::at(NOW));
    let status = &plan.statuses()[0];
    assert_eq!(
        [FUTURE_IN_TEMPLATE, future_in_spec, future_in_status].map(|path| status.field(path)),
        [1, 2, 3].map(Some)
    );
    assert_eq!(plan.notices()[0].reason, "UnknownField");

    let set = TestObject(plan.writes()[0].protobuf().unwrap())
        .with(GENERATION, 1)
        .view();
    let mut next = Plan::at(NOW);
    let snapshot = replica_sets::Snapshot::<false> {
        set,
        pods: Vec::new(),
        related: Vec::new(),
        heeds_deletion_cost: true,
        counts_terminating: false,
    };
    replica_sets::decide(&snapshot, &mut Default::default(), &mut next);
    assert_eq!(
        next.writes()[0].field(Path::<i64>::new("", &[2, 900])),
        Some(1)
    );
    assert_eq!(next.statuses()[0].field(FUTURE_IN_TEMPLATE), Some(1));
}

#[test]
fn different_bytes_start_a_rollout_only_if_the_live_templates_differ_in_meaning() {
    let snapshot = snapshot(
        &deployment(1, 1, 0).with(FUTURE_IN_TEMPLATE, 1),
        (1, 2),
        &[("new", 1, 1, 0)],
    );
    assert_eq!(planned(&snapshot, Plan::at(NOW)).pending_reads().len(), 2);
    for (memory, creates) in [("1073741824", false), ("1G", true)] {
        let sides = [
            (Deployment::KIND, "web", "1Gi"),
            (ReplicaSet::KIND, "new", memory),
        ];
        let mut plan = Plan::at(NOW);
        for (kind, name, memory) in sides {
            let containers = json!([{"resources": {"limits": {"memory": memory}}}]);
            let object = json!({
                "metadata": {"uid": name, "generation": 1},
                "spec": {"template": {"spec": {"containers": containers}}},
            });
            let live = Live::new(Raw::Json(object.to_string().as_bytes())).unwrap();
            let read = Read::get(kind, Key::new("test", name)).format(Format::Json);
            plan = plan.answering(read, Ok(vec![live]).into());
        }
        assert_eq!(
            planned(&snapshot, plan)
                .writes()
                .iter()
                .any(|write| write.verb() == Verb::Create),
            creates,
            "{memory}"
        );
    }
}

#[test]
fn the_template_hash_never_changes() {
    let bytes = b"\x0a\x0c\x5a\x0a\x0a\x03app\x12\x03web\x12\x07\x12\x05\x12\x03new";
    assert_eq!(Template::decode(bytes).unwrap(), template("new"));
    assert_eq!(
        matching::template_hash(&deployment(1, 1, 0).view::<Deployment>()),
        "78fcbd4b87"
    );
}

#[test]
fn the_revision_history_drops_its_oldest_entries_at_2000_characters() {
    let history = (1..1000).fold(String::new(), |history, revision| {
        revisions::extend_history(&history, &revision.to_string())
    });
    assert!(
        history.len() <= 2000 && history.starts_with("500,501") && history.ends_with("998,999"),
        "{history}"
    );
}

#[test]
fn a_replica_set_that_may_yet_appear_keeps_only_its_own_size_free() {
    let mut memory = Memory::default();
    let old = [("old", 4, 4, 0)];
    decide(
        &snapshot(&deployment(4, 1, 0), (4, 5), &old),
        &mut memory,
        &mut Plan::at(NOW),
    );

    let scaled = Snapshot {
        has_pending_create: true,
        ..snapshot(&deployment(9, 1, 0), (4, 5), &old)
    };
    let mut plan = Plan::at(NOW);
    decide(&scaled, &mut memory, &mut plan);
    assert_eq!(plan.writes()[0].field(REPLICAS), Some(Some(9)));
    // With no memory of that size, the scaling is put off and not forgotten.
    assert_eq!(resizes(&scaled), "");
}

#[test]
fn old_pods_go_only_after_the_new_replica_set_has_grown_or_would_be_admitted() {
    let rolling = snapshot(
        &deployment(4, 1, 1),
        (4, 5),
        &[("old", 4, 4, 0), ("new", 0, 0, 0)],
    );
    let plan = planned(&rolling, Plan::at(NOW));
    assert!(matches!(plan.steps(), [Step::Sequence(steps)] if steps.len() == 2));

    let recreating = deployment(4, 0, 0).with(Path::new("", &[2, 4, 1]), StrategyKind::Recreate);
    let plan = planned(
        &snapshot(&recreating, (4, 4), &[("old", 4, 4, 0)]),
        Plan::at(NOW),
    );
    assert!(
        matches!(plan.steps(), [Step::Sequence(steps)] if steps.len() == 2)
            && plan.writes()[0].is_dry_run()
    );
}

#[test]
fn a_missing_revision_restarts_the_deadline_only_for_a_replica_set_that_the_status_missed() {
    // The ReplicaSet is 99 s old.
    for (named, age, expected) in [
        ("old", 200, "NewReplicaSetCreated"),
        ("new", 99, "NewReplicaSetAvailable"),
        ("old", 50, "NewReplicaSetAvailable"),
    ] {
        let finished = Condition {
            kind: "Progressing".into(),
            status: "True".into(),
            reason: "NewReplicaSetAvailable".into(),
            message: format!("ReplicaSet {named:?} has successfully progressed.").into(),
            last_update: Some(NOW.plus_seconds(-age)),
            last_transition: None,
        };
        let status = Status {
            replicas: 1,
            updated_replicas: 1,
            conditions: vec![finished],
            ..Status::default()
        };
        let object = deployment(1, 1, 0)
            .with(Path::new("", &[2, 9]), Some(600))
            .with(STATUS, status);
        let plan = planned(
            &snapshot(&object, (1, 2), &[("new", 1, 0, 1)]),
            Plan::at(NOW),
        );
        let conditions = plan.statuses()[0].field(STATUS).unwrap().conditions;
        assert_eq!(
            conditions
                .iter()
                .find(|it| it.kind == "Progressing")
                .unwrap()
                .reason,
            expected,
            "{named} {age}"
        );
    }
}
