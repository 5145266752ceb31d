//! What an endpoint takes from its pod's node: whether that exists, and its zone.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use trimtab_api::{Key, Str, collections::HashMap};
use trimtab_runtime::{
    cache::Informer,
    source::{Event, Subscription},
};

use crate::views::node::{Node, ZONE};

#[derive(Debug, Clone, PartialEq)]
pub enum NodeState {
    Missing,
    Present { zone: Option<Str> },
}

/// Finds the state of a node by its name.
pub trait Nodes {
    fn state(&self, name: &Str) -> NodeState;
}

/// The nodes of a Service's pods, as they were when each was first asked for.
#[derive(Default, Clone)]
pub struct PodNodes(HashMap<Str, NodeState>);

impl PodNodes {
    pub fn learn(&mut self, name: &Str, nodes: &impl Nodes) {
        let known = self.0.entry(name.clone());
        known.or_insert_with(|| nodes.state(name));
    }

    pub fn agree_with(&self, nodes: &impl Nodes) -> bool {
        let mut known = self.0.iter();
        known.all(|(name, state)| nodes.state(name) == *state)
    }

    pub fn exists(&self, name: &Str) -> bool {
        matches!(self.0.get(name), Some(NodeState::Present { .. }))
    }

    pub fn zone(&self, name: &Str) -> Option<&Str> {
        match self.0.get(name)? {
            NodeState::Present { zone } => zone.as_ref(),
            NodeState::Missing => None,
        }
    }
}

/// The cluster's nodes, and how often the state of any has changed.
///
/// One counter serves all Services. A tracker for each would hold a version of every node.
pub struct CachedNodes {
    nodes: Informer<Node>,
    changes: Arc<AtomicU64>,
    _subscription: Subscription,
}

impl CachedNodes {
    pub fn new(nodes: &Informer<Node>) -> Self {
        let changes = Arc::<AtomicU64>::default();
        let counter = changes.clone();
        let subscription = nodes.subscribe(move |event| {
            if changes_state(event) {
                counter.fetch_add(1, Ordering::SeqCst);
            }
        });
        Self {
            nodes: nodes.clone(),
            changes,
            _subscription: subscription,
        }
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::SeqCst)
    }
}

impl Nodes for CachedNodes {
    fn state(&self, name: &Str) -> NodeState {
        match self.nodes.meta(&Key::cluster(name)) {
            Some(node) => NodeState::Present {
                zone: node.labels().get(ZONE).cloned(),
            },
            None => NodeState::Missing,
        }
    }
}

/// Whether a node comes, goes or moves to another zone.
pub fn changes_state(event: &Event<Node>) -> bool {
    let zone = event.object().meta.labels().get(ZONE);
    let old = event.old();
    old.is_none_or(|old| old.meta.labels().get(ZONE) != zone)
}

/// The zones of nodes, by name.
#[cfg(test)]
impl Nodes for HashMap<Str, Str> {
    fn state(&self, name: &Str) -> NodeState {
        let present = |zone: &Str| NodeState::Present {
            zone: Some(zone.clone()),
        };
        self.get(name).map_or(NodeState::Missing, present)
    }
}
