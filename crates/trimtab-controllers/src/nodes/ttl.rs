//! Tells kubelets for how long they may cache Secrets and ConfigMaps: the longer, the larger the
//! cluster is.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::json;
use trimtab_api::{Key, Meta};
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Patch, Plan, Planner},
    predicate,
    source::Event,
};

use crate::{
    setup::{Names, Setup},
    views::node::{Node, TTL},
};

const NAMES: Names = Names {
    queue: "ttlcontroller",
    account: "ttl-controller",
    component: "ttl-controller",
};

/// Each TTL in seconds, with the cluster sizes that it suits. The sizes overlap, so that one node
/// more or less does not change the TTL back and forth.
const STEPS: [(RangeInclusive<usize>, &str); 6] = [
    (0..=100, "0"),
    (90..=500, "15"),
    (450..=1000, "30"),
    (900..=2000, "60"),
    (1800..=10_000, "300"),
    (9000..=usize::MAX, "600"),
];

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let annotator = Annotator {
        nodes: setup.informer(),
        step: Arc::default(),
    };
    let watcher = annotator.clone();
    // A node learns of a new step with its next change, which spreads the writes.
    let outdated = predicate::from_fn(move |event: &Event<Node>| {
        watcher.wanted(&event.object().meta).is_some()
    });
    setup
        .controller(NAMES)?
        .workers(5)
        .for_(annotator.nodes.when(outdated))
        .plan(annotator);
    Ok(())
}

#[derive(Clone)]
struct Annotator {
    nodes: Informer<Node>,
    step: Arc<AtomicUsize>,
}

/// The step nearest to `from` that suits the size.
fn step_for(size: usize, from: usize) -> usize {
    (0..STEPS.len())
        .filter(|step| STEPS[*step].0.contains(&size))
        .min_by_key(|step| step.abs_diff(from))
        .unwrap_or(from)
}

impl Annotator {
    /// The TTL to give a node, or `None` if the one that it has suits the cluster.
    fn wanted(&self, node: &Meta) -> Option<&'static str> {
        let size = self.nodes.len();
        let step = step_for(size, self.step.load(Ordering::Relaxed));
        self.step.store(step, Ordering::Relaxed);
        let suits = |value: &_| {
            STEPS
                .iter()
                .any(|(sizes, seconds)| sizes.contains(&size) && value == *seconds)
        };
        if node.annotations().get(TTL).is_some_and(suits) {
            return None;
        }
        Some(STEPS[step].1)
    }
}

impl Planner for Annotator {
    type Key = Key;
    type Snapshot = (Meta, &'static str);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let node = self.nodes.meta(key)?;
        self.wanted(&node).map(|seconds| (node, seconds))
    }

    fn plan(&self, (node, seconds): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let patch = Patch::merge(
            Node::KIND,
            node,
            json!({"metadata": {"annotations": {TTL: seconds}}}),
        );
        plan.write(patch.because(format!(
            "in a cluster of this size kubelets may cache for {seconds} s"
        )));
    }
}
