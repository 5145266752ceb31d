use std::time::Duration;

use trimtab_api::{Key, Map, Str, Time, meta::ANNOTATIONS, wire::Path};
use trimtab_runtime::{
    Error,
    client::Verb,
    internal::{PlanExt, ReadExt},
    plan::{Plan, Read},
    view::Object,
};

use super::{Memory, Snapshot, VolumeId, VolumeLocation, decide, detaching::UNMOUNT_TIMEOUT};
use crate::{
    conditions::ConditionStatus,
    options::AttachDetach,
    storage::attachable::Attachable,
    testing::{NOW, TestObject},
    views::{
        node::{AttachedVolume, CONTROLLER_ATTACHES, Condition, ConditionKind, Node},
        storage::{ATTACHMENT_SPEC, AttachmentSource, AttachmentSpec},
        volume::{CSI, Csi},
    },
};

fn volume() -> TestObject {
    TestObject::new("v").with(
        CSI,
        Some(Csi {
            driver: "d".into(),
            handle: "h".into(),
        }),
    )
}

fn id() -> VolumeId {
    VolumeId::csi("d", "h")
}

/// A node that has the volume attached and mounted, and no pod.
fn mounted(name: &str, ready: ConditionStatus) -> VolumeLocation {
    let node = Node {
        conditions: vec![Condition {
            kind: ConditionKind::Ready,
            status: ready,
            ..Condition::default()
        }],
        volumes_in_use: vec![id().name().clone()].into(),
        volumes_attached: vec![AttachedVolume {
            name: id().name().clone(),
            ..AttachedVolume::default()
        }]
        .into(),
        ..Node::default()
    };
    let spec = AttachmentSpec {
        source: AttachmentSource {
            volume: "v".into(),
            inline: None,
        },
        ..AttachmentSpec::default()
    };
    VolumeLocation {
        node: Some(Object::new(managed(name).meta(), node)),
        attachment: Some(TestObject::new("a").with(ATTACHMENT_SPEC, spec).view()),
        source: Some(volume().view()),
        name: name.into(),
        ..VolumeLocation::default()
    }
}

fn managed(name: &str) -> TestObject {
    TestObject::new(name).with(ANNOTATIONS, Map::from_iter([(CONTROLLER_ATTACHES, "true")]))
}

fn wanting(name: &str) -> VolumeLocation {
    let node = Some(managed(name).view());
    let users = vec![TestObject::new("web").pod(|_| {})];
    VolumeLocation {
        name: name.into(),
        node,
        users,
        volume: Attachable::of_volume(&volume().view()),
        ..VolumeLocation::default()
    }
}

fn planned(
    locations: Vec<VolumeLocation>,
    options: &AttachDetach,
    memory: &mut Memory,
    now: Time,
) -> Plan {
    let mut plan = Plan::at(now).answering(
        Read::catch_up(Node::KIND, Key::cluster("a")),
        Ok(Vec::new()).into(),
    );
    decide(
        &Snapshot {
            id: id(),
            locations,
            departed: Vec::new(),
        },
        options,
        memory,
        &mut plan,
    );
    plan
}

fn verbs(plan: &Plan) -> Vec<Verb> {
    plan.writes().iter().map(|write| write.verb()).collect()
}

#[test]
fn a_mounted_volume_is_taken_only_from_an_unready_node_after_six_minutes() {
    let almost = UNMOUNT_TIMEOUT - Duration::from_secs(1);
    for (ready, disabled, elapsed, detached) in [
        (ConditionStatus::Unknown, false, UNMOUNT_TIMEOUT, true),
        (ConditionStatus::False, false, UNMOUNT_TIMEOUT, true),
        (ConditionStatus::Unknown, false, almost, false),
        (ConditionStatus::Unknown, true, UNMOUNT_TIMEOUT * 9, false),
        (ConditionStatus::True, false, UNMOUNT_TIMEOUT * 9, false),
    ] {
        let options = AttachDetach {
            disable_force_detach_on_timeout: disabled,
            ..AttachDetach::default()
        };
        let mut memory = Memory::default();
        assert_eq!(
            verbs(&planned(
                vec![mounted("a", ready)],
                &options,
                &mut memory,
                NOW
            )),
            []
        );
        let plan = planned(
            vec![mounted("a", ready)],
            &options,
            &mut memory,
            NOW + elapsed,
        );
        assert_eq!(
            verbs(&plan),
            if detached {
                vec![Verb::Patch, Verb::Delete]
            } else {
                vec![]
            },
            "{ready:?} {elapsed:?}"
        );
        assert!(elapsed != almost || plan.wake() == Some(NOW + UNMOUNT_TIMEOUT));
    }
}

#[test]
fn a_node_that_is_deleted_with_the_volume_mounted_keeps_it_for_six_minutes() {
    let options = AttachDetach::default();
    let mut memory = Memory::default();
    let gone = || {
        vec![VolumeLocation {
            node: None,
            ..mounted("a", ConditionStatus::True)
        }]
    };
    planned(
        vec![mounted("a", ConditionStatus::True)],
        &options,
        &mut memory,
        NOW,
    );
    assert_eq!(verbs(&planned(gone(), &options, &mut memory, NOW)), []);
    assert_eq!(
        verbs(&planned(
            gone(),
            &options,
            &mut memory,
            NOW + UNMOUNT_TIMEOUT
        )),
        [Verb::Delete]
    );
}

#[test]
fn of_two_nodes_that_ask_at_once_only_a_shared_volume_goes_to_both() {
    for (mode, creates) in [
        ("ReadWriteOnce", 1),
        ("ReadWriteOncePod", 1),
        ("ReadWriteMany", 2),
        ("ReadOnlyMany", 2),
    ] {
        let volume = volume().with(Path::<Str>::new("", &[2, 3]), mode.into());
        let locations = ["a", "b"].map(|node| VolumeLocation {
            volume: Attachable::of_volume(&volume.view()),
            ..wanting(node)
        });
        let plan = planned(
            locations.into(),
            &AttachDetach::default(),
            &mut Memory::default(),
            NOW,
        );
        assert_eq!(
            (verbs(&plan), plan.notices().len()),
            (vec![Verb::Create; creates], 2 - creates),
            "{mode}"
        );
    }
}

#[test]
fn a_create_of_unknown_outcome_keeps_the_volume_from_other_nodes() {
    let options = AttachDetach::default();
    let mut memory = Memory::default();
    let until = NOW.plus_seconds(35);
    let first = planned(vec![wanting("a")], &options, &mut memory, NOW);
    let mut follow_up = Plan::at(NOW).following(vec![
        first.writes()[0].outcome(Err(Error::NoAnswer("reset".into()))),
    ]);
    decide(
        &Snapshot {
            id: id(),
            locations: Vec::new(),
            departed: Vec::new(),
        },
        &options,
        &mut memory,
        &mut follow_up,
    );
    assert_eq!(
        verbs(&planned(vec![wanting("b")], &options, &mut memory, NOW)),
        []
    );
    assert_eq!(
        verbs(&planned(vec![wanting("a")], &options, &mut memory, NOW)),
        [Verb::Create]
    );
    assert_eq!(
        verbs(&planned(vec![wanting("b")], &options, &mut memory, until)),
        [Verb::Create]
    );
}

#[test]
fn a_lost_attachment_is_made_again_unless_verifying_is_off() {
    for (disable_reconcile_sync, expected) in
        [(false, vec![Verb::Patch, Verb::Create]), (true, vec![])]
    {
        let location = VolumeLocation {
            node: mounted("a", ConditionStatus::True).node,
            ..wanting("a")
        };
        let options = AttachDetach {
            disable_reconcile_sync,
            ..AttachDetach::default()
        };
        assert_eq!(
            verbs(&planned(
                vec![location],
                &options,
                &mut Memory::default(),
                NOW
            )),
            expected
        );
    }
}

#[test]
fn an_exclusive_volume_waits_while_a_crashed_leader_may_be_attaching_it_elsewhere() {
    let created = wanting("a").users[0].meta.created();
    let deadline = created + Duration::from_secs(60);
    let after_crash = |nodes: &[&str], departed: &[(&str, Time)], now| {
        let locations = nodes.iter().map(|node| wanting(node)).collect();
        let departed = departed
            .iter()
            .map(|(node, created)| ((*node).into(), *created))
            .collect();
        let mut plan = Plan::at(now).after_takeover(deadline);
        decide(
            &Snapshot {
                id: id(),
                locations,
                departed,
            },
            &AttachDetach::default(),
            &mut Memory::default(),
            &mut plan,
        );
        verbs(&plan).len()
    };
    let now = created + Duration::from_secs(40);
    assert_eq!(after_crash(&["a"], &[], now), 1, "nobody else wanted it");
    assert_eq!(
        after_crash(&["a"], &[("a", created)], now),
        1,
        "the same node"
    );
    assert_eq!(
        after_crash(&["a"], &[("b", now)], now),
        1,
        "that pod came after the takeover"
    );
    assert_eq!(after_crash(&["a"], &[("b", created)], now), 0);
    assert_eq!(after_crash(&["a", "b"], &[], now), 0);
    assert_eq!(after_crash(&["a", "b"], &[], deadline), 1);
}

#[test]
fn an_iscsi_volume_that_may_have_been_listed_on_one_node_waits_for_another() {
    let target = TestObject::new("v").with(Path::<Str>::new("", &[2, 2, 7, 1]), "portal".into());
    let volume = Attachable::of_volume(&target.view()).unwrap();
    let mut memory = Memory::default();
    let mut plan_for = |node: &str, mut plan: Plan| {
        let location = VolumeLocation {
            volume: Some(volume.clone()),
            ..wanting(node)
        };
        let snapshot = Snapshot {
            id: volume.id.clone(),
            locations: vec![location],
            departed: Vec::new(),
        };
        decide(&snapshot, &AttachDetach::default(), &mut memory, &mut plan);
        plan
    };

    let first = plan_for("a", Plan::at(NOW));
    assert_eq!(verbs(&first), [Verb::Patch]);
    let lost = first.writes()[0].outcome(Err(Error::NoAnswer("reset".into())));
    plan_for("a", Plan::at(NOW).following(vec![lost]));

    assert_eq!(verbs(&plan_for("b", Plan::at(NOW))), []);
    let later = Plan::at(NOW.plus_seconds(35));
    assert_eq!(verbs(&plan_for("b", later)), [Verb::Patch]);
}

#[test]
fn an_iscsi_volume_stays_with_a_deleted_node_for_six_minutes() {
    let target = TestObject::new("v").with(Path::<Str>::new("", &[2, 2, 7, 1]), "portal".into());
    let volume = Attachable::of_volume(&target.view()).unwrap();
    let name = volume.id.name().clone();
    let wanted_on = |node: &str| VolumeLocation {
        volume: Some(volume.clone()),
        ..wanting(node)
    };
    let mut memory = Memory::default();
    let mut writes_at = |seconds, locations| {
        let snapshot = Snapshot {
            id: volume.id.clone(),
            locations,
            departed: Vec::new(),
        };
        let mut plan = Plan::at(NOW.plus_seconds(seconds));
        decide(&snapshot, &AttachDetach::default(), &mut memory, &mut plan);
        plan.writes().len()
    };
    let node = Node {
        volumes_in_use: vec![name.clone()].into(),
        volumes_attached: vec![AttachedVolume {
            name,
            ..AttachedVolume::default()
        }]
        .into(),
        ..Node::default()
    };
    let in_use = VolumeLocation {
        node: Some(Object::new(managed("a").meta(), node)),
        ..wanted_on("a")
    };
    let deleted = VolumeLocation {
        node: None,
        ..wanted_on("a")
    };

    assert_eq!(writes_at(0, vec![in_use]), 0);
    assert_eq!(writes_at(10, vec![deleted, wanted_on("b")]), 0);
    assert_eq!(writes_at(100, vec![wanted_on("b")]), 0);
    assert_eq!(writes_at(459, vec![wanted_on("b")]), 0);
    assert_eq!(writes_at(460, vec![wanted_on("b")]), 1);
}

#[test]
fn an_inline_attachment_is_deleted_only_if_it_was_seen_with_a_pod() {
    let with_attachment = || {
        let mut spec = AttachmentSpec::default();
        spec.source.inline = Some(Box::default());
        let attachment = TestObject::new("a").with(ATTACHMENT_SPEC, spec).view();
        VolumeLocation {
            attachment: Some(attachment),
            ..wanting("a")
        }
    };
    let without_pod = || VolumeLocation {
        users: Vec::new(),
        ..with_attachment()
    };
    let mut memory = Memory::default();
    let mut verbs_for = |location| {
        verbs(&planned(
            vec![location],
            &AttachDetach::default(),
            &mut memory,
            NOW,
        ))
    };

    assert_eq!(verbs_for(without_pod()), []);
    assert_eq!(verbs_for(wanting("a")), [Verb::Create]);
    assert_eq!(verbs_for(without_pod()), [Verb::Delete]);
}
