//! The two sides of a run. They take each step together, so that a fault lasts equally long for
//! both managers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::facts::{HEALTHY, describe_node, describe_pod, sorted};
use super::plane::Plane;
use super::scenario::{Pick, Refusal, Scenario, Workload};
use super::side::Side;
use crate::support::*;

/// Both managers may hold a status back for a second.
const QUIET: Duration = Duration::from_millis(1300);

/// Where there are two of something, upstream's is the first.
pub struct Pair<'a> {
    pub sides: [Side<'a>; 2],
    pub workload: Workload,
    /// The refusal that is in force, and when it began.
    pub refusing: Option<(Refusal, Instant)>,
    /// The name of the node that is cut off or not ready.
    pub lost: Option<[String; 2]>,
}

/// A point in time, and in both managers' progress.
struct Mark {
    time: Instant,
    round_trips: [u64; 2],
}

impl<'a> Pair<'a> {
    pub fn new(planes: &'a [Plane; 2], scenario: &Scenario) -> Self {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let namespace = format!("run-{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let sides = planes
            .each_ref()
            .map(|plane| Side::new(plane, &namespace, scenario.nodes));
        Self {
            sides,
            workload: scenario.workload,
            refusing: None,
            lost: None,
        }
    }

    pub fn agrees(&self) -> bool {
        self.sides[0].facts() == self.sides[1].facts()
    }

    /// Waits until neither side changes. While they disagree, the one that may be behind gets
    /// `patience`.
    pub fn settle(&self, patience: Duration) {
        let changes = || {
            self.sides
                .each_ref()
                .map(|side| side.tracker.lock().changes)
        };
        let mut seen = changes();
        let mut since = self.mark();
        let mut agreed = None;
        let settled = self.wait(PATIENCE, || {
            if changes() != seen {
                seen = changes();
                since = self.mark();
                agreed = None;
            }
            self.has_passed(&since, QUIET)
                && (*agreed.get_or_insert_with(|| self.agrees())
                    || self.has_passed(&since, patience))
        });
        assert!(
            settled,
            "the objects never stop changing: {:#?}",
            self.sides.each_ref().map(Side::facts)
        );
    }

    /// Waits until `holds`, or at most for `limit`, and says which it was.
    pub fn wait(&self, limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
        let start = self.mark();
        while !holds() {
            if self.has_passed(&start, limit) {
                return false;
            }
            assert!(
                self.sides.iter().all(|side| side.t.manager().is_running()),
                "a manager has exited"
            );
            assert!(
                start.time.elapsed() < limit * 4 + PATIENCE,
                "a manager has all but stopped working"
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        true
    }

    /// As `wait`, for something that is to hold on both sides. If it never does, the comparison
    /// will tell.
    pub fn wait_both(&self, limit: Duration, holds: impl Fn(&Side) -> bool) {
        self.wait(limit, || self.sides.iter().all(&holds));
    }

    fn mark(&self) -> Mark {
        Mark {
            time: Instant::now(),
            round_trips: self.sides.each_ref().map(|side| side.plane.round_trips()),
        }
    }

    /// Time counts only as far as both managers were responsive in it.
    fn has_passed(&self, mark: &Mark, time: Duration) -> bool {
        let round_trips = (time.as_secs() / 2).max(2);
        mark.time.elapsed() >= time
            && self
                .sides
                .iter()
                .zip(mark.round_trips)
                .all(|(side, then)| side.plane.round_trips() >= then + round_trips)
    }

    /// A running pod on each side, the two being alike. Where possible, so are their nodes.
    pub fn pick_pods(&self, pick: Pick) -> Option<[Value; 2]> {
        let running = |side: &Side| {
            side.active_pods()
                .into_iter()
                .filter(|pod| pod["status"]["phase"] == "Running")
                .collect()
        };
        let with_node = |side: &Side, pod: &Value| {
            describe_pod(pod) + &describe_load(side, pod.text("/spec/nodeName"))
        };
        self.pick(pick, running, with_node)
            .or_else(|| self.pick(pick, running, |_, pod| describe_pod(pod)))
    }

    /// A healthy node on each side, with pods that are alike. The last healthy node is never
    /// picked.
    pub fn pick_nodes(&self, pick: Pick) -> Option<[String; 2]> {
        let candidates = |side: &Side| {
            let healthy: Vec<_> = side
                .all("nodes")
                .into_iter()
                .filter(|node| describe_node(node) == HEALTHY)
                .collect();
            let spare = healthy.len() > 1;
            healthy
                .into_iter()
                .filter(|node| spare && !side.active_pods_on(node.name()).is_empty())
                .collect()
        };
        let nodes = self.pick(pick, candidates, |side, node| {
            describe_load(side, node.name())
        })?;
        Some(nodes.map(|node| node.name().to_owned()))
    }

    fn pick(
        &self,
        pick: Pick,
        candidates: impl Fn(&Side) -> Vec<Value>,
        describe: impl Fn(&Side, &Value) -> String,
    ) -> Option<[Value; 2]> {
        let [mut first, mut second] = self.sides.each_ref().map(|side| {
            candidates(side)
                .into_iter()
                .map(|object| (describe(side, &object), object))
                .collect::<Vec<_>>()
        });
        first.sort_by(|a, b| a.0.cmp(&b.0));
        let counterpart = |(description, object): (String, Value)| {
            let index = second.iter().position(|(other, _)| *other == description)?;
            Some([object, second.remove(index).1])
        };
        let pairs: Vec<_> = first.into_iter().filter_map(counterpart).collect();
        pairs.get(pick.checked_rem(pairs.len())?).cloned()
    }
}

/// A node's state and its pods.
fn describe_load(side: &Side, name: &str) -> String {
    let state = side
        .all("nodes")
        .iter()
        .find(|node| node.name() == name)
        .map(describe_node);
    format!(
        "{state:?} {:?}",
        sorted(side.active_pods_on(name).iter().map(describe_pod).collect())
    )
}
