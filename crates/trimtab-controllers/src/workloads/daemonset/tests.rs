use trimtab_api::{
    Blob, IntOrString, Map,
    meta::{ANNOTATIONS, LABELS},
    wire::{Message, Path},
};
use trimtab_runtime::plan::Step;

use super::{placement::Placement, *};
use crate::{
    conditions::ConditionStatus,
    testing::{
        DELETED, NOW, TestObject, UNKNOWN_FIELD, after_refusal, labels, template, warnings,
        writes_of,
    },
    views::{
        affinity::{NodeSelector, REQUIRED_NODES},
        daemonset::{Rolling, SPEC, STATUS, Spec, Strategy, TEMPLATE_GENERATION},
        node::Taint,
        pod::Phase,
        statefulset::UpdateKind,
    },
    workloads::revisions::{Parent, REVISION_LABEL},
};

fn set(surge: impl Into<IntOrString>, unavailable: impl Into<IntOrString>) -> TestObject {
    let rolling = Rolling {
        max_surge: surge.into(),
        max_unavailable: unavailable.into(),
    };
    let strategy = Strategy {
        kind: UpdateKind::RollingUpdate,
        rolling,
    };
    let spec = Spec {
        selector: labels().into(),
        template: template("v2"),
        strategy,
        ..Spec::default()
    };
    TestObject::new("agent").with(SPEC, spec)
}

/// `nodes` has a word for each of the nodes `a`, `b` and so on, with its pods joined by `+`, or `_`
/// for none. A pod is its revision, and then `?` if unready, `!` if failed or `-` if terminating.
/// After `~` a node only keeps its pod, and after `x` it may have none.
fn planned(set: &TestObject, nodes: &str) -> Plan {
    planned_with(set, nodes, Plan::at(NOW), |_| {})
}

fn planned_with(
    set: &TestObject,
    nodes: &str,
    mut plan: Plan,
    change: impl FnOnce(&mut Snapshot),
) -> Plan {
    let child = |name: &str| TestObject::new(name).owned_by(&DaemonSet::KIND, &set.meta());
    let node = |(node, word): (char, &str)| {
        let pod = |(at, word): (usize, &str)| {
            let object = child(&format!("{node}{at}"))
                .with(LABELS, labels().with(REVISION_LABEL, &word[..3]));
            object
                .with(DELETED, word.ends_with('-').then_some(NOW))
                .pod(|pod| {
                    pod.ready = if word.ends_with(['?', '!']) {
                        ConditionStatus::False
                    } else {
                        ConditionStatus::True
                    };
                    pod.phase = if word.ends_with('!') {
                        Phase::Failed
                    } else {
                        Phase::Running
                    };
                })
        };
        let fit = [('~', Fit::Stay), ('x', Fit::Leave)]
            .into_iter()
            .find(|(mark, _)| word.starts_with(*mark));
        let pods = word
            .trim_start_matches(['~', 'x'])
            .split_terminator(['+', '_'])
            .filter(|pod| !pod.is_empty());
        let fit = fit.map_or(Fit::Run, |(_, fit)| fit);
        let pods = pods.enumerate().map(pod).collect();
        NodePods {
            name: node.to_string().into(),
            fit,
            pods,
            weight: 1,
        }
    };
    let nodes = ('a'..).zip(nodes.split(' ')).map(node).collect();
    let object = set.view::<DaemonSet>();
    let revisions = vec![child("agent-new").view()];
    let mut memory = Memory::default();
    let Spec {
        selector, template, ..
    } = &object.spec;
    let parent = Parent {
        object: &object,
        selector,
        template,
        collision_count: None,
        revisions: &revisions,
    };
    memory.latest.remember(
        &parent,
        LatestRevision {
            name: "agent-new".into(),
            hash: "new".into(),
            ..LatestRevision::default()
        },
    );
    let mut snapshot = Snapshot {
        set: object.clone(),
        nodes,
        orphans: Vec::new(),
        revisions,
        pending_creates: 0,
        type_changes: TypeChanges::of(&crate::features::Features::default()),
    };
    change(&mut snapshot);
    decide(&snapshot, &mut memory, &mut plan);
    plan
}

#[test]
fn without_a_surge_a_node_has_one_pod_and_max_unavailable_holds() {
    for (nodes, expected) in [
        ("_ new _", "create a, create c"),
        ("new- new", ""),
        ("new! new", "delete a0"),
        ("new+new new", "delete a1"),
        ("~new xnew ~_", "delete b0"),
        ("old old old", "delete a0"),
        ("old- old old", ""),
        ("_ old old", "create a"),
        ("new? old old", ""),
        ("old old? old", "delete b0"),
        ("new old old", "delete b0"),
        ("~old- old old", ""),
        ("xold- old old", ""),
        ("~_ old old", "delete b0"),
        ("~old old old", "delete b0"),
        ("~old new new", "delete a0"),
    ] {
        assert_eq!(
            writes_of(&planned(&set(0, 1), nodes)).join(", "),
            expected,
            "{nodes}"
        );
    }
    assert_eq!(
        writes_of(&planned(&set(0, "34%"), "old old old")),
        ["delete a0", "delete b0"]
    );
}

#[test]
fn a_surge_stays_within_its_limit_and_keeps_every_node_served() {
    for (nodes, expected) in [
        ("old old old", "create a"),
        ("old+new? old old", ""),
        ("old+new old old", "delete a0"),
        ("old-+new old old", "create b"),
        ("old old? old", "create b"),
        ("old+new? old- old", "create b"),
        ("old?+new? new new", "delete a0"),
        ("old+bad? old old", "delete a1"),
    ] {
        let mut seen = writes_of(&planned(&set("1%", 0), nodes));
        let mut expected = Vec::from_iter(expected.split_terminator(", "));
        seen.sort();
        expected.sort_unstable();
        assert_eq!(seen, expected, "{nodes}");
    }
}

#[test]
fn a_create_of_unknown_outcome_counts_against_the_surge() {
    let plan = planned_with(&set(2, 0), "old old old", Plan::at(NOW), |snapshot| {
        snapshot.pending_creates = 1
    });
    assert_eq!(
        (writes_of(&plan), plan.wake()),
        (vec!["create a".into()], Some(NOW.plus_seconds(1)))
    );
}

#[test]
fn the_status_counts_each_node_once() {
    let status = planned(&set(0, 1), "new old? _ ~new new+new").statuses()[0]
        .field(STATUS)
        .unwrap();
    assert_eq!(
        [
            status.desired,
            status.scheduled,
            status.misscheduled,
            status.updated
        ],
        [4, 3, 1, 2]
    );
    assert_eq!(
        [status.ready, status.available, status.unavailable],
        [2, 2, 2]
    );
}

#[test]
fn labels_affinity_and_taints_decide_where_a_pod_fits() {
    let selecting = |pool: &str| {
        TestObject(Vec::new())
            .with(Path::new("", &[7]), Map::from_iter([("app", pool)]))
            .0
    };
    let pinned = |node: &str| {
        REQUIRED_NODES
            .set(&[], &Some(NodeSelector::only(&node.into())))
            .unwrap()
    };
    for (spec, taint, expected) in [
        (vec![], ("other", "PreferNoSchedule"), Fit::Run),
        (vec![], ("other", "NoSchedule"), Fit::Stay),
        (vec![], ("other", "NoExecute"), Fit::Leave),
        (
            vec![],
            ("node.kubernetes.io/unreachable", "NoExecute"),
            Fit::Run,
        ),
        (
            vec![],
            ("node.kubernetes.io/network-unavailable", "NoSchedule"),
            Fit::Stay,
        ),
        (selecting("web"), ("", ""), Fit::Run),
        (selecting("db"), ("", ""), Fit::Leave),
        (pinned("a"), ("", ""), Fit::Run),
        (pinned("b"), ("", ""), Fit::Leave),
        (vec![0xff], ("", ""), Fit::Stay),
    ] {
        let mut set = DaemonSet::default();
        set.spec.template.spec = Blob::new(&spec);
        let taint = Taint {
            key: taint.0.into(),
            effect: taint.1.into(),
            ..Taint::default()
        };
        let node = TestObject::new("a")
            .with(Path::new("", &[2, 5]), Blob::new(&taint.encode()))
            .view();
        assert_eq!(
            Placement::of(&set).fit(&node),
            expected,
            "{spec:?} {taint:?}"
        );
    }
}

#[test]
fn an_unknown_field_gets_a_warning() {
    assert_eq!(
        warnings(&planned(&set(0, 1).with(UNKNOWN_FIELD, 1), "new")),
        ["UnknownField"]
    );
}

#[test]
fn a_rollout_deletes_only_after_the_missing_pods_are_made_but_a_surplus_does_not_wait() {
    let plan = planned(&set(0, 1), "_ old? xold");
    assert_eq!(writes_of(&plan), ["create a", "delete b0", "delete c0"]);
    assert!(matches!(plan.steps(), [Step::Sequence(first), Step::All(_)] if first.len() == 2));
}

#[test]
fn beyond_the_surge_an_unready_pod_goes_only_after_a_dry_run_of_its_replacement() {
    let plan = planned(&set(1, 0), "old+new? old? old");
    assert_eq!(writes_of(&plan), ["create b", "delete b0", "create b"]);
    assert_eq!(
        Vec::from_iter(plan.writes().iter().map(|write| write.is_dry_run())),
        [true, false, false]
    );
    assert!(matches!(plan.steps(), [Step::Sequence(_)]));
}

#[test]
fn a_node_whose_pod_is_refused_makes_way_for_the_others() {
    for (nodes, expected) in [("_ _", "create b, create a"), ("old old", "create b")] {
        let follow_up = after_refusal(&planned(&set(1, 0), nodes), "denied");
        assert_eq!(
            writes_of(&planned_with(&set(1, 0), nodes, follow_up, |_| {})).join(", "),
            expected
        );
    }
}

#[test]
fn an_orphan_loses_a_template_generation_that_would_mislead() {
    let set = set(0, 1).with(ANNOTATIONS, Map::from_iter([(TEMPLATE_GENERATION, "2")]));
    for (hash, generation, expected) in [
        ("old", "2", "patch left"),
        ("new", "3", "patch left"),
        ("new", "2", ""),
        ("old", "1", ""),
    ] {
        let labels = labels()
            .with(REVISION_LABEL, hash)
            .with(GENERATION_LABEL, generation);
        let orphan = TestObject::new("left").with(LABELS, labels).pod(|_| {});
        let plan = planned_with(&set, "_", Plan::at(NOW), |snapshot| {
            snapshot.orphans.push(orphan)
        });
        // An adoption begins with a read of the set.
        assert_eq!(
            (&*writes_of(&plan).concat(), plan.pending_reads().len()),
            (expected, expected.is_empty().into())
        );
    }
}
