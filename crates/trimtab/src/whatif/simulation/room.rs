//! The room on the nodes. Most pods are not in the copy, so a node's other pods are read when it is
//! first considered.

use std::collections::{HashMap, HashSet};

use trimtab_api::{
    Uid,
    quantity::{Format, Quantity},
};
use trimtab_controllers::views::{
    pod::Pod,
    pod_resources::{Accounting, Amounts, Resources, add},
};
use trimtab_runtime::{internal::Listing, view::Ref};

use super::bridge::Bridge;

/// After this many nodes, one list of all pods is quicker than a list for each node.
const MOST_SINGLE_READS: usize = 32;

/// What a pod takes of its node.
pub fn requests(pod: &Pod) -> Amounts {
    let resources = Resources::of_pod(&pod.shared_spec, &pod.resource_state, Accounting::SPEC);
    let mut amounts = resources.requests;
    amounts.insert("pods".into(), Quantity::new(1, Format::DecimalSi));
    amounts.retain(|_, amount| !amount.is_zero());
    amounts
}

/// How full a node would be with `wanted` added, in millionths, or what it lacks.
pub fn load_with(wanted: &Amounts, taken: &Amounts, allocatable: &Amounts) -> Result<u64, String> {
    let amount = |amounts: &Amounts, of: &str| amounts.get(of).copied().unwrap_or_default();
    let mut load = 0.0;
    for (resource, request) in wanted {
        let room = amount(allocatable, resource);
        let with_pod = amount(taken, resource) + *request;
        // No kubelet runs more pods than it allows, so such a node keeps to no limit.
        let is_unlimited = *resource == "pods" && amount(taken, resource) > room;
        if with_pod > room && !is_unlimited {
            return Err(match resource.as_str() {
                "pods" => "Too many pods".into(),
                _ => format!("Insufficient {resource}"),
            });
        }
        load += with_pod.to_f64() / room.to_f64().max(1e-3);
    }
    Ok((load * 1e6) as u64)
}

/// What the pods outside the copy take of the nodes.
pub struct Outsiders {
    bridge: Bridge,
    copied: HashSet<Uid>,
    by_node: HashMap<String, Amounts>,
    /// Whether nothing more is to be read.
    is_complete: bool,
    /// Why they cannot be read, if that is so.
    pub failure: Option<String>,
}

impl Outsiders {
    pub fn new(bridge: Bridge, copied: HashSet<Uid>) -> Self {
        Self {
            bridge,
            copied,
            by_node: HashMap::new(),
            is_complete: false,
            failure: None,
        }
    }

    /// Whether [`on`](Self::on) needs no request.
    pub fn are_known_on(&self, node: &str) -> bool {
        self.is_complete || self.by_node.contains_key(node)
    }

    pub fn on(&mut self, node: &str) -> Amounts {
        if !self.are_known_on(node) {
            self.is_complete = self.by_node.len() >= MOST_SINGLE_READS;
            if self.is_complete {
                self.by_node.clear();
            }
            self.by_node.entry(node.into()).or_default();
            for pod in self.read(if self.is_complete { "" } else { node }) {
                if !pod.has_ended() && !self.copied.contains(pod.meta.uid()) {
                    add(
                        self.by_node.entry(pod.node.to_string()).or_default(),
                        requests(&pod),
                    );
                }
            }
        }
        self.by_node.get(node).cloned().unwrap_or_default()
    }

    fn read(&mut self, node: &str) -> Vec<Ref<Pod>> {
        let listing = Listing {
            node: node.into(),
            ..Listing::default()
        };
        let answer = self
            .bridge
            .ask(|remote| async move { remote.list_pods(&listing).await });
        let pods = answer.transpose().unwrap_or_else(|unread| {
            self.failure = Some(unread.cause());
            self.is_complete = true;
            None
        });
        pods.unwrap_or_default()
    }
}
