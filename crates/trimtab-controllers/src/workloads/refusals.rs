//! Keeps a create that is refused in one slot from holding up the others. A slot is a DaemonSet's
//! node, a StatefulSet's ordinal or a Job's index.
//!
//! Creates go out in slow start, which ends at its first failure. If a webhook always refuses the
//! first slot, the others would never be tried. So the slots that were refused go last.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use trimtab_api::{Key, Str, Time, collections::HashMap};
use trimtab_runtime::{
    Error,
    client::Verb,
    plan::{Outcome, Plan},
};

/// After a refusal, a slot that was never tried waits no longer than this for its first try.
const UNTRIED_SLOT_DELAY: Duration = Duration::from_secs(1);

/// When each slot was last refused. After a restart each is simply tried again.
#[derive(Debug, Default, PartialEq)]
pub struct RefusedSlots(HashMap<Str, Time>);

/// Whether a create failed for a reason that may not hold in another slot. A quota is the same for
/// all, and what room it gets should go to the first in line.
pub fn is_slot_refusal(outcome: &Outcome) -> bool {
    let is_quota =
        |error: &Error| error.code() == Some(403) && error.to_string().contains(" quota: ");
    outcome.verb == Verb::Create && outcome.failure().is_some_and(|error| !is_quota(error))
}

/// A create that names no slot has a fixed name, which serves as one.
fn slot_or_name(slot: &str, key: &Key) -> Str {
    if slot.is_empty() {
        key.name.clone()
    } else {
        Str::new(slot)
    }
}

impl RefusedSlots {
    /// Takes in how the creates before this plan ended.
    pub fn observe(&mut self, plan: &Plan) {
        for outcome in plan.outcomes() {
            let slot = || slot_or_name(&outcome.slot, &outcome.key);
            if is_slot_refusal(outcome) {
                self.0.insert(slot(), plan.now());
            } else if outcome.verb == Verb::Create && outcome.result.is_ok() && !self.0.is_empty() {
                self.0.remove(&slot());
            }
        }
    }

    /// Puts first the slots that were never refused, and then those that were refused longest ago.
    /// Neighbours by name tend to be refused alike, so after a refusal the first group is shuffled.
    pub fn sort<T>(&self, items: &mut [T], slot_of: impl Fn(&T) -> Str) {
        if self.0.is_empty() {
            return;
        }
        items.sort_by_cached_key(|item| {
            let slot = slot_of(item);
            let mut shuffled = DefaultHasher::new();
            slot.as_str().hash(&mut shuffled);
            (self.0.get(&slot).copied(), shuffled.finish())
        });
    }

    /// Call this once the plan has its creates. If there are none, the refusals are forgotten. If
    /// one is for a slot that was not refused, it is tried soon, whatever the key's backoff.
    pub fn note_planned_creates(&mut self, plan: &mut Plan) {
        if self.0.is_empty() {
            return;
        }
        let slots: Vec<_> = plan
            .writes()
            .into_iter()
            .filter(|write| write.verb() == Verb::Create)
            .map(|create| slot_or_name(create.slot(), create.key()))
            .collect();
        let has_untried_slot = slots.iter().any(|slot| !self.0.contains_key(slot));
        if slots.is_empty() {
            *self = Self::default();
        } else if has_untried_slot && plan.outcomes().iter().any(is_slot_refusal) {
            plan.wake_in(UNTRIED_SLOT_DELAY);
        }
    }
}
