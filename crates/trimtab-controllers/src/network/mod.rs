//! The controllers that say where a Service's traffic goes.

pub mod endpoint_slice;
pub mod endpoints;
pub mod mirroring;
pub mod service_cidr;

mod backends;
mod entries;
mod handover;
mod leftovers;
mod packing;
mod slices;
mod subsets;
#[cfg(test)]
mod test_pods;

use std::time::Duration;

use trimtab_api::{Map, Str, Time};
use trimtab_runtime::{cache::Tracker, internal::WriteExt, plan::Write, queue::Backoff, view::Ref};

use crate::{setup::Start, views::service::Service};

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("endpoints-controller", endpoints::start),
    ("endpointslice-controller", endpoint_slice::start),
    ("endpointslice-mirroring-controller", mirroring::start),
    ("service-cidr-controller", service_cidr::start),
];

const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
const HEADLESS: &str = "service.kubernetes.io/headless";
/// Marks Endpoints that serve as a lock.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

/// What follows a Service's write within this time goes out together, unless it is urgent.
const WINDOW: Duration = Duration::from_secs(1);

/// From this many pods on, a Service is planned by its changes. For a smaller one that saves too
/// little to be worth the memory.
const LARGE: usize = 64;
/// It is planned in full again below this many, so that one pod does not switch it to and fro.
const SMALL: usize = LARGE / 2;

/// An urgent write is never held back, but it opens a window for those behind it.
fn paced(write: Write, urgent: bool) -> Write {
    if urgent {
        write.coalesced(Duration::ZERO).urgent()
    } else {
        write.coalesced(WINDOW)
    }
}

/// The name of each object that has changed, and its version now.
fn newest<V>(tracker: &Tracker<V>) -> impl Iterator<Item = (Str, Option<Ref<V>>)> + use<V> {
    tracker.take().into_iter().filter_map(|change| {
        let name = change.new.as_ref().or(change.old.as_ref())?.meta.name();
        Some((name.clone(), change.new))
    })
}

/// A Service that loses an endpoint does not wait for a worker that writes another's.
fn workers_for_removals(workers: usize) -> usize {
    workers.saturating_mul(2)
}

fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(20), Duration::from_secs(100))
}

fn with_trigger_time(annotations: &Map, time: Option<Time>) -> Map {
    match time {
        Some(time) => annotations.with(TRIGGER_TIME, time.to_string()),
        None => annotations.without(TRIGGER_TIME),
    }
}

fn with_headless_label(labels: &Map, service: &Service) -> Map {
    if service.is_headless() {
        labels.with(HEADLESS, "")
    } else {
        labels.without(HEADLESS)
    }
}

/// Whether each of two pods is listed and ready, before and after a change, and whether that is
/// urgent.
#[cfg(test)]
type UrgencyCase = ([Option<bool>; 2], [Option<bool>; 2], bool);

#[cfg(test)]
const URGENCY: [UrgencyCase; 7] = [
    ([Some(true), None], [Some(true), Some(false)], false),
    ([Some(true), Some(false)], [Some(true), Some(true)], false),
    ([Some(false), None], [Some(false), Some(false)], false),
    ([Some(false), None], [Some(true), None], true),
    ([Some(true), Some(true)], [Some(true), Some(false)], true),
    ([Some(true), Some(true)], [Some(true), None], true),
    ([Some(true), Some(false)], [Some(true), None], true),
];
