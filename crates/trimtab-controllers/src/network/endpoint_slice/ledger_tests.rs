//! Planning by changes, with the full plan as its oracle.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use proptest::prelude::*;
use trimtab_api::{
    Str,
    collections::HashMap,
    meta::{ANNOTATIONS, LABELS, OWNERS},
    wire::Path,
};
use trimtab_runtime::{
    client::Verb,
    internal::WriteExt,
    plan::{Plan, Step, Write},
    view::Ref,
};

use super::{
    Snapshot,
    ledger::Ledger,
    nodes::PodNodes,
    publish::{Publisher, Reported},
};
use crate::{
    network::{
        TRIGGER_TIME,
        test_pods::{self, NODES},
    },
    testing::{DELETED, NOW, TestObject},
    views::{
        endpoint_slice::{ENDPOINTS, Endpoint, PORTS},
        pod::Pod,
        service::Service,
    },
};

const NAME: Path<Str> = Path::new("", &[1, 1]);

/// A cache, and a ledger that is told of its changes.
struct World {
    publisher: Publisher,
    pods: BTreeMap<Str, Ref<Pod>>,
    zones: HashMap<Str, Str>,
    slices: BTreeMap<Str, TestObject>,
    created: usize,
    ledger: Ledger,
    reported: Reported,
}

impl World {
    fn new(service: Ref<Service>, limit: usize) -> Self {
        let zones = NODES.iter().map(|node| ((*node).into(), "east".into()));
        Self {
            publisher: Publisher {
                limit,
                prefer_same: true,
            },
            pods: BTreeMap::new(),
            zones: zones.collect(),
            slices: BTreeMap::new(),
            created: 0,
            ledger: Ledger::new(service),
            reported: Reported::default(),
        }
    }

    fn set_pod(&mut self, number: usize, pod: Option<Ref<Pod>>) {
        let name = test_pods::name(number);
        self.pods.remove(&name);
        self.pods.extend(pod.clone().map(|pod| (name.clone(), pod)));
        self.ledger.set_pod(&name, pod, &self.zones);
    }

    fn set_slice(&mut self, name: &Str, slice: Option<TestObject>) {
        let view = slice.as_ref().map(TestObject::view);
        self.ledger.set_slice(name, view);
        self.slices.remove(name);
        self.slices.extend(slice.map(|it| (name.clone(), it)));
    }

    fn start_ledger(&mut self, service: Ref<Service>) {
        self.ledger = Ledger::new(service);
        for (name, pod) in &self.pods {
            self.ledger.set_pod(name, Some(pod.clone()), &self.zones);
        }
        for (name, slice) in &self.slices {
            self.ledger.set_slice(name, Some(slice.view()));
        }
    }

    fn change_node(&mut self, rng: &mut Rng) {
        let node = Str::from(NODES[rng.usize(..NODES.len())]);
        match rng.u8(..3) {
            0 => self.zones.remove(&node),
            1 => self.zones.insert(node, "east".into()),
            _ => self.zones.insert(node, "west".into()),
        };
        if !self.ledger.nodes.agree_with(&self.zones) {
            self.start_ledger(self.ledger.service.clone());
        }
    }

    /// Does to a slice what somebody else might.
    fn meddle(&mut self, rng: &mut Rng) {
        let slices: Vec<_> = self.slices.clone().into_iter().collect();
        let Some((name, slice)) = rng.choice(&slices).cloned() else {
            return;
        };
        let mut endpoints = endpoints(&slice);
        let edited = match rng.u8(..9) {
            0 => return self.set_slice(&name, None),
            1 => slice.with(LABELS, crate::testing::labels()),
            2 => slice.with(OWNERS, Vec::new().into()),
            3 => slice.with(PORTS, vec![Default::default()]),
            4 => slice.with(DELETED, Some(NOW)),
            5 => {
                let other = &slices[rng.usize(..slices.len())].1;
                endpoints.extend(self::endpoints(other).pop());
                slice.with(ENDPOINTS, endpoints)
            }
            edit => {
                rng.shuffle(&mut endpoints);
                match (edit, endpoints.pop()) {
                    (6, Some(it)) => endpoints.push(Endpoint { target: None, ..it }),
                    (7, Some(it)) => endpoints.push(Endpoint { zone: None, ..it }),
                    _ => {}
                }
                slice.with(ENDPOINTS, endpoints)
            }
        };
        self.set_slice(&name, Some(edited));
    }

    /// The plan, and whether the changes were enough to make it.
    fn plan(&mut self) -> (Plan, bool) {
        let mut plan = Plan::at(NOW);
        let (ledger, reported) = (&mut self.ledger, &mut self.reported);
        let by_changes = self.publisher.plan_changes(ledger, reported, &mut plan);
        if !by_changes {
            let snapshot = ledger.snapshot();
            self.publisher.plan_all(&snapshot, reported, &mut plan);
        }
        (plan, by_changes)
    }

    /// The full plan, made without the ledger.
    fn oracle(&self) -> (Plan, Reported) {
        let mut nodes = PodNodes::default();
        for pod in self.pods.values() {
            nodes.learn(&pod.node, &self.zones);
        }
        let snapshot = Snapshot {
            service: self.ledger.service.clone(),
            pods: self.pods.values().cloned().collect(),
            nodes,
            slices: self.slices.values().map(TestObject::view).collect(),
            shares: None,
        };
        let mut plan = Plan::at(NOW);
        let mut reported = Reported::default();
        self.publisher.plan_all(&snapshot, &mut reported, &mut plan);
        (plan, reported)
    }

    fn send(&mut self, step: &Step, lands: &mut dyn FnMut() -> bool) -> bool {
        match step {
            Step::Write(write) => lands().then(|| self.store(write)).is_some(),
            Step::Sequence(steps) => steps.iter().all(|step| self.send(step, lands)),
            Step::All(steps) => steps.iter().filter(|it| !self.send(it, lands)).count() == 0,
            other => panic!("unexpected {other:?}"),
        }
    }

    fn store(&mut self, write: &Write) {
        let mut name = write.key().name.clone();
        if write.verb() == Verb::Create {
            self.created += 1;
            name = format!("web-{}", self.created).into();
        }
        let object = write.protobuf().map(TestObject);
        self.set_slice(&name, object.map(|it| it.with(NAME, name.clone())));
    }

    fn send_all(&mut self, plan: &Plan) {
        for step in plan.steps() {
            self.send(step, &mut || true);
        }
    }

    /// Whether a pod has two entries of one family.
    fn lists_a_pod_twice(&self) -> bool {
        let mut seen = BTreeSet::new();
        let slices = self.slices.values().filter(|it| !it.meta().is_deleting());
        slices.flat_map(endpoints).any(|endpoint| {
            let is_v6 = endpoint.addresses[0].contains(':');
            !seen.insert((endpoint.target.map(|target| target.name), is_v6))
        })
    }
}

fn endpoints(slice: &TestObject) -> Vec<Endpoint> {
    ENDPOINTS.get(&slice.0).expect("a readable slice")
}

/// Whether each write is urgent, and the trigger time that it carries.
fn timing(plan: &Plan) -> BTreeSet<(bool, Option<Str>)> {
    let writes = plan.writes().into_iter();
    let timing = writes.filter_map(|write| {
        let trigger = write.field(ANNOTATIONS)?.get(TRIGGER_TIME).cloned();
        Some((write.is_urgent(), trigger))
    });
    timing.collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]
    #[test]
    fn a_plan_by_changes_leaves_what_the_full_plan_accepts(seed: u64, limit in 1..6_usize) {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new(test_pods::random_service(rng), limit);
        for _ in 0..30 {
            for _ in 0..rng.u8(..5) {
                let number = rng.usize(..12);
                match rng.u8(..30) {
                    0 => world.start_ledger(test_pods::random_service(rng)),
                    1 => world.change_node(rng),
                    2..5 => world.meddle(rng),
                    _ => world.set_pod(number, test_pods::random_pod(number, rng)),
                }
            }
            let (plan, by_changes) = world.plan();
            let (full, _) = world.oracle();
            prop_assert_eq!(plan.writes().is_empty(), full.writes().is_empty());
            prop_assert_eq!(plan.waits(), full.waits());
            prop_assert_eq!(plan.notices(), full.notices());
            if full.writes().into_iter().any(Write::is_urgent) {
                prop_assert!(plan.writes().into_iter().all(Write::is_urgent));
            }

            let all_land = rng.bool();
            for step in plan.steps() {
                world.send(step, &mut || all_land || rng.bool());
            }
            prop_assert!(!(by_changes && world.lists_a_pod_twice()));
            if all_land {
                let (full, reported) = world.oracle();
                prop_assert!(full.writes().is_empty(), "{:?}", full.writes());
                prop_assert_eq!(&world.reported, &reported);
            }
        }
    }
}

#[test]
fn a_pods_event_and_its_echo_look_at_one_pod_and_one_slice_whatever_the_size() {
    for size in [40, 400] {
        let mut world = World::new(test_pods::service(|_| {}), 10);
        for number in 0..size {
            world.set_pod(number, Some(test_pods::pod(number, true)));
        }
        for _ in 0..2 {
            let (plan, _) = world.plan();
            world.send_all(&plan);
        }
        let events = [
            (7, Some(false), "update"),
            (7, Some(true), "update"),
            (size, Some(true), "create"),
            (size, None, "delete"),
            (7, None, "update"),
            (size, Some(false), "update"),
        ];
        for (number, ready, verb) in events {
            world.set_pod(number, ready.map(|ready| test_pods::pod(number, ready)));
            for expected in [vec![verb], Vec::new()] {
                assert!(world.ledger.pending.len() <= 1);
                assert!(world.ledger.slices_of_pending().len() <= 1);
                let (plan, by_changes) = world.plan();
                let verbs = plan.writes().into_iter().map(|it| it.verb().as_str());
                assert!(by_changes);
                assert_eq!(Vec::from_iter(verbs), expected);
                assert_eq!(timing(&plan), timing(&world.oracle().0));
                world.send_all(&plan);
            }
            assert!(world.ledger.pending.is_empty());
        }
    }
}
