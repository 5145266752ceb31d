//! Planning by changes, with the full plan as its oracle.

use std::collections::BTreeMap;

use fastrand::Rng;
use proptest::prelude::*;
use trimtab_api::{
    Map, Str,
    meta::{ANNOTATIONS, LABELS},
};
use trimtab_runtime::{
    internal::{ReadExt, WriteExt},
    plan::{Plan, Read, Write},
    view::Ref,
};

use super::{edits::plan_changes, ledger::Ledger, publish::publish};
use crate::{
    network::{subsets::CAPACITY, test_pods},
    testing::{NOW, TestObject},
    views::{endpoints::SUBSETS, pod::Pod, service::Service},
};

/// A cache, and a ledger that is told of its changes.
struct World {
    pods: BTreeMap<Str, Ref<Pod>>,
    endpoints: Option<TestObject>,
    ledger: Ledger,
}

impl World {
    /// A Service whose Endpoints are right for this many ready pods.
    fn new(service: Ref<Service>, pods: usize) -> Self {
        let mut world = Self {
            pods: BTreeMap::new(),
            endpoints: None,
            ledger: Ledger::new(service),
        };
        for number in 0..pods {
            world.set_pod(number, Some(test_pods::pod(number, true)));
        }
        world.send(&world.oracle());
        world.plan();
        world
    }

    fn set_pod(&mut self, number: usize, pod: Option<Ref<Pod>>) {
        let name = test_pods::name(number);
        self.pods.remove(&name);
        self.pods.extend(pod.clone().map(|pod| (name.clone(), pod)));
        self.ledger.set_pod(&name, pod);
    }

    fn set_endpoints(&mut self, endpoints: Option<TestObject>) {
        let view = endpoints.as_ref().map(TestObject::view);
        self.ledger.set_endpoints(view);
        self.endpoints = endpoints;
    }

    fn start_ledger(&mut self, service: Ref<Service>) {
        self.ledger = Ledger::new(service);
        self.set_endpoints(self.endpoints.clone());
        for (name, pod) in &self.pods {
            self.ledger.set_pod(name, Some(pod.clone()));
        }
    }

    /// Does to the Endpoints what somebody else might.
    fn meddle(&mut self, rng: &mut Rng) {
        let Some(endpoints) = self.endpoints.clone() else {
            return;
        };
        let mut subsets = SUBSETS.get(&endpoints.0).expect("readable Endpoints");
        let edit = rng.u8(..7);
        if let Some(subset) = subsets.first_mut() {
            match edit {
                0 => subset.not_ready.extend(subset.ready.pop()),
                1 => subset.not_ready.extend(subset.ready.last().cloned()),
                2 => subset.ready.push(Default::default()),
                3 => subset.ports.push(Default::default()),
                4 => subset.not_ready.clear(),
                _ => {}
            }
        }
        self.set_endpoints(match edit {
            5 => Some(endpoints.with(LABELS, Map::default())),
            6 => None,
            _ => Some(endpoints.with(SUBSETS, subsets)),
        });
    }

    /// The plan, if the changes are enough to make it.
    fn plan(&mut self) -> Option<Plan> {
        let mut plan = Plan::at(NOW);
        plan_changes(&mut self.ledger, &mut plan).map(|()| plan)
    }

    fn oracle(&self) -> Plan {
        let pods: Vec<_> = self.pods.values().cloned().collect();
        let endpoints = self.endpoints.as_ref().map(TestObject::view);
        let service = Read::catch_up(Service::KIND, self.ledger.service.meta.key());
        let mut plan = Plan::at(NOW).answering(service, Ok(Vec::new()).into());
        publish(&self.ledger.service, &pods, endpoints.as_ref(), &mut plan);
        plan
    }

    fn send(&mut self, plan: &Plan) {
        for write in plan.writes() {
            self.set_endpoints(write.protobuf().map(TestObject));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]
    #[test]
    fn within_the_capacity_a_plan_by_changes_is_the_full_plan(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new(test_pods::random_service(rng), 0);
        for _ in 0..30 {
            for _ in 0..rng.u8(..5) {
                let number = rng.usize(..12);
                match rng.u8(..30) {
                    0 => world.start_ledger(test_pods::random_service(rng)),
                    1..4 => world.meddle(rng),
                    _ => world.set_pod(number, test_pods::random_pod(number, rng)),
                }
            }
            let full = world.oracle();
            let outline = |plan: &Plan| {
                let writes = plan.writes().into_iter().map(|write| {
                    let metadata = (write.field(LABELS), write.field(ANNOTATIONS));
                    let pacing = write.is_urgent();
                    (metadata, write.field(SUBSETS), pacing, write.reason().to_owned())
                });
                Vec::from_iter(writes)
            };
            let plan = world.plan();
            if let Some(plan) = &plan {
                prop_assert_eq!(outline(plan), outline(&full));
            }
            if rng.bool() {
                world.send(&plan.unwrap_or(full));
            }
        }
    }
}

#[test]
fn around_the_capacity_a_plan_by_changes_leaves_what_the_full_plan_accepts() {
    let rng = &mut Rng::with_seed(1);
    let mut world = World::new(test_pods::service(|_| {}), CAPACITY + 6);
    let mut marks = Vec::new();
    for _ in 0..10 {
        for _ in 0..6 {
            let number = rng.usize(CAPACITY - 10..CAPACITY + 10);
            world.set_pod(number, test_pods::random_pod(number, rng));
        }
        if rng.bool() {
            // Its write fails.
            world.plan().unwrap();
        }
        let plan = world.plan().unwrap();
        world.send(&plan);
        assert!(world.oracle().writes().is_empty());
        let annotations = ANNOTATIONS.get(&world.endpoints.as_ref().unwrap().0);
        let mark = "endpoints.kubernetes.io/over-capacity";
        marks.push(annotations.unwrap().get(mark).is_some());
    }
    assert!(marks.contains(&true) && marks.contains(&false), "{marks:?}");
}

#[test]
fn a_pods_event_and_its_echo_compare_two_pods_at_most_whatever_the_size() {
    for size in [40, CAPACITY + 100] {
        let mut world = World::new(test_pods::service(|_| {}), size);
        for (number, ready) in [
            (1, Some(false)),
            (1, Some(true)),
            (10, None),
            (10, Some(true)),
        ] {
            world.set_pod(number, ready.map(|ready| test_pods::pod(number, ready)));
            assert!(world.ledger.pending.len() <= 1);
            let plan = world.plan().unwrap();
            let is_urgent = plan.writes().into_iter().any(Write::is_urgent);
            assert_eq!(is_urgent, ready != Some(true));
            world.send(&plan);

            // Over capacity, another pod has taken its place.
            assert!(world.ledger.pending.len() <= 2);
            assert!(world.plan().unwrap().writes().is_empty());
            assert!(world.ledger.pending.is_empty());
        }
    }
}
