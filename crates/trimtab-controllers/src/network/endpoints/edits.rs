//! Plans the Endpoints of a large Service from its [`Ledger`]. The entries of pods that have not
//! changed are copied as they are.

use std::{borrow::Cow, collections::BTreeSet};

use trimtab_api::{
    Str,
    meta::{ANNOTATIONS, LABELS},
    wire::{self, Message, Path, Wire},
};
use trimtab_runtime::plan::{Plan, Update};

use super::{
    ledger::{Ledger, NOT_READY, READY, TARGET},
    publish::{self, Backend},
};
use crate::{
    network::{
        entries::{self, EncodedList, Entry, LIST},
        paced,
        subsets::CAPACITY,
    },
    views::endpoints::{Address, Port, Subset},
};

const SUBSETS: Path<EncodedList<Subset>> = EncodedList::path("subsets");
/// The ports of a subset.
const PORTS_FIELD: u32 = 3;
const PORTS: Path<Vec<Port>> = Path::new("ports", &[PORTS_FIELD]);
/// The field of an address by which a list is sorted.
const IP: u32 = 1;

/// The entries of a subset, sorted into those that are right and those that are not.
#[derive(Default)]
struct Comparison<'a> {
    ready: Vec<Entry<'a>>,
    not_ready: Vec<Entry<'a>>,
    /// The pods whose entries are wrong.
    outdated: BTreeSet<Str>,
    /// Those of them that are to have another.
    changed: Vec<(Str, Backend)>,
    /// Whether an address goes or stops being ready.
    takes_traffic_away: bool,
    had_ready: bool,
}

/// Plans for the pending and the unlisted pods alone. Returns `None`, with the plan untouched, if
/// that will not do: there is not just one subset with the ports of all pods, a pod is listed
/// twice, an address is of no pod, or something is unreadable.
pub fn plan_changes(ledger: &mut Ledger, plan: &mut Plan) -> Option<()> {
    if ledger.has_address_of_no_pod() {
        return None;
    }
    let endpoints = ledger.endpoints.clone()?;
    let encoded = endpoints.encoded().ok()?;
    let annotations = ANNOTATIONS.get(&encoded).ok()?;
    let [subset] = entries::of(&encoded, LIST).ok()?[..] else {
        return None;
    };
    let mut ports = PORTS.get(subset).ok()?;
    ports.sort();
    if ledger.common_ports()? != ports {
        return None;
    }
    let found = compare(ledger, subset)?;
    ledger.pending.clone_from(&found.outdated);
    let ledger = &*ledger;

    let changed = |ready: bool| {
        let changed = found.changed.iter();
        changed.filter_map(move |(pod, backend)| (backend.ready == ready).then_some(pod))
    };
    let all_ready = found.ready.len() + changed(true).count() + ledger.unlisted_ready.len();
    let all_not_ready =
        found.not_ready.len() + changed(false).count() + ledger.unlisted_not_ready.len();
    let truncated = all_ready + all_not_ready > CAPACITY;
    let ready = all_ready.min(CAPACITY);
    let not_ready = all_not_ready.min(CAPACITY - ready);

    let labels = publish::labels(&ledger.service);
    let same_addresses = found.outdated.is_empty()
        && (found.ready.len(), found.not_ready.len()) == (ready, not_ready);
    if same_addresses
        && publish::has_right_mark(&annotations, truncated)
        && *endpoints.meta.labels() == labels
    {
        return Some(());
    }

    let mut edited = Vec::with_capacity(subset.len());
    let newcomers = changed(true).chain(&ledger.unlisted_ready);
    for entry in fill(ledger, &found.ready, newcomers, ready) {
        wire::put_bytes(READY, &entry, &mut edited);
    }
    let newcomers = changed(false).chain(&ledger.unlisted_not_ready);
    for entry in fill(ledger, &found.not_ready, newcomers, not_ready) {
        wire::put_bytes(NOT_READY, &entry, &mut edited);
    }
    ports.put(PORTS_FIELD, &mut edited);
    let mut subsets = EncodedList::default();
    subsets.push(&edited);

    // Over capacity, a pod may have been unlisted for long, and is not what triggered this write.
    let unlisted = ledger.unlisted_ready.iter();
    let unlisted = unlisted.chain(&ledger.unlisted_not_ready);
    let triggers = found.changed.iter().map(|(pod, _)| pod);
    let triggers = triggers.chain(unlisted.take_while(|_| !truncated));
    let trigger = triggers.filter_map(|pod| ledger.pods.get(pod)?.ready_changed);
    let annotations = publish::annotations(&annotations, trigger.min(), truncated);
    let update = Update::of(&endpoints)
        .set(LABELS, labels)
        .set(ANNOTATIONS, annotations)
        .set(SUBSETS, subsets)
        .because(publish::reason(ready, not_ready))
        .on_failure(publish::update_failure(&endpoints));
    let urgent = found.takes_traffic_away || (!found.had_ready && ready > 0);
    plan.write(paced(update, urgent));
    Some(())
}

/// Only the entries of pending pods are decoded.
fn compare<'a>(ledger: &Ledger, subset: &'a [u8]) -> Option<Comparison<'a>> {
    if ledger.pending.iter().any(|pod| ledger.is_listed_twice(pod)) {
        return None;
    }
    let mut found = Comparison::default();
    let mut unseen = ledger.pending.len();
    // The shorter list comes first, since the search ends with the last pending pod.
    for (list, ready) in [(NOT_READY, false), (READY, true)] {
        let mut right = Vec::new();
        for entry in entries::of(subset, list).ok()? {
            found.had_ready |= ready;
            if unseen > 0
                && let Some(pod) = ledger.pending.get(&*entries::pod_name(entry, TARGET))
            {
                unseen -= 1;
                let mut address = Address::decode(entry).ok()?;
                if let Some(target) = &mut address.target {
                    target.resource_version = Str::default();
                }
                let wanted = ledger.backend(pod);
                let same_address = wanted.as_ref().filter(|it| it.address == address);
                let wanted_ready = same_address.map(|backend| backend.ready);
                if wanted_ready != Some(ready) {
                    found.takes_traffic_away |= wanted_ready != Some(true);
                    found.outdated.insert(pod.clone());
                    found.changed.extend(wanted.map(|it| (pod.clone(), it)));
                    continue;
                }
            }
            right.push(entry);
        }
        if ready {
            found.ready = right;
        } else {
            found.not_ready = right;
        }
    }
    Some(found)
}

/// A list of `size` entries: those that are `listed` first, then the `newcomers`. A sorted list
/// stays sorted.
fn fill<'a, 'b>(
    ledger: &Ledger,
    listed: &[Entry<'a>],
    newcomers: impl Iterator<Item = &'b Str>,
    size: usize,
) -> Vec<Cow<'a, [u8]>> {
    let mut list: Vec<_> = listed.iter().take(size).copied().map(Cow::from).collect();
    let newcomers = newcomers.take(size - list.len());
    for Backend { address, .. } in newcomers.filter_map(|pod| ledger.backend(pod)) {
        let position = list.partition_point(|entry| {
            wire::find(entry, &[IP]).unwrap_or_default() <= address.ip.as_bytes()
        });
        list.insert(position, address.encode().into());
    }
    list
}
