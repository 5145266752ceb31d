//! Each zone's share of the cluster's CPU.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use trimtab_api::Str;
use trimtab_runtime::{cache::Informer, view::Object};

use crate::{
    conditions::ConditionStatus,
    views::node::{Node, ZONE},
};

const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

/// Each zone's fraction of the CPU. It is empty if some node lacks a zone or CPU, or if there is
/// only one zone.
pub type Shares = BTreeMap<Str, f64>;

/// Adds the nodes up when a Service first asks, and again only after one of them has changed.
pub struct Zones {
    nodes: Informer<Node>,
    shares: Mutex<Option<Arc<Shares>>>,
}

/// The zone and the CPU of a node, or `None` if it is not a ready worker and so does not count.
pub fn contribution(node: &Object<Node>) -> Option<(Option<&Str>, i64)> {
    let labels = node.meta.labels();
    let is_control_plane = CONTROL_PLANE.iter().any(|role| labels.get(role).is_some());
    if node.ready() != ConditionStatus::True || is_control_plane {
        return None;
    }
    let zone = labels.get(ZONE).filter(|zone| !zone.is_empty());
    Some((zone, node.allocatable_millicpu))
}

impl Zones {
    pub fn new(nodes: &Informer<Node>) -> Self {
        Self {
            nodes: nodes.clone(),
            shares: Mutex::default(),
        }
    }

    pub fn invalidate(&self) {
        *self.shares.lock() = None;
    }

    pub fn shares(&self) -> Arc<Shares> {
        self.shares
            .lock()
            .get_or_insert_with(|| self.add_up().unwrap_or_default().into())
            .clone()
    }

    fn add_up(&self) -> Option<Shares> {
        let mut shares = Shares::new();
        let nodes = self.nodes.all();
        for (zone, cpu) in nodes.iter().filter_map(|node| contribution(node)) {
            if cpu <= 0 {
                return None;
            }
            *shares.entry(zone?.clone()).or_default() += cpu as f64;
        }
        let total: f64 = shares.values().sum();
        for share in shares.values_mut() {
            *share /= total;
        }
        (shares.len() > 1).then_some(shares)
    }
}
