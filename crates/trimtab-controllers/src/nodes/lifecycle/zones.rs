//! How fast the failed nodes of each zone are emptied. Each zone has a token bucket, and a node's
//! NoExecute taint takes one token.

use std::{collections::BTreeMap, sync::LazyLock};

use trimtab_api::{Meta, Str};
use trimtab_runtime::{
    metrics::{Counters, Gauges},
    view::Ref,
};

use crate::{
    conditions::ConditionStatus,
    options::NodeLifecycle,
    views::node::{Node, ZONE},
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
    tokens: f64,
    halted: bool,
    /// Whether there was a token at the start of this tick.
    had_token: bool,
}

/// The zone as upstream's metrics name it.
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
    let zone = label("failure-domain.beta.kubernetes.io/zone", ZONE);
    if region.is_empty() && zone.is_empty() {
        return Str::default();
    }
    format!("{region}:\0:{zone}").into()
}

/// Makes a zone for each of `all` nodes, and fills it with those that are `counted`. A zone keeps
/// its tokens.
pub fn count(zones: &mut BTreeMap<Str, Zone>, all: &[&Ref<Node>], counted: &[&Ref<Node>]) {
    let known = std::mem::take(zones);
    for key in all.iter().map(|node| key(&node.meta)) {
        let tokens = known.get(&key).map_or(1.0, |zone| zone.tokens);
        zones.insert(
            key,
            Zone {
                size: 0,
                unready: 0,
                tokens,
                halted: true,
                had_token: false,
            },
        );
    }
    for node in counted {
        if let Some(zone) = zones.get_mut(&key(&node.meta)) {
            zone.size += 1;
            zone.unready += usize::from(node.ready() != ConditionStatus::True);
        }
    }
}

impl Zone {
    /// A zone that is wholly down is emptied at the full rate, since its pods can go to other
    /// zones. One that has mostly failed may only be cut off from us, so it is emptied slowly or
    /// not at all.
    fn rate(&self, options: &NodeLifecycle) -> f32 {
        let share = self.unready as f32 / self.size as f32;
        let is_partly_disrupted = self.unready < self.size
            && self.unready > 2
            && share >= options.unhealthy_zone_threshold;
        if !is_partly_disrupted {
            options.eviction_rate
        } else if self.size > options.large_cluster_size_threshold {
            options.secondary_eviction_rate
        } else {
            0.0
        }
    }

    /// Adds the tokens of one tick.
    pub fn refill(&mut self, options: &NodeLifecycle, outage_is_near: bool) {
        let rate = f64::from(self.rate(options));
        self.halted = outage_is_near || rate <= 0.0;
        if !self.halted && self.tokens < 1.0 {
            self.tokens += rate * super::monitor_period(options).as_secs_f64();
        }
        self.had_token = self.has_token();
    }

    /// Whether a node that was granted its eviction at an earlier tick, and still lacks its taint,
    /// keeps the grant.
    pub fn keeps_grants(&self) -> bool {
        !self.halted && !self.had_token
    }

    pub fn has_token(&self) -> bool {
        // A rate such as 0.01 is a little less as a float.
        !self.halted && self.tokens >= 0.9999
    }

    pub fn take_token(&mut self) {
        self.tokens -= 1.0;
    }
}

pub fn publish(zones: &BTreeMap<Str, Zone>) {
    for gauge in &*GAUGES {
        gauge.clear();
    }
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
