//! The EndpointSlice controller's beta metrics, under upstream's names.

use std::{collections::BTreeMap, sync::LazyLock};

use parking_lot::Mutex;
use trimtab_api::collections::HashSet;
use trimtab_runtime::metrics::{Gauges, Histograms};

use crate::{
    network::packing::{DesiredSlice, identity},
    views::{endpoint_slice::Content, service::Distribution},
};

struct Families {
    added: Histograms<0>,
    removed: Histograms<0>,
    endpoints: Gauges<0>,
    slices: Gauges<0>,
    fewest_slices: Gauges<0>,
    services: Gauges<1>,
    /// The sums that the gauges show, and the number of Services with each distribution.
    sums: Mutex<(Size, BTreeMap<Distribution, i32>)>,
}

static ALL: LazyLock<Families> = LazyLock::new(|| {
    let name = |name| format!("endpoint_slice_controller_{name}");
    let buckets: Vec<_> = (1..16).map(|power| f64::from(1 << power)).collect();
    let histogram = |own, help| Histograms::new(&name(own), help, [], &buckets);
    let gauge = |own, help| Gauges::new(&name(own), help, []);
    Families {
        added: histogram("endpoints_added_per_sync", "Endpoints that a sync adds."),
        removed: histogram("endpoints_removed_per_sync", "Those that it removes."),
        endpoints: gauge("endpoints_desired", "Endpoints that should exist."),
        slices: gauge("num_endpoint_slices", "The slices that hold them."),
        fewest_slices: gauge("desired_endpoint_slices", "The fewest that could."),
        services: Gauges::new(
            &name("services_count_by_traffic_distribution"),
            "Services whose hints follow their trafficDistribution.",
            ["traffic_distribution"],
        ),
        sums: Mutex::default(),
    }
});

#[derive(Debug, Default, Clone, Copy, PartialEq)]
struct Size {
    endpoints: i32,
    slices: i32,
    fewest_slices: i32,
}

/// One Service's part of the gauges. They include it until it is dropped.
#[derive(Debug, PartialEq)]
pub struct Counted {
    size: Size,
    distribution: Distribution,
}

impl Counted {
    /// `slices` gives the group and the size of each slice that should exist.
    pub fn new<G: Ord>(
        slices: impl Iterator<Item = (G, usize)>,
        limit: usize,
        distribution: Distribution,
    ) -> Self {
        let mut groups = BTreeMap::<G, usize>::new();
        let mut slice_count = 0;
        for (group, size) in slices {
            *groups.entry(group).or_default() += size;
            slice_count += 1;
        }
        let fewest_slices: usize = groups.values().map(|count| count.div_ceil(limit)).sum();
        let size = Size {
            endpoints: groups.values().sum::<usize>() as i32,
            slices: slice_count,
            fewest_slices: fewest_slices.max(1) as i32,
        };
        let counted = Self { size, distribution };
        counted.add_to_gauges(1);
        counted
    }

    fn add_to_gauges(&self, sign: i32) {
        let (sum, services) = &mut *ALL.sums.lock();
        sum.endpoints += sign * self.size.endpoints;
        sum.slices += sign * self.size.slices;
        sum.fewest_slices += sign * self.size.fewest_slices;
        ALL.endpoints.set([], sum.endpoints.into());
        ALL.slices.set([], sum.slices.into());
        ALL.fewest_slices.set([], sum.fewest_slices.into());

        let label = self.distribution.as_str();
        if !label.is_empty() {
            let count = services.entry(self.distribution).or_default();
            *count += sign;
            ALL.services.set([label], (*count).into());
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.add_to_gauges(-1);
    }
}

/// Counts the endpoints that a sync adds and removes. Only the slices that change are searched.
pub fn synced(existing: &[&Content], desired: &[DesiredSlice]) {
    let mut is_changed = vec![true; existing.len()];
    let mut after = HashSet::default();
    for slice in desired {
        match slice.replaces {
            Some(position) if *existing[position] == slice.content => is_changed[position] = false,
            _ => after.extend(slice.content.endpoints.iter().map(identity)),
        }
    }
    let changed = existing.iter().zip(is_changed).filter(|(_, is)| *is);
    let before = changed.flat_map(|(slice, _)| &slice.endpoints);
    let before: HashSet<_> = before.map(identity).collect();
    let added = after.difference(&before).count();
    let removed = before.difference(&after).count();
    count_sync(added, removed);
}

/// Counts a sync that adds and removes this many endpoints.
pub fn count_sync(added: usize, removed: usize) {
    ALL.added.observe([], added as f64);
    ALL.removed.observe([], removed as f64);
}
