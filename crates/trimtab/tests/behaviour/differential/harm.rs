//! What counts as a difference. In each pair, Go's value is the first.

use std::collections::BTreeSet;
use std::fmt;

use super::facts::Facts;
use super::ledger::Tally;
use super::scenario::{Refusal, Step};
use crate::support::*;

/// How much longer than Go's a step may take, on a machine where both wait for a core.
const SLACK: Duration = Duration::from_secs(10);

/// A step, and what came of it.
pub struct Observed {
    pub step: Step,
    /// The spell that was on, or that the step ended.
    pub refusal: Option<Refusal>,
    /// At the end of a spell, whether each manager resumed its work in time.
    pub resumed: Option<[bool; 2]>,
    pub tallies: [Tally; 2],
    pub claims_deleted: [BTreeSet<String>; 2],
    pub facts: [Facts; 2],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Measure {
    FewestReadyPods,
    PodsDeleted,
    ClaimsDeleted,
    EvictionsAllowed,
    Resumed,
    TimeToConverge,
    /// One of the facts about the objects, at the end of a step.
    Fact(String),
}

#[derive(Debug)]
pub struct Difference {
    pub measure: Measure,
    pub go: String,
    pub trimtab: String,
}

impl Observed {
    pub fn fact(&self, key: &str) -> [&str; 2] {
        self.facts
            .each_ref()
            .map(|facts| facts.get(key).map_or("", String::as_str))
    }

    pub fn in_spell(&self) -> bool {
        self.refusal.is_some() && self.resumed.is_none()
    }

    pub fn pods_agree(&self) -> bool {
        self.facts[0].get("pods") == self.facts[1].get("pods")
    }
}

pub fn compare(now: &Observed, before: Option<&Observed>) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut check =
        |worse: bool, measure: Measure, go: &dyn fmt::Debug, trimtab: &dyn fmt::Debug| {
            if worse {
                found.push(Difference {
                    measure,
                    go: format!("{go:?}"),
                    trimtab: format!("{trimtab:?}"),
                });
            }
        };
    let [go, trimtab] = &now.claims_deleted;
    check(!trimtab.is_subset(go), Measure::ClaimsDeleted, go, trimtab);
    if let Some([go, trimtab]) = now.resumed {
        check(go && !trimtab, Measure::Resumed, &go, &trimtab);
    }

    if let Some(before) = before.filter(|before| !before.pods_agree()) {
        // After a listed difference the two began with different pods, so only falling behind counts.
        let [go, trimtab] = now.tallies.each_ref().map(|tally| tally.ready_at_end);
        let was_behind = before.tallies[1].ready_at_end < before.tallies[0].ready_at_end;
        check(
            trimtab < go && !was_behind,
            Measure::FewestReadyPods,
            &go,
            &trimtab,
        );
        if !now.pods_agree() && !matches!(now.step, Step::Delete(_)) {
            return found;
        }
    } else {
        let [go, trimtab] = &now.tallies;
        // There pods come back while others are evicted, and the lowest count is chance.
        let racy = now.step == Step::EvictTwo;
        check(
            !racy && trimtab.fewest_ready < go.fewest_ready,
            Measure::FewestReadyPods,
            &go.fewest_ready,
            &trimtab.fewest_ready,
        );
        check(
            trimtab.pods_deleted.len() > go.pods_deleted.len(),
            Measure::PodsDeleted,
            &go.pods_deleted,
            &trimtab.pods_deleted,
        );
        let [allowed_by_go, allowed] = [go.evictions_allowed, trimtab.evictions_allowed];
        check(
            allowed != allowed_by_go,
            Measure::EvictionsAllowed,
            &allowed_by_go,
            &allowed,
        );
        let late = trimtab.time_to_converge > go.time_to_converge + SLACK;
        check(
            late,
            Measure::TimeToConverge,
            &go.time_to_converge,
            &trimtab.time_to_converge,
        );
    }

    // How far a manager's bookkeeping gets before a refusal stops it is no harm. It is compared when the spell ends.
    let is_bookkeeping = |key: &str| key.contains(" status.") || key == "claims' owners";
    let keys: BTreeSet<_> = now.facts.iter().flat_map(Facts::keys).collect();
    for key in keys
        .into_iter()
        .filter(|key| !(now.in_spell() && is_bookkeeping(key)))
    {
        let [go, trimtab] = now.fact(key);
        check(go != trimtab, Measure::Fact(key.clone()), &go, &trimtab);
    }
    found
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}: Go {}, trimtab {}",
            self.measure, self.go, self.trimtab
        )
    }
}
