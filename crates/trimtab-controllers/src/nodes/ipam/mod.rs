//! Gives each node a pod range out of each of the cluster's ranges.
//!
//! All nodes are planned under one key, so that no two plans can choose the same range.

mod fence;
mod pool;

use ipnet::IpNet;
use serde_json::{Value, json};
use trimtab_api::{Key, Str, Uid, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Patch, Plan, Planner, Read, Write},
    source::Event,
    view::{Format, Object, Ref},
};

use self::{fence::Fences, pool::RangePool};
use crate::{
    options::NodeIpam,
    setup::{Names, Setup},
    views::{ip, node::Node},
};

const NAMES: Names = Names {
    queue: "cidrallocator_node",
    account: "node-controller",
    component: "cidrAllocator",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let options = setup.options.node_ipam.clone();
    if !options.allocate_node_cidrs {
        return Ok(());
    }
    let nodes = setup.informer::<Node>();
    let needs_or_frees_a_range = handler::from_fn(|event: &Event<Node>, queue| {
        if event.old().is_none_or(|old| is_waiting(old)) {
            queue.add(Str::new("pod ranges"));
        }
    });
    let waiting = nodes.index(|node| is_waiting(node).then_some(()));
    setup
        .controller(NAMES)?
        .watches(&nodes, needs_or_frees_a_range)
        .plan(Allocator {
            nodes,
            waiting,
            options,
        });
    Ok(())
}

fn is_waiting(node: &Object<Node>) -> bool {
    node.pod_cidrs.is_empty() && !node.meta.is_deleting()
}

struct Allocator {
    nodes: Informer<Node>,
    waiting: Index<Node, ()>,
    options: NodeIpam,
}

#[derive(Default, PartialEq)]
struct Memory {
    /// The ranges that each waiting node was offered. The write may have landed unseen, so no other
    /// node gets them.
    offers: HashMap<Uid, Vec<IpNet>>,
    /// Where the search goes on in each range, so that what was freed is reused last.
    cursors: [u128; 2],
    fences: Fences,
}

/// It is empty unless some node waits for a range.
#[derive(Default)]
struct Snapshot {
    nodes: Vec<Ref<Node>>,
    /// The nodes that the cache could not decode.
    undecodable: Vec<Key>,
}

impl Planner for Allocator {
    type Key = Str;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, _: &Str) -> Option<Snapshot> {
        if self.waiting.count(&()) == 0 {
            return Some(Snapshot::default());
        }
        Some(Snapshot {
            nodes: self.nodes.all(),
            undecodable: self
                .nodes
                .set_aside()
                .iter()
                .map(|(meta, _)| meta.key())
                .collect(),
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        // A node that the cache cannot decode still has its ranges, so they are reserved together
        // with the service ranges.
        let mut options = self.options.clone();
        for key in &snapshot.undecodable {
            let Some(ranges) = read_ranges(key, plan) else {
                return;
            };
            options.service_cidrs.extend(ranges);
        }
        allocate(&options, &snapshot.nodes, memory, plan);
    }
}

/// Reads a node's ranges live. Returns `None` if the read is pending or has failed.
fn read_ranges(node: &Key, plan: &mut Plan) -> Option<Vec<IpNet>> {
    let answer = plan.read(Read::get(Node::KIND, node.clone()).format(Format::Json))?;
    let live = answer.object().ok()?;
    let node: Value = live.and_then(|live| live.json().ok()).unwrap_or_default();
    let ranges = node["spec"]["podCIDRs"].as_array().into_iter().flatten();
    Some(
        ranges
            .filter_map(|range| ip::parse_range(range.as_str()?))
            .collect(),
    )
}

fn allocate(options: &NodeIpam, nodes: &[Ref<Node>], memory: &mut Memory, plan: &mut Plan) {
    let mut pools = pools(options, nodes);
    let mut waiting: Vec<_> = nodes
        .iter()
        .filter(|node| node.pod_cidrs.is_empty())
        .collect();
    waiting.sort_by_key(|node| (node.meta.created(), node.meta.name()));
    if !memory.fences.secure(&waiting, plan) {
        return;
    }

    memory.keep_valid_offers(&waiting, &mut pools);
    for node in waiting.into_iter().filter(|node| is_waiting(node)) {
        let earlier = memory.offers.get(node.meta.uid()).cloned();
        let Some(offer) = earlier.or_else(|| memory.new_offer(&mut pools)) else {
            plan.notice(super::status_change(node, "CIDRNotAvailable"));
            let reason = format!(
                "a pod range for node {}; all of --cluster-cidr is given out",
                node.meta.name()
            );
            plan.wait(reason, [(Node::KIND, node.meta.key())]);
            continue;
        };
        plan.write(assign(node, &offer));
        memory.offers.insert(node.meta.uid().clone(), offer);
    }
}

/// One pool for each of the cluster's ranges, with what nodes and Services use already occupied.
fn pools(options: &NodeIpam, nodes: &[Ref<Node>]) -> Vec<RangePool> {
    let mut pools = Vec::new();
    for range in &options.cluster_cidrs {
        let mask = if range.addr().is_ipv4() {
            options.mask_size_ipv4
        } else {
            options.mask_size_ipv6
        };
        let mut pool = RangePool::new(*range, mask);
        let of_nodes = nodes.iter().flat_map(|node| &node.pod_cidrs);
        for used in of_nodes.chain(&options.service_cidrs) {
            pool.occupy(used);
        }
        pools.push(pool);
    }
    pools
}

impl Memory {
    /// Keeps, and occupies, the offers whose node still waits and whose ranges are still free.
    fn keep_valid_offers(&mut self, waiting: &[&Ref<Node>], pools: &mut [RangePool]) {
        let mut earlier = std::mem::take(&mut self.offers);
        for uid in waiting.iter().map(|node| node.meta.uid()) {
            let Some(offer) = earlier.remove(uid) else {
                continue;
            };
            if pools
                .iter()
                .zip(&offer)
                .all(|(pool, range)| pool.is_free(range))
            {
                for (pool, range) in pools.iter_mut().zip(&offer) {
                    pool.occupy(range);
                }
                self.offers.insert(uid.clone(), offer);
            }
        }
    }

    /// Takes a range out of each pool, or none at all if one pool is full.
    fn new_offer(&mut self, pools: &mut [RangePool]) -> Option<Vec<IpNet>> {
        let mut blocks = Vec::new();
        for (pool, cursor) in pools.iter().zip(self.cursors) {
            blocks.push(pool.free_from(cursor).or(pool.free_from(0))?);
        }
        for (cursor, block) in self.cursors.iter_mut().zip(&blocks) {
            *cursor = block + 1;
        }
        pools
            .iter_mut()
            .zip(blocks)
            .map(|(pool, block)| pool.take(block))
            .collect()
    }
}

fn assign(node: &Object<Node>, ranges: &[IpNet]) -> Write {
    let texts: Vec<_> = ranges.iter().map(IpNet::to_string).collect();
    let spec = json!({"podCIDR": texts.first(), "podCIDRs": texts});
    let patch = json!({"metadata": {"annotations": {fence::ANNOTATION: null}}, "spec": spec});
    let failure = super::status_change(node, "CIDRAssignmentFailed");
    Patch::merge(Node::KIND, &node.meta, patch)
        .at_latest_version()
        .because("it has no pod range")
        .report(move |outcome| outcome.failure().map(|_| failure.clone()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{NOW, TestObject};

    fn range(text: &str) -> IpNet {
        text.parse().unwrap()
    }

    fn node(name: &str, pod_cidrs: Vec<IpNet>) -> Ref<Node> {
        Object::new(
            TestObject::new(name).meta(),
            Node {
                pod_cidrs,
                ..Node::default()
            },
        )
    }

    proptest! {
        /// Each step adds a node, perhaps removes one, and lets a write land that was sent at any
        /// earlier time.
        #[test]
        fn no_range_is_given_out_twice_however_late_a_write_lands(
            steps in prop::collection::vec(
                (prop::option::weighted(0.3, 0..99_usize), prop::option::of(0..99_usize)),
                1..40,
            ),
        ) {
            let cluster = range("10.0.0.0/20");
            let services = range("10.0.4.0/23");
            let options = NodeIpam {
                cluster_cidrs: vec![cluster],
                service_cidrs: vec![services],
                ..NodeIpam::default()
            };
            let mut nodes = vec![
                node("wide", vec![range("10.0.0.0/23")]),
                node("narrow", vec![range("10.0.2.128/25")]),
            ];
            let mut memory = Memory::default();
            let mut sent = Vec::new();
            for (index, (removed, landed)) in steps.into_iter().enumerate() {
                nodes.push(node(&index.to_string(), Vec::new()));
                if let Some(at) = removed {
                    nodes.remove(at % nodes.len());
                }
                let mut plan = Plan::at(NOW);
                allocate(&options, &nodes, &mut memory, &mut plan);
                sent.extend(plan.writes().into_iter().cloned());
                if let Some(write) = landed.and_then(|at| sent.get(at % sent.len().max(1))) {
                    let given = range(write.json().unwrap()["spec"]["podCIDR"].as_str().unwrap());
                    prop_assert!(cluster.contains(&given) && given.prefix_len() == 24);
                    let name = &write.key().name;
                    let mut waiting = nodes.iter_mut().filter(|it| is_waiting(it));
                    if let Some(target) = waiting.find(|it| it.meta.name() == name) {
                        *target = node(name, vec![given]);
                    }
                }
                let of_nodes = nodes.iter().flat_map(|node| &node.pod_cidrs);
                let all: Vec<_> = of_nodes.chain([&services]).collect();
                let is_unique = |a: &&IpNet| all.iter().filter(|b| b.contains(*a)).count() == 1;
                prop_assert!(all.iter().all(is_unique), "{all:?}");
            }
        }
    }
}
