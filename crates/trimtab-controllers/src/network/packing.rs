//! Spreads endpoints over slices with the fewest writes. No endpoint moves just to fill another
//! slice.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::views::endpoint_slice::{AddressType, Content, Endpoint, Port};
use trimtab_api::collections::HashMap;

/// What all endpoints in one slice must share: the address type and the sorted ports.
pub type Group = (AddressType, Vec<Port>);

/// The endpoints that should exist.
pub type EndpointGroups = BTreeMap<Group, Vec<Endpoint>>;

/// A slice as it should be.
#[derive(Debug, Clone, PartialEq)]
pub struct DesiredSlice {
    /// The position of the existing slice that it is written to. Existing slices that nothing
    /// replaces are to be deleted.
    pub replaces: Option<usize>,
    pub content: Content,
}

/// What makes an endpoint the same one, whatever its conditions and hints are.
#[derive(PartialEq, Eq, Hash)]
pub struct EndpointId<'a> {
    addresses: &'a [String],
    target: Option<&'a str>,
    hostname: Option<&'a str>,
}

pub fn identity(endpoint: &Endpoint) -> EndpointId<'_> {
    EndpointId {
        addresses: &endpoint.addresses,
        target: endpoint.target.as_ref().map(|target| target.name.as_str()),
        hostname: endpoint.hostname.as_deref(),
    }
}

/// An endpoint that stays keeps its place and its hints. A group without endpoints gets one empty
/// slice.
pub fn pack(existing: &[&Content], wanted: EndpointGroups, limit: usize) -> Vec<DesiredSlice> {
    let mut packed_slices = Vec::new();
    for ((address_type, ports), endpoints) in wanted {
        let of_this_group = existing
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, slice)| slice.address_type == address_type && slice.ports == ports);
        let (mut kept, mut unplaced) = keep(of_this_group, &endpoints);
        fill(&mut kept, &mut unplaced, limit);

        let desired = |replaces, endpoints| DesiredSlice {
            replaces,
            content: Content {
                endpoints,
                ports: ports.clone(),
                address_type,
            },
        };
        for slice in kept {
            packed_slices.push(desired(Some(slice.position), slice.endpoints));
        }
        for chunk in unplaced.chunks(limit) {
            packed_slices.push(desired(None, chunk.to_vec()));
        }
        if endpoints.is_empty() {
            packed_slices.push(desired(None, Vec::new()));
        }
    }
    recycle(existing, &mut packed_slices);
    packed_slices
}

/// An existing slice in which some endpoints stay.
struct KeptSlice {
    position: usize,
    endpoints: Vec<Endpoint>,
    /// Whether it has to be written even if nothing is added.
    changed: bool,
}

/// Leaves the `wanted` endpoints in the slices that have them, and also returns those that none
/// has.
fn keep<'a>(
    slices: impl Iterator<Item = (usize, &'a Content)>,
    wanted: &[Endpoint],
) -> (Vec<KeptSlice>, Vec<Endpoint>) {
    let mut unplaced: HashMap<_, _> = wanted
        .iter()
        .map(|endpoint| (identity(endpoint), endpoint))
        .collect();
    let mut kept = Vec::new();
    for (position, slice) in slices {
        let mut endpoints = Vec::new();
        for old in &slice.endpoints {
            if let Some(new) = unplaced.remove(&identity(old)) {
                endpoints.push(Endpoint {
                    hints: old.hints.clone(),
                    ..new.clone()
                });
            }
        }
        if !endpoints.is_empty() {
            let changed = endpoints != slice.endpoints;
            kept.push(KeptSlice {
                position,
                endpoints,
                changed,
            });
        }
    }
    let in_order = wanted
        .iter()
        .filter_map(|endpoint| unplaced.remove(&identity(endpoint)));
    (kept, in_order.cloned().collect())
}

/// Moves `unplaced` endpoints into existing slices, where that saves a write.
fn fill(kept: &mut [KeptSlice], unplaced: &mut Vec<Endpoint>, limit: usize) {
    // Slices that are written anyway are filled first.
    kept.sort_by_key(|slice| (!slice.changed, Reverse(slice.endpoints.len())));
    for slice in kept.iter_mut().filter(|slice| slice.changed) {
        let room = limit.saturating_sub(slice.endpoints.len());
        slice
            .endpoints
            .extend(unplaced.drain(..unplaced.len().min(room)));
    }
    // What would not fill a whole new slice goes to the fullest existing one with room for it.
    let rest = unplaced.len() % limit;
    if let Some(slice) = kept
        .iter_mut()
        .find(|it| it.endpoints.len() + rest <= limit)
    {
        slice
            .endpoints
            .extend(unplaced.drain(unplaced.len() - rest..));
    }
}

/// Reuses slices that would be deleted for those that would be created, so that one update takes
/// the place of two writes. A slice's address type cannot change.
fn recycle(existing: &[&Content], packed_slices: &mut [DesiredSlice]) {
    let mut spare: Vec<_> = (0..existing.len())
        .filter(|at| packed_slices.iter().all(|it| it.replaces != Some(*at)))
        .collect();
    for DesiredSlice { replaces, content } in packed_slices
        .iter_mut()
        .filter(|slice| slice.replaces.is_none())
    {
        let equal = spare.iter().position(|at| existing[*at] == content);
        let fit = equal.or_else(|| {
            spare
                .iter()
                .position(|at| existing[*at].address_type == content.address_type)
        });
        *replaces = fit.map(|position| spare.swap_remove(position));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn packed(existing: &[Content], members: &BTreeSet<u8>, limit: usize) -> Vec<DesiredSlice> {
        let endpoint = |number: &u8| Endpoint {
            addresses: vec![number.to_string()],
            ..Endpoint::default()
        };
        let wanted = EndpointGroups::from([(
            (AddressType::V4, Vec::new()),
            members.iter().map(endpoint).collect(),
        )]);
        pack(&existing.iter().collect::<Vec<_>>(), wanted, limit)
    }

    fn writes(existing: &[Content], packed_slices: &[DesiredSlice]) -> usize {
        let deleted = existing.len()
            - packed_slices
                .iter()
                .filter(|slice| slice.replaces.is_some())
                .count();
        deleted
            + packed_slices
                .iter()
                .filter(|it| it.replaces.map(|at| &existing[at]) != Some(&it.content))
                .count()
    }

    proptest! {
        #[test]
        fn each_endpoint_is_in_one_slice_and_one_change_costs_one_write(
            steps in prop::collection::vec(prop::collection::btree_set(0..30_u8, 0..30), 1..6),
            toggled in 0..30_u8,
            limit in 1..8_usize,
        ) {
            let mut slices = Vec::new();
            for mut members in steps {
                let desired = packed(&slices, &members, limit);
                slices = desired.into_iter().map(|slice| slice.content).collect();
                let listed = slices.iter().flat_map(|slice| &slice.endpoints);
                let numbers = listed.map(|it| it.addresses[0].parse().unwrap());
                let mut listed: Vec<u8> = numbers.collect();
                listed.sort_unstable();
                prop_assert_eq!(listed, Vec::from_iter(members.clone()));
                prop_assert!(slices.iter().all(|slice| slice.endpoints.len() <= limit));
                let none_is_empty = slices.iter().all(|slice| !slice.endpoints.is_empty());
                prop_assert!(slices.len() == 1 || none_is_empty);
                prop_assert_eq!(writes(&slices, &packed(&slices, &members, limit)), 0);

                if !members.remove(&toggled) {
                    members.insert(toggled);
                }
                prop_assert_eq!(writes(&slices, &packed(&slices, &members, limit)), 1);
            }
        }
    }
}
