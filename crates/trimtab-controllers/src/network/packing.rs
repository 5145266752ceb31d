//! Spreads endpoints over slices with the fewest writes. No endpoint moves just to close a gap.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::views::endpoint_slice::{AddressType, Content, Endpoint, Port};
use trimtab_api::collections::HashMap;

/// The endpoints that should exist, by what those in one slice must share. The ports are sorted.
pub type Wanted = BTreeMap<(AddressType, Vec<Port>), Vec<Endpoint>>;

/// A slice as it should be.
#[derive(Debug, Clone, PartialEq)]
pub struct Draft {
    /// Which of the existing slices it is written to. Those that no draft names are to be deleted.
    pub replaces: Option<usize>,
    pub content: Content,
}

pub fn identity(endpoint: &Endpoint) -> (&[String], Option<&str>, Option<&str>) {
    (
        &endpoint.addresses,
        endpoint.target.as_ref().map(|target| target.name.as_str()),
        endpoint.hostname.as_deref(),
    )
}

/// An endpoint that stays keeps its place and its hints. A group without endpoints gets one empty slice.
pub fn pack(existing: &[&Content], wanted: Wanted, limit: usize) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for ((address_type, ports), endpoints) in wanted {
        let same =
            |it: &(usize, &&Content)| it.1.address_type == address_type && it.1.ports == ports;
        let (mut group, mut homeless) = keep(existing.iter().enumerate().filter(same), &endpoints);

        // Slices that are written anyway are filled first, and a write for the rest goes to the fullest with room.
        group.sort_by_key(|(_, endpoints, changed)| (!changed, Reverse(endpoints.len())));
        for (_, endpoints, _) in group.iter_mut().filter(|(.., changed)| *changed) {
            endpoints.extend(
                homeless.drain(..homeless.len().min(limit.saturating_sub(endpoints.len()))),
            );
        }
        let mut rest = homeless.split_off(homeless.len() - homeless.len() % limit);
        if let Some((_, endpoints, _)) =
            group.iter_mut().find(|it| it.1.len() + rest.len() <= limit)
        {
            endpoints.append(&mut rest);
        }
        homeless.append(&mut rest);

        let kept = group
            .into_iter()
            .map(|(index, endpoints, _)| (Some(index), endpoints));
        let new = homeless
            .chunks(limit)
            .map(<[_]>::to_vec)
            .chain(endpoints.is_empty().then(Vec::new));
        drafts.extend(kept.chain(new.map(|endpoints| (None, endpoints))).map(
            |(replaces, endpoints)| Draft {
                replaces,
                content: Content {
                    endpoints,
                    ports: ports.clone(),
                    address_type,
                },
            },
        ));
    }
    recycle(existing, &mut drafts);
    drafts
}

/// A slice's position, the endpoints that stay in it, and whether that is a change.
type Kept = (usize, Vec<Endpoint>, bool);

fn keep<'a>(
    slices: impl Iterator<Item = (usize, &'a &'a Content)>,
    wanted: &[Endpoint],
) -> (Vec<Kept>, Vec<Endpoint>) {
    let mut unplaced: HashMap<_, _> = wanted
        .iter()
        .map(|endpoint| (identity(endpoint), endpoint))
        .collect();
    let mut kept = Vec::new();
    for (index, slice) in slices {
        let stays = |old: &'a Endpoint| {
            Some(Endpoint {
                hints: old.hints.clone(),
                ..unplaced.remove(&identity(old))?.clone()
            })
        };
        let endpoints: Vec<_> = slice.endpoints.iter().filter_map(stays).collect();
        let changed = endpoints != slice.endpoints;
        kept.extend((!endpoints.is_empty()).then_some((index, endpoints, changed)));
    }
    (
        kept,
        wanted
            .iter()
            .filter_map(|endpoint| unplaced.remove(&identity(endpoint)))
            .cloned()
            .collect(),
    )
}

/// One update takes the place of a delete and a create. A slice's address type cannot change.
fn recycle(existing: &[&Content], drafts: &mut [Draft]) {
    let mut spare: Vec<_> = (0..existing.len())
        .filter(|at| drafts.iter().all(|it| it.replaces != Some(*at)))
        .collect();
    for Draft { replaces, content } in drafts.iter_mut().filter(|draft| draft.replaces.is_none()) {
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

    fn packed(existing: &[Content], members: &BTreeSet<u8>, limit: usize) -> Vec<Draft> {
        let endpoint = |number: &u8| Endpoint {
            addresses: vec![number.to_string()],
            ..Endpoint::default()
        };
        let wanted = Wanted::from([(
            (AddressType::V4, Vec::new()),
            members.iter().map(endpoint).collect(),
        )]);
        pack(&existing.iter().collect::<Vec<_>>(), wanted, limit)
    }

    fn writes(existing: &[Content], drafts: &[Draft]) -> usize {
        let deleted = existing.len()
            - drafts
                .iter()
                .filter(|draft| draft.replaces.is_some())
                .count();
        deleted
            + drafts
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
                slices = packed(&slices, &members, limit).into_iter().map(|draft| draft.content).collect();
                let listed = slices.iter().flat_map(|slice| &slice.endpoints);
                let mut listed: Vec<u8> = listed.map(|it| it.addresses[0].parse().unwrap()).collect();
                listed.sort_unstable();
                prop_assert_eq!(listed, Vec::from_iter(members.clone()));
                prop_assert!(slices.iter().all(|slice| slice.endpoints.len() <= limit));
                prop_assert!(slices.len() == 1 || slices.iter().all(|slice| !slice.endpoints.is_empty()));
                prop_assert_eq!(writes(&slices, &packed(&slices, &members, limit)), 0);

                if !members.remove(&toggled) {
                    members.insert(toggled);
                }
                prop_assert_eq!(writes(&slices, &packed(&slices, &members, limit)), 1);
            }
        }
    }
}
