//! Slows the replacement of pods that keep ending in one place: on a DaemonSet's node, or at a StatefulSet's ordinal.

use std::time::Duration;

use trimtab_api::{Meta, Str, Time, Uid, collections::HashMap};
use trimtab_runtime::plan::Plan;

use crate::views::pod::Pod;

const FIRST_DELAY: Duration = Duration::from_secs(1);

/// No delay is longer than `LONGEST` seconds. A restart forgets it all, which costs one quick replacement per place.
#[derive(Debug, Default, PartialEq)]
pub struct Respawns<const LONGEST: u64>(HashMap<Str, Last>);

#[derive(Debug, PartialEq)]
struct Last {
    pod: Uid,
    generation: i64,
    cleared: Time,
    delay: Duration,
}

impl<const LONGEST: u64> Respawns<LONGEST> {
    const LONGEST_DELAY: Duration = Duration::from_secs(LONGEST);

    /// Whether the ended `pod` may be cleared away now. The first may; each after it waits twice as long, until the
    /// owner's spec changes or the place has been calm for a long time.
    pub fn allows(&mut self, plan: &mut Plan, owner: &Meta, place: &Str, pod: &Meta) -> bool {
        let now = plan.now();
        let generation = owner.generation();
        let delay = match self
            .0
            .get(place)
            .filter(|last| Self::counts(last, generation, now))
        {
            None => FIRST_DELAY,
            Some(last) if last.pod == *pod.uid() => return true,
            Some(last) if now < last.cleared + last.delay => {
                plan.wake_at(last.cleared + last.delay);
                let reason = format!("a backoff of {:?}, since its pods keep ending", last.delay);
                plan.wait(reason, [(Pod::KIND, pod.key())]);
                return false;
            }
            Some(last) => Self::LONGEST_DELAY.min(last.delay * 2),
        };
        self.0.insert(
            place.clone(),
            Last {
                pod: pod.uid().clone(),
                generation,
                cleared: now,
                delay,
            },
        );
        true
    }

    pub fn forget_calm_places(&mut self, owner: &Meta, now: Time) {
        self.0
            .retain(|_, last| Self::counts(last, owner.generation(), now));
    }

    fn counts(last: &Last, generation: i64, now: Time) -> bool {
        last.generation == generation && now.since(last.cleared) <= Self::LONGEST_DELAY * 2
    }
}
