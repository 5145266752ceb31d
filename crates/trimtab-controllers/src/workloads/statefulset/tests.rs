mod large_sets;
mod releases;

use trimtab_api::{
    NewMeta, Raw, Str, Time,
    meta::{LABELS, OWNERS},
    wire::Path,
};
use trimtab_runtime::{
    cache::Change,
    history,
    plan::{self, Live, Read},
    view::Format,
};

use super::*;
use crate::{
    conditions::ConditionStatus,
    testing::{
        DELETED, NOW, TestObject, UID, UNKNOWN_FIELD, after_refusal, labels, template, warnings,
        writes_of,
    },
    views::{
        pod::Phase,
        statefulset::{
            ClaimTemplate, Retention, RetentionPolicy, Rolling, SPEC, STATUS, Spec, Status,
            Strategy, UpdateKind,
        },
    },
    workloads::revisions::REVISION_LABEL,
};

/// A set of three that is going from the revision `old` to `new`.
fn set(change: impl FnOnce(&mut Spec)) -> TestObject {
    let strategy = Strategy {
        kind: UpdateKind::RollingUpdate,
        rolling: Some(Rolling::default()),
    };
    let selector = labels().into();
    let template = template("v2");
    let mut spec = Spec {
        replicas: Some(3),
        selector,
        template,
        strategy,
        ..Spec::default()
    };
    change(&mut spec);
    let current_revision = "old".into();
    let update_revision = "new".into();
    let status = Status {
        observed_generation: 1,
        current_revision,
        update_revision,
        ..Status::default()
    };
    TestObject::new("db").with(SPEC, spec).with(STATUS, status)
}

fn child(name: &str) -> TestObject {
    TestObject::new(name).owned_by(&StatefulSet::KIND, &TestObject::new("db").meta())
}

/// `pods` has a word for each ordinal: its revision, and then `?` if unready, `.` if pending, `!`
/// if failed or `-` if terminating. A lone `_` is no pod.
fn snapshot(set: &TestObject, pods: &str) -> Snapshot {
    let pod = |(ordinal, word): (usize, &str)| {
        let name = format!("db-{ordinal}");
        let labels = labels()
            .with(REVISION_LABEL, &word[..3])
            .with("statefulset.kubernetes.io/pod-name", &*name);
        child(&name)
            .with(LABELS, labels)
            .with(DELETED, word.ends_with('-').then_some(NOW))
            .pod(|pod| {
                pod.ready = if word.ends_with(['?', '!', '.']) {
                    ConditionStatus::False
                } else {
                    ConditionStatus::True
                };
                pod.phase = if word.ends_with('!') {
                    Phase::Failed
                } else if word.ends_with('.') {
                    Phase::Pending
                } else {
                    Phase::Running
                };
            })
    };
    let set = set.view::<StatefulSet>();
    let words = Vec::from_iter(pods.split(' '));
    let mut census = Census::new(&set, super::replicas::needs_repair);
    let words = words.into_iter().enumerate();
    for pod in words.filter(|(_, word)| *word != "_").map(pod) {
        census.add_pod(pod);
    }
    Snapshot {
        missing: census
            .vacancies(set.ordinals())
            .map(|ordinal| MissingPod {
                ordinal,
                name_is_taken: false,
            })
            .collect(),
        census: census.into(),
        orphans: Vec::new(),
        revisions: [("old", 1), ("new", 2)]
            .map(|(name, n)| child(name).with(Path::<i64>::new("", &[3]), n).view())
            .into(),
        wrongly_owned: Vec::new(),
        replace_abandoned: false,
        update_rules: UpdateRules::OneAtATime,
        completes_without_surplus: false,
        set,
    }
}

const RULES: [UpdateRules; 3] = [
    UpdateRules::OneAtATime,
    UpdateRules::WithinBudget,
    UpdateRules::UnavailableFirst,
];

/// It has read the revision `old` before.
fn memory() -> Memory {
    Memory {
        readable: ReadableRevisions(vec!["old".into()]),
        ..Memory::default()
    }
}

fn planned(snapshot: &Snapshot) -> Plan {
    let mut plan = Plan::at(NOW);
    decide(snapshot, &mut memory(), &mut plan);
    plan
}

#[test]
fn in_order_one_thing_happens_at_a_time() {
    for (pods, expected) in [
        ("_", "create db-0"),
        ("new _ _", "create db-1"),
        ("new? _ _", ""),
        ("new- _ _", ""),
        ("new new! new", "delete db-1"),
        ("new new new new new", "delete db-4"),
        ("new new? new new", ""),
        ("new new new new new-", ""),
        ("new new new new? new?", ""),
        ("new new new new! new!", "delete db-4"),
        ("new new new new! new?", "delete db-4"),
        ("new new new new? new!", "delete db-4"),
        ("old old old", "delete db-2"),
        ("old old old-", ""),
        ("old old new?", ""),
        ("old old new", "delete db-1"),
        ("old? old new", ""),
        ("old old old old", "delete db-3"),
        ("new new new", ""),
    ] {
        assert_eq!(
            writes_of(&planned(&snapshot(&set(|_| {}), pods))).join(", "),
            expected,
            "{pods}"
        );
    }
}

#[test]
fn in_parallel_creates_and_deletes_are_independent_but_an_update_takes_one_pod() {
    let parallel = set(|spec| spec.management = Management::Parallel);
    for (pods, expected, steps) in [
        ("_ new? _", "create db-0, create db-2", 1),
        (
            "new _ new new new",
            "create db-1, delete db-3, delete db-4",
            3,
        ),
        ("old old old", "delete db-2", 1),
        ("old old new?", "", 0),
        ("_ old old", "create db-0", 1),
        ("old! old old", "delete db-0", 1),
        ("old _ old old", "create db-1, delete db-3", 2),
    ] {
        let plan = planned(&snapshot(&parallel, pods));
        assert_eq!(
            (&*writes_of(&plan).join(", "), plan.steps().len()),
            (expected, steps),
            "{pods}"
        );
    }
}

#[test]
fn the_current_revision_moves_under_on_delete_too() {
    let on_delete = set(|spec| {
        spec.strategy = Strategy {
            kind: UpdateKind::OnDelete,
            rolling: None,
        }
    });
    for (pods, revision, current) in [
        ("old new new", "old", 1),
        ("new new? new", "old", 0),
        ("new new new", "new", 3),
    ] {
        let plan = planned(&snapshot(&on_delete, pods));
        let status = plan.statuses()[0].field(STATUS).unwrap();
        assert_eq!(
            (
                &*status.current_revision,
                status.current_replicas,
                plan.writes().len()
            ),
            (revision, current, 0)
        );
    }
}

#[test]
fn an_unready_pod_of_an_abandoned_revision_is_deleted_only_on_request() {
    let stuck = snapshot(&set(|_| {}), "old old bad?");
    let plan = planned(&stuck);
    assert_eq!(
        (warnings(&plan), plan.writes().len()),
        (vec!["RolloutBlocked"], 0)
    );
    assert_eq!(
        writes_of(&planned(&Snapshot {
            replace_abandoned: true,
            ..stuck
        })),
        ["delete db-2"]
    );
    let merely_unready = Snapshot {
        replace_abandoned: true,
        ..snapshot(&set(|_| {}), "old old? new")
    };
    assert!(planned(&merely_unready).writes().is_empty());
}

#[test]
fn below_the_partition_a_pod_comes_from_the_current_revision_if_that_can_be_read() {
    let snapshot = snapshot(
        &set(|spec| {
            spec.strategy.rolling = Some(Rolling {
                partition: 2,
                ..Rolling::default()
            })
        }),
        "_ old new",
    );
    let with = |data: &str| {
        let revision = child("old").with(Path::<Str>::new("", &[2, 1]), data.into());
        let read = Read::get(history::KIND, revision.meta().key()).format(Format::Protobuf);
        let mut plan = Plan::at(NOW).answering(
            read,
            Ok(vec![Live::new(Raw::Protobuf(&revision.0)).unwrap()]).into(),
        );
        decide(&snapshot, &mut Memory::default(), &mut plan);
        plan
    };
    let pod = with(r#"{"spec":{"template":{"spec":{"novelty":1}}}}"#).writes()[0]
        .json()
        .unwrap();
    assert_eq!(
        (
            &pod["metadata"]["labels"][REVISION_LABEL],
            &pod["spec"]["novelty"]
        ),
        (&"old".into(), &1.into())
    );
    for garbled in ["{", "7", r#"{"spec":{"template":{"spec":[]}}}"#] {
        let plan = with(garbled);
        assert_eq!(
            (warnings(&plan), plan.writes().len()),
            (vec!["UnreadableRevision"], 0),
            "{garbled}"
        );
    }
}

#[test]
fn pods_that_keep_ending_are_replaced_ever_more_slowly() {
    let mut memory = Memory::default();
    let mut now = NOW;
    let mut cleared_at = Vec::new();
    while cleared_at.len() < 9 {
        let mut snapshot = snapshot(&set(|_| {}), "new new new");
        let mut plan = Plan::at(now);
        let old = snapshot.census.pod(0).cloned();
        let new = child("db-0")
            .with(LABELS, old.as_ref().unwrap().meta.labels().clone())
            .with(UID, (&*cleared_at.len().to_string()).into())
            .pod(|pod| pod.phase = Phase::Failed);
        let new = Some(new);
        Arc::make_mut(&mut snapshot.census).change_pod(Change { old, new });
        decide(&snapshot, &mut memory, &mut plan);
        if plan.writes().is_empty() {
            assert_eq!(warnings(&plan), ["FailedPodBackOff"]);
            now = plan.wake().unwrap();
        } else {
            cleared_at.push(Time::since(now, NOW).as_secs());
        }
    }
    assert_eq!(cleared_at, [0, 1, 3, 7, 15, 31, 63, 127, 191]);
}

#[test]
fn an_unknown_field_gets_a_warning() {
    let edited = set(|_| {})
        .with(UNKNOWN_FIELD, 1)
        .with(STATUS, Status::default());
    assert_eq!(
        warnings(&planned(&snapshot(&edited, "_"))),
        ["UnknownField"]
    );
}

#[test]
fn in_parallel_a_refused_ordinal_goes_last() {
    let snapshot = snapshot(
        &set(|spec| spec.management = Management::Parallel),
        "_ new _",
    );
    let mut plan = after_refusal(&planned(&snapshot), "denied");
    decide(&snapshot, &mut memory(), &mut plan);
    assert_eq!(writes_of(&plan), ["create db-2", "create db-0"]);
}

#[test]
fn in_parallel_a_moved_start_keeps_an_old_pod_for_each_missing_one() {
    let starting_at = |start| {
        set(|spec| {
            spec.management = Management::Parallel;
            spec.ordinals.start = start;
        })
    };
    assert_eq!(
        writes_of(&planned(&snapshot(&starting_at(2), "new new new new"))),
        ["create db-4", "delete db-1"]
    );

    let mut memory = memory();
    decide(
        &snapshot(&starting_at(1), "_ new new new"),
        &mut memory,
        &mut Plan::at(NOW),
    );
    let mut plan = Plan::at(NOW);
    decide(
        &snapshot(&starting_at(0), "_ new new new"),
        &mut memory,
        &mut plan,
    );
    assert_eq!(writes_of(&plan), ["create db-0"]);
    assert_eq!(
        writes_of(&planned(&snapshot(&starting_at(0), "_ new new new"))),
        ["create db-0"],
        "after a restart"
    );
}

#[test]
fn only_the_pods_of_a_revision_that_can_be_read_are_rolled() {
    let revision = child("old").with(Path::<Str>::new("", &[2, 1]), "7".into());
    let read = Read::get(history::KIND, revision.meta().key()).format(Format::Protobuf);
    for (pods, expected) in [("old old old", ""), ("old old _", "create db-2")] {
        let answer = Ok(vec![Live::new(Raw::Protobuf(&revision.0)).unwrap()]);
        let mut plan = Plan::at(NOW).answering(read.clone(), answer.into());
        decide(
            &snapshot(&set(|_| {}), pods),
            &mut Memory::default(),
            &mut plan,
        );
        assert_eq!(
            (&*writes_of(&plan).join(", "), warnings(&plan)),
            (expected, vec!["UnreadableRevision"])
        );
    }
}

fn data_claim() -> ClaimTemplate {
    ClaimTemplate {
        meta: NewMeta {
            name: "data".into(),
            ..NewMeta::default()
        },
        ..Default::default()
    }
}

/// The new owners of claims, in a set of one with this policy. `claims` are names, each with its
/// owner if any.
fn new_owners(retention: Retention, pods: &str, claims: &[(&str, &str)]) -> Vec<String> {
    let set = set(|spec| {
        spec.replicas = Some(1);
        spec.retention = retention;
        spec.claim_templates = vec![data_claim()];
    });
    let mut snapshot = snapshot(&set, pods);
    for (name, owner) in claims {
        let claim = match *owner {
            "" => TestObject::new(name),
            "db" => child(name),
            pod => TestObject::new(name).owned_by(&Pod::KIND, &TestObject::new(pod).meta()),
        };
        if *owner == "db" {
            snapshot.wrongly_owned.push(claim.view());
        }
        Arc::make_mut(&mut snapshot.census).add_claim(claim.view());
    }
    let plan = planned(&snapshot);
    let updates = plan
        .writes()
        .into_iter()
        .filter(|write| *write.kind() == VolumeClaim::KIND);
    let owners = |write: &plan::Write| {
        String::from_iter(
            write
                .field(OWNERS)
                .unwrap()
                .iter()
                .map(|it| it.name.as_str()),
        )
    };
    updates
        .map(|write| format!("{}={}", write.key().name, owners(write)))
        .collect()
}

#[test]
fn a_surplus_pod_is_given_its_claims_only_once_the_scale_down_goes_ahead() {
    for (pods, owner, expected) in [
        ("new new", "", "data-db-1=db-1"),
        ("new? new", "", ""),
        ("_ new", "", ""),
        ("new? new", "db-1", ""),
    ] {
        let policy = Retention {
            when_deleted: RetentionPolicy::Retain,
            when_scaled: RetentionPolicy::Delete,
        };
        let owners = new_owners(policy, pods, &[("data-db-0", ""), ("data-db-1", owner)]);
        assert_eq!(owners.join(" "), expected, "{pods} {owner}");
    }
}

#[test]
fn a_claim_without_a_pod_is_released_but_never_taken() {
    for (when_deleted, claim, expected) in [
        (RetentionPolicy::Retain, ("data-db-7", "db"), "data-db-7="),
        (RetentionPolicy::Retain, ("backup", "db"), ""),
        (RetentionPolicy::Delete, ("data-db-7", "db"), ""),
        (RetentionPolicy::Delete, ("data-db-7", ""), ""),
    ] {
        let own = (
            "data-db-0",
            if when_deleted == RetentionPolicy::Delete {
                "db"
            } else {
                ""
            },
        );
        let owners = new_owners(
            Retention {
                when_deleted,
                when_scaled: RetentionPolicy::Retain,
            },
            "new",
            &[own, claim],
        );
        assert_eq!(owners.join(" "), expected, "{claim:?}");
    }
}
