//! Turns a planner into a reconcile. The rules are in the module above.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Str, Time};

use super::{
    Answer, Outcome, Plan, Planner, Read,
    send::{Held, Sender, Tally},
};
use crate::{
    Error, Result,
    controller::{Ending, Run, Work},
    queue::{QueueKey, Verdict},
};

/// A planner that asks for new reads this many times in a row is going in circles.
const MAX_READ_ROUNDS: usize = 16;
const READS_AT_ONCE: usize = 16;
/// A timer may fire a little early by the wall clock, and must not spin then.
const SHORTEST_WAKE: Duration = Duration::from_millis(5);

pub(crate) struct Executor<P: Planner> {
    planner: P,
    memories: Mutex<foldhash::HashMap<P::Key, Remembered<P::Memory>>>,
}

#[derive(Default, PartialEq)]
struct Remembered<M> {
    memory: M,
    last_coalesced: Option<Instant>,
}

/// Observes and plans. It says whether there was anything to observe.
pub(super) type Decide<'a> = &'a mut (dyn FnMut(&mut Plan) -> bool + Send);

impl<P: Planner> Executor<P> {
    pub fn new(planner: P) -> Self {
        Self { planner, memories: Mutex::default() }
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
            let mut kept = self.memories.lock().remove(&key).unwrap_or_default();
            let mut decide = |plan: &mut Plan| self.decide(&key, &mut kept.memory, plan);
            let holder = format!("{} {key}", run.name).into();
            let (began, mut outcomes) = (Instant::now(), Vec::new());
            let reconcile =
                Reconcile { run: &run, holder, namespace: key.namespace(), last_coalesced: &mut kept.last_coalesced };
            let ending = reconcile.run(&mut decide, &mut outcomes).await.unwrap_or_else(|error| Ending::failed(&error));
            self.planner.reconciled(&key, &outcomes, ending.error.is_some(), began.elapsed());
            if kept != Remembered::default() {
                self.memories.lock().insert(key, kept);
            }
            ending
        }
        .boxed()
    }

    fn consider(self: Arc<Self>, key: P::Key, run: Arc<Run>) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        async move {
            let mut kept = self.memories.lock().remove(&key).unwrap_or_default();
            let perform = move |read: Read| {
                let client = run.client.clone();
                async move { read.perform_as_onlooker(&client).await.into() }.boxed()
            };
            let mut decide = |plan: &mut Plan| self.decide(&key, &mut kept.memory, plan);
            let plan = settle_reads(&mut decide, HashMap::new(), None, &perform).await;
            if kept != Remembered::default() {
                self.memories.lock().insert(key, kept);
            }
            let Some(mut plan) = plan.map_err(|error| error.to_string())? else { return Ok(None) };
            // What follows from a failed read says more about the onlooker's rights than about the cluster.
            if let Some(error) = std::mem::take(&mut plan.answers).values().find_map(|answer| answer.objects().err()) {
                plan = Plan { waits: plan.waits, indecision: Some(error.to_string()), ..Plan::at(plan.now) };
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
    perform: &(dyn Fn(Read) -> BoxFuture<'static, Answer> + Sync),
) -> Result<Option<Plan>> {
    for _ in 0..MAX_READ_ROUNDS {
        let mut plan = Plan { answers, outcomes, ..Plan::at(Time::now()) };
        if !decide(&mut plan) {
            return Ok(None);
        }
        if plan.reads.is_empty() {
            return Ok(Some(plan));
        }
        let reads: Vec<_> =
            plan.reads.into_iter().map(|read| perform(read.clone()).map(|answer| (read, answer))).collect();
        (answers, outcomes) = (plan.answers, plan.outcomes);
        answers.extend(futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>().await);
    }
    Err(Error::Invalid(format!("the planner still asks for new reads after {MAX_READ_ROUNDS} rounds")))
}

struct Reconcile<'a> {
    run: &'a Run,
    holder: Str,
    namespace: Option<&'a Str>,
    last_coalesced: &'a mut Option<Instant>,
}

impl Reconcile<'_> {
    async fn run(self, decide: Decide<'_>, sent: &mut Vec<Outcome>) -> Result<Ending> {
        let client = self.run.client.clone();
        let perform = move |read: Read| {
            let client = client.clone();
            async move { read.perform(&client).await.into() }.boxed()
        };
        // Held names are taken before the cache is read. One that turns up in between is then tried again and found
        // to exist, where the other order would fill its slot twice.
        let mut held = self.held();
        let mut first = settle_reads(decide, HashMap::new(), None, &perform).await?;
        let writes = |plan: &Plan| !plan.steps.is_empty() || !plan.statuses.is_empty();
        if first.as_ref().is_some_and(writes) && self.run.verify(self.namespace).await? {
            held = self.held();
            first = settle_reads(decide, HashMap::new(), None, &perform).await?;
        }
        let Some(mut plan) = first else {
            *self.last_coalesced = None;
            return Ok(Ending::default());
        };
        plan.notices.drain(..).for_each(|notice| self.run.client.record(notice));

        let guard = plan.guard.take();
        let (run, holder, last_coalesced) = (self.run, &self.holder, *self.last_coalesced);
        let tally = Mutex::new(Tally { held, ..Tally::default() });
        let sender = Sender { run, holder, guard: guard.as_ref(), last_coalesced, tally };
        sender.all(&std::mem::take(&mut plan.steps)).await;
        let outcomes = sender.tally.lock().outcomes.clone();
        if !outcomes.is_empty() {
            let (answers, failure) = (std::mem::take(&mut plan.answers), plan.failure);
            plan = settle_reads(decide, answers, Some(outcomes), &perform).await?.unwrap_or_default();
            plan.failure = plan.failure.or(failure);
        }
        let progressed = sender.tally.lock().changed_something;
        for status in &plan.statuses {
            sender.write(status).await;
        }
        let tally = sender.tally.into_inner();
        if tally.sent_coalesced {
            *self.last_coalesced = Some(Instant::now());
        }
        let ending = conclude(&plan, &tally, progressed);
        *sent = tally.outcomes;
        Ok(ending)
    }

    fn held(&self) -> Vec<Held> {
        let shards = self.run.informers.iter().flat_map(|informer| informer.shards());
        let held = shards.flat_map(|shard| {
            shard.ledger.held_by(&self.holder).into_iter().map(|(key, claim)| (shard.kind.clone(), key, claim))
        });
        held.collect()
    }
}

fn conclude(plan: &Plan, tally: &Tally, progressed: bool) -> Ending {
    let failed_write = tally.outcomes.iter().find_map(|outcome| {
        let Outcome { verb, kind, .. } = outcome;
        outcome.failure().map(|error| format!("cannot {} {kind}: {error}", verb.as_str()))
    });
    let failed_read =
        || plan.answers.values().find_map(|answer| answer.objects().err()).map(|error| format!("cannot read: {error}"));
    let error = failed_write.or_else(failed_read).or_else(|| plan.failure.clone());
    let refused =
        |test: fn(&Error) -> bool| tally.outcomes.iter().any(|outcome| outcome.result.as_ref().is_err_and(test));
    let work_remains = !plan.steps.is_empty() && tally.deferred.is_none() && !refused(Error::is_namespace_terminating);
    // Going on at once is safe only while writes take effect. Otherwise the same plan would spin.
    let goes_on = work_remains && progressed && error.is_none();
    let retry = error.is_some() || (!goes_on && (work_remains || tally.outcomes.iter().any(Outcome::is_superseded)));
    let wake = plan.wake.map(|time| time.since(Time::now()).max(SHORTEST_WAKE));
    let after = [wake, tally.deferred, goes_on.then_some(Duration::ZERO)].into_iter().flatten().min();
    Ending { verdict: Verdict { retry, after }, error, routine: false }
}
