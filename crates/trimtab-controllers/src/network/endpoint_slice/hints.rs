//! Tells proxies which zone or node each endpoint should serve.

use std::collections::BTreeMap;

use trimtab_api::{Meta, Shared, Str};
use trimtab_runtime::{plan::Plan, record::Notice, view::Object};

use super::zones::Shares;
use crate::{
    network::{backends, packing::Draft},
    views::{
        endpoint_slice::{AddressType, Endpoint, Hints, Named},
        service::{Distribution, Service, TOPOLOGY_MODES},
    },
};

/// A zone's endpoints may get this much of their fair share of traffic.
const OVERLOAD: f64 = 1.2;

/// The families that were last seen with proportional hints. It only decides events.
pub type Hinted = Vec<AddressType>;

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
    zone.or(node).map(|_| {
        Shared::new(Hints {
            for_zones: list(zone),
            for_nodes: list(node),
        })
    })
}

pub fn assign(
    service: &Object<Service>,
    shares: Option<&Shares>,
    drafts: &mut [Draft],
    hinted: &mut Hinted,
    plan: &mut Plan,
) {
    for family in backends::families(service) {
        let drafts = drafts
            .iter_mut()
            .filter(|draft| draft.content.address_type == *family);
        let mut endpoints: Vec<_> = drafts
            .flat_map(|draft| &mut draft.content.endpoints)
            .collect();
        let was_hinted = hinted.extract_if(.., |known| known == family).count() > 0;
        let message = |text: &str| format!("{text}, addressType: {}", family.as_str());
        let disabled =
            |text: &str| Notice::warning(service, "TopologyAwareHintsDisabled", message(text));
        let Some(shares) = shares else {
            for endpoint in endpoints.iter_mut() {
                endpoint.hints = nearby(service.spec.distribution, endpoint);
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
                for endpoint in endpoints.iter_mut() {
                    endpoint.hints = None;
                }
                plan.notice(disabled(&cause));
            }
        }
    }
}

fn nearby(distribution: Distribution, endpoint: &Endpoint) -> Option<Shared<Hints>> {
    let zone = endpoint.zone.as_ref().filter(|zone| !zone.is_empty());
    match distribution {
        _ if !endpoint.is_ready() => None,
        Distribution::PreferClose | Distribution::PreferSameZone => hints(zone, None),
        Distribution::PreferSameNode => hints(zone, endpoint.node.as_ref()),
        Distribution::Unset | Distribution::Other => None,
    }
}

/// Each ready endpoint serves its own zone, but for those that are lent to zones with too few.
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
    let hinted = |it: &Endpoint| match it.hints.as_deref() {
        Some(Hints {
            for_zones,
            for_nodes,
        }) if for_zones.len() == 1 && for_nodes.is_empty() => Some(for_zones[0].name.clone()),
        _ => None,
    };
    let present: Vec<_> = ready.iter().map(|it| hinted(it)).collect();
    let loans = loans(&homes, shares);

    // Hints that are as even and as local as ours stay, whoever chose them.
    if let Some(present) = present.iter().cloned().collect::<Option<Vec<_>>>()
        && self::loans(&present, shares).is_empty()
        && present
            .iter()
            .zip(&homes)
            .filter(|(hinted, home)| hinted != home)
            .count()
            <= loans.len()
    {
        return Ok(());
    }
    let mut zones = homes.clone();
    for (from, to) in loans {
        let at_home = (0..zones.len()).filter(|at| homes[*at] == *from && zones[*at] == *from);
        if let Some(lent) = at_home.min_by_key(|at| present[*at].as_ref() != Some(to)) {
            zones[lent] = to.clone();
        }
    }
    for (endpoint, zone) in ready.iter_mut().zip(zones) {
        endpoint.hints = hints(Some(&zone), None);
    }
    Ok(())
}

fn check(endpoints: usize, shares: &Shares) -> Result<(), String> {
    let needed: f64 = shares
        .values()
        .map(|share| (share * endpoints as f64 * (1.0 / OVERLOAD)).ceil())
        .sum();
    let counts = format!("({endpoints} endpoints, {} zones)", shares.len());
    Err(match () {
        () if shares.is_empty() => {
            "Insufficient Node information: allocatable CPU or zone not specified on one or more nodes".into()
        }
        () if shares.len() > endpoints => format!("Insufficient number of endpoints {counts}"),
        () if needed > endpoints as f64 => format!(
            "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold {counts}"
        ),
        () => return Ok(()),
    })
}

/// One pair for each endpoint that has to go from the zone with the largest surplus to that with the largest lack.
fn loans<'a>(zones: &[Str], shares: &'a Shares) -> Vec<(&'a Str, &'a Str)> {
    let surplus = |(zone, share): (&'a Str, &f64)| {
        (
            zone,
            zones.iter().filter(|it| *it == zone).count() as f64 - share * zones.len() as f64,
        )
    };
    let mut surpluses: BTreeMap<_, _> = shares.iter().map(surplus).collect();
    let mut loans = Vec::new();
    loop {
        let all = || surpluses.iter().map(|(zone, surplus)| (*zone, *surplus));
        let extremes = all()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .zip(all().min_by(|a, b| a.1.total_cmp(&b.1)));
        let Some(((from, most), (to, least))) = extremes else {
            return loans;
        };
        if most.min(-least) < 0.5 || most.max(-least) < 1.0 {
            return loans;
        }
        surpluses.extend([(from, most - 1.0), (to, least + 1.0)]);
        loans.push((from, to));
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
                let shares: Shares = names.iter().cloned().zip(cpus.map(|cpu| f64::from(cpu) / total)).collect();
                let endpoint = |home: &usize| Endpoint { zone: Some(names[*home].clone()), ..Endpoint::default() };
                let mut endpoints: Vec<_> = homes.iter().map(endpoint).collect();
                prop_assume!(in_proportion(&mut Vec::from_iter(&mut endpoints), &shares).is_ok());
                for (zone, share) in &shares {
                    let serving = endpoints.iter().filter(|it| it.hints == hints(Some(zone), None)).count();
                    prop_assert!((serving as f64 - share * homes.len() as f64).abs() <= 1.0 + 1e-9);
                }
                let first = endpoints.clone();
                in_proportion(&mut Vec::from_iter(&mut endpoints), &shares).unwrap();
                prop_assert_eq!(endpoints, first);
            }
        }
}
