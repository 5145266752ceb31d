//! Turns a planner into a reconcile. The rules are in the module above.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{NewMeta, Str, Time, collections::HashMap};

use super::{
    Answer, Outcome, Plan, Planner, Read,
    naming::{Finding, Mutators, Naming},
    pending::PendingWrites,
    send::{Held, Sender, Tally},
};
use crate::{
    Error, Result,
    client::basis::{BASIS, Basis},
    controller::{Ending, HELD_UP_RECHECK, Run, Work},
    queue::{QueueKey, Verdict},
};

/// A planner that asks for new reads this many times in a row is going in circles.
const MAX_READ_ROUNDS: usize = 16;
/// How often one reconcile plans anew because its caches had to be verified.
const MAX_PLANS: usize = 5;
const READS_AT_ONCE: usize = 16;
/// A timer may fire a little early by the wall clock, and must not spin then.
const SHORTEST_WAKE: Duration = Duration::from_millis(5);

pub(crate) struct Executor<P: Planner> {
    planner: P,
    memories: Mutex<HashMap<P::Key, Remembered<P::Memory>>>,
}

#[derive(Default)]
struct Remembered<M> {
    memory: M,
    sent: Sent,
    /// How many restores of etcd had been noticed. What was remembered before one may never have happened.
    restores: u64,
}

/// What a key's earlier writes mean for its next.
#[derive(Default)]
struct Sent {
    last_coalesced: Option<Instant>,
    pending: PendingWrites,
    naming: Option<Finding>,
}

impl Sent {
    fn is_empty(&self) -> bool {
        self.last_coalesced.is_none() && self.pending.is_empty() && self.naming.is_none()
    }
}

/// Observes and plans. It says whether there was anything to observe.
pub(super) type Decide<'a> = &'a mut (dyn FnMut(&mut Plan) -> bool + Send);

type Perform<'a> = &'a (dyn Fn(Read) -> BoxFuture<'static, Answer> + Sync);

impl<P: Planner> Executor<P> {
    pub fn new(planner: P) -> Self {
        Self {
            planner,
            memories: Mutex::default(),
        }
    }

    fn recall(&self, key: &P::Key, run: &Run) -> Remembered<P::Memory> {
        let restores = run.client.cache().restores();
        let kept = self
            .memories
            .lock()
            .remove(key)
            .filter(|kept| kept.restores == restores);
        kept.unwrap_or_else(|| Remembered {
            restores,
            ..Remembered::default()
        })
    }

    fn keep(&self, key: P::Key, kept: Remembered<P::Memory>) {
        if kept.memory != P::Memory::default() || !kept.sent.is_empty() {
            self.memories.lock().insert(key, kept);
        }
    }

    fn decide(&self, key: &P::Key, memory: &mut P::Memory, plan: &mut Plan) -> bool {
        let snapshot = self.planner.observe(key);
        match &snapshot {
            Some(snapshot) => self.planner.plan(snapshot, memory, plan),
            None => *memory = P::Memory::default(),
        }
        snapshot.is_some()
    }
}

impl<P: Planner> Work<P::Key> for Executor<P> {
    fn run(self: Arc<Self>, key: P::Key, run: Arc<Run>) -> BoxFuture<'static, Ending> {
        async move {
            let mut kept = self.recall(&key, &run);
            let mut decide = |plan: &mut Plan| {
                plan.predecessor_deadline = run.client.gate().predecessor_deadline();
                let restores = run.client.cache().restores();
                if std::mem::replace(&mut kept.restores, restores) != restores {
                    kept.memory = P::Memory::default();
                }
                self.decide(&key, &mut kept.memory, plan)
            };
            let holder = format!("{} {key}", run.name).into();
            let began = Instant::now();
            let mut outcomes = Vec::new();
            let mutators = &|object: &NewMeta| self.planner.mutators(object);
            let reconcile = Reconcile {
                run: &run,
                holder,
                namespace: key.namespace(),
                mutators,
                sent: &mut kept.sent,
            };
            let ending = reconcile
                .run(&mut decide, &mut outcomes)
                .await
                .unwrap_or_else(|error| Ending::failed(&error));
            self.planner
                .reconciled(&key, &outcomes, ending.error.is_some(), began.elapsed());
            self.keep(key, kept);
            ending
        }
        .boxed()
    }

    fn consider(
        self: Arc<Self>,
        key: P::Key,
        run: Arc<Run>,
    ) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        async move {
            let mut kept = self.recall(&key, &run);
            let perform = move |read: Read| {
                let client = run.client.clone();
                async move { read.perform_as_onlooker(&client).await.into() }.boxed()
            };
            let mut decide = |plan: &mut Plan| self.decide(&key, &mut kept.memory, plan);
            let plan = settle_reads(&mut decide, HashMap::default(), None, &perform).await;
            self.keep(key, kept);
            let Some(mut plan) = plan.map_err(|error| error.to_string())? else {
                return Ok(None);
            };
            // What follows from a failed read says more about the onlooker's rights than about the cluster.
            if let Some(error) = std::mem::take(&mut plan.answers)
                .values()
                .find_map(|answer| answer.objects().err())
            {
                plan = Plan {
                    waits: plan.waits,
                    indecision: Some(error.to_string()),
                    ..Plan::at(plan.now)
                };
            }
            Ok(Some(plan))
        }
        .boxed()
    }

    fn forget(&self) {
        self.memories.lock().clear();
    }
}

/// Plans until no read is missing. `None` means that the key has nothing to observe.
pub(super) async fn settle_reads(
    decide: Decide<'_>,
    mut answers: HashMap<Read, Answer>,
    mut outcomes: Option<Vec<Outcome>>,
    perform: Perform<'_>,
) -> Result<Option<Plan>> {
    for _ in 0..MAX_READ_ROUNDS {
        let mut plan = Plan {
            answers,
            outcomes,
            ..Plan::at(Time::now())
        };
        if !decide(&mut plan) {
            return Ok(None);
        }
        if plan.reads.is_empty() {
            return Ok(Some(plan));
        }
        let reads: Vec<_> = plan
            .reads
            .into_iter()
            .map(|read| perform(read.clone()).map(|answer| (read, answer)))
            .collect();
        answers = plan.answers;
        outcomes = plan.outcomes;
        answers.extend(
            futures::stream::iter(reads)
                .buffer_unordered(READS_AT_ONCE)
                .collect::<Vec<_>>()
                .await,
        );
    }
    Err(Error::Invalid(format!(
        "the planner still asks for new reads after {MAX_READ_ROUNDS} rounds"
    )))
}

struct Reconcile<'a> {
    run: &'a Run,
    holder: Str,
    namespace: Option<&'a Str>,
    mutators: Mutators<'a>,
    sent: &'a mut Sent,
}

/// A plan, and what it was made on.
struct Planned {
    plan: Plan,
    basis: Basis,
    held: Vec<Held>,
}

impl Reconcile<'_> {
    async fn run(mut self, decide: Decide<'_>, outcomes: &mut Vec<Outcome>) -> Result<Ending> {
        let client = self.run.client.clone();
        let perform = move |read: Read| {
            let client = client.clone();
            async move { read.perform(&client).await.into() }.boxed()
        };
        let mut wake = None;
        let planned = match self
            .plan_on_verified_caches(decide, &perform, &mut wake)
            .await
        {
            Ok(planned) => planned,
            Err(error) => return Ok(Ending::failed(&error).no_later_than(wake.map(delay_until))),
        };
        let Some(Planned {
            mut plan,
            mut basis,
            held,
        }) = planned
        else {
            *self.sent = Sent::default();
            return Ok(Ending::default());
        };
        for notice in plan.notices.drain(..) {
            self.run.client.record(notice);
        }
        if !self.sent.pending.is_empty() {
            basis.held_back = self.sent.pending.held_back(&plan.writes());
        }
        let basis = Arc::new(basis);

        let guard = plan.guard.take();
        let sender = Sender {
            guard: guard.as_ref(),
            last_coalesced: self.sent.last_coalesced,
            naming: Naming::new(self.mutators, self.sent.naming.take()),
            tally: Mutex::new(Tally {
                held,
                ..Tally::default()
            }),
            ..Sender::new(self.run, &self.holder)
        };
        BASIS
            .scope(basis.clone(), sender.all(&std::mem::take(&mut plan.steps)))
            .await;
        self.sent.naming = sender.naming.finding();
        self.sent
            .pending
            .add(basis.take_pending(), plan.budgeted.as_ref());
        let so_far = sender.tally.lock().outcomes.clone();
        if !so_far.is_empty() {
            let answers = std::mem::take(&mut plan.answers);
            let failure = plan.failure;
            plan = settle_reads(decide, answers, Some(so_far), &perform)
                .await?
                .unwrap_or_default();
            plan.failure = plan.failure.or(failure);
        }
        let progressed = sender.tally.lock().changed_something;
        for status in &plan.statuses {
            sender.write(status).await;
        }
        let tally = sender.tally.into_inner();
        if tally.sent_coalesced {
            self.sent.last_coalesced = Some(Instant::now());
        }
        let ending = conclude(&plan, &tally, progressed);
        *outcomes = tally.outcomes;
        Ok(ending.no_later_than(basis.stopped_a_write().then_some(HELD_UP_RECHECK)))
    }

    /// Verifying costs reads, so it is done only for a plan that writes, which is then made again. `wake` keeps the
    /// timer of the last plan, for the case of a failure.
    async fn plan_on_verified_caches(
        &mut self,
        decide: Decide<'_>,
        perform: Perform<'_>,
        wake: &mut Option<Time>,
    ) -> Result<Option<Planned>> {
        let mut catches_up = false;
        for _ in 0..MAX_PLANS {
            // All of these are taken before the cache is read, since another worker may verify it meanwhile. And a held
            // name that turns up in between is tried again and found to exist, where it would else be made twice.
            let basis = if catches_up {
                self.run.caught_up_basis(self.namespace).await
            } else {
                self.run.basis()
            };
            let is_verified = self.run.is_verified(self.namespace);
            self.sent.pending.settle().await;
            let held = self.held();
            let Some(plan) = settle_reads(decide, HashMap::default(), None, perform).await? else {
                return Ok(None);
            };
            *wake = plan.wake;
            let writes = !plan.steps.is_empty() || !plan.statuses.is_empty();
            if writes && !is_verified {
                self.run.verify(self.namespace).await?;
            } else if !catches_up
                && basis.behind.is_some()
                && plan.writes().iter().any(|it| it.is_destructive())
            {
                catches_up = true;
            } else {
                return Ok(Some(Planned { plan, basis, held }));
            }
        }
        Err(Error::Stale)
    }

    fn held(&self) -> Vec<Held> {
        let shards = self
            .run
            .informers
            .iter()
            .flat_map(|informer| informer.shards());
        let held = shards.flat_map(|shard| {
            shard
                .ledger
                .held_by(&self.holder)
                .into_iter()
                .map(|(key, claim)| (shard.kind.clone(), key, claim))
        });
        held.collect()
    }
}

fn delay_until(time: Time) -> Duration {
    time.since(Time::now()).max(SHORTEST_WAKE)
}

fn conclude(plan: &Plan, tally: &Tally, progressed: bool) -> Ending {
    let failed_write = tally.outcomes.iter().find_map(|outcome| {
        let Outcome { verb, kind, .. } = outcome;
        outcome
            .failure()
            .map(|error| format!("cannot {} {kind}: {error}", verb.as_str()))
    });
    let failed_read = || {
        plan.answers
            .values()
            .find_map(|answer| answer.objects().err())
            .map(|error| format!("cannot read: {error}"))
    };
    let error = failed_write
        .or_else(failed_read)
        .or_else(|| plan.failure.clone());
    let refused = |test: fn(&Error) -> bool| {
        tally
            .outcomes
            .iter()
            .any(|outcome| outcome.result.as_ref().is_err_and(test))
    };
    let work_remains = !plan.steps.is_empty()
        && tally.deferred.is_none()
        && !refused(Error::is_namespace_terminating);
    // Going on at once is safe only while writes take effect. Otherwise the same plan would spin.
    let goes_on = work_remains && progressed && error.is_none();
    let retry = error.is_some()
        || (!goes_on && (work_remains || tally.outcomes.iter().any(Outcome::is_superseded)));
    let wake = plan.wake.map(delay_until);
    let after = [wake, tally.deferred, goes_on.then_some(Duration::ZERO)]
        .into_iter()
        .flatten()
        .min();
    Ending {
        verdict: Verdict { retry, after },
        error,
        routine: false,
    }
}
