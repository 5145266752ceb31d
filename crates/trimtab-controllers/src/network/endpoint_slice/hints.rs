//! Tells proxies which zone or node each endpoint should serve.

use std::collections::BTreeMap;

use trimtab_api::{Meta, Shared, Str};
use trimtab_runtime::{plan::Plan, record::Notice, view::Object};

use super::zones::Shares;
use crate::{
    network::{backends, packing::DesiredSlice},
    views::{
        endpoint_slice::{AddressType, Endpoint, Hints, Named},
        service::{Distribution, Service, TOPOLOGY_MODES},
    },
};

/// A zone's endpoints may get up to this multiple of their fair share of traffic.
const OVERLOAD: f64 = 1.2;

/// The families that had proportional hints in the last plan. Only events depend on this.
pub type Hinted = Vec<AddressType>;

/// Whether the Service asks for Topology Aware Hints, which spread its endpoints over the zones in
/// proportion to their CPU.
pub fn is_proportional(service: &Meta) -> bool {
    let mode = TOPOLOGY_MODES
        .iter()
        .find_map(|key| service.annotations().get(key));
    mode.is_some_and(|mode| mode == "Auto" || mode == "auto")
}

fn hints(zone: Option<&Str>, node: Option<&Str>) -> Option<Shared<Hints>> {
    let list = |name: Option<&Str>| {
        name.into_iter()
            .map(|name| Named { name: name.clone() })
            .collect()
    };
    if zone.is_none() && node.is_none() {
        return None;
    }
    Some(Shared::new(Hints {
        for_zones: list(zone),
        for_nodes: list(node),
    }))
}

/// The Service's `trafficDistribution`, if it counts. `prefer_same` is the gate
/// `PreferSameTrafficDistribution`.
pub fn distribution(service: &Service, prefer_same: bool) -> Distribution {
    match service.spec.distribution {
        Distribution::PreferSameZone | Distribution::PreferSameNode if !prefer_same => {
            Distribution::Unset
        }
        asked => asked,
    }
}

/// Sets every endpoint's hints: in proportion to `shares` if there are any, and otherwise as
/// `distribution` asks.
pub fn assign(
    service: &Object<Service>,
    shares: Option<&Shares>,
    distribution: Distribution,
    slices: &mut [DesiredSlice],
    hinted: &mut Hinted,
    plan: &mut Plan,
) {
    for family in backends::families(service) {
        let slices = slices
            .iter_mut()
            .filter(|slice| slice.content.address_type == *family);
        let mut endpoints: Vec<_> = slices
            .flat_map(|slice| &mut slice.content.endpoints)
            .collect();
        let was_hinted = hinted.contains(family);
        hinted.retain(|known| known != family);
        let message = |text: &str| format!("{text}, addressType: {}", family.as_str());
        let disabled =
            |text: &str| Notice::warning(service, "TopologyAwareHintsDisabled", message(text));
        let Some(shares) = shares else {
            for endpoint in &mut endpoints {
                endpoint.hints = by_distribution(distribution, endpoint);
            }
            if was_hinted {
                plan.notice(disabled("Topology Aware Hints has been disabled"));
            }
            continue;
        };
        let had_hints = endpoints.iter().any(|endpoint| endpoint.hints.is_some());
        match in_proportion(&mut endpoints, shares) {
            Ok(()) => {
                hinted.push(*family);
                if !had_hints {
                    let text = message("Topology Aware Hints has been enabled");
                    plan.notice(Notice::normal(service, "TopologyAwareHintsEnabled", text));
                }
            }
            Err(cause) => {
                for endpoint in &mut endpoints {
                    endpoint.hints = None;
                }
                plan.notice(disabled(&cause));
            }
        }
    }
}

pub fn by_distribution(distribution: Distribution, endpoint: &Endpoint) -> Option<Shared<Hints>> {
    if !endpoint.is_ready() {
        return None;
    }
    let zone = endpoint.zone.as_ref().filter(|zone| !zone.is_empty());
    match distribution {
        Distribution::PreferClose | Distribution::PreferSameZone => hints(zone, None),
        Distribution::PreferSameNode => hints(zone, endpoint.node.as_ref()),
        Distribution::Unset | Distribution::Other => None,
    }
}

/// Each ready endpoint serves its own zone, except for those that are reassigned to zones with too
/// few. An error says why there can be no such hints.
fn in_proportion(endpoints: &mut [&mut Endpoint], shares: &Shares) -> Result<(), String> {
    for endpoint in endpoints.iter_mut().filter(|endpoint| !endpoint.is_ready()) {
        endpoint.hints = None;
    }
    let mut ready: Vec<_> = endpoints
        .iter_mut()
        .filter(|endpoint| endpoint.is_ready())
        .collect();
    check(ready.len(), shares)?;
    let homes: Option<Vec<Str>> = ready
        .iter()
        .map(|it| it.zone.clone().filter(|zone| !zone.is_empty()))
        .collect();
    let homes = homes.ok_or("One or more endpoints do not have a zone specified")?;
    let present: Vec<_> = ready.iter().map(|it| hinted_zone(it)).collect();
    let moves = rebalance(&homes, shares);

    // Hints that are as even and as local as ours would be stay, whoever chose them.
    if let Some(present) = present.iter().cloned().collect::<Option<Vec<_>>>() {
        let away = present
            .iter()
            .zip(&homes)
            .filter(|(hinted, home)| hinted != home);
        if rebalance(&present, shares).is_empty() && away.count() <= moves.len() {
            return Ok(());
        }
    }
    let mut zones = homes.clone();
    for (from, to) in moves {
        let at_home = (0..zones.len()).filter(|at| homes[*at] == *from && zones[*at] == *from);
        // An endpoint that serves that zone already is preferred.
        if let Some(moved) = at_home.min_by_key(|at| present[*at].as_ref() != Some(to)) {
            zones[moved] = to.clone();
        }
    }
    for (endpoint, zone) in ready.iter_mut().zip(zones) {
        endpoint.hints = hints(Some(&zone), None);
    }
    Ok(())
}

/// The zone of an endpoint whose hints name one zone and nothing else.
fn hinted_zone(endpoint: &Endpoint) -> Option<Str> {
    let hints = endpoint.hints.as_deref()?;
    match &hints.for_zones[..] {
        [zone] if hints.for_nodes.is_empty() => Some(zone.name.clone()),
        _ => None,
    }
}

/// Checks that there are enough endpoints to serve every zone without overload.
fn check(endpoints: usize, shares: &Shares) -> Result<(), String> {
    let needed: f64 = shares
        .values()
        .map(|share| (share * endpoints as f64 * (1.0 / OVERLOAD)).ceil())
        .sum();
    let counts = format!("({endpoints} endpoints, {} zones)", shares.len());
    if shares.is_empty() {
        let lack = "allocatable CPU or zone not specified on one or more nodes";
        return Err(format!("Insufficient Node information: {lack}"));
    }
    if shares.len() > endpoints {
        return Err(format!("Insufficient number of endpoints {counts}"));
    }
    if needed > endpoints as f64 {
        return Err(format!(
            "Unable to allocate minimum required endpoints to each zone without exceeding \
             overload threshold {counts}"
        ));
    }
    Ok(())
}

/// The moves that even out endpoints in these `zones`. Each takes one endpoint from the zone with
/// the largest surplus to that with the largest deficit.
fn rebalance<'a>(zones: &[Str], shares: &'a Shares) -> Vec<(&'a Str, &'a Str)> {
    let mut surpluses = BTreeMap::new();
    for (zone, share) in shares {
        let count = zones.iter().filter(|it| *it == zone).count();
        surpluses.insert(zone, count as f64 - share * zones.len() as f64);
    }
    let mut moves = Vec::new();
    loop {
        let largest = surpluses.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let smallest = surpluses.iter().min_by(|a, b| a.1.total_cmp(b.1));
        let (Some((&from, &most)), Some((&to, &least))) = (largest, smallest) else {
            return moves;
        };
        if most.min(-least) < 0.5 || most.max(-least) < 1.0 {
            return moves;
        }
        surpluses.insert(from, most - 1.0);
        surpluses.insert(to, least + 1.0);
        moves.push((from, to));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn hints_are_even_and_a_second_look_changes_none(
            homes in prop::collection::vec(0..3_usize, 12..40),
            cpus in [1..4_u8, 1..4, 1..4],
        ) {
            let names = ["a", "b", "c"].map(Str::from);
            let total = f64::from(cpus.iter().sum::<u8>());
            let fractions = cpus.map(|cpu| f64::from(cpu) / total);
            let shares: Shares = names.iter().cloned().zip(fractions).collect();
            let endpoint = |home: &usize| Endpoint {
                zone: Some(names[*home].clone()),
                ..Endpoint::default()
            };
            let mut endpoints: Vec<_> = homes.iter().map(endpoint).collect();
            prop_assume!(in_proportion(&mut Vec::from_iter(&mut endpoints), &shares).is_ok());
            for (zone, share) in &shares {
                let for_zone = hints(Some(zone), None);
                let serving = endpoints.iter().filter(|it| it.hints == for_zone).count();
                prop_assert!((serving as f64 - share * homes.len() as f64).abs() <= 1.0 + 1e-9);
            }
            let first = endpoints.clone();
            in_proportion(&mut Vec::from_iter(&mut endpoints), &shares).unwrap();
            prop_assert_eq!(endpoints, first);
        }
    }
}
