//! Slows down the replacement of pods that keep failing at once, such as those that a node refuses.

use std::time::Duration;

use trimtab_api::{Meta, Time, Uid};
use trimtab_runtime::{
    client::Verb,
    plan::Plan,
    record::{Notice, Subject},
    view::Ref,
};

use crate::views::pod::{Phase, Pod};

/// A pod that fails later than this did run, and its failure starts no streak.
const YOUNG: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

/// After a restart there is no streak: the first failure is replaced at once, and the next ones back off anew.
#[derive(Debug, Default, PartialEq)]
pub struct Failures {
    /// The young failed pods that have been counted, sorted.
    counted: Vec<Uid>,
    streak: Option<Streak>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Streak {
    /// How many times in a row the replacements failed too.
    rounds: u32,
    resume: Time,
    generation: i64,
    replaced: bool,
    announced: bool,
}

impl Failures {
    pub(super) fn observe(&mut self, plan: &Plan, set: &Meta, pods: &[Ref<Pod>], healthy: bool) {
        let now = plan.now();
        self.streak
            .take_if(|streak| healthy || streak.generation != set.generation() || now > streak.resume + 2 * YOUNG);
        if let Some(streak) = &mut self.streak {
            streak.replaced |= plan.outcomes().iter().any(|it| it.verb == Verb::Create && it.result.is_ok());
        }
        let failed = pods.iter().filter(|pod| pod.phase == Phase::Failed && pod.meta.is_controlled_by(set));
        // A pod that is deleted ends as Failed too, whatever its health was.
        let young = failed.filter(|pod| !pod.meta.is_deleting() && now.since(pod.meta.created()) < YOUNG);
        let mut young: Vec<Uid> = young.map(|pod| pod.meta.uid().clone()).collect();
        young.sort();
        let news = young.iter().any(|uid| self.counted.binary_search(uid).is_err());
        self.counted = young;
        if news && self.streak.is_none_or(|streak| streak.replaced) {
            let rounds = self.streak.map_or(0, |streak| streak.rounds + 1);
            let pause = LONGEST_PAUSE.min(Duration::from_secs((1 << rounds.min(16)) / 2));
            let generation = set.generation();
            self.streak = Some(Streak { rounds, resume: now + pause, generation, replaced: false, announced: false });
        }
    }

    /// Whether missing pods have to wait.
    pub(super) fn holds_back(&mut self, plan: &mut Plan, owner: &Subject) -> bool {
        let Some(streak) = self.streak.as_mut().filter(|streak| plan.now() < streak.resume) else { return false };
        plan.wake_at(streak.resume);
        if !plan.is_follow_up() && !std::mem::replace(&mut streak.announced, true) {
            let message = "Pods keep failing right after they are created; replacing them more slowly";
            plan.notice(Notice::warning(owner.clone(), "FailedPodBackOff", message));
        }
        true
    }
}
