//! Keeps the cost of a reconcile independent of the number of nodes.
//!
//! Most nodes are *steady*: they should have a pod, and have just one, which is available. They
//! stay so until an event says otherwise. The tracker follows the events, and remembers the steady
//! nodes of each set by revision. A snapshot then holds only the other nodes, and a few samples
//! that stand for all the steady ones.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use trimtab_api::{
    Key, Str, Time, Uid,
    collections::{HashMap, HashSet},
};
use trimtab_runtime::{
    cache::{Index, Informer},
    handler::{self, Handler},
    plan::Outcome,
    queue::Queue,
    source::Event,
    view::{Object, Ref},
};

use super::{
    BURST, GENERATION_LABEL, NodePods,
    history::is_of_present_generation,
    placement::{Fit, Placement},
    rolling::Budget,
};
use crate::{
    views::{
        daemonset::DaemonSet,
        node::Node,
        pod::{Pod, is_active},
    },
    workloads::{refusals::is_slot_refusal, revisions::REVISION_LABEL},
};

pub(super) struct NodeTracker {
    sets: Informer<DaemonSet>,
    nodes: Informer<Node>,
    pods_by_set: Index<Pod, Uid>,
    pods_by_set_and_node: Index<Pod, (Uid, Str)>,
    /// By set.
    groups: Mutex<HashMap<Key, NodeGroups>>,
    /// By set: the nodes that an event has touched since they were put in their group.
    dirty: Mutex<HashMap<Key, HashSet<Str>>>,
}

/// The nodes of one generation of one set. Those that have no pod and need none are in no group.
#[derive(Default)]
struct NodeGroups {
    uid: Uid,
    generation: i64,
    /// The nodes that every reconcile has to look at.
    unsteady: BTreeSet<Str>,
    steady: HashMap<PodVersion, BTreeSet<Str>>,
    /// The nodes whose new pod was refused. None counts as steady, so that a surge is offered other
    /// nodes as samples.
    refused: HashSet<Str>,
}

/// A pod's labels for the revision hash and the template generation.
type PodVersion = [Option<Str>; 2];

impl NodeTracker {
    pub fn new(sets: &Informer<DaemonSet>, nodes: &Informer<Node>, pods: &Informer<Pod>) -> Self {
        Self {
            sets: sets.clone(),
            nodes: nodes.clone(),
            pods_by_set: pods.by_controller(),
            pods_by_set_and_node: pods.index(set_and_node),
            groups: Mutex::default(),
            dirty: Mutex::default(),
        }
    }

    /// A standby handles no events, so its groups go stale. When it becomes the leader, each set is
    /// reported as new, and its groups are dropped here.
    pub fn on_set(self: &Arc<Self>) -> impl Handler<DaemonSet> + use<> {
        let tracker = self.clone();
        handler::from_fn(move |event: &Event<DaemonSet>, queue: &Queue<Key>| {
            if event.old().is_none() {
                let key = event.object().meta.key();
                tracker.groups.lock().remove(&key);
                queue.add(key);
            }
        })
    }

    pub fn on_pod(self: &Arc<Self>) -> impl Handler<Pod> + use<> {
        let tracker = self.clone();
        handler::map(move |pod: &Object<Pod>| {
            let set = pod.meta.controller()?.key(&DaemonSet::KIND, &pod.meta)?;
            tracker.mark_dirty(&set, node_of(pod));
            Some(set)
        })
    }

    pub fn on_node(self: &Arc<Self>) -> impl Handler<Node> + use<> {
        let tracker = self.clone();
        handler::from_fn(move |event: &Event<Node>, queue: &Queue<Key>| {
            let node = event.object();
            for set in tracker.sets.all() {
                let placement = Placement::of(&set);
                let fits_differently = |old: &Ref<Node>| placement.fit(old) != placement.fit(node);
                if event.old().is_none_or(fits_differently) {
                    let key = set.meta.key();
                    tracker.mark_dirty(&key, node.meta.name());
                    queue.add(key);
                }
            }
        })
    }

    fn mark_dirty(&self, set: &Key, node: &Str) {
        let mut dirty = self.dirty.lock();
        dirty.entry(set.clone()).or_default().insert(node.clone());
    }

    /// Notes on which nodes a pod was refused. The slot of a pod's create is its node.
    pub fn note_outcomes(&self, set: &Key, outcomes: &[Outcome]) {
        let mut all_groups = self.groups.lock();
        let Some(groups) = all_groups.get_mut(set) else {
            return;
        };
        for outcome in outcomes.iter().filter(|outcome| !outcome.slot.is_empty()) {
            if is_slot_refusal(outcome) {
                groups.refused.insert(outcome.slot.clone());
                groups.unsteady.insert(outcome.slot.clone());
            } else {
                groups.refused.remove(&outcome.slot);
            }
        }
    }

    /// Drops all that is kept for a set that is gone.
    pub fn forget(&self, set: &Key) {
        self.groups.lock().remove(set);
        self.dirty.lock().remove(set);
    }

    /// Every node that is not steady, and of the steady ones as many as one step of a rollout can
    /// need.
    pub fn nodes_of(&self, set: &Object<DaemonSet>) -> Vec<NodePods> {
        let key = set.meta.key();
        // Held throughout, so that two callers at once do not lose each other's changes.
        let mut all_groups = self.groups.lock();
        let mut to_read = self.dirty.lock().remove(&key).unwrap_or_default();
        let mut groups = match all_groups.remove(&key) {
            Some(groups) if groups.is_for(set) => groups,
            _ => {
                to_read.extend(self.every_node(set));
                NodeGroups::new(set)
            }
        };
        to_read.extend(std::mem::take(&mut groups.unsteady));

        let reader = Reader {
            tracker: self,
            set,
            placement: Placement::of(set),
            now: Time::now(),
        };
        let mut nodes = Vec::new();
        for name in &to_read {
            let node = reader.read(name);
            groups.regroup(&node, reader.steady_pod(&node));
            if groups.unsteady.contains(name) {
                nodes.push(node);
            }
        }
        groups.steady.retain(|_, names| !names.is_empty());
        let step = self.rollout_step(set);
        for (version, names) in &groups.steady {
            reader.sample(version, names, step, &mut nodes);
        }
        all_groups.insert(key, groups);
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    /// The nodes that exist, and those that only the set's pods still name.
    fn every_node(&self, set: &Object<DaemonSet>) -> Vec<Str> {
        let nodes = self.nodes.all();
        let pods = self.pods_by_set.get(set.meta.uid());
        let existing = nodes.iter().map(|node| node.meta.name());
        existing
            .chain(pods.iter().map(|pod| node_of(pod)))
            .cloned()
            .collect()
    }

    /// The most nodes that one plan of a rollout can update.
    fn rollout_step(&self, set: &DaemonSet) -> usize {
        let budget = Budget::of(set, self.nodes.len().try_into().unwrap_or(i32::MAX));
        let step = budget.map_or(1, |budget| budget.surge.max(budget.unavailable));
        usize::try_from(step).unwrap_or(1).clamp(1, BURST)
    }
}

impl NodeGroups {
    fn new(set: &Object<DaemonSet>) -> Self {
        Self {
            uid: set.meta.uid().clone(),
            generation: set.meta.generation(),
            ..Self::default()
        }
    }

    fn is_for(&self, set: &Object<DaemonSet>) -> bool {
        self.uid == *set.meta.uid() && self.generation == set.meta.generation()
    }

    /// Puts a node that is not in `unsteady` in the group where it now belongs.
    fn regroup(&mut self, node: &NodePods, steady_pod: Option<&Ref<Pod>>) {
        for names in self.steady.values_mut() {
            names.remove(&node.name);
        }
        if node.fit != Fit::Run {
            self.refused.remove(&node.name);
        }
        if let Some(pod) = steady_pod
            && !self.refused.contains(&node.name)
        {
            let names = self.steady.entry(version_of(pod)).or_default();
            names.insert(node.name.clone());
        } else if node.fit == Fit::Run || !node.pods.is_empty() {
            self.unsteady.insert(node.name.clone());
        }
    }
}

/// Reads the nodes of one set from the caches.
struct Reader<'a> {
    tracker: &'a NodeTracker,
    set: &'a Object<DaemonSet>,
    placement: Placement,
    now: Time,
}

impl Reader<'_> {
    fn read(&self, name: &Str) -> NodePods {
        let fit = match self.tracker.nodes.try_get(&Key::cluster(name)) {
            Ok(Some(node)) => self.placement.fit(&node),
            Ok(None) => Fit::NoNode,
            // A node that cannot be decoded is left as it is.
            Err(_) => Fit::Stay,
        };
        let index_key = (self.set.meta.uid().clone(), name.clone());
        NodePods {
            name: name.clone(),
            fit,
            pods: self.tracker.pods_by_set_and_node.get(&index_key),
            weight: 1,
        }
    }

    /// The node's one pod, if the node is steady.
    fn steady_pod<'n>(&self, node: &'n NodePods) -> Option<&'n Ref<Pod>> {
        let [pod] = &node.pods[..] else { return None };
        let available_from = pod.available_from(self.set.spec.min_ready_seconds)?;
        let is_steady = node.fit == Fit::Run
            && available_from <= self.now
            && is_active(pod)
            && self.set.spec.selector.matches(pod.meta.labels());
        is_steady.then_some(pod)
    }

    /// Adds up to `wanted` of the steady nodes of one version to `nodes`. If they are up to date,
    /// one is enough. The last sample gets the weight of those that were not read.
    fn sample(
        &self,
        version: &PodVersion,
        names: &BTreeSet<Str>,
        wanted: usize,
        nodes: &mut Vec<NodePods>,
    ) {
        let mut samples = 0;
        for (position, name) in names.iter().enumerate() {
            let mut node = self.read(name);
            // A node may have changed just now, with its event still to come. It is then no sample,
            // and stands for itself alone.
            if let Some(pod) = self.steady_pod(&node)
                && version_of(pod) == *version
            {
                samples += 1;
                if samples >= wanted || is_of_present_generation(self.set, pod) {
                    let unread = names.len() - position - 1;
                    node.weight += i32::try_from(unread).unwrap_or(0);
                    nodes.push(node);
                    return;
                }
            }
            nodes.push(node);
        }
    }
}

/// The node that a pod is on, or else the one that it is meant for.
fn node_of(pod: &Pod) -> &Str {
    if pod.node.is_empty() {
        &pod.pinned_node
    } else {
        &pod.node
    }
}

fn set_and_node(pod: &Object<Pod>) -> Option<(Uid, Str)> {
    let owner = pod
        .meta
        .controller()
        .filter(|owner| owner.is(&DaemonSet::KIND))?;
    Some((owner.uid.clone(), node_of(pod).clone()))
}

fn version_of(pod: &Object<Pod>) -> PodVersion {
    [REVISION_LABEL, GENERATION_LABEL].map(|label| pod.meta.labels().get(label).cloned())
}
