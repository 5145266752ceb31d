//! How fast the failed nodes of each zone are emptied.

use std::{collections::BTreeMap, sync::LazyLock};

use trimtab_api::{Meta, Str};
use trimtab_runtime::{
    metrics::{Counters, Gauges},
    view::Ref,
};

use crate::{
    options::NodeLifecycle,
    views::{
        node::{Node, ZONE},
        pod::Truth,
    },
};

pub static EVICTIONS: LazyLock<Counters<1>> = LazyLock::new(|| {
    Counters::new(
        "node_collector_evictions_total",
        "Nodes that got a NoExecute taint.",
        ["zone"],
    )
});
static GAUGES: LazyLock<[Gauges<1>; 3]> = LazyLock::new(|| {
    [
        ("node_collector_zone_size", "Nodes in the zone."),
        (
            "node_collector_unhealthy_nodes_in_zone",
            "Nodes in the zone that are not ready.",
        ),
        (
            "node_collector_zone_health",
            "The percentage of the zone's nodes that are ready.",
        ),
    ]
    .map(|(name, help)| Gauges::new(name, help, ["zone"]))
});

pub struct Zone {
    size: usize,
    unready: usize,
    /// How many nodes may be emptied now.
    credit: f64,
    halted: bool,
    /// Whether another node may be emptied with this look.
    next_is_due: bool,
}

/// The zone as Go's metrics name it.
pub fn key(node: &Meta) -> Str {
    let label = |old, new| {
        node.labels()
            .get(old)
            .or(node.labels().get(new))
            .map_or("", Str::as_str)
    };
    let region = label(
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    );
    match (
        region,
        label("failure-domain.beta.kubernetes.io/zone", ZONE),
    ) {
        ("", "") => Str::default(),
        (region, zone) => format!("{region}:\0:{zone}").into(),
    }
}

pub fn count<'a>(
    zones: &mut BTreeMap<Str, Zone>,
    all: impl Iterator<Item = &'a Meta>,
    counted: impl Iterator<Item = &'a Ref<Node>>,
) {
    let known = std::mem::take(zones);
    for key in all.map(key) {
        let credit = known.get(&key).map_or(1.0, |zone| zone.credit);
        zones.insert(
            key,
            Zone {
                size: 0,
                unready: 0,
                credit,
                halted: true,
                next_is_due: false,
            },
        );
    }
    for node in counted {
        if let Some(zone) = zones.get_mut(&key(&node.meta)) {
            zone.size += 1;
            zone.unready += usize::from(node.ready() != Truth::True);
        }
    }
}

impl Zone {
    /// A zone that is wholly down is emptied at the full rate. One that has mostly failed may only be cut off.
    fn rate(&self, options: &NodeLifecycle) -> f32 {
        let share = self.unready as f32 / self.size as f32;
        match self.unready < self.size
            && self.unready > 2
            && share >= options.unhealthy_zone_threshold
        {
            false => options.eviction_rate,
            true if self.size > options.large_cluster_size_threshold => {
                options.secondary_eviction_rate
            }
            true => 0.0,
        }
    }

    pub fn refill(&mut self, options: &NodeLifecycle, brake: bool) {
        let rate = f64::from(self.rate(options));
        self.halted = brake || rate <= 0.0;
        if !self.halted && self.credit < 1.0 {
            self.credit += rate * super::monitor::period(options).as_secs_f64();
        }
        self.next_is_due = self.has_credit();
    }

    /// Whether a node whose turn came at an earlier look, and which still lacks its taint, keeps that turn.
    pub fn lets_turn_last(&self) -> bool {
        !self.halted && !self.next_is_due
    }

    pub fn has_credit(&self) -> bool {
        // A rate such as 0.01 is a little less as a float.
        !self.halted && self.credit >= 0.9999
    }

    pub fn spend(&mut self) {
        self.credit -= 1.0;
    }
}

pub fn publish(zones: &BTreeMap<Str, Zone>) {
    GAUGES.iter().for_each(Gauges::clear);
    for (key, Zone { size, unready, .. }) in zones {
        let health = if *size == 0 {
            100.0
        } else {
            100.0 * (size - unready) as f64 / *size as f64
        };
        let values = [*size as f64, *unready as f64, health];
        for (gauge, value) in GAUGES.iter().zip(values) {
            gauge.set([key.as_str()], value);
        }
        EVICTIONS.add([key.as_str()], 0);
    }
}
