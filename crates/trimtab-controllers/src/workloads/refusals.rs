//! Keeps a create that is refused in one place (a node, an ordinal or an index) from holding up the others.
//!
//! A slow start ends at its first failure. So the places that were refused go to its end.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use trimtab_api::{Key, Str, Time, collections::HashMap};
use trimtab_runtime::{
    client::Verb,
    plan::{Outcome, Plan},
};

/// No backoff keeps a place waiting longer than this for its first try.
const NEXT_PLACE: Duration = Duration::from_secs(1);

/// When each place was last refused. After a restart each is simply tried again.
#[derive(Debug, Default, PartialEq)]
pub struct Refusals(HashMap<Str, Time>);

/// Whether a create failed for a reason that may not hold elsewhere. A quota is the same for all, and what room it
/// gets should go to the first in line.
pub fn is_local_refusal(outcome: &Outcome) -> bool {
    let is_quota = |error: &trimtab_runtime::Error| {
        error.code() == Some(403) && error.to_string().contains(" quota: ")
    };
    outcome.verb == Verb::Create && outcome.failure().is_some_and(|error| !is_quota(error))
}

/// The place of a create is its slot, or else its name.
fn place<'a>(slot: &'a str, key: &'a Key) -> &'a str {
    if slot.is_empty() { &key.name } else { slot }
}

impl Refusals {
    /// Takes in how the creates before this plan ended.
    pub fn observe(&mut self, plan: &Plan) {
        for outcome in plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.verb == Verb::Create)
        {
            let place = || Str::new(place(&outcome.slot, &outcome.key));
            if is_local_refusal(outcome) {
                self.0.insert(place(), plan.now());
            } else if outcome.result.is_ok() && !self.0.is_empty() {
                self.0.remove(&place());
            }
        }
    }

    /// Puts first the places that were never refused, and then those that were refused longest ago. Neighbours by name
    /// tend to share their fate, so after a refusal the first group is shuffled.
    pub fn sort<T>(&self, items: &mut [T], place: impl Fn(&T) -> Str) {
        if self.0.is_empty() {
            return;
        }
        items.sort_by_cached_key(|item| {
            let place = place(item);
            let mut shuffled = DefaultHasher::new();
            place.as_str().hash(&mut shuffled);
            (self.0.get(&place).copied(), shuffled.finish())
        });
    }

    /// Comes after the plan's creates.
    pub fn conclude(&mut self, plan: &mut Plan) {
        if self.0.is_empty() {
            return;
        }
        let creates = plan
            .writes()
            .into_iter()
            .filter(|write| write.verb() == Verb::Create);
        let places: Vec<_> = creates
            .map(|create| Str::new(place(create.slot(), create.key())))
            .collect();
        if places.is_empty() {
            *self = Self::default();
        } else if plan.outcomes().iter().any(is_local_refusal)
            && places.iter().any(|it| !self.0.contains_key(it))
        {
            plan.wake_in(NEXT_PLACE);
        }
    }
}
