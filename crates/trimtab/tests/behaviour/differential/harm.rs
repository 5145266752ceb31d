//! What counts as a difference. In each pair, upstream's value is the first.

use std::collections::BTreeSet;
use std::fmt;

use super::facts::Facts;
use super::scenario::{Refusal, Step};
use super::tracker::StepCounts;
use crate::support::*;

/// How much longer than upstream's a step may take, on a machine where both wait for a core.
const SLACK: Duration = Duration::from_secs(10);

/// A step, and what came of it.
pub struct Observed {
    pub step: Step,
    /// The refusal that was in force, or that the step ended.
    pub refusal: Option<Refusal>,
    /// At the end of a refusal, whether each manager resumed its work in time.
    pub resumed: Option<[bool; 2]>,
    pub counts: [StepCounts; 2],
    pub claims_deleted: [BTreeSet<String>; 2],
    pub facts: [Facts; 2],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Criterion {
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
    pub criterion: Criterion,
    pub upstream: String,
    pub trimtab: String,
}

impl Observed {
    pub fn fact(&self, key: &str) -> [&str; 2] {
        self.facts
            .each_ref()
            .map(|facts| facts.get(key).map_or("", String::as_str))
    }

    pub fn is_refusing(&self) -> bool {
        self.refusal.is_some() && self.resumed.is_none()
    }

    pub fn pods_agree(&self) -> bool {
        self.facts[0].get("pods") == self.facts[1].get("pods")
    }
}

pub fn compare(now: &Observed, before: Option<&Observed>) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut check =
        |worse: bool, criterion: Criterion, upstream: &dyn fmt::Debug, trimtab: &dyn fmt::Debug| {
            if worse {
                found.push(Difference {
                    criterion,
                    upstream: format!("{upstream:?}"),
                    trimtab: format!("{trimtab:?}"),
                });
            }
        };
    let [upstream, trimtab] = &now.claims_deleted;
    check(
        !trimtab.is_subset(upstream),
        Criterion::ClaimsDeleted,
        upstream,
        trimtab,
    );
    if let Some([upstream, trimtab]) = now.resumed {
        check(
            upstream && !trimtab,
            Criterion::Resumed,
            &upstream,
            &trimtab,
        );
    }

    if let Some(before) = before.filter(|before| !before.pods_agree()) {
        // After a listed difference the two began with different pods, so only falling behind
        // counts.
        let [upstream, trimtab] = now.counts.each_ref().map(|counts| counts.ready_at_end);
        let was_behind = before.counts[1].ready_at_end < before.counts[0].ready_at_end;
        check(
            trimtab < upstream && !was_behind,
            Criterion::FewestReadyPods,
            &upstream,
            &trimtab,
        );
        if !now.pods_agree() && !matches!(now.step, Step::Delete(_)) {
            return found;
        }
    } else {
        let [upstream, trimtab] = &now.counts;
        // In that step pods come back while others are evicted, so the lowest count is chance.
        let racy = now.step == Step::EvictTwo;
        check(
            !racy && trimtab.fewest_ready < upstream.fewest_ready,
            Criterion::FewestReadyPods,
            &upstream.fewest_ready,
            &trimtab.fewest_ready,
        );
        check(
            trimtab.pods_deleted.len() > upstream.pods_deleted.len(),
            Criterion::PodsDeleted,
            &upstream.pods_deleted,
            &trimtab.pods_deleted,
        );
        let [allowed_by_upstream, allowed] =
            [upstream.evictions_allowed, trimtab.evictions_allowed];
        check(
            allowed != allowed_by_upstream,
            Criterion::EvictionsAllowed,
            &allowed_by_upstream,
            &allowed,
        );
        let late = trimtab.time_to_converge > upstream.time_to_converge + SLACK;
        check(
            late,
            Criterion::TimeToConverge,
            &upstream.time_to_converge,
            &trimtab.time_to_converge,
        );
    }

    // How far a manager's bookkeeping gets before a refusal stops it is no harm. It is compared
    // when the refusal ends.
    let is_bookkeeping = |key: &str| key.contains(" status.") || key == "claims' owners";
    let keys: BTreeSet<_> = now.facts.iter().flat_map(Facts::keys).collect();
    for key in keys
        .into_iter()
        .filter(|key| !(now.is_refusing() && is_bookkeeping(key)))
    {
        let [upstream, trimtab] = now.fact(key);
        check(
            upstream != trimtab,
            Criterion::Fact(key.clone()),
            &upstream,
            &trimtab,
        );
    }
    found
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}: upstream {}, trimtab {}",
            self.criterion, self.upstream, self.trimtab
        )
    }
}
