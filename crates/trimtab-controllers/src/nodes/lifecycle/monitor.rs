//! Follows every node's heartbeats.
//!
//! Time is counted in ticks of the monitor period, and a kubelet's timestamps are only compared
//! with each other. So neither a skewed clock nor a pause of this process makes a node look silent.

use std::{collections::BTreeMap, time::Duration};

use trimtab_api::{Str, Time, Uid, collections::HashMap};
use trimtab_runtime::view::Ref;

use super::{
    monitor_period,
    taints::{self, Eviction},
    zones::{self, Zone},
};
use crate::{
    conditions::ConditionStatus,
    options::NodeLifecycle,
    views::node::{ConditionKind, Node},
};

/// Nodes with this label do not count towards the health of their zone.
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";

/// A kubelet's latest signs of life.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Heartbeat {
    status: Option<Time>,
    lease: Option<Time>,
}

impl Heartbeat {
    pub fn of(node: &Node, lease: Option<Time>) -> Self {
        // The status `Unknown` is written by this controller, so it is no sign of life.
        let ready = node
            .condition(ConditionKind::Ready)
            .filter(|ready| ready.status != ConditionStatus::Unknown);
        Self {
            status: ready.and_then(|ready| ready.last_heartbeat),
            lease,
        }
    }

    pub fn latest(&self) -> Option<Time> {
        self.status.max(self.lease)
    }

    /// Whether the kubelet has reported since `earlier`.
    pub fn follows(&self, earlier: &Self) -> bool {
        (self.status.is_some() && self.status != earlier.status)
            || (self.lease.is_some() && self.lease != earlier.lease)
    }
}

/// What the monitor has concluded about one node.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Assessment {
    /// Set if the node is to be marked unknown, because a whole grace period has passed since this
    /// heartbeat.
    pub expired: Option<Heartbeat>,
    /// Set if the node's pods may be marked not ready: no heartbeat was seen to arrive within the
    /// grace period, and the pods are not spared because of an outage. It holds the last heartbeat.
    pub abandoned: Option<Heartbeat>,
    pub eviction: Eviction,
}

#[derive(Default)]
struct NodeRecord {
    heartbeat: Heartbeat,
    /// For how long no new heartbeat has been seen.
    silence: Duration,
    /// Whether a heartbeat arrived within the grace period.
    beating: bool,
    /// The serial number of the last eviction that it was granted since it failed, or zero.
    last_grant: u64,
    assessment: Assessment,
}

pub struct HeartbeatMonitor {
    options: NodeLifecycle,
    records: HashMap<Uid, NodeRecord>,
    zones: BTreeMap<Str, Zone>,
    /// For how much longer pods are spared after an outage.
    spare_pods_for: Duration,
    /// How many evictions have been granted.
    grants: u64,
}

impl HeartbeatMonitor {
    pub fn new(options: NodeLifecycle) -> Self {
        Self {
            options,
            records: HashMap::default(),
            zones: BTreeMap::new(),
            spare_pods_for: Duration::ZERO,
            grants: 0,
        }
    }

    pub fn assessment(&self, node: &Uid) -> Assessment {
        self.records
            .get(node)
            .map(|record| record.assessment)
            .unwrap_or_default()
    }

    pub fn publish_metrics(&self) {
        zones::publish(&self.zones);
    }

    /// Call it once a period. Returns the nodes whose assessment has changed.
    pub fn tick(&mut self, nodes: &[(Heartbeat, Ref<Node>)], watch_is_failing: bool) -> Vec<Str> {
        self.record_heartbeats(nodes, watch_is_failing);
        let mut nodes: Vec<_> = nodes.iter().map(|(_, node)| node).collect();
        let counted: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|node| node.meta.labels().get(EXCLUDED).is_none())
            .collect();
        zones::count(&mut self.zones, &nodes, &counted);

        let outage = counted
            .iter()
            .all(|node| node.ready() != ConditionStatus::True);
        // Nodes that lose contact together reach the end of their grace period one by one, so an
        // outage has to be foreseen.
        let outage_is_near = counted
            .iter()
            .all(|node| node.ready() != ConditionStatus::True || self.is_overdue(node));
        let period = monitor_period(&self.options);
        self.spare_pods_for = if outage_is_near && self.options.hold_pod_readiness_in_outage {
            self.options.monitor_grace_period + period
        } else {
            self.spare_pods_for.saturating_sub(period)
        };
        for zone in self.zones.values_mut() {
            zone.refill(&self.options, outage_is_near);
        }

        // The node that failed first is evicted first, and one that has had a grant goes to the
        // back.
        nodes.sort_by_cached_key(|node| {
            let record = self.records.get(node.meta.uid());
            let ready = node.condition(ConditionKind::Ready);
            (
                record.map(|record| record.last_grant),
                ready.map(|ready| ready.last_transition),
            )
        });
        let mut changed = Vec::new();
        for node in nodes {
            let Some(mut record) = self.records.remove(node.meta.uid()) else {
                continue;
            };
            let eviction = if outage {
                Eviction::Lifted
            } else {
                self.eviction(node, &mut record)
            };
            let assessment = self.assess(node, &record, eviction);
            if record.assessment != assessment {
                record.assessment = assessment;
                changed.push(node.meta.name().clone());
            }
            self.records.insert(node.meta.uid().clone(), record);
        }
        changed
    }

    /// Whether half of the node's grace period has passed in silence.
    fn is_overdue(&self, node: &Ref<Node>) -> bool {
        let record = self.records.get(node.meta.uid());
        record.is_some_and(|record| record.silence > self.options.monitor_grace_period / 2)
    }

    /// Grants a failed node its eviction if its zone's rate allows it.
    fn eviction(&mut self, node: &Ref<Node>, record: &mut NodeRecord) -> Eviction {
        if matches!(node.ready(), ConditionStatus::True | ConditionStatus::Unset) {
            record.last_grant = 0;
            return Eviction::Queued;
        }
        if taints::is_evicting(node) {
            return Eviction::Granted;
        }
        let Some(zone) = self.zones.get_mut(&zones::key(&node.meta)) else {
            return Eviction::Queued;
        };
        if zone.keeps_grants() && record.assessment.eviction == Eviction::Granted {
            return Eviction::Granted;
        }
        if !zone.has_token() {
            return Eviction::Queued;
        }
        zone.take_token();
        self.grants += 1;
        record.last_grant = self.grants;
        Eviction::Granted
    }

    fn assess(&self, node: &Node, record: &NodeRecord, eviction: Eviction) -> Assessment {
        let grace = if node.ready() == ConditionStatus::Unset {
            self.options.startup_grace_period
        } else {
            self.options.monitor_grace_period
        };
        let is_abandoned = !record.beating && self.spare_pods_for.is_zero();
        Assessment {
            expired: (record.silence > grace).then_some(record.heartbeat),
            abandoned: is_abandoned.then_some(record.heartbeat),
            eviction,
        }
    }

    /// Updates each node's record, and drops the records of nodes that are gone.
    fn record_heartbeats(&mut self, nodes: &[(Heartbeat, Ref<Node>)], watch_is_failing: bool) {
        let mut known = std::mem::take(&mut self.records);
        self.records.reserve(nodes.len());
        for (heartbeat, node) in nodes {
            let mut record = known.remove(node.meta.uid());
            if let Some(record) = &mut record {
                let heard = heartbeat.follows(&record.heartbeat);
                // While the server is away no kubelet can report, so each gets its whole grace
                // period afterwards.
                record.silence = if heard || watch_is_failing {
                    Duration::ZERO
                } else {
                    record.silence + monitor_period(&self.options)
                };
                record.beating = heard
                    || (record.beating && record.silence <= self.options.monitor_grace_period);
            }
            let mut record = record.unwrap_or_default();
            record.heartbeat = *heartbeat;
            self.records.insert(node.meta.uid().clone(), record);
        }
    }
}
