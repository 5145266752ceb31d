//! The backoffs of pods that have a slot: a DaemonSet's node, or a StatefulSet's ordinal.

use std::time::Duration;

use trimtab_api::{Meta, Str, Time, Uid, collections::HashMap};
use trimtab_runtime::plan::Plan;

use super::PodBackoff;
use crate::views::pod::Pod;

/// An ended pod occupies its slot, so delaying its deletion delays its replacement.
#[derive(Debug, Default, PartialEq)]
pub struct SlotBackoffs<const CAP_SECONDS: u64>(HashMap<Str, LastDeletion<CAP_SECONDS>>);

#[derive(Debug, PartialEq)]
struct LastDeletion<const CAP_SECONDS: u64> {
    pod: Uid,
    /// What the slot's next pod has to wait for if it ends too. It runs from this deletion.
    next: PodBackoff<CAP_SECONDS>,
}

impl<const CAP_SECONDS: u64> LastDeletion<CAP_SECONDS> {
    fn still_counts(&self, owner: &Meta, now: Time) -> bool {
        let forgotten_after = Duration::from_secs(2 * CAP_SECONDS);
        self.next.applies_to(owner) && now.since(self.next.since) <= forgotten_after
    }
}

impl<const CAP_SECONDS: u64> SlotBackoffs<CAP_SECONDS> {
    /// Whether the ended `pod` may be deleted now. If not, the plan waits until it may.
    pub fn may_delete(&mut self, plan: &mut Plan, owner: &Meta, slot: &Str, pod: &Meta) -> bool {
        let now = plan.now();
        let last = self
            .0
            .get(slot)
            .filter(|last| last.still_counts(owner, now));
        let backoff = match last {
            // Its delete is being tried again.
            Some(last) if last.pod == *pod.uid() => return true,
            Some(last) => last.next,
            None => PodBackoff::first(owner, now),
        };
        if now < backoff.ends() {
            let delay = backoff.delay();
            let reason = format!("a backoff of {delay:?}, since its pods keep ending");
            plan.wake_at(backoff.ends());
            plan.wait(reason, [(Pod::KIND, pod.key())]);
            return false;
        }
        let deletion = LastDeletion {
            pod: pod.uid().clone(),
            next: backoff.next(now),
        };
        self.0.insert(slot.clone(), deletion);
        true
    }

    /// Drops the slots in which no pod has ended for a long time, or since the spec changed.
    pub fn forget_expired(&mut self, owner: &Meta, now: Time) {
        self.0.retain(|_, last| last.still_counts(owner, now));
    }
}
