//! Attachments that a crashed leader may still be creating.
//!
//! Its create may land after the takeover. It would be for a node where a pod wanted the volume
//! before then.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Str, Time};
use trimtab_runtime::source::{Event, Subscription};

use super::{Snapshot, caches::AttachCaches};
use crate::storage::volume_id::VolumeId;

/// For how long a departure is remembered: longer than a Lease and a request last together.
const RETENTION: Duration = Duration::from_secs(120);
/// How long before the deadline the takeover is taken to have been. In truth it is 34 s, but the
/// API server's clock may be ahead of ours.
const SINCE_TAKEOVER: Duration = Duration::from_secs(30);

struct Departure {
    time: Time,
    volume: VolumeId,
    node: Str,
    pod_created: Time,
}

/// The pods that were deleted lately, before their volume was attached. A standby notes them
/// too.
pub struct Departures {
    recent: Arc<Mutex<VecDeque<Departure>>>,
    _subscription: Subscription,
}

impl Departures {
    pub fn follow(caches: &Arc<AttachCaches>) -> Self {
        let recent = Arc::new(Mutex::new(VecDeque::<Departure>::new()));
        let sink = recent.clone();
        let seen = caches.clone();
        let subscription = caches.pods.subscribe(move |event| {
            let Event::Delete(pod) = event else { return };
            if pod.claims.is_none() || pod.node.is_empty() {
                return;
            }
            let time = Time::now();
            let mut volumes = seen.of_pod(pod);
            volumes.retain(|volume| !seen.is_attached(volume, &pod.node));
            let mut recent = sink.lock();
            while recent
                .front()
                .is_some_and(|old| time.since(old.time) > RETENTION)
            {
                recent.pop_front();
            }
            recent.extend(volumes.into_iter().map(|volume| Departure {
                time,
                volume,
                node: pod.node.clone(),
                pod_created: pod.meta.created(),
            }));
        });
        Self {
            recent,
            _subscription: subscription,
        }
    }

    /// The nodes that such pods were on, each with the time when its pod was created.
    pub fn of(&self, volume: &VolumeId) -> Vec<(Str, Time)> {
        let recent = self.recent.lock();
        recent
            .iter()
            .filter(|it| it.volume == *volume)
            .map(|it| (it.node.clone(), it.pod_created))
            .collect()
    }
}

/// The nodes that the volume may yet be attached to by a leader whose writes can land until
/// `deadline`.
pub fn possible_holders(snapshot: &Snapshot, deadline: Time) -> impl Iterator<Item = &Str> {
    let present = snapshot
        .locations
        .iter()
        .filter_map(|location| Some((&location.name, location.users.first()?.meta.created())));
    let departed = snapshot
        .departed
        .iter()
        .map(|(node, created)| (node, *created));
    present
        .chain(departed)
        .filter(move |(_, created)| *created <= deadline - SINCE_TAKEOVER)
        .map(|(node, _)| node)
}
