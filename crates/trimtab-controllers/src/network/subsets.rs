//! The subsets of Endpoints, in one canonical form.

use std::collections::BTreeMap;

use trimtab_api::Uid;
use trimtab_api::collections::HashSet;

use crate::views::endpoints::{Address, Port, Subset};

/// Endpoints hold no more addresses than this.
pub const CAPACITY: usize = 1000;

/// An address that offers a port, or none at all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Offer<'a> {
    pub port: Option<Port>,
    pub address: &'a Address,
    pub ready: bool,
}

pub fn offers(subsets: &[Subset]) -> impl Iterator<Item = Offer<'_>> {
    subsets.iter().flat_map(|subset| {
        let ports = subset
            .ports
            .iter()
            .cloned()
            .map(Some)
            .chain(subset.ports.is_empty().then_some(None));
        ports.flat_map(|port| {
            addresses(subset).map(move |(address, ready)| Offer {
                port: port.clone(),
                address,
                ready,
            })
        })
    })
}

/// Each address of the subset, and whether it is ready.
pub fn addresses(subset: &Subset) -> impl Iterator<Item = (&Address, bool)> {
    subset
        .ready
        .iter()
        .map(|address| (address, true))
        .chain(subset.not_ready.iter().map(|address| (address, false)))
}

/// One subset for each set of addresses, with all the ports that exactly those offer.
pub fn repack<'a>(offers: impl IntoIterator<Item = Offer<'a>>) -> Vec<Subset> {
    type Addresses<'a> = BTreeMap<(&'a str, Option<&'a Uid>), (&'a Address, bool)>;
    let mut by_port = BTreeMap::<Option<Port>, Addresses>::new();
    for Offer {
        port,
        address,
        ready,
    } in offers
    {
        let identity = (
            address.ip.as_str(),
            address.target.as_ref().map(|target| &target.uid),
        );
        let addresses = by_port.entry(port).or_default();
        // An address that is listed both as ready and as not ready is not ready.
        let (_, always_ready) = addresses.entry(identity).or_insert((address, true));
        *always_ready &= ready;
    }
    let mut by_addresses = BTreeMap::<Vec<(&Address, bool)>, Vec<Port>>::new();
    for (port, addresses) in by_port {
        by_addresses
            .entry(addresses.into_values().collect())
            .or_default()
            .extend(port);
    }
    let mut subsets = Vec::new();
    for (addresses, ports) in by_addresses {
        let mut subset = Subset {
            ready: Vec::new(),
            not_ready: Vec::new(),
            ports,
        };
        for (address, ready) in addresses {
            if ready {
                subset.ready.push(address.clone());
            } else {
                subset.not_ready.push(address.clone());
            }
        }
        subsets.push(subset);
    }
    subsets
}

pub fn size(subsets: &[Subset]) -> usize {
    subsets
        .iter()
        .map(|subset| subset.ready.len() + subset.not_ready.len())
        .sum()
}

pub fn ready_size(subsets: &[Subset]) -> usize {
    subsets.iter().map(|subset| subset.ready.len()).sum()
}

/// Cuts down to [`CAPACITY`]. Ready addresses are kept before others, each subset gets its share,
/// and within a subset the addresses in `listed` are kept first.
pub fn truncate(subsets: &mut Vec<Subset>, listed: &HashSet<&str>) {
    let cut = |lists: Vec<&mut Vec<Address>>, mut room: usize| {
        let mut total: usize = lists.iter().map(|list| list.len()).sum();
        for list in lists.into_iter().filter(|list| !list.is_empty()) {
            let share = (list.len() * room).div_ceil(total).min(list.len());
            total -= list.len();
            room -= share;
            list.sort_by_key(|address| !listed.contains(address.ip.as_str()));
            list.truncate(share);
        }
        room
    };
    let room = cut(
        subsets.iter_mut().map(|subset| &mut subset.ready).collect(),
        CAPACITY,
    );
    cut(
        subsets
            .iter_mut()
            .map(|subset| &mut subset.not_ready)
            .collect(),
        room,
    );
    subsets.retain(|subset| addresses(subset).next().is_some());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn truncation_fills_the_capacity_with_ready_addresses_first(
            sizes in prop::collection::vec((0..700_usize, 0..700_usize), 1..5),
        ) {
            let list = |size| vec![Address::default(); size];
            let subset = |(ready, not_ready): &_| Subset {
                ready: list(*ready),
                not_ready: list(*not_ready),
                ports: vec![],
            };
            let mut subsets: Vec<_> = sizes.iter().map(subset).collect();
            let expected = (size(&subsets).min(CAPACITY), ready_size(&subsets).min(CAPACITY));
            truncate(&mut subsets, &HashSet::default());
            prop_assert_eq!((size(&subsets), ready_size(&subsets)), expected);
        }
    }
}
