//! The backoffs of a ReplicaSet's pods, which pass from a failed pod to its replacement.

use std::time::Duration;

use trimtab_api::{Meta, Str, Time, Uid, collections::HashSet};
use trimtab_runtime::{
    client::Verb,
    plan::Plan,
    record::{Notice, Subject},
    view::Ref,
};

use super::{PodBackoff, SHORT_CAP_SECONDS};
use crate::views::pod::{Phase, Pod, is_active};

/// A pod that fails later than this did run, and its failure starts no backoff.
const YOUNG: Duration = Duration::from_secs(60);

/// A ReplicaSet's failed pods stay, so what is delayed is the creation of their replacements.
#[derive(Debug, Default, PartialEq)]
pub struct ReplicaBackoffs {
    /// The young failed pods that have been counted, sorted.
    counted: Vec<Uid>,
    /// The replicas whose last pod failed, sorted by the end of their backoff.
    waiting: Vec<Replica>,
    /// The replicas whose replacement has neither failed nor become ready yet.
    replaced: Vec<Replica>,
}

#[derive(Debug, PartialEq)]
struct Replica {
    /// The name of its latest pod.
    pod: Str,
    backoff: PodBackoff<SHORT_CAP_SECONDS>,
    /// Whether an event has told of this backoff.
    announced: bool,
}

impl ReplicaBackoffs {
    /// Takes in the pods as they are now. `missing` is how many pods the set lacks.
    pub fn observe(&mut self, plan: &Plan, set: &Meta, pods: &[Ref<Pod>], missing: usize) {
        let now = plan.now();
        self.waiting
            .retain(|replica| replica.backoff.applies_to(set));
        self.replaced
            .retain(|replica| replica.backoff.applies_to(set));
        self.note_replacements(plan);

        let young: Vec<_> = pods
            .iter()
            .filter(|pod| pod.meta.is_controlled_by(set) && now.since(pod.meta.created()) < YOUNG)
            .collect();
        self.note_failures(set, &young, now);
        self.forget_recovered(&young);

        // No more replicas can wait than pods are missing.
        self.waiting.sort_by_key(|replica| replica.backoff.ends());
        self.waiting
            .drain(..self.waiting.len().saturating_sub(missing));
    }

    /// How many of the missing pods have to wait.
    pub fn held_back(&mut self, plan: &mut Plan, owner: &Subject) -> usize {
        let due = self.count_due(plan.now());
        let held = &mut self.waiting[due..];
        if let Some(next) = held.first() {
            plan.wake_at(next.backoff.ends());
        }
        if !plan.is_follow_up() && held.iter().any(|replica| !replica.announced) {
            for replica in &mut *held {
                replica.announced = true;
            }
            let message =
                "Pods keep failing right after they are created; replacing them more slowly";
            plan.notice(Notice::warning(owner.clone(), "FailedPodBackOff", message));
        }
        held.len()
    }

    /// How many of the waiting replicas are at the end of their backoff.
    fn count_due(&self, now: Time) -> usize {
        self.waiting
            .partition_point(|replica| replica.backoff.ends() <= now)
    }

    /// Hands the pods that were just created to the replicas whose wait was over.
    fn note_replacements(&mut self, plan: &Plan) {
        let is_known = |name: &Str| {
            let mut replicas = self.waiting.iter().chain(&self.replaced);
            replicas.any(|replica| replica.pod == *name)
        };
        let created: Vec<_> = plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.verb == Verb::Create && outcome.result.is_ok())
            .map(|outcome| &outcome.key.name)
            .filter(|name| !is_known(name))
            .take(self.count_due(plan.now()))
            .collect();
        for (mut replica, name) in self.waiting.drain(..created.len()).zip(created) {
            replica.pod = name.clone();
            self.replaced.push(replica);
        }
    }

    /// Starts a backoff for each pod that has newly failed.
    fn note_failures(&mut self, set: &Meta, young: &[&Ref<Pod>], now: Time) {
        let counted_before = std::mem::take(&mut self.counted);
        for pod in young {
            // A pod that is deleted ends as Failed too, whatever its health was.
            if pod.phase != Phase::Failed || pod.meta.is_deleting() {
                continue;
            }
            self.counted.push(pod.meta.uid().clone());
            if counted_before.binary_search(pod.meta.uid()).is_ok() {
                continue;
            }
            let name = pod.meta.name();
            let backoff = match self.replaced.iter().find(|replica| replica.pod == *name) {
                Some(replica) => replica.backoff.next(now),
                None => PodBackoff::first(set, now),
            };
            self.waiting.push(Replica {
                pod: name.clone(),
                backoff,
                announced: false,
            });
        }
        self.counted.sort();
    }

    /// Keeps track only of the replacements that are still starting.
    fn forget_recovered(&mut self, young: &[&Ref<Pod>]) {
        if self.replaced.is_empty() {
            return;
        }
        let starting: HashSet<&Str> = young
            .iter()
            .filter(|pod| is_active(pod) && !pod.is_ready())
            .map(|pod| pod.meta.name())
            .collect();
        self.replaced
            .retain(|replica| starting.contains(&replica.pod));
    }
}
