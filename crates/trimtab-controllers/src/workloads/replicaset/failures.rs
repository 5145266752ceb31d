//! Slows down the replacement of pods that keep failing at once, such as those that a node refuses.
//!
//! Each such replica has a backoff of its own, which passes from a pod to its replacement. The others never wait.

use std::time::Duration;

use trimtab_api::{Meta, Str, Time, Uid, collections::HashSet};
use trimtab_runtime::{
    client::Verb,
    plan::Plan,
    record::{Notice, Subject},
    view::Ref,
};

use crate::views::pod::{Phase, Pod, is_active};

/// A pod that fails later than this did run, and its failure starts no streak.
const YOUNG: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

/// After a restart there is no streak: the first failure is replaced at once, and the next ones back off anew.
#[derive(Debug, Default, PartialEq)]
pub struct Failures {
    /// The young failed pods that have been counted, sorted.
    counted: Vec<Uid>,
    /// The replicas whose last pod failed, earliest `resume` first.
    waiting: Vec<Streak>,
    /// The replicas whose replacement has neither failed nor proved itself yet.
    replaced: Vec<Streak>,
}

/// The failures in a row of one replica.
#[derive(Debug, Clone, PartialEq)]
struct Streak {
    /// Its latest pod.
    pod: Str,
    /// How many times in a row the replacement failed too.
    rounds: u32,
    resume: Time,
    generation: i64,
    announced: bool,
}

impl Failures {
    /// `missing` is how many pods the set lacks.
    pub(super) fn observe(&mut self, plan: &Plan, set: &Meta, pods: &[Ref<Pod>], missing: usize) {
        let now = plan.now();
        self.waiting
            .retain(|streak| streak.generation == set.generation());
        self.replaced
            .retain(|streak| streak.generation == set.generation());
        self.note_replacements(plan);

        let young = pods
            .iter()
            .filter(|pod| pod.meta.is_controlled_by(set) && now.since(pod.meta.created()) < YOUNG);
        // A pod that is deleted ends as Failed too, whatever its health was.
        let failed = young
            .clone()
            .filter(|pod| pod.phase == Phase::Failed && !pod.meta.is_deleting());
        for pod in failed
            .clone()
            .filter(|pod| self.counted.binary_search(pod.meta.uid()).is_err())
        {
            let earlier = self
                .replaced
                .iter()
                .find(|streak| streak.pod == *pod.meta.name());
            let rounds = earlier.map_or(0, |streak| streak.rounds.saturating_add(1));
            let resume = now + LONGEST_PAUSE.min(Duration::from_secs((1 << rounds.min(16)) / 2));
            let pod = pod.meta.name().clone();
            self.waiting.push(Streak {
                pod,
                rounds,
                resume,
                generation: set.generation(),
                announced: false,
            });
        }
        self.counted = failed.map(|pod| pod.meta.uid().clone()).collect();
        self.counted.sort();

        if !self.replaced.is_empty() {
            let unproved = young.filter(|pod| is_active(pod) && !pod.is_ready());
            let unproved: HashSet<&Str> = unproved.map(|pod| pod.meta.name()).collect();
            self.replaced
                .retain(|streak| unproved.contains(&streak.pod));
        }
        self.waiting.sort_by_key(|streak| streak.resume);
        self.waiting
            .drain(..self.waiting.len().saturating_sub(missing));
    }

    /// Hands the pods that were just made to the replicas whose wait was over.
    fn note_replacements(&mut self, plan: &Plan) {
        let due = self
            .waiting
            .partition_point(|streak| streak.resume <= plan.now());
        let made = plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.verb == Verb::Create && outcome.result.is_ok());
        let is_known = |name: &Str| {
            self.waiting
                .iter()
                .chain(&self.replaced)
                .any(|streak| streak.pod == *name)
        };
        let names: Vec<_> = made
            .map(|outcome| &outcome.key.name)
            .filter(|name| !is_known(name))
            .take(due)
            .collect();
        let streaks = self.waiting.drain(..names.len());
        self.replaced
            .extend(streaks.zip(names).map(|(streak, name)| Streak {
                pod: name.clone(),
                ..streak
            }));
    }

    /// How many of the missing pods have to wait.
    pub(super) fn held_back(&mut self, plan: &mut Plan, owner: &Subject) -> usize {
        let due = self
            .waiting
            .partition_point(|streak| streak.resume <= plan.now());
        let held = &mut self.waiting[due..];
        if let Some(next) = held.first() {
            plan.wake_at(next.resume);
        }
        if !plan.is_follow_up() && held.iter().any(|streak| !streak.announced) {
            for streak in held.iter_mut() {
                streak.announced = true;
            }
            let message =
                "Pods keep failing right after they are created; replacing them more slowly";
            plan.notice(Notice::warning(owner.clone(), "FailedPodBackOff", message));
        }
        held.len()
    }
}
