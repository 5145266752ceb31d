use std::{collections::BTreeSet, time::Duration};

use trimtab_api::{Map, meta::LABELS};
use trimtab_runtime::{Error, internal::ReadExt, plan::Read};

use super::*;
use crate::{
    testing::{NOW, TestObject},
    views::node::{Condition, ConditionKind, ZONE},
};

fn node(name: &str, zone: &str, status: ConditionStatus) -> Ref<Node> {
    let conditions = vec![Condition {
        kind: ConditionKind::Ready,
        status,
        ..Condition::default()
    }];
    let meta = TestObject::new(name)
        .with(LABELS, Map::from_iter([(ZONE, zone)]))
        .meta();
    Object::new(
        meta,
        Node {
            conditions,
            ..Node::default()
        },
    )
}

/// One tick, before which the nodes for which `beats` holds have renewed their Lease.
fn tick(
    monitor: &mut HeartbeatMonitor,
    nodes: &[Ref<Node>],
    at: i64,
    beats: fn(&Node) -> bool,
    watch_is_failing: bool,
) {
    let beat = |node: &Ref<Node>| {
        Heartbeat::of(
            node,
            Some(NOW.plus_seconds(if beats(node) { at } else { -1 })),
        )
    };
    monitor.tick(
        &nodes
            .iter()
            .map(|node| (beat(node), node.clone()))
            .collect::<Vec<_>>(),
        watch_is_failing,
    );
}

#[test]
fn a_node_expires_only_after_a_whole_grace_period_of_listening() {
    let mut monitor = HeartbeatMonitor::new(NodeLifecycle::default());
    let nodes = [node("a", "", ConditionStatus::True)];
    let mut expires_after = |ticks, watch_is_failing| {
        for at in 0..ticks {
            tick(&mut monitor, &nodes, at, |_| false, watch_is_failing);
        }
        monitor.assessment(&"a".into()).expired.is_some()
    };
    assert!(!expires_after(11, false) && !expires_after(100, true) && !expires_after(10, false));
    assert!(expires_after(1, false));
}

#[test]
fn the_state_of_a_zone_sets_how_many_of_its_nodes_are_emptied_in_200_seconds() {
    // Its size, how many have failed, whether another zone is well, and how many are emptied.
    for (size, failed, elsewhere, expected) in [
        (100, 50, true, 21),
        (100, 55, true, 3),
        (50, 30, true, 0),
        (3, 2, true, 2),
        (30, 30, true, 21),
        (30, 30, false, 0),
    ] {
        let status = |well| {
            if well {
                ConditionStatus::True
            } else {
                ConditionStatus::Unknown
            }
        };
        let mut nodes: Vec<_> = (0..size)
            .map(|at| node(&at.to_string(), "a", status(at >= failed)))
            .collect();
        nodes.push(node("other", "b", status(elsewhere)));
        let mut monitor = HeartbeatMonitor::new(NodeLifecycle::default());
        let granted: BTreeSet<_> = (0..=40)
            .flat_map(|at| granted_at(&mut monitor, &nodes, at))
            .collect();
        assert_eq!(granted.len(), expected, "{failed} of {size}");
    }
}

/// The nodes that are to get their taint after one more tick.
fn granted_at(monitor: &mut HeartbeatMonitor, nodes: &[Ref<Node>], at: i64) -> Vec<String> {
    tick(
        monitor,
        nodes,
        at,
        |node| node.ready() == ConditionStatus::True,
        false,
    );
    let granted = nodes
        .iter()
        .filter(|node| monitor.assessment(node.meta.uid()).eviction == Eviction::Granted);
    granted.map(|node| node.meta.name().to_string()).collect()
}

#[test]
fn nodes_whose_taints_are_refused_take_turns_until_their_zone_is_halted() {
    let zone = |failed: usize| {
        let status = |at| {
            if at < failed {
                ConditionStatus::Unknown
            } else {
                ConditionStatus::True
            }
        };
        Vec::from_iter((0..5).map(|at| node(&at.to_string(), "a", status(at))))
    };
    let mut monitor = HeartbeatMonitor::new(NodeLifecycle::default());
    let grants: Vec<_> = (0..5)
        .map(|at| granted_at(&mut monitor, &zone(2), at).join("+"))
        .collect();
    assert_eq!(grants, ["0", "0", "1", "1", "0"]);
    assert_eq!(granted_at(&mut monitor, &zone(4), 5), [""; 0]);
}

#[test]
fn pods_are_spared_in_an_outage_and_for_a_grace_period_after_it_only_on_request() {
    for hold in [false, true] {
        let monitor_grace_period = Duration::from_secs(10);
        let options = NodeLifecycle {
            hold_pod_readiness_in_outage: hold,
            monitor_grace_period,
            ..Default::default()
        };
        let mut monitor = HeartbeatMonitor::new(options);
        let mut spared_after = |ticks, other| {
            let nodes = [
                node("a", "", ConditionStatus::Unknown),
                node("b", "", other),
            ];
            for at in 0..ticks {
                tick(
                    &mut monitor,
                    &nodes,
                    at,
                    |node| node.ready() == ConditionStatus::True,
                    false,
                )
            }
            monitor.assessment(&"a".into()).abandoned.is_none()
        };
        assert_eq!(
            [
                (9, ConditionStatus::Unknown),
                (2, ConditionStatus::True),
                (1, ConditionStatus::True)
            ]
            .map(|(a, b)| spared_after(a, b)),
            [hold, hold, false]
        );
    }
}

#[test]
fn silence_counts_only_if_a_live_read_confirms_it() {
    let node = node("a", "", ConditionStatus::True);
    let [last, newer] = [0, 1].map(|seconds| Heartbeat::of(&node, Some(NOW.plus_seconds(seconds))));
    let failure = Err(Error::NoAnswer("timed out".into()));
    for (heartbeat, lease, is_marked) in [
        (last, Ok(Vec::new()), true),
        (newer, Ok(Vec::new()), false),
        (last, failure, false),
    ] {
        let assessment = Assessment {
            expired: Some(last),
            ..Assessment::default()
        };
        let mut plan = Plan::at(NOW)
            .answering(
                Read::catch_up(Node::KIND, node.meta.key()),
                Ok(Vec::new()).into(),
            )
            .answering(
                Read::catch_up(Lease::KIND, lease_of(node.meta.name())),
                lease.into(),
            );
        decide(
            &ObservedNode {
                node: node.clone(),
                heartbeat,
                assessment,
                ready_pods: Vec::new(),
            },
            &mut plan,
        );
        assert_eq!(plan.writes().len(), usize::from(is_marked));
    }
}

#[test]
fn a_silent_node_whose_status_is_not_written_yet_still_gets_its_other_taints() {
    let well = node("a", "", ConditionStatus::True);
    let node = Object::new(
        well.meta.clone(),
        Node {
            unschedulable: true,
            ..Node::clone(&well)
        },
    );
    let heartbeat = Heartbeat::of(&node, None);
    let mut plan = Plan::at(NOW)
        .answering(
            Read::catch_up(Node::KIND, node.meta.key()),
            Ok(Vec::new()).into(),
        )
        .answering(
            Read::catch_up(Lease::KIND, lease_of(node.meta.name())),
            Ok(Vec::new()).into(),
        );
    let assessment = Assessment {
        expired: Some(heartbeat),
        ..Assessment::default()
    };
    decide(
        &ObservedNode {
            node,
            heartbeat,
            assessment,
            ready_pods: Vec::new(),
        },
        &mut plan,
    );
    assert_eq!(
        Vec::from_iter(plan.writes().iter().map(|write| write.subresource())),
        ["status", ""]
    );
    assert_eq!(plan.steps().len(), 2);
}

#[test]
fn the_no_schedule_taint_does_not_depend_on_the_one_that_evicts() {
    let assessment = Assessment {
        eviction: Eviction::Granted,
        ..Assessment::default()
    };
    let observed = ObservedNode {
        node: node("a", "", ConditionStatus::False),
        heartbeat: Heartbeat::default(),
        assessment,
        ready_pods: Vec::new(),
    };
    let mut plan = Plan::at(NOW);
    decide(&observed, &mut plan);
    let evicts = plan
        .steps()
        .iter()
        .map(|step| step.writes()[0].reason().contains("NoExecute"));
    assert_eq!(Vec::from_iter(evicts), [false, true]);
}
