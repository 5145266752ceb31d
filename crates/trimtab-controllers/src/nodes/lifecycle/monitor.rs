//! Follows every node's heartbeats.
//!
//! Time is counted in looks, and a kubelet's timestamps are only compared with each other. So neither a skewed clock
//! nor a pause of this process makes a node look silent.

use std::{collections::BTreeMap, time::Duration};

use trimtab_api::{Str, Time, Uid, collections::HashMap};
use trimtab_runtime::view::Ref;

use super::zones::{self, Zone};
use crate::{
    options::NodeLifecycle,
    views::{
        node::{ConditionKind, Node},
        pod::Truth,
    },
};

const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";

pub fn period(options: &NodeLifecycle) -> Duration {
    options.monitor_period.max(SHORTEST_PERIOD)
}

/// A kubelet's latest signs of life.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Heartbeat {
    status: Option<Time>,
    lease: Option<Time>,
}

impl Heartbeat {
    pub fn of(node: &Node, lease: Option<Time>) -> Self {
        // An unknown state is what we wrote.
        let ready = node
            .condition(ConditionKind::Ready)
            .filter(|ready| ready.status != Truth::Unknown);
        Self {
            status: ready.and_then(|ready| ready.last_heartbeat),
            lease,
        }
    }

    pub fn latest(&self) -> Option<Time> {
        self.status.max(self.lease)
    }

    pub fn follows(&self, earlier: &Self) -> bool {
        (self.status.is_some() && self.status != earlier.status)
            || (self.lease.is_some() && self.lease != earlier.lease)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Verdict {
    /// The last heartbeat, if a whole grace period has passed since.
    pub expired: Option<Heartbeat>,
    /// The last heartbeat, if none was seen to arrive within the grace period and the pods are not spared.
    pub abandoned: Option<Heartbeat>,
    pub eviction: Eviction,
}

/// Whether a node that is not ready gets its NoExecute taint.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Eviction {
    /// Not yet, but one that it has stays.
    #[default]
    Queued,
    /// It is the node's turn. If the taint cannot be written, the turn passes on at the zone's rate, so the end of
    /// such a fault does not empty many nodes at once.
    Granted,
    /// No, and it loses one that it has: no node is ready, so the fault is likely ours or the network's.
    Lifted,
}

#[derive(Default)]
struct Record {
    heartbeat: Heartbeat,
    /// For how long we have listened in vain.
    silence: Duration,
    /// Whether a heartbeat arrived within the grace period.
    beating: bool,
    /// The number of its last turn since it failed, or zero.
    turn: u64,
    verdict: Verdict,
}

pub struct Monitor {
    options: NodeLifecycle,
    records: HashMap<Uid, Record>,
    zones: BTreeMap<Str, Zone>,
    /// For how much longer pods are spared after an outage.
    respite: Duration,
    /// How many turns have been granted.
    turns: u64,
}

impl Monitor {
    pub fn new(options: NodeLifecycle) -> Self {
        Self {
            options,
            records: HashMap::default(),
            zones: BTreeMap::new(),
            respite: Duration::ZERO,
            turns: 0,
        }
    }

    pub fn verdict(&self, node: &Uid) -> Verdict {
        self.records
            .get(node)
            .map(|record| record.verdict)
            .unwrap_or_default()
    }

    pub fn publish_metrics(&self) {
        zones::publish(&self.zones);
    }

    /// Call it once a period. It is `blind` while a watch fails. Returns the nodes whose verdict has changed.
    pub fn look(&mut self, nodes: &[(Heartbeat, Ref<Node>)], blind: bool) -> Vec<Str> {
        self.listen(nodes, blind);
        let grace = self.options.monitor_grace_period;
        let counted = || {
            nodes
                .iter()
                .map(|(_, node)| node)
                .filter(|it| it.meta.labels().get(EXCLUDED).is_none())
        };
        zones::count(
            &mut self.zones,
            nodes.iter().map(|(_, node)| &node.meta),
            counted(),
        );
        let outage = counted().all(|node| node.ready() != Truth::True);
        // Nodes that lose contact together reach the end of their grace one by one.
        let is_overdue = |node: &Ref<Node>| {
            self.records
                .get(node.meta.uid())
                .is_some_and(|it| it.silence > grace / 2)
        };
        let looming = counted().all(|node| node.ready() != Truth::True || is_overdue(node));
        self.respite = match looming && self.options.hold_pod_readiness_in_outage {
            true => grace + period(&self.options),
            false => self.respite.saturating_sub(period(&self.options)),
        };
        for zone in self.zones.values_mut() {
            zone.refill(&self.options, looming);
        }

        // The node that failed first is emptied first, and one that has had a turn goes to the back.
        let mut nodes: Vec<_> = nodes.iter().map(|(_, node)| node).collect();
        nodes.sort_by_cached_key(|node| {
            let turn = self.records.get(node.meta.uid()).map(|record| record.turn);
            (
                turn,
                node.condition(ConditionKind::Ready)
                    .map(|ready| ready.last_transition),
            )
        });
        let mut changed = Vec::new();
        for node in nodes {
            let Some(record) = self.records.get_mut(node.meta.uid()) else {
                continue;
            };
            let grace = if node.ready() == Truth::Unset {
                self.options.startup_grace_period
            } else {
                grace
            };
            let eviction = match node.ready() {
                _ if outage => Eviction::Lifted,
                Truth::True | Truth::Unset => {
                    record.turn = 0;
                    Eviction::Queued
                }
                _ if super::taints::is_evicting(node) => Eviction::Granted,
                _ => match self.zones.get_mut(&zones::key(&node.meta)) {
                    Some(zone)
                        if zone.lets_turn_last()
                            && record.verdict.eviction == Eviction::Granted =>
                    {
                        Eviction::Granted
                    }
                    Some(zone) if zone.has_credit() => {
                        zone.spend();
                        self.turns += 1;
                        record.turn = self.turns;
                        Eviction::Granted
                    }
                    _ => Eviction::Queued,
                },
            };
            let verdict = Verdict {
                expired: (record.silence > grace).then_some(record.heartbeat),
                abandoned: (!record.beating && self.respite.is_zero()).then_some(record.heartbeat),
                eviction,
            };
            if std::mem::replace(&mut record.verdict, verdict) != verdict {
                changed.push(node.meta.name().clone());
            }
        }
        changed
    }

    fn listen(&mut self, nodes: &[(Heartbeat, Ref<Node>)], blind: bool) {
        let mut known = std::mem::replace(&mut self.records, HashMap::default());
        for (heartbeat, node) in nodes {
            let mut record = known.remove(node.meta.uid());
            if let Some(record) = &mut record {
                let heard = heartbeat.follows(&record.heartbeat);
                // While the server is away no kubelet can report, so each gets its whole grace afterwards.
                record.silence = if heard || blind {
                    Duration::ZERO
                } else {
                    record.silence + period(&self.options)
                };
                record.beating = heard
                    || (record.beating && record.silence <= self.options.monitor_grace_period);
            }
            self.records.insert(
                node.meta.uid().clone(),
                Record {
                    heartbeat: *heartbeat,
                    ..record.unwrap_or_default()
                },
            );
        }
    }
}
