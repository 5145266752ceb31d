//! Gives each node a pod range out of each of the cluster's ranges.
//!
//! All nodes are planned under one key, so that no two plans can choose the same range.

mod fence;

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde_json::{Value, json};
use trimtab_api::{Key, Str, Uid, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Patch, Plan, Planner, Read},
    source::Event,
    view::{Format, Object, Ref},
};

use self::fence::Fences;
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
    /// What a node was offered. The write may have landed unseen, so nobody else gets it.
    offers: HashMap<Uid, Vec<IpNet>>,
    /// Where the search goes on in each range, so that what was freed is reused last.
    cursors: [u128; 2],
    fences: Fences,
}

impl Planner for Allocator {
    type Key = Str;
    /// All nodes, if some node waits, and those that are set aside.
    type Snapshot = (Vec<Ref<Node>>, Vec<Key>);
    type Memory = Memory;

    fn observe(&self, _: &Str) -> Option<Self::Snapshot> {
        let all = || {
            (
                self.nodes.all(),
                self.nodes
                    .set_aside()
                    .iter()
                    .map(|(meta, _)| meta.key())
                    .collect(),
            )
        };
        Some(if self.waiting.count(&()) > 0 {
            all()
        } else {
            Default::default()
        })
    }

    fn plan(&self, (nodes, aside): &Self::Snapshot, memory: &mut Memory, plan: &mut Plan) {
        // A node that the cache cannot decode has its ranges all the same.
        let mut reserved = self.options.service_cidrs.clone();
        for key in aside {
            let Some(answer) = plan.read(Read::get(Node::KIND, key.clone()).format(Format::Json))
            else {
                return;
            };
            let Ok(live) = answer.object() else { return };
            let node: Value = live.and_then(|live| live.json().ok()).unwrap_or_default();
            let ranges = node["spec"]["podCIDRs"].as_array().into_iter().flatten();
            reserved.extend(ranges.filter_map(|range| ip::parse_range(range.as_str()?)));
        }
        allocate(
            &NodeIpam {
                service_cidrs: reserved,
                ..self.options.clone()
            },
            nodes,
            memory,
            plan,
        );
    }
}

fn allocate(options: &NodeIpam, nodes: &[Ref<Node>], memory: &mut Memory, plan: &mut Plan) {
    let pool = |range: &IpNet| {
        Pool::new(
            *range,
            if range.addr().is_ipv4() {
                options.mask_size_ipv4
            } else {
                options.mask_size_ipv6
            },
        )
    };
    let mut pools: Vec<_> = options.cluster_cidrs.iter().map(pool).collect();
    for used in nodes
        .iter()
        .flat_map(|node| &node.pod_cidrs)
        .chain(&options.service_cidrs)
    {
        for pool in pools.iter_mut() {
            pool.occupy(used);
        }
    }
    let mut waiting: Vec<_> = nodes
        .iter()
        .filter(|node| node.pod_cidrs.is_empty())
        .collect();
    waiting.sort_by_key(|node| (node.meta.created(), node.meta.name()));
    if !memory.fences.secure(&waiting, plan) {
        return;
    }

    let mut earlier = std::mem::take(&mut memory.offers);
    for uid in waiting.iter().map(|node| node.meta.uid()) {
        let is_free = |offer: &Vec<IpNet>| {
            pools
                .iter()
                .zip(offer)
                .all(|(pool, range)| pool.is_free(range))
        };
        if let Some(offer) = earlier.remove(uid).filter(is_free) {
            for (pool, range) in pools.iter_mut().zip(&offer) {
                pool.occupy(range);
            }
            memory.offers.insert(uid.clone(), offer);
        }
    }
    for node in waiting.into_iter().filter(|node| is_waiting(node)) {
        let fresh = || {
            let blocks = pools
                .iter()
                .zip(memory.cursors)
                .map(|(pool, from)| pool.free_from(from).or(pool.free_from(0)));
            let blocks: Vec<_> = blocks.collect::<Option<_>>()?;
            for (cursor, block) in memory.cursors.iter_mut().zip(&blocks) {
                *cursor = block + 1;
            }
            pools
                .iter_mut()
                .zip(blocks)
                .map(|(pool, block)| pool.take(block))
                .collect()
        };
        let Some(offer): Option<Vec<_>> =
            memory.offers.get(node.meta.uid()).cloned().or_else(fresh)
        else {
            plan.notice(super::status_change(node, "CIDRNotAvailable"));
            let reason = format!(
                "a pod range for node {}; all of --cluster-cidr is given out",
                node.meta.name()
            );
            plan.wait(reason, [(Node::KIND, node.meta.key())]);
            continue;
        };
        let texts: Vec<_> = offer.iter().map(IpNet::to_string).collect();
        let spec = json!({"podCIDR": texts.first(), "podCIDRs": texts});
        let patch = json!({"metadata": {"annotations": {fence::ANNOTATION: null}}, "spec": spec});
        let patch = Patch::merge(Node::KIND, &node.meta, patch).at_latest_version();
        let failure = super::status_change(node, "CIDRAssignmentFailed");
        plan.write(
            patch
                .because("it has no pod range")
                .report(move |it| it.failure().map(|_| failure.clone())),
        );
        memory.offers.insert(node.meta.uid().clone(), offer);
    }
}

/// One of the cluster's ranges, cut into numbered blocks of a node's size.
struct Pool {
    range: IpNet,
    mask: u8,
    /// The first and last block of everything in use, sorted.
    used: Vec<(u128, u128)>,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Pool {
    fn new(range: IpNet, mask: u8) -> Self {
        Self {
            range,
            mask,
            used: Vec::new(),
        }
    }

    fn host_bits(&self) -> u32 {
        self.range.max_prefix_len().saturating_sub(self.mask).into()
    }

    /// The first and last block that `other` touches.
    fn span(&self, other: &IpNet) -> Option<(u128, u128)> {
        let common = if other.contains(&self.range) {
            &self.range
        } else {
            self.range.contains(other).then_some(other)?
        };
        let block = |address| {
            (number(address) - number(self.range.network())).unbounded_shr(self.host_bits())
        };
        Some((block(common.network()), block(common.broadcast())))
    }

    fn occupy(&mut self, other: &IpNet) {
        if let Some(span) = self.span(other) {
            self.used
                .insert(self.used.partition_point(|known| *known < span), span);
        }
    }

    fn is_free(&self, block: &IpNet) -> bool {
        self.span(block)
            .is_some_and(|(block, _)| self.free_from(block) == Some(block))
    }

    fn free_from(&self, from: u128) -> Option<u128> {
        let skip = |block, (first, last): &(u128, u128)| {
            if (*first..=*last).contains(&block) {
                last + 1
            } else {
                block
            }
        };
        let block = self.used.iter().fold(from, skip);
        let (_, last) = self.span(&self.range)?;
        (block <= last).then_some(block)
    }

    fn take(&mut self, block: u128) -> Option<IpNet> {
        let first = number(self.range.network()) + block.unbounded_shl(self.host_bits());
        let address = match self.range {
            IpNet::V4(_) => IpAddr::V4(Ipv4Addr::from_bits(first.try_into().ok()?)),
            IpNet::V6(_) => IpAddr::V6(first.into()),
        };
        IpNet::new(address, self.mask)
            .ok()
            .inspect(|range| self.occupy(range))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{Draft, NOW};

    proptest! {
            /// Each step adds a node, perhaps removes one, and lets a write land that was sent at any earlier time.
            #[test]
            fn no_range_is_given_out_twice_however_late_a_write_lands(
                steps in prop::collection::vec((prop::option::weighted(0.3, 0..99_usize), prop::option::of(0..99_usize)), 1..40),
            ) {
                let range = |text: &str| text.parse::<IpNet>().unwrap();
                let cluster = range("10.0.0.0/20");
    let services = range("10.0.4.0/23");
                let options = NodeIpam { cluster_cidrs: vec![cluster], service_cidrs: vec![services], ..NodeIpam::default() };
                let node = |name: &str, pod_cidrs| Object::new(Draft::new(name).meta(), Node { pod_cidrs, ..Node::default() });
                let mut nodes = vec![node("wide", vec![range("10.0.0.0/23")]), node("narrow", vec![range("10.0.2.128/25")])];
                let mut memory = Memory::default();
    let mut sent = Vec::new();
                for (index, (removed, landed)) in steps.into_iter().enumerate() {
                    nodes.push(node(&index.to_string(), Vec::new()));
                    for at in removed { nodes.remove(at % nodes.len()); }
                    let mut plan = Plan::at(NOW);
                    allocate(&options, &nodes, &mut memory, &mut plan);
                    sent.extend(plan.writes().into_iter().cloned());
                    if let Some(write) = landed.and_then(|at| sent.get(at % sent.len().max(1))) {
                        let given = range(write.json().unwrap()["spec"]["podCIDR"].as_str().unwrap());
                        prop_assert!(cluster.contains(&given) && given.prefix_len() == 24);
                        let target = nodes.iter_mut().find(|it| *it.meta.name() == write.key().name && is_waiting(it));
                        for target in target { *target = node(&write.key().name, vec![given]); }
                    }
                    let all: Vec<_> = nodes.iter().flat_map(|node| &node.pod_cidrs).chain([&services]).collect();
                    prop_assert!(all.iter().all(|a| all.iter().filter(|b| b.contains(*a)).count() == 1), "{all:?}");
                }
            }
        }
}
